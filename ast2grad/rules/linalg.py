"""Solves, inverses, determinants and norms from `np.linalg`."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.linalg import _umath_linalg

from ..runtime import cofactors, matrix_product, over_pole, times, unbroadcast
from .matrices import SQUARES, as_matrices, conjugated, identity_like, product_of_three, regular, transposed
from .reductions import with_axes
from .registry import composite, constant, define
from .samples import at, complex_, real

constant(np.linalg.matrix_rank)

# Solves and inverses


def _solve_transposed(a: Any, b: Any, dout: Any) -> Any:
    if np.ndim(b) == 1 and np.ndim(a) > 2:
        return np.linalg.solve(a.mT, dout[..., None])[..., 0]
    return np.linalg.solve(transposed(a), dout)


def _solve_matrix(a: Any, b: Any, out: Any, dout: Any) -> Any:
    d_b = _solve_transposed(a, b, dout)
    if np.ndim(a) == 2 and np.ndim(b) == 1:
        return times(-d_b[:, None], out)
    if np.ndim(b) == 1:
        return times(-d_b[..., None], out[..., None, :])
    d_a = matrix_product(-d_b, transposed(out))
    return d_a if np.ndim(b) == 2 else unbroadcast(d_a, np.shape(a))


def _solve_right_side(a: Any, b: Any, dout: Any) -> Any:
    d_b = _solve_transposed(a, b, dout)
    return d_b if np.ndim(a) == 2 else unbroadcast(d_b, np.shape(b))


define(
    np.linalg.solve,
    "a, b",
    {"a": _solve_matrix, "b": _solve_right_side},
    on_columns="b",
    samples=[
        at(regular(3, 3), real(3)),
        at(regular(3, 3, imaginary=True), complex_(3, 2)),
        at(regular(2, 3, 3), real(3)),
        at(regular(2, 1, 2, 2), real(3, 2, 1)),
        at(regular(0, 0), real(0)),
    ],
)
define(
    np.linalg.inv,
    "a",
    {"a": lambda out, dout: -product_of_three(transposed(out), dout, transposed(out))},
    tangents={"a": lambda out, tangent: -product_of_three(out, tangent, out)},
    on_matrices=True,
    samples=[at(a) for a in SQUARES],
)


# The array API layer in SciPy and scikit-learn goes straight to NumPy's kernels.
@composite(_umath_linalg.solve1, samples=[at(regular(2, 2), real(2), signature="dd->d")])
def _solve_vectors(a: Any, b: Any, *, signature: Any) -> Any:
    return _solve_matrices(a, np.asarray(b)[..., None], signature=signature)[..., 0]


@composite(_umath_linalg.solve, samples=[at(regular(2, 2), real(2, 2), signature="dd->d")])
def _solve_matrices(a: Any, b: Any, *, signature: Any) -> Any:
    return np.linalg.solve(np.asarray(a, signature[0]), np.asarray(b, signature[1]))


@composite(np.linalg.tensorinv, samples=[at(real(2, 2, 4)), at(real(4, 2, 2), ind=1)])
def _tensorinv(a: Any, ind: Any = 2) -> Any:
    if ind <= 0:
        raise ValueError("ind must be positive")
    shape = np.shape(a)
    return np.reshape(np.linalg.inv(np.reshape(a, (math.prod(shape[ind:]), -1))), shape[ind:] + shape[:ind])


@composite(np.linalg.tensorsolve, samples=[at(real(4, 2, 2), real(4)), at(real(2, 4, 2), real(4), axes=(0,))])
def _tensorsolve(a: Any, b: Any, axes: Any = None) -> Any:
    if axes is not None:
        a = np.moveaxis(a, axes, tuple(range(-len(axes), 0)))
    shape = np.shape(a)[np.ndim(b) :]
    return np.reshape(np.linalg.solve(np.reshape(a, (np.size(b), math.prod(shape))), np.ravel(b)), shape)


@composite(np.linalg.matrix_power, samples=[at(regular(2, 2, 2), -3), at(real(2, 2), 1), at(real(2, 2), 2)])
def _matrix_power(a: Any, n: Any) -> Any:
    a = np.asarray(a)
    if np.ndim(a) < 2 or np.shape(a)[-1] != np.shape(a)[-2]:
        raise np.linalg.LinAlgError("matrix_power needs square matrices")
    if n == 0:
        return np.zeros_like(a) + identity_like(a)
    square = np.linalg.inv(a) if n < 0 else a
    power, remaining = square, abs(n) - 1
    while remaining > 0:
        if remaining & 1:
            power = power @ square
        remaining = remaining >> 1
        if remaining > 0:
            square = square @ square
    return power


# Determinants


def _regular_shifts(a: Any) -> Any:
    """Shifts `e` such that each `a + e` is regular, and any minor near `a` is the mean of those shifted.

    They are one matrix of rank k, times the roots of unity of order k + 1. A minor is a polynomial of degree at
    most k in that factor, so the mean leaves only its constant term.
    """
    u, s, vh = np.linalg.svd(np.where(np.isfinite(a), a, 0))
    largest = np.where(s[..., :1] > 0, s[..., :1], 1)
    small = s < largest * np.finfo(s.dtype).eps ** 0.25
    count = int(np.max(np.sum(small, axis=-1), initial=0)) + 1
    roots = np.exp(2j * np.pi * np.arange(count) / count)
    return np.multiply.outer(roots, (u * (small * largest)[..., None, :]) @ vh)


def _cofactors(a: Any, dout: Any) -> Any:
    shifted = a + _regular_shifts(a)
    inverse = np.linalg.inv(shifted).mT
    weight = np.sum(times(dout, inverse), axis=(-2, -1), keepdims=True)
    slope = times(weight, inverse) - product_of_three(inverse, transposed(dout), inverse)
    d_a = np.mean(times(slope, as_matrices(np.linalg.det(shifted))), axis=0)
    return d_a if np.iscomplexobj(a) or np.iscomplexobj(dout) else np.real(d_a)


def _slogdet(a: Any, out: Any, dout: Any) -> Any:
    # The sign of a complex determinant turns with it.
    weight = dout[1] + 1j * np.imag(times(dout[0], out[0])) if np.iscomplexobj(a) else dout[1]
    if np.ndim(a) == 2 and out[0] != 0:
        return times(weight, np.linalg.inv(a).T)
    singular = as_matrices(out[0] == 0)
    inverse = np.linalg.inv(np.where(singular, identity_like(a), a))
    return times(as_matrices(weight), np.where(singular, np.nan, transposed(inverse)))


constant(_regular_shifts)
_DETERMINANTS = [at(a) for a in [*SQUARES, regular(2, 2), regular(4, 4), regular(1, 1)]]
define(cofactors, "a", {"a": _cofactors}, on_matrices=True, samples=_DETERMINANTS)
define(
    np.linalg.det,
    "a",
    {"a": lambda a, dout: times(as_matrices(dout), cofactors(a))},
    on_matrices=True,
    samples=_DETERMINANTS,
)
define(np.linalg.slogdet, "a", {"a": _slogdet}, on_matrices=True, samples=[at(a) for a in SQUARES])

# Norms


def _euclidean_norm(x: Any, axis: Any, keepdims: Any, out: Any, dout: Any) -> Any:
    return times(with_axes(over_pole(dout, out), axis, keepdims), conjugated(x))


def _norm_of_order(x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Any:
    x = np.asarray(x)
    if axis is None:
        axes = (0,) if np.ndim(x) == 1 else (0, 1)
        if np.ndim(x) != len(axes):
            raise ValueError("a norm with an order and no axis needs a vector or a matrix")
    else:
        axes = axis if isinstance(axis, tuple) else (axis,)
    if len(axes) == 1:
        return _norm_of_vectors(x, ord, axes[0], keepdims)
    norms = _norm_of_matrices(np.moveaxis(x, axes, (-2, -1)), ord)
    return np.expand_dims(norms, axes) if keepdims else norms


def _norm_of_vectors(x: Any, ord: Any, axis: Any, keepdims: Any) -> Any:
    if isinstance(ord, str):
        raise ValueError(f"a vector has no norm of order {ord!r}")
    if ord == 2:
        return np.linalg.norm(x, None, axis, keepdims)
    sizes = np.abs(x if x.dtype.kind in "fc" else x.astype(float))
    if ord == 1 or (ord == np.inf and np.size(x) == 0):
        return np.sum(sizes, axis, keepdims=keepdims)
    if ord == np.inf:
        return np.max(sizes, axis, keepdims=keepdims)
    if ord == -np.inf:
        return np.min(sizes, axis, keepdims=keepdims)
    if ord == 0:
        return np.sum(sizes != 0, axis, sizes.dtype, keepdims=keepdims)
    return np.sum(sizes ** float(ord), axis, keepdims=keepdims) ** (1.0 / float(ord))


def _norm_of_matrices(x: Any, ord: Any) -> Any:
    if ord == "nuc":
        return np.sum(np.linalg.svdvals(x), -1)
    if ord in (2, -2):
        sizes = np.linalg.svdvals(x)
    elif ord in (1, -1, np.inf, -np.inf):
        sizes = _norm_of_vectors(x, 1, -2 if ord in (1, -1) else -1, False)
    else:
        raise ValueError(f"a matrix has no norm of order {ord!r}")
    return _norm_of_vectors(sizes, np.inf if ord > 0 else -np.inf, -1, False)


define(
    np.linalg.norm,
    "x, ord=None, axis=None, keepdims=False",
    {"x": _euclidean_norm},
    choices={"ord": (None, "fro", "f")},
    otherwise=_norm_of_order,
    samples=[
        at(real(3)),
        at(complex_(2, 3), "fro"),
        at(real(2, 3), axis=1),
        at(real(2, 3), keepdims=True),
        *[at(real(2, 3), order, 0, True) for order in (0, 1, 2, 3, -1.5, np.inf, -np.inf)],
        *[at(real(2, 3), order) for order in (1, -1, 2, -2, np.inf, -np.inf)],
        at(complex_(2, 2, 3), "nuc", (2, 0), True),
    ],
)


@composite(np.linalg.matrix_norm, samples=[at(real(2, 2, 3)), at(real(2, 3), ord=1, keepdims=True)])
def _matrix_norm(x: Any, /, *, keepdims: Any = False, ord: Any = "fro") -> Any:
    return np.linalg.norm(x, ord, (-2, -1), keepdims)


@composite(np.linalg.vector_norm, samples=[at(real(2, 3)), at(real(2, 2, 3), axis=(0, 2), ord=3, keepdims=True)])
def _vector_norm(x: Any, /, *, axis: Any = None, keepdims: Any = False, ord: Any = 2) -> Any:
    if ord != 2 or axis is None or not isinstance(axis, tuple):
        return _norm_of_vectors(np.asarray(x), ord, axis, keepdims)
    axes = normalize_axis_tuple(axis, np.ndim(x))
    moved = np.moveaxis(x, axes, tuple(range(len(axes))))
    norms = np.linalg.norm(np.reshape(moved, (-1,) + np.shape(moved)[len(axes) :]), axis=0)
    return np.expand_dims(norms, axes) if keepdims else norms


@composite(np.linalg.cond, samples=[at(regular(3, 2)), at(regular(2, 2), -2), at(regular(2, 2, 2), 1)])
def _cond(x: Any, p: Any = None) -> Any:
    if p is None or p in (2, -2):
        s = np.linalg.svdvals(x)
        return over_pole(s[..., -1], s[..., 0]) if p == -2 else over_pole(s[..., 0], s[..., -1])
    return np.linalg.norm(x, p, (-2, -1)) * np.linalg.norm(np.linalg.inv(x), p, (-2, -1))
