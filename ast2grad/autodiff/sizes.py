"""Code that counts, as a loop runs, about how many bytes of tape it takes."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from typing import Any

from ..analysis import effects
from ..ir import inference, types
from ..ir.builder import Builder
from ..ir.nodes import DIM, Block, Op, Value, is_numeric, ndim, values_in

OVERHEAD = 128  # The bytes of an array object, besides its elements.
_NUMBER = 8


def taped(loop: Op, reversal: Op) -> set[Value]:
    """What a pass of `loop` makes and `reversal` reads. A view counts as its base, and a shape or an index is free."""
    own, blocks = set(loop.blocks[0].all_blocks()), reversal.blocks[0].all_blocks()
    read = [value for block in blocks for op in block.ops if op.target is not DIM for value in op.operands()]
    read += [value for block in blocks for value in values_in(block.yields)]
    found = set()
    for value in read:
        while base := effects.base_of(value):
            value = base
        if value.block in own and is_numeric(value) and not inference.is_index(value):
            found.add(value)
    return found


def total(builder: Builder, values: Iterable[Value], count: Value | int = 0) -> Value | int:
    """`count` plus the bytes of `values`."""
    arrays = []
    for value in values:
        count = builder.pure(operator.add, count, OVERHEAD if ndim(value) else _NUMBER)
        if ndim(value):
            arrays.append(value)
    for array in arrays:
        size = max(kind.dtype.itemsize for kind in array.type.kinds)
        for length in builder.shape(array):
            size = builder.pure(operator.mul, size, length)
        count = builder.pure(operator.add, count, size)
    return count


def metered(block: Block, values: set[Value]) -> Value | int:
    """Add code to the end of `block` that gives the bytes of those `values` that one run of it has made."""
    builder, ops = Builder(block), list(block.ops)
    made = [*block.params, *(result for op in ops for result in op.results)]
    count = total(builder, filter(values.__contains__, made))
    for op in ops:
        inner = [metered(each, values) for each in op.blocks]
        if any(type(part) is Value or part for part in inner):
            count = builder.pure(operator.add, count, _passed_out(op, inner))
    return count


def _passed_out(op: Op, counts: list[Any]) -> Value:
    """A new result of a loop or an `if`, which sums the counts of the blocks that it runs."""
    if op.is_loop:
        so_far = op.carry(types.INT, 0, "taped")
        op.blocks[0].yields[-2] = Builder(op.blocks[0]).pure(operator.add, so_far, counts[0])
    else:
        op.results.append(Value(types.INT, "taped"))
        op.results[-1].op = op
        for arm, count in zip(op.blocks, counts):
            arm.yields.append(count)
    return op.results[-1]
