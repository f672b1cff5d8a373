"""Which lengths are known to be equal, so that no broadcasting can happen between them."""

from __future__ import annotations

import operator
from typing import Any, NamedTuple

import numpy as np

from .. import marks, runtime
from ..ir import inference
from ..ir.nodes import DIM, Block, Op, Value, is_numeric, made_by, ndim
from ..rules.registry import Form
from . import effects

_KEEP_SHAPE = (np.copy, np.ndarray.copy, np.ndarray.astype, np.array, np.conj, np.real, np.imag, marks.stop_gradient)
_LIKE = (np.zeros_like, np.ones_like, np.empty_like)
_MATMUL = (operator.matmul, np.matmul, np.dot, np.ndarray.dot, runtime.matrix_product)
_REDUCTIONS = (np.sum, np.ndarray.sum, np.mean, np.ndarray.mean, np.max, np.ndarray.max, np.min, np.ndarray.min)
_COMPARISONS = (
    operator.lt,
    operator.le,
    operator.gt,
    operator.ge,
    operator.eq,
    operator.ne,
    operator.and_,
    operator.or_,
)


class Length(NamedTuple):
    """Lengths with equal keys are equal. `source` is the earliest place to read it: an int, or an array and axis."""

    key: Any
    source: Any


def _known(n: int) -> Length:
    return Length(n, n)


class Shapes:
    def __init__(self, body: Block) -> None:
        self._shapes: dict[Value, tuple[Length, ...]] = {}
        for op in body.walk():
            self.learn(op)

    def learn(self, op: Op) -> None:
        if len(op.results) == 1 and not op.blocks and (rank := ndim(op.result)):
            lengths = self._infer(op)
            if lengths is not None and len(lengths) == rank:
                self._shapes[op.result] = tuple(
                    Length(length.key, length.source if length.source is not None else own.source) if length else own
                    for length, own in zip(lengths, self.of(op.result))
                )

    def assume(self, value: Value, like: Value) -> None:
        """Have `value` compare as `like` does, whose shape it is known to have."""
        self._shapes[value] = tuple(Length(a.key, b.source) for a, b in zip(self.of(like), self.of(value)))

    def of(self, operand: Any) -> tuple[Length, ...]:
        if known := type(operand) is Value and self._shapes.get(operand):
            return known
        return tuple(Length((operand, axis), (operand, axis)) for axis in range(ndim(operand)))

    def keys(self, operand: Any) -> tuple[Any, ...]:
        return tuple(length.key for length in self.of(operand))

    def same(self, a: Any, b: Any) -> bool:
        return self.keys(a) == self.keys(b)

    def same_as_part(self, value: Any, array: Value, index: Any) -> bool:
        """Whether `value` has the shape of `array[index]`, for a basic index."""
        return self.keys(value) == tuple(length.key for length in self._sliced(array, index))

    def given(self, shape: Any) -> list[Length | None]:
        """The lengths that a `shape` argument is sure to mean. Any other integer could be reshape's -1."""

        def length(n: Any) -> Length | None:
            if op := made_by(n, DIM):
                return self.of(op.args[0])[op.args[1]]
            return _known(n) if type(n) is int and n >= 0 else None

        return [length(n) for n in (shape if isinstance(shape, (tuple, list)) else (shape,))]

    def _infer(self, op: Op) -> Any:
        target, args = op.target, op.args
        record = effects.primitive_of(op)
        if (record and record.form is Form.ELEMENTWISE) or target in _COMPARISONS or _is_plain_ufunc(target):
            return broadcast([self.of(value) for value in op.operands()]) if all(map(_is_operand, args)) else None
        if not args:
            return None
        if target is np.array and isinstance(args[0], (tuple, list)):
            return [_known(len(args[0])), *[None] * (ndim(op.result) - 1)]
        if target in _KEEP_SHAPE or (target in _LIKE and len(args) < 3 and "shape" not in op.kwargs):
            return self.of(args[0]) if is_numeric(args[0]) else None
        if target in (np.zeros, np.ones, np.empty, np.full):
            sizes = args[0] if isinstance(args[0], (tuple, list)) else (args[0],)
            return [known or Length(("size", n), None) for known, n in zip(self.given(sizes), sizes)]
        if target in (np.reshape, np.broadcast_to, runtime.unbroadcast) and len(args) > 1:
            return self.given(args[1])
        if target is np.transpose and len(args) == 1 and not op.kwargs:
            return self.of(args[0])[::-1]
        if target is np.expand_dims and len(args) == 2 and type(args[1]) is int:
            lengths = list(self.of(args[0]))
            lengths.insert(args[1] % ndim(op.result), _known(1))
            return lengths
        if target is operator.getitem and ndim(args[0]) and inference.is_basic(args[1]):
            return self._sliced(*args)
        if target in _MATMUL and len(args) == 2 and all(1 <= ndim(arg) <= 2 for arg in args):
            return self.of(args[0])[:-1] + self.of(args[1])[1:]
        if target in _REDUCTIONS and record and (bound := record.parameters.bind(args, op.kwargs)):
            return self._reduced(args[0], bound["axis"], bound["keepdims"])
        return None

    def _reduced(self, array: Value, axis: Any, keepdims: bool) -> list[Length]:
        rank = ndim(array)
        axes = range(rank) if axis is None else [k % rank for k in (axis if isinstance(axis, tuple) else (axis,))]
        return [_known(1) if k in axes else n for k, n in enumerate(self.of(array)) if keepdims or k not in axes]

    def _sliced(self, array: Value, index: Any) -> list[Length]:
        lengths, result = iter(self.of(array)), []
        for part in expanded(index, ndim(array)):
            if part is None:
                result.append(_known(1))
            elif type(part) is slice:
                result.append(_slice_length(next(lengths), part))
            else:
                next(lengths)
        return result


def expanded(index: Any, rank: int) -> tuple[Any, ...]:
    """A basic index with a part for each axis, and no ellipsis."""
    parts = index if type(index) is tuple else (index,)
    parts = parts if any(part is ... for part in parts) else (*parts, ...)
    whole = (slice(None),) * (rank - sum(part is not None and part is not ... for part in parts))
    return tuple(each for part in parts for each in (whole if part is ... else (part,)))


def _slice_length(length: Length, part: slice) -> Length:
    start, stop, step = part.start, part.stop, part.step
    is_constant = all(type(bound) is not Value for bound in (start, stop, step))
    if is_constant and type(length.key) is int and step != 0:
        return _known(len(range(length.key)[part]))
    if start is None and stop is None and step in (None, 1, -1):
        return length
    if is_constant and step in (None, 1) and (start or 0) >= 0 and (stop is None or stop < 0):
        base, cut = length.key[1:] if type(length.key) is tuple and length.key[0] == "less" else (length.key, 0)
        cut += (start or 0) - (stop or 0)
        return Length(("less", base, cut), None) if cut else length
    return Length(("slice", length.key, start, stop, step), None)


def broadcast(shapes: list[tuple[Length, ...]]) -> list[Length]:
    result = []
    for k in range(max(map(len, shapes), default=0), 0, -1):
        lengths = [shape[-k] for shape in shapes if len(shape) >= k and shape[-k].key != 1] or [_known(1)]
        parts = [length.key if type(length.key) is frozenset else frozenset([length.key]) for length in lengths]
        union = frozenset().union(*parts)
        covering = [length for length, own in zip(lengths, parts) if own == union or type(length.key) is int]
        result.append(covering[0] if covering else Length(union, None))
    return result


def _is_plain_ufunc(target: Any) -> bool:
    return isinstance(target, np.ufunc) and target.signature is None


def _is_operand(arg: Any) -> bool:
    return arg is None or is_numeric(arg)
