"""Batching rules for what maps elements, moves them or works along axes."""

from __future__ import annotations

import operator

import numpy as np

from ... import marks, runtime
from ...analysis.effects import primitive_of
from ...analysis.structure import is_elementwise
from ...errors import NotStatic
from ...ir.nodes import Op, is_list, is_numeric, ndim, type_of, values_in
from ...ir.types import Holder, Numeric
from ...support import trees
from .batcher import GENERAL_RULES, Batcher, Nest, as_tuple, batches, with_last_axis

_CASTS = (float, np.ndarray.item, np.float16, np.float32, np.float64, np.longdouble, np.complex64, np.complex128)
_COPIES = (
    np.asarray,
    np.asanyarray,
    np.ascontiguousarray,
    np.copy,
    np.ndarray.copy,
    np.ndarray.astype,
    np.ndarray.view,
)
_PARTS = (np.real, np.imag, np.conj, np.ndarray.conj, np.ndarray.conjugate, marks.stop_gradient)


def bound(op: Op) -> dict[str, Nest]:
    """The arguments by name."""
    record = primitive_of(op)
    if record is None or (found := record.parameters.in_order(op.args, op.kwargs)) is None:
        raise NotStatic("the call has no record")
    return found


def with_changes(b: Batcher, op: Op, /, **changes: Nest) -> Nest:
    """The same call on the batch. Only its first argument, and those that are changed, may have the axis."""
    record, given = primitive_of(op), bound(op)
    if record is None or b.has([x for name, x in list(given.items())[1:] if name not in changes]):
        raise NotStatic("an option differs between items")
    args, kwargs = record.parameters.replace(b[op.args], b[op.kwargs], changes)
    left_out = {name: x for name, x in changes.items() if name not in record.parameters.positional[: len(args)]}
    return b.pure(op.target, *args, **kwargs | left_out)


def from_front(axis: Nest, rank: int) -> Nest:
    if not all(type(k) is int and -rank <= k < rank for k in as_tuple(axis)):
        raise NotStatic("an axis is not known")
    return axis % rank if type(axis) is int else tuple(k % rank for k in axis)


def _elementwise(b: Batcher, op: Op) -> Nest:
    if not is_elementwise(op) or op.kwargs or not all(map(is_numeric, op.args)):
        return None
    common = Numeric(0, frozenset().union(*(type_of(arg).kinds for arg in op.args))).dtype
    operands = list(map(b.aligned, op.args))
    for k, arg in enumerate(op.args):
        # A Python float gives way to a narrower array, but its batch would not.
        if b.has(arg) and arg.type.held_by(Holder.PYTHON) and arg.type.may_be("fc") and arg.type.dtype != common:
            operands[k] = b.pure(np.ndarray.astype, operands[k], common)
    return b.pure(op.target, *operands)


@batches(runtime.undefined_if)
def _undefined_if(b: Batcher, op: Op) -> Nest:
    return b.pure(op.target, b.full(op.args[0]), b.aligned(op.args[1]))


@batches(*_CASTS)
def _cast(b: Batcher, op: Op) -> Nest:
    (x,) = op.args
    if not is_numeric(x) or ndim(x) != ndim(op.result) or (x.type.may_be("c") and not op.result.type.may_be("c")):
        return None
    return b.pure(np.ndarray.astype, b[x], op.result.type.dtype) if ndim(x) else b[x]


@batches(*_COPIES, *_PARTS)
def _unchanged(b: Batcher, op: Op) -> Nest:
    first, *options = op.args
    if not is_numeric(first) or b.has((options, op.kwargs)) or "F" in (*options, *op.kwargs.values()):
        return None
    return b.pure(op.target, *b[op.args], **op.kwargs)


@batches(np.array, runtime.stacked)
def _array(b: Batcher, op: Op) -> Nest:
    source, dtype = op.args[0], op.result.type.dtype
    if is_numeric(source):
        return _unchanged(b, op)
    if is_list(source) and ndim(op.result) == 1:  # It may be empty.
        return b.pure(np.reshape, b.pure(np.array, b[source]), (-1, b.width))
    items = trees.map_leaves(b.full, source)
    if op.target is runtime.stacked:
        return b.pure(op.target, items, *op.args[1:])
    return b.pure(np.array, items) if len(op.args) == 1 else b.pure(np.array, items, dtype)


@batches(operator.getitem)
def _getitem(b: Batcher, op: Op) -> Nest:
    source, index = op.args
    if not b.has(index):
        return b.builder.item(b[source], with_last_axis(b[index]))
    parts = as_tuple(index) if type(index) is tuple else (index,)
    if b.has(source) or b.aliases.is_written(source) or not all(is_numeric(part) and not ndim(part) for part in parts):
        return None
    rows = b.builder.item(b[source], b[index])
    return b.pure(np.moveaxis, rows, 0, -1) if ndim(rows) > 1 else rows


@batches(np.reshape, np.broadcast_to, runtime.unbroadcast)
def _to_shape(b: Batcher, op: Op) -> Nest:
    given = bound(op)
    if given.get("order", "C") != "C" or ndim(given["shape"]):
        return None
    return with_changes(b, op, shape=(*as_tuple(b[given["shape"]]), b.width))


@batches(np.ravel, np.ndarray.ravel, np.ndarray.flatten)
def _ravel(b: Batcher, op: Op) -> Nest:
    if bound(op)["order"] != "C":
        return None
    flat = flattened(b, op.args[0])
    return b.pure(np.ndarray.copy, flat) if op.target is np.ndarray.flatten else flat


def flattened(b: Batcher, array: Nest) -> Nest:
    if ndim(array) == 1:
        return b[array]
    return b.pure(np.reshape, b[array], (-1, b.width) if b.has(array) else -1)


@batches(np.transpose)
def _transpose(b: Batcher, op: Op) -> Nest:
    rank, axes = ndim(op.result), bound(op)["axes"]
    order = range(rank)[::-1] if axes is None else as_tuple(from_front(axes, rank))
    return b.pure(np.transpose, b[op.args[0]], (*order, rank))


@batches(np.swapaxes, np.ndarray.swapaxes, np.moveaxis, np.trace, np.ndarray.trace, np.diagonal, np.ndarray.diagonal)
def _between_axes(b: Batcher, op: Op) -> Nest:
    names = [name for name in bound(op) if name in ("axis1", "axis2", "source", "destination")]
    result = with_changes(b, op, **{name: from_front(bound(op)[name], ndim(op.args[0])) for name in names})
    return b.pure(np.swapaxes, result, -1, -2) if op.target in (np.diagonal, np.ndarray.diagonal) else result


@batches(np.flipud, np.fliplr)
def _flip(b: Batcher, op: Op) -> Nest:
    return with_changes(b, op) if ndim(op.result) > (op.target is np.fliplr) else None


@batches(np.expand_dims)
def _expand_dims(b: Batcher, op: Op) -> Nest:
    return with_changes(b, op, axis=from_front(bound(op)["axis"], ndim(op.result)))


@batches(np.concatenate)
def _concatenate(b: Batcher, op: Op) -> Nest:
    arrays, axis = op.args[0], from_front(bound(op)["axis"], ndim(op.result))
    if is_numeric(arrays):
        return None
    return with_changes(b, op, arrays=b[arrays] if is_list(arrays) else tuple(map(b.full, arrays)), axis=axis)


@batches(np.tile)
def _tile(b: Batcher, op: Op) -> Nest:
    return with_changes(b, op, reps=(*as_tuple(b[bound(op)["reps"]]), 1))


@batches(np.pad)
def _pad(b: Batcher, op: Op) -> Nest:
    if values_in(widths := bound(op)["pad_width"]):
        return None
    pairs = np.broadcast_to(widths, (ndim(op.result), 2)).tolist()
    return with_changes(b, op, pad_width=(*map(tuple, pairs), (0, 0)))


@batches(np.lib.stride_tricks.sliding_window_view)
def _windows(b: Batcher, op: Op) -> Nest:
    rank, axis = ndim(op.args[0]), bound(op)["axis"]
    windows = with_changes(b, op, axis=from_front(tuple(range(rank)) if axis is None else axis, rank))
    return b.pure(np.moveaxis, windows, rank, -1)


def _along_axes(b: Batcher, op: Op) -> Nest:
    given = bound(op)
    name, first = "axis" if "axis" in given else "axes", next(iter(given.values()))
    has_other_arrays = any(map(ndim, values_in(list(given.values())[1:])))
    if name not in given or not is_numeric(first) or (has_other_arrays and "repeats" not in given):
        return None
    axis, rank = given[name], ndim(first)
    if axis is None and rank != 1 and "keepdims" not in given and op.target is not np.flip:  # It may flatten first.
        return None
    every = 0 if rank == 1 else tuple(range(rank))
    return with_changes(b, op, **{name: every if axis is None else from_front(axis, rank)})


def _on_matrices(b: Batcher, op: Op) -> Nest:
    record = primitive_of(op)
    if record is None or not record.on_matrices or ndim(op.args[0]) < 2:
        return None
    results = with_changes(b, op, **{record.parameters.positional[0]: b.pure(np.moveaxis, b[op.args[0]], -1, 0)})
    return [b.pure(np.moveaxis, each, 0, -1) for each in trees.leaves(results)]


def on_columns(b: Batcher, op: Op) -> Nest:
    record, given = primitive_of(op), bound(op)
    if record is None or (name := record.on_columns) is None or b.has([given[x] for x in given if x != name]):
        return None
    array = given[name]
    if not 1 <= ndim(array) == ndim(op.result) <= 2 or any(ndim(x) > 2 for x in op.operands()):
        return None
    if ndim(array) == 1:
        return with_changes(b, op, **{name: b[array]})
    rows, columns, _ = b.builder.shape(b[array])
    wide = with_changes(b, op, **{name: b.pure(np.reshape, b[array], (rows, b.pure(operator.mul, columns, b.width)))})
    return b.pure(np.reshape, wide, (b.builder.dim(wide, 0), columns, b.width))


GENERAL_RULES.extend([_elementwise, _on_matrices, on_columns, _along_axes])
