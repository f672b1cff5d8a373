"""A callback and its tangents as one function of one state, which is what an integrator wants.

The state, like the result, has the callback's own and then a row of tangents for each of those numbers. The tangents
of the variables are captured values, after the callback's own.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence

import numpy as np

from ..analysis import effects
from ..autodiff.batching import with_quick_maps
from ..compiler.callbacks import VECTOR, Callback
from ..compiler.derivatives import with_tangents
from ..compiler.vectors import wide_tangents
from ..ir import types
from ..ir.builder import Builder
from ..ir.nodes import Block, Function, Value, made_by, ndim
from ..optimize import optimize

MOST_UNROLLED = 8


def is_scalar_code(callback: Callback) -> bool:
    """If so, a few directions are quicker one by one than as small arrays."""
    ops = [op for op in callback.function.body.walk() if op.results and not op.blocks and op.target is not np.array]
    arrays = [op for op in ops if ndim(op.results[0]) and op.target is not operator.getitem]
    return 4 * len(arrays) < len(ops)


class _Frame:
    """The parameters of the new function, and the parts of its state."""

    def __init__(self, callback: Callback, tangents: Function, copies: int) -> None:
        self.body, self.name = Block(), tangents.name
        self.builder, params, count = Builder(self.body), tangents.body.params, len(callback.captured)
        self.captured = self._like(params[:count])
        self.seeds = [self._like(params[count + callback.arity : -1]) for _ in range(copies)]
        self.still = self._like(params[count : count + callback.arity - 1])
        self.whole = self.body.add_param(VECTOR, "state")

    def _like(self, params: Sequence[Value]) -> list[Value]:
        return [self.body.add_param(param.type, param.name) for param in params]

    def split(self, vector: Value, blocks: object) -> tuple[Value, Value]:
        """The length of the first of so many blocks, and that block."""
        size = self.builder.pure(operator.floordiv, self.builder.dim(vector, 0), blocks)
        return size, self.builder.item(vector, slice(None, size))

    def finished(self, result: Value) -> Function:
        self.body.yields = [result]
        optimize(function := Function(self.name, self.body))
        return function


def _single(callback: Callback, chosen: Sequence[int], is_nested: bool) -> Function:
    function = with_quick_maps(callback.function, vectorises=callback.backend == "numpy")
    return with_tangents(function, [*chosen, len(function.body.params) - 1], [0], is_nested)


def _listed_numbers(vector: Value) -> Sequence[object]:
    """The numbers that a vector is made from, if it is only made, and from nothing else."""
    op = made_by(vector, np.array)
    is_written = any(map(effects.written, vector.block.walk()))
    items = op.args[0] if op and not is_written and isinstance(op.args[0], (list, tuple)) else ()
    return items if not any(map(ndim, items)) else ()


def unrolled(callback: Callback, chosen: Sequence[int], count: int, is_nested: bool = False) -> Function:
    """For `count` directions, each with tangents of its own for the variables."""
    single = _single(callback, chosen, is_nested)
    frame = _Frame(callback, single, count)
    builder, (size, state), columns = frame.builder, frame.split(frame.whole, count + 1), []
    for k, seeds in enumerate(frame.seeds):
        d_state = builder.item(
            frame.whole, slice(builder.pure(operator.add, size, k), None, count if count > 1 else None)
        )
        ((value, (d,)),) = builder.splice(single.body, [*frame.captured, *frame.still, state, *seeds, d_state])
        columns.append(d)
    if count == 1:
        return frame.finished(builder.pure(np.concatenate, (value, d)))
    if all(items := list(map(_listed_numbers, [value, *columns]))):
        return frame.finished(builder.pure(np.array, [*items[0], *(d for row in zip(*items[1:]) for d in row)]))
    height = builder.dim(value, 0)
    result = builder.pure(np.empty, builder.pure(operator.mul, height, count + 1))
    builder.emit(operator.setitem, (result, slice(None, height), value))
    for k, d in enumerate(columns):
        builder.emit(operator.setitem, (result, slice(builder.pure(operator.add, height, k), None, count), d))
    return frame.finished(result)


def wide(callback: Callback, chosen: Sequence[int]) -> Function:
    """For any number of directions, which is the last captured value. They lie along the variables' last axes."""
    function = wide_tangents(_single(callback, chosen, is_nested=False), len(chosen) + 1)
    frame = _Frame(callback, function, 1)
    builder, count = frame.builder, Value(types.INT, "count")
    count.owner = frame.body
    frame.body.params.insert(-callback.arity, count)
    size, state = frame.split(frame.whole, builder.pure(operator.add, count, 1))
    d_state = builder.pure(np.ndarray.reshape, builder.item(frame.whole, slice(size, None)), (size, count))
    ((value, (d,)),) = builder.splice(function.body, [*frame.captured, *frame.still, state, *frame.seeds[0], d_state])
    return frame.finished(builder.pure(np.concatenate, (value, builder.pure(np.ndarray.ravel, d))))
