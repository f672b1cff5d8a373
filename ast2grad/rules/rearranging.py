"""Flipping, rolling, repeating and padding, and the diagonals and triangles of matrices."""

from typing import Any

import numpy as np

from ..runtime import unbroadcast
from .axes import along, axis_index
from .registry import Aliasing, composite, constant, followed, linear
from .results import array_of, rank_of
from .samples import at, positive, real

_MATRIX = [at(real(2, 3))]

linear(
    np.flip,
    "m, axis=None",
    {"m": lambda axis, dout: np.flip(dout, axis)},
    aliasing=Aliasing.VIEW,
    samples=[*_MATRIX, at(real(2, 3), -1), at(real(2, 3, 2), (0, 1))],
)
linear(np.fliplr, "m", {"m": lambda dout: dout[:, ::-1]}, aliasing=Aliasing.VIEW, samples=_MATRIX)
linear(np.flipud, "m", {"m": lambda dout: dout[::-1]}, aliasing=Aliasing.VIEW, samples=_MATRIX)
linear(
    np.rot90,
    "m, k=1, axes=(0, 1)",
    {"m": lambda k, axes, dout: np.rot90(dout, -k, axes)},
    aliasing=Aliasing.VIEW,
    samples=[*_MATRIX, at(real(2, 3, 2), 3, (2, 1))],
)


@composite(np.rollaxis, samples=[at(real(2, 3, 2), 2), at(real(2, 3, 2), 0, 2), at(real(2, 3, 2), 0, -1)])
def _rollaxis(a: Any, axis: Any, start: Any = 0) -> Any:
    axis, start = axis_index(axis, a.ndim), start if start == a.ndim else axis_index(start, a.ndim)
    return np.moveaxis(a, axis, start - 1 if axis < start else start)


def _roll(shift: Any, axis: Any, dout: Any) -> Any:
    return np.roll(dout, -shift if isinstance(shift, int) else -np.asarray(shift, np.intp), axis)


linear(
    np.roll,
    "a, shift, axis=None",
    {"a": _roll},
    samples=[at(real(2, 3), 2), at(real(2, 3), -1, 1), at(real(3, 3), (1, 2), axis=(0, 1))],
)

# Repeating


def _repeat(a: Any, repeats: Any, axis: Any, dout: Any) -> Any:
    if np.ndim(dout) == 1 and np.ndim(a) != 1:
        return np.reshape(_sum_runs((np.size(a),), repeats, 0, dout), np.shape(a))
    return _sum_runs(np.shape(a), repeats, 0 if axis is None else axis % np.ndim(a), dout)


def _sum_runs(shape: Any, repeats: Any, axis: Any, dout: Any) -> Any:
    if np.ndim(repeats) == 0:
        return np.sum(np.reshape(dout, shape[: axis + 1] + (int(repeats),) + shape[axis + 1 :]), axis + 1)
    d = np.zeros(shape, dout.dtype)
    np.add.at(d, along(d, axis, np.repeat(np.arange(shape[axis]), repeats)), dout)
    return d


linear(
    (np.repeat, np.ndarray.repeat),
    "a, repeats, axis=None",
    {"a": _repeat},
    samples=[at(real(2, 2), 2), at(real(), 3), at(real(2, 3), 2, 0), at(real(2, 3), [2, 0, 1], -1), at(real(2), [3])],
)


def _tile(A: Any, dout: Any) -> Any:
    rank = np.ndim(dout)
    shape, paired = (1,) * (rank - np.ndim(A)) + np.shape(A), ()
    for k in range(rank):
        paired = paired + (np.shape(dout)[k] // max(shape[k], 1), shape[k])  # type: ignore[assignment]
    return np.reshape(np.sum(np.reshape(dout, paired), tuple(range(0, 2 * rank, 2))), np.shape(A))


linear(
    np.tile,
    "A, reps",
    {"A": _tile},
    samples=[at(real(2), 3), at(real(2), (2, 2)), at(real(2, 3), 2), at(real(), 2), at(real(0, 2), 2)],
)


def _cycled(count: int, shape: Any) -> Any:
    return np.resize(np.arange(count), shape)


constant(_cycled, typed_as=lambda count, shape: array_of(np.intp, rank_of(shape)))


@composite(np.resize, samples=[at(real(2, 2), (3, 3)), at(real(5), 2), at(real(), 2)], costly=True)
def _resize(a: Any, new_shape: Any) -> Any:
    if np.size(a) == 0:
        return np.zeros(new_shape, np.result_type(np.asarray(a)))
    return np.ravel(a)[_cycled(np.size(a), new_shape)]


@composite(np.meshgrid, samples=[at(real(2), real(3)), at(real(2), real(3), real(), indexing="ij", sparse=True)])
def _meshgrid(*xi: Any, copy: Any = True, sparse: Any = False, indexing: Any = "xy") -> Any:
    if indexing not in ("xy", "ij"):
        raise ValueError("Valid values for `indexing` are 'xy' and 'ij'.")
    rank = len(xi)
    axes = [1 - k if indexing == "xy" and rank > 1 and k < 2 else k for k in range(rank)]
    grids = tuple(np.reshape(xi[k], (1,) * axes[k] + (-1,) + (1,) * (rank - axes[k] - 1)) for k in range(rank))
    if not sparse:
        grids = tuple(np.broadcast_to(grid, tuple(np.size(xi[k]) for k in axes)) for grid in grids)
    return tuple(grid.copy() for grid in grids) if copy else grids


# Padding


def _pairs(values: Any, rank: int) -> Any:
    """A value for the start and the end of each axis. The usual forms need no array."""
    if np.ndim(values) == 0:
        return ((values, values),) * rank
    if isinstance(values, tuple) and np.ndim(values) == 1 and len(values) == 2:
        return (values,) * rank
    if isinstance(values, tuple) and np.ndim(values) == 2 and len(values) == rank and len(values[0]) == 2:
        return values
    table = np.broadcast_to(np.asarray(values), (rank, 2))
    return tuple((table[k, 0], table[k, 1]) for k in range(rank))


def _widths(array: Any, pad_width: Any) -> Any:
    if isinstance(pad_width, dict):
        by_axis = {axis_index(axis, np.ndim(array)): width for axis, width in pad_width.items()}
        return tuple(_pairs(by_axis.get(k, 0), 1)[0] for k in range(np.ndim(array)))
    return _pairs(pad_width, np.ndim(array))


def _interior(array: Any, pad_width: Any, dout: Any) -> Any:
    widths = _widths(array, pad_width)
    return dout[tuple(slice(widths[k][0], int(widths[k][0]) + np.shape(array)[k]) for k in range(np.ndim(array)))]


def _sources(positions: Any, length: Any, mode: Any) -> Any:
    """The position inside an axis from which each position, inside or out, takes its value."""
    if mode == "edge":
        return np.minimum(np.maximum(positions, 0), length - 1)
    if mode == "wrap":
        return positions % length
    if mode == "symmetric":
        return np.minimum(positions % (2 * length), (-1 - positions) % (2 * length))
    period = max(2 * length - 2, 1)
    return np.minimum(positions % period, -positions % period)


def _pad_in_general(array: Any, pad_width: Any, mode: Any = "constant", **options: Any) -> Any:
    array = np.asarray(array)
    if mode == "constant" and tuple(options) == ("constant_values",):
        return _pad_with_constants(array, pad_width, options["constant_values"])
    if mode in ("reflect", "symmetric") and options == {"reflect_type": "even"}:
        options = {}
    if array.ndim == 0 or mode not in ("edge", "wrap", "reflect", "symmetric") or len(options) > 0:
        return np.pad.__wrapped__(array, pad_width, mode, **options)  # type: ignore[attr-defined]
    for k, (before, after) in enumerate(_widths(array, pad_width)):
        if before < 0 or after < 0:
            raise ValueError("index can't contain negative values")
        length = array.shape[k]
        first = array[along(array, k, _sources(np.arange(-int(before), 0), length, mode))]
        last = array[along(array, k, _sources(np.arange(length, length + int(after)), length, mode))]
        array = np.concatenate((first, array, last), k)
    return array


def _pad_with_constants(array: Any, pad_width: Any, constant_values: Any) -> Any:
    padded, widths, values = np.pad(array, pad_width), _widths(array, pad_width), _pairs(constant_values, array.ndim)
    for k in range(array.ndim):
        padded[along(padded, k, slice(None, widths[k][0]))] = values[k][0]
        padded[along(padded, k, slice(padded.shape[k] - int(widths[k][1]), None))] = values[k][1]
    return padded


linear(
    np.pad,
    "array, pad_width, mode='constant'",
    {"array": _interior},
    choices={"mode": ("constant",)},
    otherwise=_pad_in_general,
    typed_as=lambda array, *rest, **options: np.array(array),
    samples=[
        at(real(3), 2),
        at(real(2, 2), ((1, 0), (0, 2))),
        at(real(2, 2), (1, 2), constant_values=((real(), real()), (1.0, real()))),
        at(real(2), (1, 0), "constant", constant_values=real()),
        *[at(real(1, 2, 3), (2, 7), mode) for mode in ("edge", "wrap", "reflect", "symmetric")],
        *[at(real(2, 3), 1, mode, stat_length=2) for mode in ("maximum", "mean", "median")],
        *[at(real(3), 4, "reflect", reflect_type=kind) for kind in ("even", "odd")],
        at(real(3), 2, "linear_ramp", end_values=(real(), positive())),
    ],
)

# Diagonals and triangles


def _diagonal(a: Any, offset: Any, axis1: Any, axis2: Any, dout: Any) -> Any:
    d, steps = np.zeros(np.shape(a), dout.dtype), np.arange(np.shape(dout)[-1])
    matrices = d if np.ndim(a) == 2 and axis1 == 0 else np.moveaxis(d, (axis1, axis2), (-2, -1))
    matrices[..., steps + max(-offset, 0), steps + max(offset, 0)] = dout
    return d


# These views are read-only, so they are not declared as plain views that a derivative could be written through.
linear(
    (np.diagonal, np.ndarray.diagonal),
    "a, offset=0, axis1=0, axis2=1",
    {"a": _diagonal},
    aliasing=Aliasing.MAYBE,
    samples=[at(real(3, 3)), at(real(2, 3), 1), at(real(3, 2, 3), -1, 2, 0), at([real(2), real(2)], 0, 1, 0)],
)
linear(
    np.diag,
    "v, k=0",
    {"v": lambda v, k, dout: np.diag(dout, k) if np.ndim(v) == 1 else _diagonal(v, k, 0, 1, dout)},
    aliasing=Aliasing.MAYBE,
    samples=[at(real(3)), at(real(2), -1), at(real(2, 3), 1)],
)


@composite(np.diagflat, samples=[at(real(2, 2), 1)])
def _diagflat(v: Any, k: Any = 0) -> Any:
    return np.diag(np.ravel(v), k)


_TRIANGLES = [at(real(3, 3)), at(real(2, 2, 3), 1), at(real(3), -1)]
linear(
    np.tril,
    "m, k=0",
    {"m": lambda m, k, dout: unbroadcast(np.tril(dout, k), np.shape(m))},
    on_matrices=True,
    samples=_TRIANGLES,
)
linear(
    np.triu,
    "m, k=0",
    {"m": lambda m, k, dout: unbroadcast(np.triu(dout, k), np.shape(m))},
    on_matrices=True,
    samples=_TRIANGLES,
)

followed(np.vander, samples=[at(real(3)), at(real(2), 4, increasing=True)])
