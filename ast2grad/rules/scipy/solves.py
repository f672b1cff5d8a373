"""What the records for `scipy.linalg` are built from: its checks, and structured solves and LU on one matrix."""

from typing import Any

import numpy as np
from scipy import linalg

from ...runtime import matrix_product, times
from ..matrices import regular
from ..registry import constant, define, unsupported
from ..samples import Drawn, at, complex_, real

ONE_MATRIX = [at(regular(3, 3)), at(regular(2, 2, imaginary=True))]


def checked(a: Any, check_finite: Any) -> Any:
    a = np.asarray(a)
    if check_finite and not np.all(np.isfinite(a)):
        raise ValueError("array must not contain infs or NaNs")
    return a


def as_it_is(function: Any, /, *args: Any, **options: Any) -> Any:
    return function(*args, **options)


unsupported(as_it_is, reason="this form of the call has no rule")


def _columns(x: Any) -> Any:
    return x[:, None] if np.ndim(x) == 1 else x


def triangle(a: Any, lower: Any, strictly: Any = False) -> Any:
    return np.tril(a, -int(strictly)) if lower else np.triu(a, int(strictly))


def triangular_solve(a: Any, b: Any, lower: bool, unit: bool) -> Any:
    return linalg.solve_triangular(a, b, 0, lower, unit, check_finite=False)


def _triangular_right_side(a: Any, lower: Any, unit: Any, dout: Any) -> Any:
    return triangular_solve(a.T, dout, not lower, unit)


def _triangular_matrix(a: Any, lower: Any, unit: Any, out: Any, dout: Any) -> Any:
    d_b = _triangular_right_side(a, lower, unit, dout)
    return triangle(matrix_product(-_columns(d_b), _columns(out).T), lower, unit)


define(
    triangular_solve,
    "a, b, lower, unit",
    {"a": _triangular_matrix, "b": _triangular_right_side},
    on_columns="b",
    samples=[at(regular(3, 3), real(3), True, False), at(regular(3, 3, imaginary=True), real(3, 2), False, True)],
)

# Bands


def banded_solve(below: int, above: int, ab: Any, b: Any) -> Any:
    dtype = np.result_type(ab, b)
    return linalg.solve_banded((below, above), ab.astype(dtype), b.astype(dtype), True, True, False)


def _solved_in_bands(below: Any, above: Any, ab: Any, b: Any) -> Any:
    return banded_solve(0, 0, np.ones((1, len(b)), ab.dtype), b)


def shifted(x: Any, offset: Any) -> Any:
    """`x[j + offset]` for each `j`, and zero beyond the ends."""
    result, count = np.zeros_like(x), max(len(x) - abs(offset), 0)
    result[max(-offset, 0) :][:count] = x[max(offset, 0) :][:count]
    return result


def _banded_right_side(below: Any, above: Any, ab: Any, dout: Any) -> Any:
    bands = np.zeros_like(ab)
    for k in range(-below, above + 1):
        bands[below + k] = shifted(ab[above - k], k)
    return banded_solve(above, below, bands, dout)


def _bands(below: Any, above: Any, ab: Any, out: Any, dout: Any) -> Any:
    d_b = _columns(_banded_right_side(below, above, ab, dout))
    d = np.zeros(np.shape(ab), np.result_type(d_b, out))
    for k in range(-above, below + 1):
        d[above + k] = -np.sum(times(shifted(d_b, k), _columns(out)), axis=1)
    return d


def dominant_band(rows: int, length: int, diagonal: int) -> Drawn:
    return Drawn(lambda rng: rng.uniform(-0.6, 0.6, (rows, length)) + 4.0 * (np.arange(rows) == diagonal)[:, None])


define(
    banded_solve,
    "below, above, ab, b",
    {"ab": _bands, "b": _banded_right_side},
    typed_as=_solved_in_bands,
    on_columns="b",
    samples=[at(2, 1, dominant_band(4, 5, 1), real(5)), at(1, 1, dominant_band(3, 3, 1), complex_(3, 2))],
)

# LU


def packed_lu(a: Any) -> Any:
    return linalg.lu_factor(a, check_finite=False)


def row_order(pivots: Any, rows: int) -> Any:
    """The permutation that LAPACK's exchanges of rows add up to."""
    order = np.arange(rows)
    for i, j in enumerate(pivots):
        order[i], order[j] = order[j], order[i]
    return order


def _packed_lu(out: Any, dout: Any) -> Any:
    lu, d, k = out[0], dout[0], min(np.shape(out[0]))
    square, d_square = lu[:k, :k], d[:k, :k]
    d_below = triangular_solve(square, d[k:, :k].T, False, False).T if len(lu) > k else d[k:, :k]
    d_beside = triangular_solve(square.T, d[:k, k:], False, True) if lu.shape[1] > k else d[:k, k:]
    d_lower = np.tril(d_square - matrix_product(d_beside, lu[:k, k:].T), -1)
    d_upper = np.triu(d_square - matrix_product(lu[k:, :k].T, d_below))
    middle = np.tril(d_lower + matrix_product(np.tril(square, -1).T, d_lower), -1)
    middle = middle + np.triu(matrix_product(d_upper, np.triu(square).T))
    d_corner = triangular_solve(square, triangular_solve(square.T, middle, False, True).T, False, False).T
    d_rows = np.concatenate([d_corner, d_below]) if len(lu) > k else np.concatenate([d_corner, d_beside], axis=1)
    return d_rows[np.argsort(row_order(out[1], len(lu)))]


constant(row_order, typed_as=lambda pivots, rows: np.arange(2))
define(packed_lu, "a", {"a": _packed_lu}, samples=[at(complex_(3, 3)), at(real(4, 2)), at(real(2, 3))])
