"""Matrix and vector products."""

import operator
from typing import Any

import numpy as np

from ..runtime import cross_product, matrix_product, times, unbroadcast
from .constants import decided
from .matrices import as_matrices
from .registry import composite, linear
from .samples import at, complex_, real


def _matmul_left(a: Any, b: Any, dout: Any) -> Any:
    if np.ndim(b) == 1:
        return times(dout, b) if np.ndim(a) == 1 else times(dout[..., None], b)
    if np.ndim(b) == 2:
        return matrix_product(dout, b.T)
    if np.ndim(a) == 1:
        return unbroadcast(matrix_product(b, dout[..., None])[..., 0], np.shape(a))
    return unbroadcast(matrix_product(dout, b.mT), np.shape(a))


def _matmul_right(a: Any, b: Any, dout: Any) -> Any:
    if np.ndim(a) == 1:
        return times(dout, a) if np.ndim(b) == 1 else times(a[:, None], dout[..., None, :])
    if np.ndim(a) == 2 and np.ndim(b) <= 2:
        return matrix_product(a.T, dout)
    if np.ndim(b) == 1:
        return matrix_product(np.ravel(dout), np.reshape(a, (np.size(dout), np.shape(b)[0])))
    if np.ndim(b) == 2:
        rows = np.size(a) // max(np.shape(b)[0], 1)
        return matrix_product(np.reshape(a, (rows, np.shape(b)[0])).T, np.reshape(dout, (rows, np.shape(b)[1])))
    return unbroadcast(matrix_product(a.mT, dout), np.shape(b))


_LOW_RANKS = [at(real(*a), real(*b)) for a in [(3,), (2, 3)] for b in [(3,), (3, 2)]] + [at(complex_(2), real(2, 2))]
_BATCHED = [
    at(real(2, 2, 3), real(3)),
    at(real(3), real(2, 3, 2)),
    at(real(2, 2, 3), real(3, 2)),
    at(real(2, 3), real(2, 3, 2)),
    at(real(2, 1, 2, 3), real(2, 3, 2)),
]
linear(
    (operator.matmul, np.matmul, np.linalg.matmul, matrix_product),
    "a, b",
    {"a": _matmul_left, "b": _matmul_right},
    samples=_LOW_RANKS + _BATCHED,
)


def _dot_left(a: Any, b: Any, dout: Any) -> Any:
    if np.ndim(a) == 0 or np.ndim(b) == 0:
        return unbroadcast(times(dout, b), np.shape(a))
    if np.ndim(b) <= 2:
        return _matmul_left(a, b, dout)
    columns = _as_columns(b)
    return _matmul_left(a, columns, np.reshape(dout, np.shape(a)[:-1] + np.shape(columns)[1:]))


def _dot_right(a: Any, b: Any, dout: Any) -> Any:
    if np.ndim(a) == 0 or np.ndim(b) == 0:
        return unbroadcast(times(dout, a), np.shape(b))
    if np.ndim(b) <= 2:
        return _matmul_right(a, b, dout)
    columns = _as_columns(b)
    d_columns = _matmul_right(a, columns, np.reshape(dout, np.shape(a)[:-1] + np.shape(columns)[1:]))
    return np.moveaxis(np.reshape(d_columns, np.shape(np.moveaxis(b, -2, 0))), 0, -2)


def _as_columns(b: Any) -> Any:
    """The matrix whose product with `a` has the elements of `np.dot(a, b)`."""
    return np.reshape(np.moveaxis(b, -2, 0), (np.shape(b)[-2], -1))


linear(
    (np.dot, np.ndarray.dot),
    "a, b",
    {"a": _dot_left, "b": _dot_right},
    samples=_LOW_RANKS + _BATCHED + [at(real(2), real())],
)


def _like(flat: Any, like: Any) -> Any:
    return flat if np.ndim(flat) == np.ndim(like) == 1 else np.reshape(flat, np.shape(like))


def _vdot_left(a: Any, b: Any, dout: Any) -> Any:
    d_a = _like(times(dout, b), a)
    return np.conj(d_a) if np.iscomplexobj(d_a) else d_a


linear(
    np.vdot,
    "a, b",
    {"a": _vdot_left, "b": lambda a, b, dout: _like(times(dout, np.conj(a) if np.iscomplexobj(a) else a), b)},
    typed_as=lambda a, b: np.vdot(np.ravel(a)[:1], np.ravel(b)[:1]),
    samples=[at(real(3), real(3)), at(real(2, 3), real(6)), at(complex_(2), complex_(2))],
)


@composite(np.outer, samples=[at(real(2), real(2, 2))])
def _outer(a: Any, b: Any) -> Any:
    return np.ravel(a)[:, None] * np.ravel(b)


@composite(np.linalg.outer, samples=[at(real(2), real(3))])
def _outer_of_vectors(x1: Any, x2: Any, /) -> Any:
    if np.ndim(x1) != 1 or np.ndim(x2) != 1:
        raise ValueError("np.linalg.outer needs two vectors")
    return np.outer(x1, x2)


@composite(np.linalg.multi_dot, samples=[at([real(2), real(2, 3), real(3, 2), real(2)]), at((real(1, 2), real(2, 3)))])
def _multi_dot(arrays: Any) -> Any:
    # Starting from the narrower end keeps a chain that is applied to a vector cheap.
    if len(arrays) > 2 and decided(np.size(arrays[-1]) < np.size(arrays[0])):
        product = arrays[-1]
        for array in arrays[-2::-1]:
            product = np.dot(array, product)
        return product
    product = np.dot(arrays[0], arrays[1])
    for array in arrays[2:]:
        product = np.dot(product, array)
    return product


@composite(np.kron, samples=[at(real(2, 3), real(2, 2)), at(real(2), complex_(2, 1, 2)), at(real(), real(2))])
def _kron(a: Any, b: Any) -> Any:
    a, b = np.asarray(a), np.asarray(b)
    if np.ndim(a) == 2 and np.ndim(b) == 2:
        return np.reshape(a[:, None, :, None] * b[:, None, :], (a.shape[0] * b.shape[0], a.shape[1] * b.shape[1]))
    rank = max(np.ndim(a), np.ndim(b))
    a, b = a[(None,) * (rank - np.ndim(a)) + (...,)], b[(None,) * (rank - np.ndim(b)) + (...,)]
    blocks = a[(slice(None), None) * rank] * b[(None, slice(None)) * rank]
    return np.reshape(blocks, [m * n for m, n in zip(a.shape, b.shape)])[()]


# Cross products


def _as_normal(a: Any, b: Any, dout: Any) -> Any:
    """The product of two vectors in a plane is given as its third component alone."""
    if np.ndim(dout) < max(np.ndim(a), np.ndim(b)):
        return times(np.asarray(dout)[..., None], np.array([False, False, True]))
    return dout


def _fitted(d: Any, vectors: Any) -> Any:
    own = d[..., : np.shape(vectors)[-1]]
    return own if np.ndim(d) == 1 else unbroadcast(own, np.shape(vectors))


def _cross_along(a: Any, b: Any, axisa: Any = -1, axisb: Any = -1, axisc: Any = -1, axis: Any = None) -> Any:
    if axis is not None:
        axisa = axisb = axisc = axis
    product = np.cross(np.moveaxis(np.asarray(a), axisa, -1), np.moveaxis(np.asarray(b), axisb, -1))
    return product if np.ndim(product) < max(np.ndim(a), np.ndim(b)) else np.moveaxis(product, -1, axisc)


_CROSS = {
    "a": lambda a, b, dout: _fitted(cross_product(b, _as_normal(a, b, dout)), a),
    "b": lambda a, b, dout: _fitted(cross_product(_as_normal(a, b, dout), a), b),
}
_VECTORS = [at(real(3), real(3)), at(real(2, 1, 3), complex_(2, 3))]
linear(cross_product, "a, b", _CROSS, samples=[*_VECTORS, at(real(2), real(2, 3))])
linear(
    np.cross,
    "a, b",
    _CROSS,
    otherwise=_cross_along,
    typed_as=lambda a, b: a * b,  # For vectors in space; see `Shapes.require_vectors_in_space`.
    samples=[*_VECTORS, at(real(3, 2), real(3), axis=0)],
)


@composite(np.linalg.cross, samples=[at(real(3, 2), real(3, 2), axis=0)])
def _cross_in_space(x1: Any, x2: Any, /, *, axis: Any = -1) -> Any:
    if np.shape(x1)[axis] != 3 or np.shape(x2)[axis] != 3:
        raise ValueError("np.linalg.cross needs vectors of length 3")
    return np.cross(x1, x2, axis=axis)


# Traces


def _trace(a: Any, offset: Any, axis1: Any, axis2: Any, dout: Any) -> Any:
    d_a = times(as_matrices(dout), np.eye(np.shape(a)[axis1], np.shape(a)[axis2], offset, dtype=a.dtype))
    return d_a if np.ndim(a) == 2 and axis1 == 0 else np.moveaxis(d_a, (-2, -1), (axis1, axis2))


linear(
    (np.trace, np.ndarray.trace),
    "a, offset=0, axis1=0, axis2=1, dtype=None",
    {"a": _trace},
    samples=[at(real(3, 3)), at(complex_(2, 3), 1), at(real(3, 2, 2), -1, 2, 0), at(real(2, 3), 1, 1, 0)],
)


@composite(np.linalg.trace, samples=[at(real(2, 3, 3), offset=1)])
def _trace_of_each(x: Any, /, *, offset: Any = 0, dtype: Any = None) -> Any:
    return np.trace(x, offset, -2, -1, dtype)


@composite(np.linalg.diagonal, samples=[at(real(2, 3, 3), offset=1)])
def _diagonal_of_each(x: Any, /, *, offset: Any = 0) -> Any:
    return np.diagonal(x, offset, -2, -1)


@composite(np.linalg.matrix_transpose, samples=[at(real(2, 2, 3))])
def _transpose_of_each(x: Any, /) -> Any:
    return np.swapaxes(x, -1, -2)
