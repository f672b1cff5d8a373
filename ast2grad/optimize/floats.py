"""Whole numbers that stand for floats, as in `return 0` beside `return 0.5 * x`.

Such a variable has two types, and so has all that is computed from it. Where nothing could tell the difference, its
constants become floats. The list types that this changes are shared with clones, so it runs once, after lowering.
"""

from __future__ import annotations

import operator

import numpy as np

from ..analysis import effects
from ..analysis.activity import number_type
from ..analysis.aliases import Aliases
from ..ir.nodes import ADD_TO, DIM, LIST, SUBTRACT_FROM, Block, Op, Value, is_list, values_in
from ..ir.types import Kind, Numeric
from ..support import trees

_EXACT = 2**31  # Sums of such integers are exact as floats too.
_KEEP_WHOLE = (operator.add, operator.sub, LIST, np.array)
_LOOK = (DIM, len, bool, operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne)


def widen_integers(body: Block) -> bool:
    aliases = Aliases(body)
    mixed = {value for op in aliases.start for value in _defined(op) if _is_mixed(value)}
    while rejected := {value for value in mixed if not _can_be_widened(value, mixed, aliases)}:
        mixed -= rejected
    for op in aliases.start:
        _widen_constants(op, mixed)
    for value in mixed:
        if is_list(value):
            assert value.type.element is not None
            value.type.element = _widened(value.type.element)
        else:
            value.type = _widened(value.type)
    return bool(mixed)


def _defined(op: Op) -> list[Value]:
    return [*op.results, *(op.carried if op.is_loop else ())]


def _is_mixed(value: Value) -> bool:
    kind = number_type(value)
    return kind is not None and {each.dtype for each in kind.kinds} == {np.dtype(int), np.dtype(float)}


def _is_float(operand: object) -> bool:
    kind = number_type(operand) if type(operand) is Value else None
    return kind.is_always("fc") if kind else isinstance(operand, float)


def _widened(kind: Numeric) -> Numeric:
    return Numeric(kind.ndim, frozenset(Kind(each.holder, np.dtype(float)) for each in kind.kinds))


def _can_be_widened(value: Value, mixed: set[Value], aliases: Aliases) -> bool:
    op = value.op or value.block.parent
    assert op is not None
    stored = [write.args[-1] for write in aliases.uses[value] if isinstance(write, Op) and write.target is list.append]
    if op.blocks:
        own, sources = next(merge for merge in op.merges() if value in merge[0])
        sources = [*own, *sources]
    elif op.target in _KEEP_WHOLE and not op.kwargs and (op.target is not np.array or len(op.args) == 1):
        sources = [*trees.leaves(op.args), *stored]
    elif op.target is operator.getitem:
        sources = [op.args[0]]
    else:
        return False
    are_known = all(x in mixed or _is_float(x) or (type(x) is int and abs(x) < _EXACT) for x in sources)
    return are_known and all(_is_indifferent(use, value, mixed) for use in aliases.uses[value])


def _is_indifferent(use: Op | Block, value: Value, mixed: set[Value]) -> bool:
    """Whether a use gives the same for a whole number as for the equal float, or passes it on to another that is."""
    op = use.parent if isinstance(use, Block) else use
    if op is None:
        return False
    if op.blocks:
        return all(own[0] in mixed for own, sources in op.merges() if value in values_in(sources))
    if op.target is list.append:
        return op.args[0] in mixed
    if op.target in (operator.setitem, ADD_TO, SUBTRACT_FROM):
        return (
            value is op.args[2]
            and value not in values_in(op.args[:2])
            and _is_float(op.args[0])
            and not is_list(op.args[0])
        )
    if op.target in _KEEP_WHOLE or op.target is operator.getitem:
        if op.result in mixed:
            return op.target is not operator.getitem or value not in values_in(op.args[1])
    if op.target in _LOOK:
        return True
    record = effects.primitive_of(op)
    bound = record.bind(op.args, op.kwargs) if record else None
    if record is None or bound is None or not all(map(_is_float, op.results)):
        return False
    return value not in values_in([x for name, x in bound.items() if name not in record.derivatives])


def _widen_constants(op: Op, mixed: set[Value]) -> None:
    def widened(leaf: object) -> object:
        return float(leaf) if type(leaf) is int else leaf

    if op.blocks:
        for k in [k for k, result in enumerate(op.results) if result in mixed]:
            for block in op.blocks:
                block.yields[k] = widened(block.yields[k])
            if op.is_loop:
                op.args = (*op.header, *op.inits[:k], widened(op.inits[k]), *op.inits[k + 1 :])
    elif (op.target is list.append and op.args[0] in mixed) or (op.target in _KEEP_WHOLE and op.results[0] in mixed):
        op.args = trees.map_leaves(widened, op.args)
