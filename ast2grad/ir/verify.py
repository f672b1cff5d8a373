"""Checking that a function is well-formed SSA."""

from . import types
from .nodes import IF, Block, Function, Op, Value, ndim, type_of, values_in
from .printer import show


class MalformedError(AssertionError):
    pass


def verify(function: Function) -> None:
    """Every value is defined once and before its uses, and merged values agree in number and rank."""
    try:
        _block(function.body, set(), set())
    except MalformedError as error:
        raise MalformedError(f"{error}\n{show(function)}") from None


def _require(condition: object, what: str, *values: object) -> None:
    if not condition:
        raise MalformedError(what.format(*values))


def _block(block: Block, visible: set[Value], defined: set[Value]) -> None:
    own: list[Value] = []

    def define(values: list[Value]) -> None:
        for value in values:
            _require(value not in defined and value.block is block, "{} is defined twice, or elsewhere", value)
        defined.update(values)
        visible.update(values)
        own.extend(values)

    def use(values: list[Value]) -> None:
        for value in values:
            _require(value in visible or value.block in mirrored, "{} is used where it is not defined", value)

    mirrored = {block.mirror, *(op.block.mirror for op in block.enclosing())}
    define(block.params)
    for op in block.ops:
        use(op.operands())
        for inner in op.blocks:
            _require(inner.parent is op, "a block has the wrong parent")
            _block(inner, visible, defined)
        if op.blocks:
            _merges(op)
        define(op.results)
    use(values_in(block.yields))
    visible.difference_update(own)


def _merges(op: Op) -> None:
    count = len(op.results)
    if op.target is IF:
        _require(len(op.blocks) == 2 and all(len(arm.yields) == count for arm in op.blocks), "an if's arms disagree")
    else:
        _require(len(op.inits) == len(op.carried) == len(op.blocks[0].yields) - 1 == count, "a loop's lists disagree")
    for (merged, *_), sources in op.merges():
        for source in sources:
            _require(
                types.join(merged.type, type_of(source)) and ndim(source) == ndim(merged), "{} gets {}", merged, source
            )
