"""`scipy.linalg`, in terms of NumPy's linear algebra and the structured solves."""

from typing import Any

import numpy as np
from scipy import linalg

from ...marks import stop_gradient
from ..matrices import adjoint, conjugated, hermitian_from, identity_like, regular, transposed
from ..overwriting import overwriting
from ..registry import Composite, composite, constant, register, without_record
from ..samples import at, complex_, real
from . import fortran, matrix_functions, special_matrices, spectra  # noqa: F401
from .implicit import search
from .solves import (
    ONE_MATRIX,
    as_it_is,
    banded_solve,
    checked,
    dominant_band,
    packed_lu,
    row_order,
    shifted,
    triangle,
    triangular_solve,
)

# Solves


def _by_triangle(a: Any, b: Any, lower: Any, unit: Any = False) -> Any:
    if np.ndim(a) == 2 and np.ndim(b) <= 2:
        return triangular_solve(a, b, bool(lower), bool(unit))
    return np.linalg.solve(triangle(a, lower, True) + identity_like(a) if unit else triangle(a, lower), b)


def _is_definite(a: Any, lower: Any, is_banded: bool) -> bool:
    try:
        if is_banded:
            linalg.cholesky_banded(a, lower=lower, check_finite=False)
        else:
            np.linalg.cholesky(a, upper=not lower)
    except np.linalg.LinAlgError:
        return False
    return True


constant(_is_definite, typed_as=lambda *args: True)


def _structured(a: Any, assume_a: Any, lower: Any) -> Any:
    """The matrix that SciPy takes `a` to stand for."""
    if assume_a in (None, "gen", "general", "banded"):
        return a
    if assume_a in ("sym", "symmetric"):
        return triangle(a, lower) + transposed(triangle(a, lower, True))
    if assume_a in ("pos", "positive definite") and not _is_definite(a, lower, False):
        raise np.linalg.LinAlgError("the matrix is not positive definite")
    if assume_a in ("her", "hermitian", "pos", "positive definite"):
        return hermitian_from(a, lower)
    if assume_a in ("upper triangular", "lower triangular"):
        return triangle(a, assume_a == "lower triangular")
    width = ("diagonal", "tridiagonal").index(assume_a)
    return np.tril(np.triu(a, -width), width)


@overwriting(
    linalg.solve,
    samples=[
        at(regular(3, 3), real(3), transposed=True),
        at(regular(2, 2, imaginary=True), real(2, 2), assume_a="her"),
        *[at(regular(3, 3), real(3, 2), lower, assume_a=kind) for kind in ("sym", "pos") for lower in (False, True)],
    ],
)
def _solve(
    a: Any,
    b: Any,
    lower: Any = False,
    overwrite_a: Any = False,
    overwrite_b: Any = False,
    check_finite: Any = True,
    assume_a: Any = None,
    transposed: Any = False,
) -> Any:
    a = _structured(np.atleast_2d(checked(a, check_finite)), assume_a, lower)
    return np.linalg.solve(a.mT if transposed else a, np.atleast_1d(checked(b, check_finite)))


@overwriting(linalg.inv, samples=ONE_MATRIX)
def _inv(
    a: Any, overwrite_a: Any = False, check_finite: Any = True, *, assume_a: Any = None, lower: Any = False
) -> Any:
    return np.linalg.inv(_structured(checked(a, check_finite), assume_a, lower))


@overwriting(
    linalg.solve_triangular,
    samples=[at(regular(3, 3, imaginary=True), real(3), trans, trans == 1, trans == "C") for trans in (0, 1, "C")],
)
def _solve_triangular(
    a: Any,
    b: Any,
    trans: Any = 0,
    lower: Any = False,
    unit_diagonal: Any = False,
    overwrite_b: Any = False,
    check_finite: Any = True,
) -> Any:
    a, b = checked(a, check_finite), checked(b, check_finite)
    if trans in (0, "N"):
        return _by_triangle(a, b, lower, unit_diagonal)
    return _by_triangle(transposed(a) if trans in (1, "T") else adjoint(a), b, not lower, unit_diagonal)


@overwriting(linalg.solve_banded, samples=[at((1, 2), dominant_band(4, 4, 2), real(4))])
def _solve_banded(
    l_and_u: Any, ab: Any, b: Any, overwrite_ab: Any = False, overwrite_b: Any = False, check_finite: Any = True
) -> Any:
    ab, b = checked(ab, check_finite), checked(b, check_finite)
    if np.ndim(ab) > 2 or np.ndim(b) > 2:
        return as_it_is(linalg.solve_banded, l_and_u, ab, b)
    return banded_solve(l_and_u[0], l_and_u[1], ab, b)


@overwriting(
    linalg.solveh_banded,
    samples=[at(dominant_band(3, 4, 2), real(4)), at(dominant_band(2, 4, 0), real(4, 2), lower=True)],
)
def _solveh_banded(
    ab: Any, b: Any, overwrite_ab: Any = False, overwrite_b: Any = False, lower: Any = False, check_finite: Any = True
) -> Any:
    ab = checked(ab, check_finite)
    if not _is_definite(ab, lower, True):
        raise np.linalg.LinAlgError("the matrix is not positive definite")
    if np.ndim(ab) != 2:
        return as_it_is(linalg.solveh_banded, ab, b, False, False, lower)
    width, outwards = len(ab) - 1, ab if lower else ab[::-1]
    bands = np.zeros((2 * width + 1, ab.shape[1]), ab.dtype)
    bands[width] = np.real(outwards[0])
    for k in range(1, width + 1):
        side = k if lower else -k
        bands[width + side], bands[width - side] = outwards[k], conjugated(shifted(outwards[k], -side))
    return _solve_banded((width, width), bands, b, check_finite=False)


@composite(
    linalg.solve_toeplitz, samples=[at([4.0, real(), real()], real(3)), at(([4.0, real()], real(2)), real(2, 2))]
)
def _solve_toeplitz(c_or_cr: Any, b: Any, check_finite: Any = True) -> Any:
    column, row = c_or_cr if isinstance(c_or_cr, tuple) else (c_or_cr, np.conj(c_or_cr))
    diagonals, places = np.concatenate([np.asarray(row)[:0:-1], column]), np.arange(len(column))
    return _solve(diagonals[places[:, None] + places[::-1]], b, check_finite=check_finite)


_lyapunov_as_written = without_record(linalg.solve_discrete_lyapunov)


@composite(
    linalg.solve_discrete_lyapunov,
    samples=[at(regular(2, 2, imaginary=True), complex_(2, 2), method) for method in (None, "bilinear")],
)
def _solve_discrete_lyapunov(a: Any, q: Any, method: Any = None) -> Any:
    if np.ndim(a) != 2 or np.ndim(q) != 2 or method not in (None, "direct", "bilinear"):
        return _lyapunov_as_written(a, q, method)
    a, q = checked(a, True), checked(q, True)
    if method == "direct" or (method is None and len(a) < 10):
        return np.reshape(np.linalg.solve(np.eye(a.size) - np.kron(a, conjugated(a)), np.ravel(q)), q.shape)
    inverse = np.linalg.inv(a + np.eye(len(a)))
    return linalg.solve_continuous_lyapunov(inverse @ (a - np.eye(len(a))), -2.0 * inverse @ q @ adjoint(inverse))


def _band_driver(driver: Any) -> None:
    """The routine with which SciPy fits a spline. Its factors have no rule."""

    @overwriting(driver)
    def solve(kl: Any, ku: Any, ab: Any, b: Any, overwrite_ab: Any = False, overwrite_b: Any = False) -> Any:
        factors, pivots, x, info = as_it_is(driver, kl, ku, ab, b)
        return factors, pivots, x if info else banded_solve(kl, ku, np.asarray(ab, x.dtype)[kl:], np.asarray(b)), info


_band_driver(linalg.lapack.dgbsv)
_band_driver(linalg.lapack.zgbsv)


def _givens(f: Any, g: Any) -> Any:
    """The rotation with which `gmres` keeps its least-squares problem triangular."""
    r = np.copysign(np.hypot(f, g), f)
    return (float(f / r), float(g / r), float(r)) if r else as_it_is(linalg.lapack.dlartg, f, g)


register(linalg.lapack.dlartg, Composite(_givens, internal=True))

# Cholesky and LU


@overwriting(linalg.cholesky, samples=[*ONE_MATRIX, at(regular(3, 3), lower=True)])
def _cholesky(a: Any, lower: Any = False, overwrite_a: Any = False, check_finite: Any = True) -> Any:
    return np.linalg.cholesky(checked(a, check_finite), upper=not lower)


# Newer SciPy clears the other triangle, and gives the flag as an array.
_PROBE = linalg.cho_factor(np.array([[2.0, 1.0], [1.0, 2.0]]))
_KEEPS_TRIANGLE, _FLAG_IS_ARRAY = bool(_PROBE[0][1, 0]), isinstance(_PROBE[1], np.ndarray)


@overwriting(linalg.cho_factor, samples=[*ONE_MATRIX, at(regular(3, 3), lower=True)])
def _cho_factor(a: Any, lower: Any = False, overwrite_a: Any = False, check_finite: Any = True) -> Any:
    factor = _cholesky(a, lower, False, check_finite)
    if _KEEPS_TRIANGLE:
        factor = factor + triangle(np.asarray(a), not lower, True)
    return factor, np.tile(lower, factor.shape[:-2]) if _FLAG_IS_ARRAY else lower


@overwriting(
    linalg.cho_solve,
    samples=[at((regular(3, 3), True), real(3)), at((regular(2, 2), False), complex_(2, 2))],
)
def _cho_solve(c_and_lower: Any, b: Any, overwrite_b: Any = False, check_finite: Any = True) -> Any:
    c = checked(c_and_lower[0], check_finite)
    factor = c if np.all(c_and_lower[1]) else adjoint(c)
    if np.ndim(c) > 2:
        return np.linalg.solve(np.tril(factor) @ adjoint(np.tril(factor)), checked(b, check_finite))
    return _by_triangle(adjoint(factor), _by_triangle(factor, checked(b, check_finite), True), False)


@overwriting(linalg.lu_factor, samples=[at(real(3, 3))])
def _lu_factor(a: Any, overwrite_a: Any = False, check_finite: Any = True) -> Any:
    a = checked(a, check_finite)
    return packed_lu(a) if np.ndim(a) == 2 else as_it_is(linalg.lu_factor, a)


@overwriting(
    linalg.lu_solve,
    samples=[at((regular(3, 3, imaginary=True), np.array([2, 2, 2])), real(3), trans) for trans in (0, 1, 2)],
)
def _lu_solve(lu_and_piv: Any, b: Any, trans: Any = 0, overwrite_b: Any = False, check_finite: Any = True) -> Any:
    lu, b = np.asarray(lu_and_piv[0]), checked(b, check_finite)
    if np.ndim(lu) > 2 or np.ndim(b) > 2:
        return as_it_is(linalg.lu_solve, lu_and_piv, b, trans)
    order = row_order(lu_and_piv[1], len(lu))
    if trans == 0:
        return _by_triangle(lu, _by_triangle(lu, b[order], True, True), False)
    lu = lu.T if trans == 1 else adjoint(lu)
    return _by_triangle(lu, _by_triangle(lu, b, True), False, True)[np.argsort(order)]


@overwriting(linalg.lu, samples=[at(real(4, 3)), at(real(3, 4), True), at(real(4, 4), p_indices=True)])
def _lu(
    a: Any, permute_l: Any = False, overwrite_a: Any = False, check_finite: Any = True, p_indices: Any = False
) -> Any:
    if np.ndim(a) != 2:
        return as_it_is(linalg.lu, a, permute_l, False, check_finite, p_indices)
    lu, pivots = packed_lu(checked(a, check_finite))
    rows, k = len(lu), min(lu.shape)
    lower, upper = np.tril(lu[:, :k], -1) + np.eye(rows, k, dtype=lu.dtype), np.triu(lu[:k])
    places = np.argsort(row_order(pivots, rows)).astype(np.int32)
    if permute_l:
        return lower[places], upper
    return places if p_indices else np.eye(rows, dtype=lu.real.dtype)[places], lower, upper


# The twins of NumPy's functions


@overwriting(linalg.eigvalsh, samples=[at(real(3, 3), regular(3, 3), subset_by_index=[0, 1])])
def _eigvalsh(a: Any, b: Any = None, *, overwrite_a: Any = False, overwrite_b: Any = False, **options: Any) -> Any:
    return linalg.eigh(a, b, eigvals_only=True, **options)


@overwriting(linalg.det, samples=ONE_MATRIX)
def _det(a: Any, overwrite_a: Any = False, check_finite: Any = True) -> Any:
    a = checked(a, check_finite)
    return np.linalg.det(a.astype(np.result_type(a, np.float64)))


def _has_one_order(a: Any) -> bool:
    return bool(a.flags.fnc or a.T.flags.fnc)


constant(_has_one_order)


@composite(linalg.norm, samples=[at(real(3)), at(real(2, 3), 1, 0, True)])
def _norm(a: Any, ord: Any = None, axis: Any = None, keepdims: Any = False, check_finite: Any = True) -> Any:
    a = checked(a, check_finite)
    norm = np.linalg.norm(a, ord, axis, keepdims)
    if axis is not None or keepdims or a.dtype not in (np.float32, np.float64, np.complex64, np.complex128):
        return norm
    # BLAS and LAPACK compute these, and give a Python float.
    is_compiled = ord in (None, 2) if a.ndim == 1 else a.ndim == 2 and ord in (1, np.inf) and _has_one_order(a)
    return float(norm) if is_compiled and a.size else norm


@composite(linalg.pinv, samples=[at(real(2, 3)), at(regular(3, 3), atol=2.5, return_rank=True)])
def _pinv(a: Any, *, atol: Any = None, rtol: Any = None, return_rank: Any = False, check_finite: Any = True) -> Any:
    a = checked(a, check_finite)
    s = np.linalg.svdvals(stop_gradient(a))
    cutoff = max(a.shape[-2:]) * np.finfo(s.dtype).eps if rtol is None else rtol
    cutoff = cutoff + atol / s[..., 0] if atol else cutoff
    inverse = np.linalg.pinv(a, cutoff)
    return (inverse, np.sum(s > np.asarray(cutoff)[..., None] * s[..., :1], axis=-1)) if return_rank else inverse


@composite(linalg.pinvh, samples=[at(regular(3, 3)), at(regular(3, 3), lower=False)])
def _pinvh(
    a: Any, atol: Any = None, rtol: Any = None, lower: Any = True, return_rank: Any = False, check_finite: Any = True
) -> Any:
    whole = hermitian_from(np.asarray(a), lower)
    return _pinv(whole, atol=atol, rtol=rtol, return_rank=return_rank, check_finite=check_finite)


@overwriting(linalg.lstsq, samples=[at(real(4, 2), real(4)), at(real(4, 2), real(4, 2)), at(real(2, 3), real(2))])
def _lstsq(
    a: Any,
    b: Any,
    cond: Any = None,
    overwrite_a: Any = False,
    overwrite_b: Any = False,
    check_finite: Any = True,
    lapack_driver: Any = None,
) -> Any:
    a, b = checked(a, check_finite), checked(b, check_finite)
    cutoff = np.finfo(np.result_type(a, b, 1.0)).eps if cond is None else cond
    x, residuals, _, s = np.linalg.lstsq(a, b, cutoff)
    # The types of the residuals and the rank, and what stands for missing residuals, depend on SciPy's version.
    _, found, rank, _ = search(linalg.lstsq, a, b, cond, False, False, False, lapack_driver)
    if lapack_driver == "gelsy" or len(residuals) == 0:
        return x, found, rank, None if lapack_driver == "gelsy" else s
    residuals = residuals.astype(found.dtype)
    return x, np.reshape(residuals, found.shape) if isinstance(found, np.ndarray) else residuals[0], rank, s


def _column_order(a: Any) -> Any:
    return linalg.qr(a, mode="r", pivoting=True)[1]


constant(_column_order)


@overwriting(
    linalg.qr,
    samples=[at(real(3, 2)), at(real(4, 2), mode="r"), at(real(4, 3), mode="economic", pivoting=True)],
)
def _qr(
    a: Any,
    overwrite_a: Any = False,
    lwork: Any = None,
    mode: Any = "full",
    pivoting: Any = False,
    check_finite: Any = True,
) -> Any:
    a = checked(a, check_finite)
    if mode not in ("full", "economic", "r") or (pivoting and np.ndim(a) > 2):
        return as_it_is(linalg.qr, a, False, lwork, mode, pivoting)
    order: Any = (_column_order(a),) if pivoting else ()
    q, r = np.linalg.qr(a[:, order[0]] if pivoting else a, "reduced" if mode == "economic" else "complete")
    return (r,) + order if mode == "r" else (q, r) + order
