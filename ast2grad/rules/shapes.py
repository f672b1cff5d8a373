"""Reshaping, transposing and broadcasting."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.lib.stride_tricks import sliding_window_view

from ..runtime import unbroadcast
from .axes import along, reduced_axes
from .constants import decided
from .registry import Aliasing, composite, followed, linear
from .results import array_of, rank_of, reshaped
from .samples import at, real

# Reshaping

_FIXED_ORDERS = {"order": ("C", "F")}


def restore_shape(a: Any, dout: Any) -> Any:
    return np.reshape(dout, np.shape(a)) if np.ndim(a) else np.sum(dout)


def _restore_shape_in(a: Any, order: Any, dout: Any) -> Any:
    return restore_shape(a, dout) if order == "C" or np.ndim(a) == 0 else np.reshape(dout, np.shape(a), order=order)


def _ravel_by_layout(a: Any, order: Any = "C") -> Any:
    """A derivative need not share its array's layout, so an order that depends on it is resolved first."""
    a = np.asarray(a)
    if order in ("K", "k"):
        return np.ravel(np.transpose(a, np.argsort([-abs(stride) for stride in a.strides], kind="stable")))
    return np.ravel(a, _fixed_order(a, order))


def _fixed_order(a: Any, order: Any) -> Any:
    if order in ("A", "a"):
        return "F" if np.isfortran(np.asarray(a)) else "C"
    return {None: "C", "c": "C", "C": "C", "f": "F", "F": "F"}[order]


def _reshape_by_layout(a: Any, shape: Any = None, order: Any = "C", *, newshape: Any = None, copy: Any = None) -> Any:
    result = np.reshape(a, newshape if shape is None else shape, _fixed_order(a, order))
    return result.copy() if copy else result


linear(
    np.reshape,
    "a, shape, order='C'",
    {"a": _restore_shape_in},
    aliasing=Aliasing.MAYBE,
    choices=_FIXED_ORDERS,
    otherwise=_reshape_by_layout,
    typed_as=reshaped,
    samples=[at(real(2, 3), (3, 2)), at(real(2, 3), -1, order="F"), at(real(2, 3), 6, order="A")],
)
_FLATTENINGS = [at(real(2, 3)), at(real(2, 3), "F"), at(real(2, 3), order="K")]
linear(
    (np.ravel, np.ndarray.ravel),
    "a, order='C'",
    {"a": _restore_shape_in},
    aliasing=Aliasing.MAYBE,
    choices=_FIXED_ORDERS,
    otherwise=_ravel_by_layout,
    samples=_FLATTENINGS,
)
linear(
    np.ndarray.flatten,
    "a, order='C'",
    {"a": _restore_shape_in},
    choices=_FIXED_ORDERS,
    otherwise=lambda a, order: _ravel_by_layout(a, order).copy(),
    samples=_FLATTENINGS,
)
linear(np.expand_dims, "a, axis", {"a": restore_shape}, aliasing=Aliasing.VIEW, samples=[at(real(2, 3), (0, -1))])


@composite(np.squeeze, np.ndarray.squeeze, samples=[at(real(1, 3, 1)), at(real(1, 3, 1), -1), at(real(1, 1), (0, 1))])
def _squeeze(a: Any, axis: Any = None) -> Any:
    if isinstance(a, np.generic):
        return a
    a = np.asarray(a)
    if a.ndim == 0:
        return a
    if axis is None:
        axes = tuple(k for k in range(a.ndim) if decided(a.shape[k] == 1))
    else:
        axes = normalize_axis_tuple(axis, a.ndim)
        if any(a.shape[k] != 1 for k in axes):
            raise ValueError("cannot select an axis to squeeze out which has size not equal to one")
    index = tuple(0 if k in axes else slice(None) for k in range(a.ndim))
    return a[index] if len(axes) < a.ndim else a[(*index, ...)]


@composite(np.ndarray.reshape, samples=[at(real(2, 3), 3, 2), at(real(2, 3), (6,), order="F")])
def _reshape_method(a: Any, *shape: Any, **options: Any) -> Any:
    return np.reshape(a, shape[0] if len(shape) == 1 else shape, **options)


# Transposing


def _transpose(a: Any, axes: Any, dout: Any) -> Any:
    if axes is None:
        return np.transpose(dout)
    order = [axis % np.ndim(a) for axis in axes]
    return np.transpose(dout, tuple(order.index(axis) for axis in range(np.ndim(a))))


linear(
    np.transpose,
    "a, axes=None",
    {"a": _transpose},
    aliasing=Aliasing.VIEW,
    samples=[at(real(2, 3)), at(real(2, 3, 2), (1, -1, 0))],
)
linear(
    (np.swapaxes, np.ndarray.swapaxes),
    "a, axis1, axis2",
    {"a": lambda axis1, axis2, dout: np.swapaxes(dout, axis1, axis2)},
    aliasing=Aliasing.VIEW,
    samples=[at(real(2, 3, 2), 0, -2)],
)
linear(
    np.moveaxis,
    "a, source, destination",
    {"a": lambda source, destination, dout: np.moveaxis(dout, destination, source)},
    aliasing=Aliasing.VIEW,
    samples=[at(real(2, 3, 2), 0, -1)],
)


@composite(np.ndarray.transpose, samples=[at(real(2, 3)), at(real(2, 3, 2), 1, 2, 0), at(real(2, 3), (1, 0))])
def _transpose_method(a: Any, *axes: Any) -> Any:
    if len(axes) == 1 and not isinstance(axes[0], (int, np.integer)):
        return np.transpose(a, axes[0])
    return np.transpose(a, axes) if axes else np.transpose(a)


# The attributes of an array or number that are functions of its values.
ATTRIBUTES = {"T": np.transpose, "mT": np.matrix_transpose, "real": np.real, "imag": np.imag}


@composite(np.matrix_transpose, samples=[at(real(2, 2, 3))])
def _matrix_transpose(x: Any) -> Any:
    return np.swapaxes(x, -1, -2)


# Broadcasting

linear(
    np.broadcast_to,
    "array, shape, subok=False",
    {"array": lambda array, dout: unbroadcast(dout, np.shape(array))},
    aliasing=Aliasing.OVERLAPPING,
    typed_as=reshaped,
    samples=[at(real(3, 1), (2, 3, 2)), at(real(), (2,))],
)


@composite(np.broadcast_arrays, samples=[at(real(2, 1), real(3), real()), at(real(2), real(2))])
def _broadcast_arrays(*args: Any, subok: Any = False) -> Any:
    shape = np.broadcast_shapes(*[np.shape(arg) for arg in args])
    return tuple(np.asarray(arg) if np.shape(arg) == shape else np.broadcast_to(arg, shape) for arg in args)


# A derivative belongs to memory, so any other view has the same view of it and needs no rule.
linear(np.ndarray.view, "a", {"a": lambda dout: dout}, aliasing=Aliasing.VIEW, samples=[at(real(2, 3))])
followed(np.lib.stride_tricks.as_strided, samples=[at(real(5), (3, 2), (8, 16))])
followed(np.ix_, samples=[at(real(2), real(3))])


def _overlap_and_add(x: Any, axis: Any, dout: Any) -> Any:
    """Each axis that has windows has added one at the end, for the place within the window."""
    d = dout
    for k in reduced_axes(x, axis)[::-1]:
        count, width = d.shape[k], d.shape[-1]
        total = np.zeros(d.shape[:k] + (count + width - 1,) + d.shape[k + 1 : -1], d.dtype)
        for place in range(width):
            total[along(total, k, slice(place, place + count))] += d[..., place]
        d = total
    return d


linear(
    sliding_window_view,
    "x, window_shape, axis=None",
    {"x": _overlap_and_add},
    aliasing=Aliasing.OVERLAPPING,
    otherwise=sliding_window_view.__wrapped__,  # type: ignore[attr-defined]
    typed_as=lambda x, window_shape, axis=None: array_of(np.result_type(x), np.ndim(x) + rank_of(window_shape)),
    samples=[at(real(5), 3), at(real(3, 4), 2, axis=1), at(real(3, 4), (2, 3)), at(real(5), (2, 3), (0, -1))],
)
