"""Making arrays, and changing their shapes."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np

from ...ir.nodes import DIM, Op, is_list, made_by, ndim, type_of
from ...support import trees
from . import lists
from .code import constant, moved, product, total
from .elementwise import copied, spread
from .values import DOUBLE, INT, Array, Deferred, Indices, Scalar, Stored, Unsupported, literal, scattered, storage
from .writer import Writer, translates

_MOST_ITEMS = 64


def axis_of(axis: Any, rank: int) -> int:
    if type(axis) is not int or not -rank <= axis < rank:
        raise Unsupported("an axis that is not a constant")
    return axis % rank


def axes_of(axis: Any, rank: int) -> list[int]:
    return [axis_of(k, rank) for k in (range(rank) if axis is None else axis if type(axis) is tuple else (axis,))]


def lengths(w: Writer, shape: Any) -> tuple[str, ...]:
    given = shape if isinstance(shape, (tuple, list)) else (shape,)
    found = tuple(map(w.integer, given))
    for operand, length in zip(given, found):
        if not made_by(operand, DIM) and (constant(length) or -1) < 0:
            w.code.require(f"{length} >= 0")
    return found


def _filled(w: Writer, op: Op, shape: tuple[str, ...], fill: Any) -> Any:
    if not shape:
        return copied(w, op, fill)
    source, dtype = spread(w, fill, shape), storage(op.result.type)
    return Deferred(
        op.result.type.dtype,
        shape,
        lambda at: Scalar(source.element(at).cast(dtype), dtype),
        source.reads,
        source.is_dense,
    )


@translates(np.zeros, np.ones, np.empty)
def _constant(w: Writer, op: Op, shape: Any, dtype: Any = None, order: Any = "C") -> Any:
    if order != "C":
        raise Unsupported("an array in another order than C's")
    return _filled(w, op, lengths(w, shape), int(op.target is np.ones))


@translates(np.zeros_like, np.ones_like, np.empty_like)
def _constant_like(w: Writer, op: Op, a: Any, dtype: Any = None) -> Any:
    return _filled(w, op, w.array(a).shape, int(op.target is np.ones_like))


@translates(np.full)
def _full(w: Writer, op: Op, shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    return _filled(w, op, lengths(w, shape), fill_value)


@translates(np.full_like)
def _full_like(w: Writer, op: Op, a: Any, fill_value: Any, dtype: Any = None) -> Any:
    return _filled(w, op, w.array(a).shape, fill_value)


@translates(np.arange)
def _arange(w: Writer, op: Op, first: Any, second: Any = None, step: Any = 1, /) -> Deferred:
    given = (0, first, step) if second is None else (first, second, step)
    start, stop, step = (w.integer(int(x) if type(x) is float and x.is_integer() else x) for x in given)
    if not constant(step):
        w.code.require(f"{step} != 0")
    length = w.code.let("length", f"max({stop} - {start}, 0)" if step == "1" else f"nk.count({start}, {stop}, {step})")
    dtype = storage(op.result.type)

    def element(at: Indices) -> Scalar:
        return Scalar(Scalar(total(start, product(at[0], step)), INT).cast(dtype), dtype)

    return Deferred(op.result.type.dtype, (length,), element, (), True)


@translates(np.linspace)
def _linspace(w: Writer, op: Op, start: Any, stop: Any, num: Any = 50, endpoint: Any = True) -> Deferred:
    if ndim(op.result) != 1 or op.result.type.dtype != DOUBLE or type(endpoint) is not bool:
        raise Unsupported("this linspace")
    (length,), (first, last) = lengths(w, num), (w.scalar(end).cast(DOUBLE) for end in (start, stop))
    steps = moved(length, -endpoint)
    step = w.code.let("step", f"(({last} - {first}) / {steps})")
    w.code.require(f"({steps} > 0) & (({step} != 0) | ({last} == {first}))")  # NumPy takes more care otherwise.

    def element(at: Indices) -> Scalar:
        return Scalar(f"nk.where({at[0]} == {steps}, {last}, {at[0]} * {step} + {first})", DOUBLE)

    return Deferred(DOUBLE, (length,), element, (), True)


@translates(np.array, np.asarray)
def _array(w: Writer, op: Op, nest: Any, dtype: Any = None) -> Any:
    if is_list(nest):
        return lists.as_array(w, op, nest)
    if not isinstance(nest, (tuple, list)):
        is_itself = op.target is np.asarray and ndim(nest) and type_of(nest) == op.result.type
        return w.stored(nest) if is_itself else copied(w, op, nest)
    items = list(trees.paths(nest))
    if not 0 < len(items) <= _MOST_ITEMS or len({(len(path), ndim(item)) for path, item in items}) > 1:
        raise Unsupported("an array made of this nest")
    outer = [n + 1 for n in items[-1][0]]
    if math.prod(outer) != len(items):
        raise Unsupported("a ragged nest")
    arrays = [w.array(item) for _, item in items]
    result = w.allocate((*map(str, outer), *arrays[0].shape), op.result.type.dtype, op.result)
    for (path, _), array in zip(items, arrays):
        for own, length in zip(array.shape, arrays[0].shape):
            w.require_equal(own, length)
        with w.over(array.shape) as indices:
            w.store(result, [*map(str, path), *indices], array.element(indices))
    return result


@translates(np.concatenate, np.stack)
def _join(w: Writer, op: Op, operands: Any, /, axis: Any = 0, *, dtype: Any = None, casting: Any = "same_kind") -> Any:
    if is_list(operands) and op.target is np.stack and axis == 0:
        return lists.as_array(w, op, operands)
    if casting != "same_kind":
        raise Unsupported("this way of casting")
    if is_list(operands) and op.target is np.concatenate and axis is not None:
        return _join_items(w, op, lists.stacked(w, op, operands), axis_of(axis, ndim(op.result)))
    if not isinstance(operands, (tuple, list)) or not 0 < len(operands) <= _MOST_ITEMS:
        raise Unsupported("a join of a list of unknown length")
    axis, arrays, is_new = axis_of(axis, ndim(op.result)), list(map(w.array, operands)), op.target is np.stack
    shapes = [[*x.shape[:axis], "1", *x.shape[axis:]] if is_new else list(x.shape) for x in arrays]
    length = str(len(arrays)) if is_new else w.code.let("length", total(*[shape[axis] for shape in shapes]))
    result = w.allocate([*shapes[0][:axis], length, *shapes[0][axis + 1 :]], op.result.type.dtype, op.result)
    start = "0"
    for array, shape in zip(arrays, shapes):
        for k in set(range(len(shape))) - {axis}:
            w.require_equal(shape[k], result.shape[k])
        with w.over(shape) as at:
            number = array.element([*at[:axis], *at[axis + is_new :]])
            w.store(result, [*at[:axis], total(start, at[axis]), *at[axis + 1 :]], number)
        start = w.code.let("at", total(start, shape[axis]))
    return result


def _join_items(w: Writer, op: Op, items: Stored, axis: int) -> Stored:
    count, *shape = items.shape
    length = w.code.let("length", f"({count} * {shape[axis]})")
    result = w.allocate([*shape[:axis], length, *shape[axis + 1 :]], op.result.type.dtype, op.result)
    with w.over(items.shape) as (k, *at):
        place = total(f"{k} * {shape[axis]}", at[axis])
        w.store(result, [*at[:axis], place, *at[axis + 1 :]], items.element([k, *at]))
    return result


@translates(np.roll)
def _roll(w: Writer, op: Op, a: Any, shift: Any, axis: Any = None) -> Stored:
    """As two copies, since a subscript that wraps around would keep every loop that reads it from vectorising."""
    array = w.stored(a)
    axis = axis_of(0 if axis is None and ndim(a) == 1 else axis, ndim(a))
    result, length = w.home(op.result, array.shape), array.shape[axis]
    turn = w.code.let("turn", f"({w.integer(shift)} % max({length}, 1))")
    rest = w.code.let("length", f"({length} - {turn})")

    def part(whole: Stored, start: str, count: str) -> Stored:
        pointer = w.code.let("part", f"nk.shift({whole.pointer}, {product(start, whole.strides[axis])})")
        return replace(
            whole, pointer=pointer, shape=(*whole.shape[:axis], count, *whole.shape[axis + 1 :]), is_dense=False
        )

    w.fill(part(result, turn, rest), part(array, "0", rest))
    w.fill(part(result, "0", turn), part(array, rest, turn))
    return result


@translates(np.tile, np.repeat, np.ndarray.repeat)
def _repeated(w: Writer, op: Op, a: Any, times: Any, /) -> Stored:
    if ndim(a) != 1 or ndim(op.result) != 1 or isinstance(times, (tuple, list)):
        raise Unsupported("the repetition of anything but a vector")
    array, count, axis = w.stored(a), lengths(w, times), int(op.target is np.tile)
    shape = count + array.shape if axis else array.shape + count
    result = w.copy(
        Deferred(array.dtype, shape, lambda at: array.element([at[axis]]), scattered(array), False), op.result
    )
    return replace(result, shape=(w.size(shape),), strides=("1",))


@translates(np.flip, np.flipud, np.fliplr)
def _flip(w: Writer, op: Op, m: Any, axis: Any = None) -> Stored:
    array = w.stored(m)
    axes = axes_of({np.flipud: 0, np.fliplr: 1}.get(op.target, axis), ndim(m))
    offset = total(*[product(f"({array.shape[k]} - 1)", array.strides[k]) for k in axes])
    pointer = w.code.let(op.result.name, f"nk.shift({array.pointer}, {offset})")
    strides = tuple(w.code.let("stride", f"(-{x})") if k in axes else x for k, x in enumerate(array.strides))
    return replace(array, pointer=pointer, strides=strides, is_dense=False)


def permuted(array: Stored, order: Any) -> Stored:
    shape, strides = (tuple(each[k] for k in order) for each in (array.shape, array.strides))
    return replace(array, shape=shape, strides=strides, is_dense=array.is_dense and list(order) == sorted(order))


@translates(np.transpose)
def _transpose(w: Writer, op: Op, a: Any, axes: Any = None) -> Stored:
    if axes is not None and not isinstance(axes, (tuple, list)):
        raise Unsupported("axes that are not constants")
    return permuted(w.stored(a), range(ndim(a))[::-1] if axes is None else [axis_of(k, ndim(a)) for k in axes])


@translates(np.swapaxes)
def _swapaxes(w: Writer, op: Op, a: Any, axis1: Any, axis2: Any) -> Stored:
    order, first, second = list(range(ndim(a))), axis_of(axis1, ndim(a)), axis_of(axis2, ndim(a))
    order[first], order[second] = second, first
    return permuted(w.stored(a), order)


@translates(np.moveaxis)
def _moveaxis(w: Writer, op: Op, a: Any, source: Any, destination: Any) -> Stored:
    moves = dict(zip(axes_of(destination, ndim(a)), axes_of(source, ndim(a))))
    others = iter([k for k in range(ndim(a)) if k not in moves.values()])
    return permuted(w.stored(a), [moves[k] if k in moves else next(others) for k in range(ndim(a))])


@translates(np.pad)
def _pad(w: Writer, op: Op, array: Any, pad_width: Any, mode: Any = "constant") -> Stored:
    if mode != "constant" or not ndim(array) or not all(type(n) is int and n >= 0 for n in trees.leaves(pad_width)):
        raise Unsupported("this padding")
    source, widths = w.array(array), np.broadcast_to(pad_width, (ndim(array), 2)).tolist()
    shape = tuple(w.code.let("length", moved(n, sum(width))) for n, width in zip(source.shape, widths))
    result = w.allocate(shape, source.dtype, op.result)
    w.fill(result, Deferred(source.dtype, shape, lambda _: literal(0), (), True))
    with w.over(source.shape) as at:
        w.store(result, [moved(k, before) for k, (before, _) in zip(at, widths)], source.element(at))
    return result


@translates(np.expand_dims)
def _expand_dims(w: Writer, op: Op, a: Any, axis: Any) -> Array:
    axes = axes_of(axis, ndim(op.result))
    if not ndim(a):
        return _filled(w, op, ("1",) * len(axes), a)
    if isinstance(source := w.array(a), Deferred) and w.group(a) not in w.changing:
        kept = [k for k in range(ndim(op.result)) if k not in axes]
        lengths = tuple(source.shape[kept.index(k)] if k in kept else "1" for k in range(ndim(op.result)))
        return Deferred(
            source.dtype, lengths, lambda at: source.element([at[k] for k in kept]), scattered(source), False
        )
    array = w.stored(a)
    own = iter(zip(array.shape, array.strides))
    shape, strides = zip(*[("1", "1") if k in axes else next(own) for k in range(ndim(op.result))])
    return replace(array, shape=shape, strides=strides)


@translates(np.broadcast_to)
def _broadcast_to(w: Writer, op: Op, array: Any, shape: Any) -> Any:
    target = lengths(w, shape)
    if not ndim(array) or not target:
        return _filled(w, op, target, array)
    source = w.stored(array)
    steps = map(w.step, source.shape, target[len(target) - len(source.shape) :])
    strides = [w.code.let("stride", product(step, stride)) for step, stride in zip(steps, source.strides)]
    return replace(source, shape=target, strides=(*"0" * (len(target) - len(strides)), *strides), is_dense=False)


@translates(np.reshape, np.ravel, np.ndarray.ravel, np.ndarray.flatten)
def _reshape(w: Writer, op: Op, a: Any, shape: Any = -1, /) -> Any:
    """The analyses have seen to it that it makes no difference whether NumPy would give a view or a copy."""
    if not ndim(a) and op.target is np.ravel:
        return _filled(w, op, ("1",), a)
    source, given = w.stored(a), shape if isinstance(shape, (tuple, list)) else (shape,)
    if not given:
        raise Unsupported("a reshape to no axes")
    if not source.is_dense or op.target is np.ndarray.flatten:
        source = w.copy(source, op.result)
    target = list(lengths(w, [1 if type(n) is int and n == -1 else n for n in given]))
    size = w.size(source.shape)
    for k in [k for k, n in enumerate(given) if type(n) is int and n == -1]:
        others = w.size(target)
        target[k] = size if others == "1" else w.code.let("length", f"({size} // nk.nonzero({others}))")
    w.code.require(f"{' * '.join(f'float({n})' for n in target)} == {size}")
    return replace(source, shape=tuple(target), strides=w.dense_strides(target))
