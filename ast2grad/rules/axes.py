"""Arithmetic on axes, written so that it folds away when ranks and axes are known ahead."""

from typing import Any

import numpy as np


def axis_index(axis: Any, ndim: int) -> Any:
    if axis < -ndim or axis >= ndim:
        raise np.exceptions.AxisError(axis, ndim)
    return axis % ndim


def along(a: Any, axis: Any, index: Any) -> Any:
    """The subscript that applies `index` to one axis of `a`."""
    return (slice(None),) * axis_index(axis, np.ndim(a)) + (index,)


def with_axes(reduced: Any, axis: Any, keepdims: Any) -> Any:
    """The result of a reduction, made to broadcast against its argument."""
    return reduced if axis is None or keepdims else np.expand_dims(reduced, axis)


def reduced_axes(a: Any, axis: Any) -> Any:
    if axis is None:
        return tuple(range(np.ndim(a)))
    if isinstance(axis, (tuple, list)):
        return tuple(axis_index(each, np.ndim(a)) for each in axis)
    return (axis_index(axis, np.ndim(a)),)


def to_front(a: Any, axes: Any) -> Any:
    return np.moveaxis(a, axes, tuple(range(len(axes))))


def merged_in_front(a: Any, axes: Any) -> Any:
    """`a` with the given axes made into one, which comes first."""
    count = 1
    for axis in axes:
        count = count * np.shape(a)[axis]
    moved = to_front(a, axes)
    return np.reshape(moved, (count,) + np.shape(moved)[len(axes) :])


def kept_shape(a: Any, axes: Any) -> Any:
    """The shape of a reduction with `keepdims`."""
    return tuple(1 if k in axes else np.shape(a)[k] for k in range(np.ndim(a)))


def places(a: Any) -> Any:
    """The position of each element of `a` in `np.ravel(a)`. Rearranging these shows where a function sends each."""
    return np.reshape(np.arange(np.size(a)), np.shape(a))
