"""Functions that select elements. Subscripts themselves are part of the language, and have no record."""

import math
from typing import Any

import numpy as np

from .axes import along, axis_index
from .outputs import is_weak
from .registry import composite, constant, followed
from .results import array_of, value_of
from .samples import at, real


def _within(positions: Any, length: Any, mode: Any) -> Any:
    if mode == "wrap":
        return positions % length
    if mode == "clip":
        return np.minimum(np.maximum(positions, 0), length - 1)
    raise ValueError(f"clipmode must be one of 'clip', 'raise', or 'wrap' (got {mode!r})")


@composite(
    np.take,
    np.ndarray.take,
    samples=[
        at(real(2, 3), [0, 5, 0]),
        at(real(2, 3), [4, -1], 1, mode="wrap"),
        at(real(2, 3), -1, 0, mode="clip"),
        at(real(2), 1),
        at(real(2), [True, True]),
    ],
)
def _take(a: Any, indices: Any, axis: Any = None, *, mode: Any = "raise") -> Any:
    a = np.ravel(a) if axis is None or np.ndim(a) == 0 else np.asarray(a)
    axis = 0 if axis is None else axis
    positions = int(indices) if np.ndim(indices) == 0 else np.asarray(indices, np.intp)
    if mode != "raise":
        positions = _within(positions, a.shape[axis_index(axis, a.ndim)], mode)
    picked = a[along(a, axis, positions)]
    return picked.copy() if np.ndim(positions) == 0 else picked


def along_axis(shape: Any, indices: Any, axis: Any) -> Any:
    """The subscript that picks `indices` on one axis, and keeps its place on the others."""
    rank = len(shape)
    if np.ndim(indices) != rank:
        raise ValueError("`indices` and `arr` must have the same number of dimensions")
    axis = axis_index(axis, rank)
    return tuple(
        indices if k == axis else np.arange(shape[k])[(slice(None),) + (None,) * (rank - k - 1)] for k in range(rank)
    )


@composite(
    np.take_along_axis,
    samples=[at(real(2, 3), np.array([[0, 0], [2, 1]]), 1), at(real(2, 3), np.array([5, 0]), axis=None)],
)
def _take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Any:
    if axis is None:
        return np.ravel(arr)[indices]
    return arr[along_axis(arr.shape, indices, axis)]


@composite(np.ndarray.compress, samples=[at(real(2, 3), [0, 1, 1], 1), at(real(2, 2), [True, False, True])])
def _compress_method(a: Any, condition: Any, axis: Any = None) -> Any:
    return np.take(a, np.flatnonzero(condition), axis)


@composite(np.compress, samples=[at([0, 1, 1], real(2, 3), 1)])
def _compress(condition: Any, a: Any, axis: Any = None) -> Any:
    return _compress_method(a, condition, axis)


@composite(np.extract, samples=[at([[True, False], [True, True]], real(2, 2))])
def _extract(condition: Any, arr: Any) -> Any:
    return _compress_method(arr, condition)


def _chosen(a: Any, count: int, mode: str) -> Any:
    return np.choose(a, np.arange(count), mode=mode)  # type: ignore[call-overload]


constant(_chosen, typed_as=lambda a, count, mode: value_of(np.intp, np.ndim(a)))


@composite(
    np.choose,
    np.ndarray.choose,
    samples=[at(np.array([0, 1, 0]), [real(3), real()]), at(np.array([[3], [-2]]), real(2, 3), mode="wrap")],
)
def _choose(a: Any, choices: Any, *, mode: Any = "raise") -> Any:
    chosen = _chosen(a, len(choices), mode)
    result = np.where(chosen == 0, choices[0], choices[-1])
    for k in range(1, len(choices) - 1):
        result = np.where(chosen == k, choices[k], result)
    return result[()] if result.ndim == 0 else result


@composite(
    np.select,
    samples=[at([np.array([True, False, False]), np.array([True, True, False])], [real(3), real()], default=real())],
)
def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    if len(condlist) != len(choicelist):
        raise ValueError("list of cases must be same length as list of conditions")
    result = default
    for k in range(len(condlist) - 1, -1, -1):
        result = np.where(condlist[k], choicelist[k], result)
    weak_or_arrays = [x if is_weak(x) else np.asarray(x) for x in (*choicelist, default)]
    return np.asarray(result, np.result_type(*weak_or_arrays))


@composite(
    np.delete,
    samples=[
        at(real(2, 3), 1),
        at(real(2, 3), (0, -1), 1),
        at(real(2), [True, False]),
        at(real(2), []),
        at(real(4), slice(1, None, 2)),
    ],
)
def _delete(arr: Any, obj: Any, axis: Any = None) -> Any:
    arr = np.ravel(arr) if axis is None else np.asarray(arr)
    axis = 0 if axis is None else axis
    kept = np.ones(arr.shape[axis], bool)
    if not isinstance(obj, (tuple, list)) or len(obj) > 0:
        kept[list(obj) if isinstance(obj, tuple) else obj] = False
    return arr[along(arr, axis, kept)]


def _sources_after_insertion(shape: Any, obj: Any, values_shape: Any, axis: Any) -> Any:
    """For each element of the result, its place among the elements of the array followed by those of the values."""
    old, new = math.prod(shape), math.prod(values_shape)
    return np.insert(np.arange(old).reshape(shape), obj, np.arange(old, old + new).reshape(values_shape), axis)


constant(
    _sources_after_insertion,
    typed_as=lambda shape, obj, values_shape, axis: array_of(np.intp, 1 if axis is None else len(shape)),
)


@composite(
    np.insert,
    samples=[
        at(real(3), 1, real()),
        at(real(3), -1, real(2)),
        at(real(2, 3), 1, real(2), 1),
        at(real(2, 2), [0, 0, 3], real(3)),
    ],
    costly=True,
)
def _insert(arr: Any, obj: Any, values: Any, axis: Any = None) -> Any:
    arr = np.asarray(arr)
    new = np.asarray(np.ravel(values), arr.dtype)
    if arr.ndim == 1 and axis is None and np.ndim(values) <= 1 and isinstance(obj, (int, np.integer)):
        if obj < -len(arr) or obj > len(arr):
            raise IndexError(f"index {obj} is out of bounds for axis 0 with size {len(arr)}")
        return np.concatenate((arr[:obj], new, arr[obj:]))
    return np.concatenate((np.ravel(arr), new))[_sources_after_insertion(arr.shape, obj, np.shape(values), axis)]


followed(np.trim_zeros, samples=[at([0.0, real(), 0.0, real(), 0.0])])

_CONDITIONS = [np.array([True, False, False]), np.array([False, True, False])]


@composite(
    np.piecewise,
    samples=[at(real(3), _CONDITIONS, [np.sin, real(), np.exp]), at(real(3), _CONDITIONS[0], [np.multiply], real())],
)
def _piecewise(x: Any, condlist: Any, funclist: Any, *args: Any, **kw: Any) -> Any:
    x = np.asarray(x)
    is_single = np.ndim(condlist) == 0 or (np.ndim(condlist) == 1 and x.ndim > 0)
    conditions = np.asarray([condlist] if is_single else condlist, bool)
    if len(funclist) < len(conditions) or len(funclist) > len(conditions) + 1:
        raise ValueError("np.piecewise needs a function for each condition, and at most one more")
    conditions = np.concatenate((conditions, ~np.any(conditions, 0, keepdims=True)))
    y = np.zeros_like(x)
    for k, piece in enumerate(funclist):
        if not callable(piece):
            y[conditions[k]] = piece
        elif np.any(conditions[k]):
            y[conditions[k]] = piece(x[conditions[k]], *args, **kw)
    return y
