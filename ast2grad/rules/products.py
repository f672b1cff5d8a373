"""Matrix and vector products."""

import operator
from typing import Any

import numpy as np

from ..runtime import matrix_product, times, unbroadcast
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
    (operator.matmul, np.matmul, matrix_product),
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
    samples=[at(real(3), real(3)), at(real(2, 3), real(6)), at(complex_(2), complex_(2))],
)


@composite(np.outer, samples=[at(real(2), real(2, 2))])
def _outer(a: Any, b: Any) -> Any:
    return np.ravel(a)[:, None] * np.ravel(b)
