"""Which lengths are known to be equal, so that no broadcasting can happen between them.

Each length has a key, and equal keys mean equal lengths. A key is an int; an expression in the guard function's
variables, as a string; a tuple that says how it comes from another; or a set of keys that were broadcast together.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import marks, runtime
from ..errors import NotStatic
from ..ir import inference
from ..ir.nodes import DIM, LIST, Block, Op, Value, free_values, is_list, is_numeric, made_by, ndim, type_of, values_in
from ..rules.registry import Form
from . import effects

# Unless they change the rank, as `cumsum` of a matrix does without an axis.
_KEEP_SHAPE = (
    *(np.copy, np.ndarray.copy, np.ndarray.astype, np.array, marks.stop_gradient),
    *(np.conj, np.ndarray.conj, np.ndarray.conjugate, np.real, np.imag),
    *(np.roll, np.flip, np.cumsum, np.cumprod, np.asarray, np.asanyarray, np.ascontiguousarray),
)
_LIKE = (np.zeros_like, np.ones_like, np.empty_like)
_MATMUL = (operator.matmul, np.matmul, np.dot, np.ndarray.dot, runtime.matrix_product)
_REDUCTIONS = (np.sum, np.ndarray.sum, np.mean, np.ndarray.mean, np.max, np.ndarray.max, np.min, np.ndarray.min)
_PERMUTATIONS = (np.transpose, np.swapaxes, np.ndarray.swapaxes, np.moveaxis)
_SYMBOLS = {operator.add: "+", operator.sub: "-", operator.mul: "*", operator.floordiv: "//"}
RELATIONS = {
    operator.eq: "==",
    operator.ne: "!=",
    operator.lt: "<",
    operator.le: "<=",
    operator.gt: ">",
    operator.ge: ">=",
}
_LONGEST_EXPRESSION = 200


class Length(NamedTuple):
    """`source` is the earliest place to read the length: an int, or an array and an axis."""

    key: Any
    source: Any


def _known(n: int) -> Length:
    return Length(n, n)


class Shapes:
    """`holds(condition)`, if given, is asked whether two lengths that meet may be assumed equal from now on.

    If it `picks_arms`, it is also asked which way a branch on lengths goes.
    """

    def __init__(
        self,
        body: Block,
        holds: Callable[[str], bool] | None = None,
        varying: Iterable[Value] = (),
        picks_arms: bool = False,
    ) -> None:
        self._body, self._holds, self._picks_arms = body, holds, picks_arms
        # Merged variables and lists are taken to keep their shape, until a pass over the function shows otherwise.
        self._varying = set(varying)
        state = None
        while state != (state := (len(self._varying), len(body.equal_lengths))):
            self._shapes: dict[Value, tuple[Length, ...]] = {}
            self._integers: dict[Value, str] = {}
            self._items: dict[Value, tuple[Any, ...]] = {}
            self._sources: dict[Any, Any] = {}
            for param in body.params:
                self._set(param, self.of(param))
            self._block(body)

    # Queries

    def of(self, operand: Any) -> tuple[Length, ...]:
        if type(operand) is not Value or not ndim(operand):
            return ()
        if known := self._shapes.get(operand):
            return known
        keys = operand.known or [(operand, axis) for axis in range(ndim(operand))]
        keys = map(self._canonical, keys)
        return tuple(_known(key) if type(key) is int else Length(key, (operand, axis)) for axis, key in enumerate(keys))

    def keys(self, operand: object) -> tuple[Any, ...]:
        return tuple(length.key for length in self.of(operand))

    def same(self, a: object, b: object) -> bool:
        return self.keys(a) == self.keys(b)

    def same_as_part(self, value: object, array: Value, index: object) -> bool:
        """Whether `value` has the shape of `array[index]`, for a basic index."""
        return self.keys(value) == tuple(self._canonical(length.key) for length in self._sliced(array, index))

    def portable(self, value: Value) -> Hashable:
        """What is known about a value, for `Value.known` of one that stands for it in another function."""
        return self.keys(value) if ndim(value) else self._integers.get(value, value.known)

    def expression(self, integer: object) -> str | None:
        """How the guard function can compute an integer, if it can."""
        return _spelt(self._integer(integer))

    def size_of(self, operands: Iterable[Any]) -> str | None:
        """How the guard function can compute the number of elements in all of them, if it can."""
        factors = [list(map(_spelt, self.keys(operand))) for operand in operands]
        if any(None in lengths for lengths in factors):
            return None
        return " + ".join(" * ".join(filter(None, lengths)) or "1" for lengths in factors) or "0"

    def answer(self, condition: Value) -> bool | None:
        """The outcome of a comparison of lengths, which must then stay so. None if the inputs do not decide it."""
        if not self._holds or (comparison := made_by(condition, *RELATIONS)) is None:
            return None
        left, right = map(self.expression, comparison.args)
        if not left or not right:
            return None
        text = f"{left} {RELATIONS[comparison.target]} {right}"
        return True if self._holds(text) else False if self._holds(f"not {text}") else None

    def assume(self, value: Value, like: Value) -> None:
        """Have `value` compare as `like` does, whose shape it is known to have."""
        self._shapes[value] = tuple(Length(a.key, b.source) for a, b in zip(self.of(like), self.of(value)))

    def require_vectors_in_space(self) -> None:
        """The rank of a cross product depends on its operands' lengths, and was inferred for three."""
        for op in self._body.walk():
            if op.target is np.cross and not any(self.keys(arg)[-1:] == (3,) for arg in op.args):
                raise NotStatic(
                    "a cross product is taken of vectors that are not known to have three components", op.position
                )

    # Equalities

    def _canonical(self, key: Hashable) -> Any:
        while key in self._body.equal_lengths:
            key = self._body.equal_lengths[key]
        return key

    def _meet(self, first: Sequence[Length | None], second: Sequence[Length | None]) -> None:
        """Note that the lengths, aligned at their ends, are broadcast together."""
        for a, b in zip(reversed(first), reversed(second)) if self._holds else ():
            keys = {key: _spelt(key) for key in {self._canonical(each.key) for each in (a, b) if each} if key != 1}
            if len(keys) == 2 and None not in keys.values():
                simple, complex_ = sorted(keys, key=lambda key: (type(key) is not int, len(keys[key] or ""), keys[key]))
                if self._holds and self._holds(f"{keys[simple]} == {keys[complex_]}"):
                    self._body.equal_lengths[complex_] = simple

    def _set(self, value: Value, lengths: Iterable[Length | None]) -> None:
        result = []
        for length, own in zip(lengths, self.of(value)):
            key = self._canonical((length or own).key)
            source = key if type(key) is int else self._sources.get(key) or (length and length.source) or own.source
            if value.block is self._body:
                self._sources[key] = source
            result.append(Length(key, source))
        self._shapes[value] = tuple(result)

    # Inference

    def _block(self, block: Block) -> None:
        for op in block.ops:
            if op.blocks:
                self._merging(op)
            else:
                self.learn(op)

    def _merging(self, op: Op) -> None:
        merges = [(own, sources) for own, sources in op.merges() if ndim(own[0]) and own[0] not in self._varying]
        for own, sources in merges if op.is_loop else ():
            self._set(own[0], self.of(sources[0]))
        for block in op.blocks:
            self._block(block)
        for own, (first, second) in merges:
            if made_by(op.args[0], runtime.is_differentiated):
                second = first  # Both arms compute the same.
            elif self._picks_arms and not op.is_loop and (is_taken := self.answer(op.args[0])) is not None:
                first = second = first if is_taken else second
            before = len(self._body.equal_lengths)
            self._meet(self.of(first), self.of(second))
            if self.same(first, second):
                self._set(own[-1], [Length(key, None) for key in self.keys(first)])
            elif op.is_loop and before == len(self._body.equal_lengths):
                self._varying.add(own[0])

    def learn(self, op: Op) -> None:
        if op.target is LIST or ((target := effects.written(op)) and op.target is not list.pop):
            self._stores(op.result if op.target is LIST else target, op)  # type: ignore[arg-type]
        elif len(op.results) == 1 and not op.results[0].known:
            if inference.is_index(op.result):
                self._learn_integer(op)
            elif ndim(op.result):
                lengths = self._infer(op)
                self._set(op.result, lengths if lengths and len(lengths) == ndim(op.result) else self.of(op.result))

    def _stores(self, target: Value, op: Op) -> None:
        if not is_list(target):
            if inference.is_basic(op.args[1]):
                self._meet(self._sliced(target, op.args[1]), self.of(op.args[2]))
            return
        for item in op.args if op.target is LIST else op.args[-1:]:
            keys = self.keys(item)
            is_fixed = made_by(target, LIST) and all(map(_spelt, keys))
            if ndim(item) and (not is_fixed or self._items.setdefault(target, keys) != keys):
                self._varying.add(target)

    def _learn_integer(self, op: Op) -> None:
        text = None
        if op.target is DIM:
            text = _spelt(self.keys(op.args[0])[op.args[1]])
        elif op.target in _SYMBOLS and all(type(each) in (int, str) for each in map(self._integer, op.args)):
            text = f"({self._integer(op.args[0])} {_SYMBOLS[op.target]} {self._integer(op.args[1])})"
        elif op.target in (int, operator.neg) and inference.is_index(op.args[0]) and len(op.args) == 1:
            if operand := self.expression(op.args[0]):
                text = operand if op.target is int else f"(-{operand})"
        if text and len(text) < _LONGEST_EXPRESSION:
            self._integers[op.result] = text

    def _integer(self, operand: object) -> Hashable:
        return self._integers.get(operand) or operand.known or operand if type(operand) is Value else operand

    def _given(self, shape: object) -> list[Length | None]:
        """The lengths that a `shape` argument is sure to mean. Any other integer could be reshape's -1."""

        def length(n: object) -> Length | None:
            if op := made_by(n, DIM):
                return self.of(op.args[0])[op.args[1]]
            return _known(n) if type(n) is int and n >= 0 else None

        return [length(n) for n in (shape if isinstance(shape, (tuple, list)) else (shape,))]

    def _infer(self, op: Op) -> Sequence[Length | None] | None:
        target, args = op.target, op.args
        record = effects.primitive_of(op)
        if (record and record.form is Form.ELEMENTWISE) or target in effects.COMPARISONS or _is_plain_ufunc(target):
            is_plain = all(arg is None or is_numeric(arg) for arg in (*args, *op.kwargs.values()))
            return self._broadcast([self.of(value) for value in op.operands()]) if is_plain else None
        if not args:
            return None
        if target in effects.TAKES_FROM_LIST and is_list(args[0]):
            return self._of_items(args[0])
        if target is np.array and isinstance(args[0], (tuple, list)):
            return _nested_lengths(args[0], self.of)
        if target in (np.array, runtime.stacked) and is_list(args[0]):
            return [None, *self._of_items(args[0])]
        if target is np.concatenate and record and (bound := record.parameters.bind(args, op.kwargs)):
            return self._concatenated(args[0], bound["axis"])
        if record and record.is_attachment:
            return self.of(args[0]) if op.layout is None else None
        if target in _KEEP_SHAPE or (target in _LIKE and len(args) < 3 and "shape" not in op.kwargs):
            return self.of(args[0])
        is_square = target is np.identity or (target is np.eye and len(args) == 1 and "M" not in op.kwargs)
        if target in (np.zeros, np.ones, np.empty, np.full) or is_square:
            sizes = args[0] if isinstance(args[0], (tuple, list)) else (args[0],) * (2 if is_square else 1)
            return [known or Length(("size", self._integer(n)), None) for known, n in zip(self._given(sizes), sizes)]
        if target in (np.reshape, np.broadcast_to, runtime.unbroadcast) and len(args) > 1:
            if target is runtime.unbroadcast:
                self._meet(self.of(args[0]), self._given(args[1]))
            return self._reshaped(args[0], args[1]) if target is np.reshape else self._given(args[1])
        if target in (np.ravel, np.ndarray.ravel, np.ndarray.flatten):
            return self._reshaped(args[0], -1)
        if target in _PERMUTATIONS and not values_in((args[1:], op.kwargs)) and is_numeric(args[0]):
            order = target(np.empty(range(ndim(args[0]))), *args[1:], **op.kwargs).shape
            return [self.of(args[0])[axis] for axis in order]
        if target is np.expand_dims and len(args) == 2 and type(args[1]) is int:
            lengths = list(self.of(args[0]))
            lengths.insert(args[1] % ndim(op.result), _known(1))
            return lengths
        if target is operator.getitem and ndim(args[0]) and inference.is_basic(args[1]):
            return self._sliced(*args)
        if target in _MATMUL and len(args) == 2 and all(1 <= ndim(arg) <= 2 for arg in args):
            self._meet(self.of(args[0])[-1:], self.of(args[1])[:1])
            return self.of(args[0])[:-1] + self.of(args[1])[1:]
        if target is operator.getitem and ndim(args[0]) and (gathered := self._gathered(*args)):
            return gathered
        if target is operator.getitem and is_numeric(args[1]) and type_of(args[1]).is_always("b"):
            return [None, *self.of(args[0])[ndim(args[1]) :]]
        if target is np.diff and record and (bound := record.parameters.bind(args, op.kwargs)):
            shortened = list(self.of(args[0]))
            shortened[bound["axis"]] = _slice_length(shortened[bound["axis"]], 1, None, None)
            return shortened
        if target is np.linalg.solve and len(args) == 2 and ndim(args[0]) == 2:
            return self.of(args[1])
        if target is np.arange and len(args) == 1 and made_by(args[0], DIM):
            return self._given(args[0])
        if target is np.arange and not op.kwargs and len(args) <= 3 and all(map(inference.is_index, args)):
            bounds = (0, args[0], 1) if len(args) == 1 else (*args, 1)[:3]
            return [Length(("range", *map(self._integer, bounds)), None)]
        if target is np.cross and len(args) == 2 and not op.kwargs:
            for arg in args:
                self._meet(self.of(arg), [_known(3)])
            return [*self._broadcast([self.of(arg)[:-1] for arg in args]), _known(3)]
        if target is np.linalg.inv:
            return self.of(args[0])
        if target in _REDUCTIONS and record and (bound := record.parameters.bind(args, op.kwargs)):
            return self._reduced(args[0], bound["axis"], bound["keepdims"])
        return None

    def _gathered(self, array: Value, index: object) -> list[Length] | None:
        """For integers and arrays of them that stand next to each other, after any number of whole axes."""
        parts = index if type(index) is tuple else (index,)
        skipped = len(list(itertools.takewhile(lambda part: type(part) is slice and part == slice(None), parts)))
        indices, lengths = parts[skipped:], self.of(array)
        if not all(is_numeric(each) and type_of(each).is_always("iu") for each in indices):
            return None
        return [*lengths[:skipped], *self._broadcast(list(map(self.of, indices))), *lengths[len(parts) :]]

    def _of_items(self, items: Value) -> list[Length]:
        """Empty if they are not known to have one shape."""
        keys = self._items.get(items, ()) if items not in self._varying else ()
        return [Length(key, None) for key in keys]

    def _concatenated(self, arrays: object, axis: object) -> list[Length | None] | None:
        if type(axis) is not int or not isinstance(arrays, (tuple, list)):
            return None
        lengths: list[Length | None] = list(self.of(arrays[0]))
        parts = [self.keys(array)[axis] for array in arrays]
        lengths[axis] = (
            _known(sum(parts)) if all(type(part) is int for part in parts) else Length(("sum", *parts), None)
        )
        return lengths

    def _reshaped(self, array: object, shape: object) -> list[Length | None]:
        """A -1 among lengths of one stands for the size."""
        lengths, sizes = self._given(shape), shape if isinstance(shape, (tuple, list)) else (shape,)
        others = [length for length in self.of(array) if length.key != 1]
        if len(others) == 1 and all(type(n) is int and abs(n) == 1 for n in sizes):
            return [length or others[0] for length in lengths]
        return lengths

    def _reduced(self, array: Value, axis: int | tuple[int, ...] | None, keepdims: bool) -> list[Length]:
        rank = ndim(array)
        axes = range(rank) if axis is None else [k % rank for k in (axis if isinstance(axis, tuple) else (axis,))]
        return [_known(1) if k in axes else n for k, n in enumerate(self.of(array)) if keepdims or k not in axes]

    def _sliced(self, array: Value, index: object) -> list[Length]:
        lengths, result = iter(self.of(array)), []
        for part in inference.expanded(index, ndim(array)):
            if part is None:
                result.append(_known(1))
            elif type(part) is slice:
                result.append(_slice_length(next(lengths), *map(self._integer, (part.start, part.stop, part.step))))
            else:
                next(lengths)
        return result

    def _broadcast(self, shapes: list[tuple[Length, ...]]) -> list[Length]:
        result = []
        for k in range(max(map(len, shapes), default=0), 0, -1):
            lengths = [shape[-k] for shape in shapes if len(shape) >= k and shape[-k].key != 1] or [_known(1)]
            for other in lengths[1:]:
                self._meet(lengths[:1], [other])
            keys = [self._canonical(length.key) for length in lengths]
            parts = [key if type(key) is frozenset else frozenset([key]) for key in keys]
            union = frozenset().union(*parts)
            covering = [length for length, own in zip(lengths, parts) if own == union or type(length.key) is int]
            result.append(covering[0] if covering else Length(union, None))
        return result


def shapes_behind(value: Value, holds: Callable[[str], bool]) -> Shapes:
    """What is known of `value` and its sources, while the rest of the function is still being lowered."""
    ops: dict[Op, None] = {}
    pending = [value.op] if value.op else []
    while pending:
        op = pending[-1]
        sources = [each.op for each in (*op.operands(), *free_values(op.blocks)) if each.op and each.op not in ops]
        if sources:
            pending += sources
        else:
            ops[pending.pop()] = None
    body = Block(ops=list(ops))
    # What a list will hold is not known yet.
    lists = [result for op in body.walk() for result in op.results if is_list(result)]
    return Shapes(body, holds, varying=lists, picks_arms=True)


def _nested_lengths(nest: object, of: Callable[[Any], tuple[Length, ...]]) -> list[Length]:
    if not isinstance(nest, (tuple, list)):
        return list(of(nest))
    return [_known(len(nest)), *(_nested_lengths(nest[0], of) if nest else ())]


def _slice_length(length: Length, start: Any, stop: Any, step: Any) -> Length:
    is_constant = all(bound is None or type(bound) is int for bound in (start, stop, step))
    if is_constant and type(length.key) is int and step != 0:
        return _known(len(range(length.key)[start:stop:step]))
    if start is None and stop is None and step in (None, 1, -1):
        return length
    if is_constant and step in (None, 1) and (start or 0) >= 0 and (stop is None or stop < 0):
        base, cut = length.key[1:] if type(length.key) is tuple and length.key[0] == "less" else (length.key, 0)
        cut += (start or 0) - (stop or 0)
        return Length(("less", base, cut), None) if cut else length
    return Length(("slice", length.key, start, stop, step), None)


def _spelt(key: Hashable) -> str | None:
    """The expression with which the guard function can compute a length, if there is one."""
    if type(key) is frozenset:
        members = list(map(_spelt, key))
        listed = ", ".join(sorted(filter(None, members)))
        return f"(min({listed}) and max({listed}))" if all(members) and len(listed) < _LONGEST_EXPRESSION else None
    if type(key) is not tuple or type(key[0]) is not str:
        return str(key) if key is None or type(key) in (int, str) else None
    parts = list(map(_spelt, key[1:]))
    forms = {"size": "{}", "less": "max({} - {}, 0)", "slice": "len(range({})[{}:{}:{}])"}
    forms |= {"range": "len(range({}, {}, {}))", "sum": f"({' + '.join(['{}'] * len(parts))})"}
    text = None if None in parts else forms[key[0]].format(*parts)
    return text if text and len(text) < _LONGEST_EXPRESSION else None


def _is_plain_ufunc(target: object) -> bool:
    return isinstance(target, np.ufunc) and target.signature is None
