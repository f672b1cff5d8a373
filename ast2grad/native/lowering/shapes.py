"""Making arrays, and changing their shapes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ... import runtime
from ...ir import inference
from ...ir.nodes import DIM, Op, is_list, made_by, ndim, type_of
from ...loops.expressions import DOUBLE, INT, ONE, ZERO, Expr, apply, cast, const, known, product, select, total
from ...loops.ranges import greater
from ...loops.sizes import SMALL_BITS
from ...support import trees
from ..signals import Unsupported
from . import lists
from .elementwise import copied
from .formulas import nonzero
from .subscripts import range_length
from .values import Array, Deferred, Indices, Lowered, Shape, Stored, derived, filled
from .writer import Writer, dtype_of, translates

_MOST_ITEMS = 256


def axis_of(axis: object, rank: int) -> int:
    if type(axis) is not int or not -rank <= axis < rank:
        raise Unsupported("an axis that is not a constant")
    return axis % rank


def axes_of(axis: object, rank: int) -> list[int]:
    return [axis_of(k, rank) for k in (range(rank) if axis is None else axis if type(axis) is tuple else (axis,))]


def _items(nest: object) -> Sequence[object]:
    return nest if isinstance(nest, (tuple, list)) else (nest,)


def lengths(w: Writer, shape: object) -> Shape:
    found = []
    for operand in _items(shape):
        length = w.integer(operand)
        if not made_by(operand, DIM):
            w.code.require(length >= 0)
        found.append(length if known(length) is None else greater(length, 0))
    return tuple(found)


def _filled(w: Writer, op: Op, shape: Shape, fill: object) -> Lowered:
    if not shape:
        return copied(w, op, fill)
    return w.mapped(dtype_of(op), [w.spread(fill, shape)], lambda x: w.converted(x, dtype_of(op)), 0)


@translates(np.zeros, np.ones, np.empty)
def _constant(w: Writer, op: Op, shape: object, dtype: object = None, order: object = "C") -> Lowered:
    if order != "C":
        raise Unsupported("an array in another order than C's")
    return _filled(w, op, w.possible(lengths(w, shape)), int(op.target is np.ones))


@translates(np.zeros_like, np.ones_like, np.empty_like)
def _constant_like(w: Writer, op: Op, a: object, dtype: object = None) -> Lowered:
    return _filled(w, op, w.array(a).shape, int(op.target is np.ones_like))


@translates(np.full)
def _full(w: Writer, op: Op, shape: object, fill_value: object, dtype: object = None) -> Lowered:
    return _filled(w, op, w.possible(lengths(w, shape)), fill_value)


@translates(np.full_like)
def _full_like(w: Writer, op: Op, a: object, fill_value: object, dtype: object = None) -> Lowered:
    return _filled(w, op, w.array(a).shape, fill_value)


@translates(np.arange)
def _arange(w: Writer, op: Op, first: object, second: object = None, step: object = 1, /) -> Deferred:
    given: tuple[object, ...] = (0, first, step) if second is None else (first, second, step)
    given = tuple(int(x) if type(x) is float and x.is_integer() else x for x in given)
    if dtype_of(op) == DOUBLE and not all(map(inference.is_index, given)):
        return _float_range(w, *(cast(w.scalar(x).expr, DOUBLE) for x in given))
    start, stop, stride = map(w.integer, given)
    length = greater(range_length(start, stop, nonzero(w.code, stride)), 0)
    return derived(dtype_of(op), [length], lambda at: w.converted(start + at[0] * stride, dtype_of(op)), [])


def _float_range(w: Writer, start: Expr, stop: Expr, step: Expr) -> Deferred:
    """As NumPy fills one: from the difference of its first two elements."""
    count = w.code.let("count", apply("ceil", (stop - start) / step))
    w.code.require((count > 0) & (count < 2.0**SMALL_BITS))
    second, length = start + step, w.code.let("length", cast(count, INT))

    def element(at: Indices) -> Expr:
        return select(at[0].equals(1), second, start + cast(at[0], DOUBLE) * (second - start))

    return derived(DOUBLE, [length], element, [])


@translates(np.linspace)
def _linspace(w: Writer, op: Op, start: object, stop: object, num: object = 50, endpoint: object = True) -> Deferred:
    if ndim(op.result) != 1 or dtype_of(op) != DOUBLE or type(endpoint) is not bool:
        raise Unsupported("this linspace")
    (length,), (first, last) = lengths(w, num), (cast(w.scalar(end).expr, DOUBLE) for end in (start, stop))
    steps = length - int(endpoint)
    step = w.code.let("step", (last - first) / cast(steps, DOUBLE))
    w.code.require((steps > 0) & (step.differs(0) | last.equals(first)))  # NumPy takes more care otherwise.
    return derived(
        DOUBLE, [length], lambda at: select(at[0].equals(steps), last, cast(at[0], DOUBLE) * step + first), []
    )


@translates(np.array, np.asarray)
def _array(w: Writer, op: Op, nest: object, dtype: object = None) -> Lowered:
    if is_list(nest):
        return lists.stacked(w, op, nest)
    if not isinstance(nest, (tuple, list)):
        is_itself = op.target is np.asarray and ndim(nest) and type_of(nest) == op.result.type
        return w.stored(nest) if is_itself else copied(w, op, nest)
    items = list(trees.paths(nest))
    if not 0 < len(items) <= _MOST_ITEMS or len({(len(path), ndim(item)) for path, item in items}) > 1:
        raise Unsupported("an array made of this nest")
    outer = [n + 1 for n in items[-1][0]]
    if [tuple(path) for path, _ in items] != list(np.ndindex(*outer)):
        raise Unsupported("a ragged nest")
    arrays = [w.array(item) for _, item in items]
    result = w.allocate((*map(const, outer), *arrays[0].shape), dtype_of(op), op.result)
    for (path, _), array in zip(items, arrays):
        w.code.require_shape(array.shape, arrays[0].shape)
        with w.code.over(array.shape) as indices:
            w.store(result, [*map(const, path), *indices], w.at(array, indices))
    return result


@translates(runtime.stacked)
def _stacked(w: Writer, op: Op, items: object, name: str) -> Lowered:
    return _array(w, op, items)


def with_new_axes(w: Writer, array: Array, axes: Sequence[int]) -> Array:
    kept = [k for k in range(len(array.shape) + len(axes)) if k not in axes]
    order = [kept.index(k) if k in kept else None for k in range(len(kept) + len(axes))]
    if isinstance(array, Stored):
        return array.with_axes(order)
    shape = [ONE if k is None else array.shape[k] for k in order]
    return derived(array.dtype, shape, lambda at: w.at(array, [at[k] for k in kept]), [array], 0)


@translates(np.concatenate, np.stack)
def _join(
    w: Writer, op: Op, operands: object, /, axis: object = 0, *, dtype: object = None, casting: object = "same_kind"
) -> Stored:
    if casting != "same_kind":
        raise Unsupported("this way of casting")
    along = axis_of(axis, ndim(op.result))
    if is_list(operands):
        return lists.stacked(w, op, operands, along) if op.target is np.stack else lists.joined(w, op, operands, along)
    if not isinstance(operands, (tuple, list)) or not 0 < len(operands) <= _MOST_ITEMS:
        raise Unsupported("a join of so many arrays")
    arrays = [with_new_axes(w, w.array(x), [along]) if op.target is np.stack else w.array(x) for x in operands]
    shape = list(arrays[0].shape)
    shape[along] = total(array.shape[along] for array in arrays)
    result, start = w.allocate(shape, dtype_of(op), op.result), ZERO
    for array in arrays:
        part = result.along(along, start, array.shape[along])
        w.code.require_shape(array.shape, part.shape)
        w.fill(part, array)
        start += array.shape[along]
    return result


@translates(np.roll)
def _roll(w: Writer, op: Op, a: object, shift: object, axis: object = None) -> Stored:
    """As two copies, since a subscript that wraps around would keep every loop that reads it from vectorising."""
    array, along = w.stored(a), axis_of(0 if axis is None and ndim(a) == 1 else axis, ndim(a))
    length = array.shape[along]
    turn = apply("mod", w.integer(shift), greater(length, 1))
    result = w.home(op.result, array.shape)
    w.fill(result.along(along, turn, length - turn), array.along(along, ZERO, length - turn))
    w.fill(result.along(along, ZERO, turn), array.along(along, length - turn, turn))
    return result


@translates(np.tile, np.repeat, np.ndarray.repeat)
def _repeated(w: Writer, op: Op, a: object, times: object, /) -> Stored:
    if ndim(a) != 1 or ndim(op.result) != 1 or isinstance(times, (tuple, list)):
        raise Unsupported("the repetition of anything but a vector")
    array, count, axis = w.stored(a), lengths(w, times), int(op.target is np.tile)
    shape = count + array.shape if axis else array.shape + count
    result = w.copy(derived(array.dtype, shape, lambda at: w.at(array, [at[axis]]), [array]), op.result)
    return w.overlay(result, [product(result.shape)])


@translates(np.flip, np.flipud, np.fliplr)
def _flip(w: Writer, op: Op, m: object, axis: object = None) -> Stored:
    array, axes = w.stored(m), axes_of({np.flipud: 0, np.fliplr: 1}.get(op.target, axis), ndim(m))
    ends = [length - 1 if k in axes else ZERO for k, length in enumerate(array.shape)]
    return array.part(ends, array.shape).stepped([const(-1 if k in axes else 1) for k in range(ndim(m))])


@translates(np.transpose)
def _transpose(w: Writer, op: Op, a: object, axes: object = None) -> Array:
    order = list(range(ndim(a))[::-1]) if axes is None else [axis_of(k, ndim(a)) for k in _items(axes)]
    if isinstance(array := w.array(a), Stored) or not order or w.is_seen(op.result):
        return w.stored(a).with_axes(order)
    shape = [array.shape[k] for k in order]
    return derived(array.dtype, shape, lambda at: w.at(array, [at[order.index(k)] for k in range(len(at))]), [array], 0)


@translates(np.swapaxes, np.ndarray.swapaxes)
def _swapaxes(w: Writer, op: Op, a: object, axis1: object, axis2: object) -> Stored:
    order, first, second = list(range(ndim(a))), axis_of(axis1, ndim(a)), axis_of(axis2, ndim(a))
    order[first], order[second] = second, first
    return w.stored(a).with_axes(order)


@translates(np.moveaxis)
def _moveaxis(w: Writer, op: Op, a: object, source: object, destination: object) -> Stored:
    moves = dict(zip(axes_of(destination, ndim(a)), axes_of(source, ndim(a))))
    others = iter([k for k in range(ndim(a)) if k not in moves.values()])
    return w.stored(a).with_axes([moves[k] if k in moves else next(others) for k in range(ndim(a))])


@translates(np.pad)
def _pad(w: Writer, op: Op, array: object, pad_width: object, mode: object = "constant") -> Stored:
    if mode != "constant" or not ndim(array) or not all(type(n) is int and n >= 0 for n in trees.leaves(pad_width)):
        raise Unsupported("this padding")
    source, widths = w.array(array), np.broadcast_to(np.array(pad_width), (ndim(array), 2)).tolist()
    shape = [length + sum(width) for length, width in zip(source.shape, widths)]
    result = w.copy(filled(shape, ZERO), op.result, source.dtype)
    w.fill(result.part([const(before) for before, _ in widths], source.shape), source)
    return result


@translates(np.expand_dims)
def _expand_dims(w: Writer, op: Op, a: object, axis: object) -> Lowered:
    axes = axes_of(axis, ndim(op.result))
    if not ndim(a):
        return _filled(w, op, (ONE,) * len(axes), a)
    return with_new_axes(w, w.stored(a) if w.is_seen(op.result) else w.array(a), axes)


@translates(np.broadcast_to)
def _broadcast_to(w: Writer, op: Op, array: object, shape: object) -> Lowered:
    target = w.possible(lengths(w, shape))
    if not ndim(array) or not target:
        return _filled(w, op, target, array)
    source, extra = w.stored(array), len(target) - ndim(array)
    if extra < 0:
        raise Unsupported("a source with more axes than its target")
    source = source.stepped(list(map(w.step, source.shape, target[extra:])))
    return replace(source, shape=target, axes=((),) * extra + source.axes)


@translates(np.reshape, np.ravel, np.ndarray.ravel, np.ndarray.flatten)
def _reshape(w: Writer, op: Op, a: object, shape: object = -1, /) -> Lowered:
    """The analyses have seen to it that it makes no difference whether NumPy would give a view or a copy."""
    if not ndim(a) and op.target is np.ravel:
        return _filled(w, op, (ONE,), a)
    source, given = w.stored(a), _items(shape)
    if not given:
        raise Unsupported("a reshape to no axes")
    if not w.is_dense(source) or op.target is np.ndarray.flatten:
        source = w.copy(source, op.result)
    is_free = [type(n) is int and n == -1 for n in given]
    target = list(w.possible(lengths(w, [1 if free else n for n, free in zip(given, is_free)])))
    size, others = product(source.shape), product(target)
    if any(is_free):
        rest = product((Counter(source.shape) - Counter(target)).elements())  # Lengths that stay as they are cancel.
        nonzero(w.code, others)
        target[is_free.index(True)] = rest if rest * others is size else apply("floordiv", size, others)
    w.code.require_equal(product(target), size)
    return w.overlay(source, target, op.result.name)
