"""The quick forms of a loop that `vmap` made. It appends to a list for each result, which is then `stacked`.

NumPy wants the body run once, on whole arrays. Machine code wants the loop, writing into arrays that are made before
it, so that threads can share it. The loop as it stands is right in any case.
"""

from __future__ import annotations

import operator

import numpy as np

from ... import runtime
from ...analysis.aliases import Aliases
from ...analysis.shapes import Shapes
from ...errors import NotStatic, Position
from ...ir.builder import Builder
from ...ir.nodes import Block, Function, Op, Value, free_values, ndim
from ...optimize import optimize
from .batcher import batched

Stacks = dict[Op, Op]  # For each append, the operation that stacks its list.
Outcomes = list[tuple[Position | None, str | None]]  # For each map, why it stays a loop if it does.


def with_quick_maps(function: Function, vectorises: bool, outcomes: Outcomes | None = None) -> Function:
    """A copy of `function`. What becomes of its maps is added to `outcomes`."""
    function = function.clone()
    body = function.body
    loops = [op for op in body.walk() if op.is_map]
    for loop in reversed(loops):  # Inner ones first.
        loop.is_map, stacks = False, _stacks(loop, Aliases(body))
        why: str | None = "that suits machine code"
        try:
            if vectorises:
                _vectorise(body, loop, stacks)
                why = None
        except NotStatic as refusal:
            why = refusal.reason
        if why:
            _allocate(body, loop, stacks)
        if outcomes is not None:
            outcomes.append((loop.position, why))
    if loops:
        optimize(function)
    return function


def _stacks(loop: Op, aliases: Aliases) -> Stacks:
    appends = [op for op in loop.blocks[0].ops if op.target is list.append]
    uses = {op: aliases.uses[op.args[0]] for op in appends}
    return {
        op: last
        for op, (*_, last) in uses.items()
        if isinstance(last, Op)
        and last.target is runtime.stacked
        and last.block is loop.block
        and op.args[0].block is loop.block
        and len(uses[op]) == 2
    }


def _vectorise(body: Block, loop: Op, stacks: Stacks) -> None:
    old = loop.blocks[0]
    reads = [op for op in old.walk() if op.target is operator.getitem and op.args[1] is old.params[0]]
    if loop.results or not reads or any(op.has_effect for op in old.walk()):
        raise NotStatic("the passes act on the world, or on each other")
    twins: dict[Value, Value] = {}
    single = Block(ops=[op for op in old.ops if op not in stacks], yields=[[op.args[1] for op in stacks]]).clone(twins)
    items = {twins[op.result]: single.add_param(op.result.type, op.result.name) for op in reads}
    for block in single.all_blocks():
        block.ops = [op for op in block.ops if items.keys().isdisjoint(op.results)]
    single.substitute(dict(items))
    shared = {value: single.add_param(value.type, value.name) for value in free_values([single])}
    single.substitute(dict(shared))
    aliases = Aliases(single)
    if old.params[0] in shared or any(map(aliases.is_written, single.params)):
        raise NotStatic("the passes write to what is outside them")
    if any(not ndim(op.args[0]) or op.args[0].block in old.all_blocks() for op in reads):
        raise NotStatic("the passes read more than the items")
    wide = batched(Function("item", single), list(items.values()), [True] * len(stacks))
    builder = _builder_for(loop)
    (results,) = builder.splice(wide.body, [*(_moved(builder, op.args[0], 0, -1) for op in reads), *shared])
    results = [builder.pure(np.ndarray.copy, _moved(builder, each, -1, 0)) for each in results]
    if any(new.type is not stack.result.type for new, stack in zip(results, stacks.values())):
        raise NotStatic("a dtype depends on the items")
    _replace(body, loop, builder.block.ops, dict(zip(stacks.values(), results)))


def _moved(builder: Builder, array: Value, source: int, destination: int) -> Value:
    moved: Value = builder.pure(np.moveaxis, array, source, destination) if ndim(array) > 1 else array
    return moved


def _allocate(body: Block, loop: Op, stacks: Stacks) -> None:
    shapes, builder, inside = Shapes(body), _builder_for(loop), loop.blocks[0].all_blocks()
    arrays = {}
    for append, stack in stacks.items():
        item = append.args[1]
        sources = [length.source for length in shapes.of(item)]
        if len(stack.result.type.kinds) > 1 or any(
            type(x) is not int and (not x or x[0].block in inside) for x in sources
        ):
            continue
        shape = [loop.header[1], *(source if type(source) is int else builder.dim(*source) for source in sources)]
        arrays[stack] = builder.pure(np.empty, tuple(shape), stack.result.type.dtype)
        if ndim(item) and item.op and item.op.target is np.ndarray.copy and item.op is _before(append):
            item = item.op.args[0]
        append.target, append.args = operator.setitem, (arrays[stack], loop.blocks[0].params[0], item)
    _replace(body, loop, [*builder.block.ops, loop], arrays)


def _before(op: Op) -> Op:
    return op.block.ops[op.block.ops.index(op) - 1]


def _builder_for(loop: Op) -> Builder:
    builder = Builder(Block())
    builder.position = loop.position
    return builder


def _replace(body: Block, loop: Op, ops: list[Op], arrays: dict[Op, Value]) -> None:
    """Put `ops` in the place of the loop, and `arrays` in that of the operations that stacked its lists."""
    block = loop.block
    block.set_ops([new for op in block.ops if op not in arrays for new in (ops if op is loop else [op])])
    for stack, array in arrays.items():
        array.name = stack.result.name
    body.substitute({stack.result: array for stack, array in arrays.items()})
