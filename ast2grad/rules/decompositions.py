"""Factorisations from `np.linalg`, and least squares.

Where eigenvalues or singular values coincide to rounding, their vectors have no derivative. A result that uses those
gets NaN, unless `singular` knows better. The phases of complex vectors follow LAPACK's choice.
"""

from typing import Any

import numpy as np

from ..runtime import has_close_values, matrix_product, over, repeated, tied, times
from .matrices import (
    SQUARES,
    adjoint,
    conjugated,
    hermitian_from,
    identity_like,
    lower_half,
    onto_triangle,
    product_of_three,
    regular,
    transposed,
)
from .registry import composite, constant, define, linear, unsupported
from .results import maybe_complex
from .samples import at, complex_, real

_RECTANGLES = [regular(4, 2), regular(2, 2, 3), regular(3, 2, imaginary=True), regular(2, 4, imaginary=True)]


def _cholesky(out: Any, dout: Any) -> Any:
    inverse = np.linalg.inv(out)
    middle = lower_half(matrix_product(transposed(out), dout))
    return onto_triangle(product_of_three(transposed(inverse), middle, conjugated(inverse)), True)


def _cholesky_of_either_triangle(a: Any, *, upper: bool) -> Any:
    return adjoint(np.linalg.cholesky(adjoint(np.asarray(a)))) if upper else np.linalg.cholesky(a)


define(
    np.linalg.cholesky,
    "a, *, upper=False",
    {"a": _cholesky},
    choices={"upper": (False,)},
    otherwise=_cholesky_of_either_triangle,
    on_matrices=True,
    samples=[*[at(a) for a in SQUARES], at(regular(3, 3, imaginary=True), upper=True)],
)

# Eigenvalues


def _over_gaps(d: Any, values: Any) -> Any:
    """`d[i, j] / (values[j] - values[i])`, with zeros on the diagonal."""
    on_diagonal = np.eye(np.shape(values)[-1], dtype=bool)
    return over(d, np.where(on_diagonal, np.inf, values[..., None, :] - values[..., :, None]))


def _unless_tied(d_vectors: Any, values: Any) -> Any:
    """A cotangent of the vectors, with NaN in each column that is not zero and belongs to a tied value."""
    if not has_close_values(values):
        return d_vectors.copy()
    return np.where((tied(values) & np.any(d_vectors != 0, axis=-2))[..., None, :], np.nan, d_vectors)


def _first_order_only(d_a: Any, vectors: Any, values: Any) -> Any:
    """A copy of a cotangent whose own derivative is NaN where values repeat, even if the vectors seem not to matter."""
    return d_a.copy("K")


def _nan_if_repeated(values: Any) -> Any:
    return np.where(np.any(repeated(values), axis=-1), np.nan, 0.0)[..., None, None]


def _through_repeated(d: Any, values: Any, like: Any) -> Any:
    # A plain product keeps the NaN where `d` is zero. An infinite `d` must not make one where nothing repeats.
    factor = _nan_if_repeated(values)
    return np.sum(times(d, factor != 0), axis=(-2, -1), keepdims=True) * factor + np.zeros_like(like)


constant(has_close_values, repeated, tied, _nan_if_repeated)
linear(
    _unless_tied,
    "d_vectors, values",
    {"d_vectors": lambda values, dout: _unless_tied(dout, values)},
    steps=("values",),
    samples=[at(real(2, 2), real(2))],
)
define(
    _first_order_only,
    "d_a, vectors, values",
    {"d_a": lambda dout: dout, "vectors": lambda vectors, values, dout: _through_repeated(dout, values, vectors)},
    tangents={
        "d_a": lambda tangent: np.copy(tangent),
        "vectors": lambda values, out, tangent: _through_repeated(tangent, values, out),
    },
    steps=("values",),
    samples=[at(real(2, 2), np.eye(2), np.arange(2.0))],
)


def _diagonal_matrix(values: Any) -> Any:
    return times(values[..., None, :], identity_like(values))


def _column_sums(a: Any, b: Any) -> Any:
    return np.sum(times(a, b), axis=-2, keepdims=True)


def _turning(vectors: Any, pivots: Any, torque: Any) -> Any:
    """What the cotangent of complex vectors gains because each is turned to keep its pivot entry real."""
    usable = pivots & (np.abs(vectors) > np.finfo(np.real(vectors).dtype).eps ** 0.5)  # Else the phase is arbitrary.
    return -1j * over(np.imag(torque), np.where(usable, np.real(vectors), np.inf))


def _row(vectors: Any, index: int) -> Any:
    rows = np.shape(vectors)[-2]
    return np.arange(rows)[:, None] == (index if index >= 0 else rows + index)


def eigh_rule(UPLO: Any, out: Any, dout: Any) -> Any:
    lower = UPLO in ("L", "l")
    vectors, d_vectors = out[1], _unless_tied(dout[1], out[0])
    if np.iscomplexobj(vectors):
        d_vectors = d_vectors + _turning(vectors, _row(vectors, 0 if lower else -1), _column_sums(d_vectors, vectors))
    middle = _diagonal_matrix(dout[0]) + _over_gaps(matrix_product(transposed(vectors), d_vectors), out[0])
    d_a = product_of_three(conjugated(vectors), middle, transposed(vectors))
    return onto_triangle(_first_order_only(d_a, vectors, out[0]), lower)


def _eigvalsh(a: Any, UPLO: Any, dout: Any) -> Any:
    values, vectors = np.linalg.eigh(a, UPLO)
    d_a = matrix_product(times(conjugated(vectors), dout[..., None, :]), transposed(vectors))
    return onto_triangle(_first_order_only(d_a, vectors, values), UPLO in ("L", "l"))


def _largest_real_entries(vectors: Any) -> Any:
    sizes = np.where(vectors.imag == 0, np.abs(vectors), 0)
    return np.arange(vectors.shape[-2])[:, None] == np.argmax(sizes, axis=-2, keepdims=True)


def eig_rule(out: Any, dout: Any) -> Any:
    vectors, d_vectors = out[1], _unless_tied(dout[1], out[0])
    along = _column_sums(d_vectors, vectors)
    d_vectors = d_vectors - times(np.real(along), conjugated(vectors))  # They keep unit length.
    if np.iscomplexobj(vectors) and np.size(vectors):
        d_vectors = d_vectors + _turning(vectors, _largest_real_entries(vectors), along)
    middle = _diagonal_matrix(dout[0]) + _over_gaps(matrix_product(transposed(vectors), d_vectors), out[0])
    d_a = product_of_three(transposed(_inverse_of_basis(vectors)), middle, transposed(vectors))
    return _first_order_only(d_a, vectors, out[0])


def _inverse_of_basis(vectors: Any) -> Any:
    """With NaN for the eigenvectors of a defective matrix, which are dependent but for rounding."""
    inverse = np.linalg.inv(vectors)
    is_defective = np.any(np.abs(inverse) > np.finfo(np.real(vectors).dtype).eps ** (-2 / 3), axis=-1, keepdims=True)
    return np.where(is_defective, np.nan, inverse)


def _type_of_eig(a: Any) -> Any:
    both = np.linalg.eig(a)
    return type(both)(*[maybe_complex(a, each) for each in both])


constant(_largest_real_entries)
_HERMITIAN = [*[at(a) for a in SQUARES], at(regular(3, 3, imaginary=True), "U")]
_UNSYMMETRIC = [*[at(a) for a in SQUARES], at([[real(), -3.0], [2.0, real()]])]
define(np.linalg.eigh, "a, UPLO='L'", {"a": eigh_rule}, on_matrices=True, samples=_HERMITIAN)
define(np.linalg.eigvalsh, "a, UPLO='L'", {"a": _eigvalsh}, on_matrices=True, samples=_HERMITIAN)
define(np.linalg.eig, "a", {"a": eig_rule}, typed_as=_type_of_eig, on_matrices=True, samples=_UNSYMMETRIC)


@composite(np.linalg.eigvals, samples=_UNSYMMETRIC)
def _eigvals(a: Any) -> Any:
    return np.linalg.eig(a)[0]


# QR and singular values


def _without_complement(q: Any, d_q: Any, k: Any) -> Any:
    """The cotangent of the first `k` orthonormal columns, given that of all. The others stay orthogonal to them.

    How those others turn among themselves is LAPACK's choice, so a result that depends on it gets NaN.
    """
    if np.shape(q)[-1] == k:
        return d_q
    rest, d_rest = q[..., k:], d_q[..., k:]
    d_first = d_q[..., :k] - conjugated(product_of_three(rest, transposed(d_rest), q[..., :k]))
    if np.shape(q)[-1] == k + 1 and not np.iscomplexobj(q):
        return d_first
    turn = matrix_product(transposed(rest), d_rest)
    skew = turn - adjoint(turn)
    return d_first + np.sum(times(skew, _nan_unless_rounding(skew, d_rest)), axis=(-2, -1), keepdims=True)


def _nan_unless_rounding(x: Any, scale: Any) -> Any:
    noise = 1e3 * np.finfo(x.dtype).eps * np.linalg.norm(scale, axis=(-2, -1), keepdims=True)
    return np.where(np.abs(x) > noise, np.nan, 0).astype(x.dtype)


def _qr(a: Any, out: Any, dout: Any) -> Any:
    k = min(np.shape(a)[-2], np.shape(a)[-1])
    q, r, d_r = out[0][..., :k], out[1][..., :k, :k], dout[1][..., :k, :]
    # Columns past the first k are only multiplied by the adjoint of q.
    d_q = _without_complement(out[0], dout[0], k) + matrix_product(conjugated(a[..., k:]), adjoint(d_r[..., k:]))
    middle = matrix_product(conjugated(r), adjoint(d_r[..., :k])) - matrix_product(adjoint(d_q), conjugated(q))
    d_square = d_q + matrix_product(conjugated(q), hermitian_from(middle, True))
    d_first = transposed(np.linalg.solve(r, transposed(d_square)))
    return np.concatenate([d_first, matrix_product(conjugated(q), d_r[..., k:])], axis=-1)


def _qr_triangle(a: Any, mode: Any) -> Any:
    return np.linalg.qr(a)[1] if mode == "r" else _householder_form(a, mode)


def _householder_form(a: Any, mode: Any) -> Any:
    return np.linalg.qr(a, mode)


def _tall_svd(u: Any, s: Any, v: Any, d_u: Any, d_s: Any, d_v: Any) -> Any:
    """The cotangent of `a = u @ diag(s) @ adjoint(v)`, for a square `v` whose first row is real."""
    k = np.shape(s)[-1]
    d_u, d_v = _unless_tied(_without_complement(u, d_u, k), s), _unless_tied(d_v, s)
    u, row = u[..., :k], s[..., None, :]
    turn_u = matrix_product(transposed(u), d_u)
    middle = _diagonal_matrix(d_s)
    if np.iscomplexobj(u):
        torque = _column_sums(d_u, u)
        d_v = d_v + _turning(v, _row(v, 0), torque + _column_sums(d_v, v))
        middle = middle + 1j * times(over(np.imag(torque), row), identity_like(s))
    left, right = _over_gaps(turn_u, s * s), _over_gaps(matrix_product(transposed(v), d_v), s * s)
    middle = middle + times(left + adjoint(left), row) + times(right + adjoint(right), s[..., :, None])
    d_columns = matrix_product(conjugated(u), middle)
    if np.shape(u)[-2] > k:
        # A value that rounds to zero is tied with those of the complement.
        divisors = np.where(row <= 32 * np.finfo(s.dtype).eps * row[..., :1], np.nan, row)
        d_columns = d_columns + over(d_u - matrix_product(conjugated(u), turn_u), divisors)
    return _first_order_only(matrix_product(d_columns, transposed(v)), v, s)


def svd_rule(a: Any, compute_uv: Any, out: Any, dout: Any) -> Any:
    if not compute_uv:
        return _singular_values(a, dout)
    if np.shape(a)[-2] >= np.shape(a)[-1]:
        return _tall_svd(out[0], out[1], adjoint(out[2]), dout[0], dout[1], adjoint(dout[2]))
    return adjoint(_tall_svd(adjoint(out[2]), out[1], out[0], adjoint(dout[2]), dout[1], dout[0]))


def _singular_values(a: Any, dout: Any) -> Any:
    u, s, vh = np.linalg.svd(a, False)
    # A zero singular value is a kink, like that of `abs`.
    return _first_order_only(conjugated(matrix_product(times(u, times(dout, s > 0)[..., None, :]), vh)), u, s)


def _hermitian_svd(a: Any, full_matrices: Any = True, compute_uv: Any = True, hermitian: Any = True) -> Any:
    if not hermitian:
        return np.linalg.svd(a, full_matrices, compute_uv)
    values, vectors = np.linalg.eigh(a)
    order = np.argsort(np.abs(values))[..., ::-1]
    values = np.take_along_axis(values, order, -1)
    if not compute_uv:
        return np.abs(values)
    u = np.take_along_axis(vectors, order[..., None, :], -1)
    vh = adjoint(np.where(values[..., None, :] < 0, -u, u))
    return type(np.linalg.svd(np.eye(1)))(u, np.abs(values), vh)


constant(_nan_unless_rounding)
unsupported(_householder_form, reason="the Householder form of QR has no rule; use mode='reduced'")
define(
    np.linalg.qr,
    "a, mode='reduced'",
    {"a": _qr},
    choices={"mode": ("reduced", "complete")},
    otherwise=_qr_triangle,
    on_matrices=True,
    samples=[*[at(a) for a in SQUARES + _RECTANGLES], at(real(3, 2), "complete"), at(real(3, 2), mode="r")],
)
define(
    np.linalg.svd,
    "a, full_matrices=True, compute_uv=True, hermitian=False",
    {"a": svd_rule},
    choices={"hermitian": (False,)},
    otherwise=_hermitian_svd,
    on_matrices=True,
    samples=[
        *[at(a, False) for a in SQUARES + _RECTANGLES],
        at(real(2, 3)),
        at(real(3, 2)),
        at(complex_(2, 3), compute_uv=False),
        at(real(3, 3), hermitian=True),
    ],
)
define(np.linalg.svdvals, "a", {"a": _singular_values}, on_matrices=True, samples=[at(a) for a in _RECTANGLES])

# Least squares. The primitives hold where the rank stays as it is.


def _pseudo_inverse(a: Any, rcond: Any) -> Any:
    return np.linalg.pinv(a, rcond)


def _least_squares(a: Any, b: Any, rcond: Any) -> Any:
    return np.linalg.lstsq(a, b, rcond)[0]


def _pseudo_inverse_rule(a: Any, out: Any, dout: Any) -> Any:
    inverse, d = adjoint(out), transposed(dout)
    left, right = product_of_three(d, out, inverse), product_of_three(inverse, out, d)
    outside = left - matrix_product(a, matrix_product(out, left)) + right - product_of_three(right, out, a)
    return conjugated(outside) - product_of_three(transposed(out), dout, transposed(out))


def _least_squares_matrix(a: Any, b: Any, rcond: Any, out: Any, dout: Any) -> Any:
    inverse = _pseudo_inverse(a, rcond)
    d_b = matrix_product(inverse.T, dout)
    misfit = matrix_product(conjugated(b - a @ out), adjoint(matrix_product(conjugated(inverse), d_b)))
    unseen = matrix_product(conjugated(adjoint(inverse) @ out), adjoint(dout - matrix_product(a.T, d_b)))
    return misfit + unseen - matrix_product(d_b, out.T)


def _drops_more_than_rounding(s: Any, rcond: Any) -> bool:
    largest = s[..., :1]
    return bool(np.any((s <= np.asarray(rcond)[..., None] * largest) & (s > 100 * np.finfo(s.dtype).eps * largest)))


def _truncated_inverse(a: Any, rcond: Any) -> Any:
    u, s, vh = np.linalg.svd(a, False)
    kept = np.where(s > np.asarray(rcond)[..., None] * s[..., :1], s, np.inf)
    return (adjoint(vh) / kept[..., None, :]) @ adjoint(u)


def _usual_cutoff(a: Any) -> float:
    return max(a.shape[-2:]) * float(np.finfo(a.dtype if a.dtype.kind in "fc" else float).eps)


constant(_drops_more_than_rounding, _usual_cutoff)
define(_pseudo_inverse, "a, rcond", {"a": _pseudo_inverse_rule}, steps=("rcond",), samples=[at(real(2, 3), 1e-9)])
define(
    _least_squares,
    "a, b, rcond",
    {"a": _least_squares_matrix, "b": lambda a, rcond, dout: matrix_product(_pseudo_inverse(a, rcond).T, dout)},
    steps=("rcond",),
    samples=[at(real(3, 2), real(3, 1), 1e-9)],
)


@composite(
    np.linalg.pinv,
    samples=[*[at(a) for a in _RECTANGLES], at(regular(3, 3), 0.65), at(regular(2, 2), hermitian=True, rtol=None)],
)
def _pinv(a: Any, rcond: Any = None, hermitian: Any = False, *, rtol: Any = 1e-15) -> Any:
    a = hermitian_from(np.asarray(a), True) if hermitian else np.asarray(a)
    cutoff = rcond if rcond is not None else _usual_cutoff(a) if rtol is None else rtol
    if np.any(cutoff > 1e-14) and _drops_more_than_rounding(np.linalg.svdvals(a), cutoff):
        return _truncated_inverse(a, cutoff)
    return _pseudo_inverse(a, cutoff)


@composite(
    np.linalg.lstsq,
    samples=[
        at(real(4, 2), real(4)),
        at(complex_(4, 2), complex_(4, 2), rcond=-1),
        at(complex_(2, 3), real(2)),
        at(regular(4, 3), real(4), 0.65),
    ],
)
def _lstsq(a: Any, b: Any, rcond: Any = None) -> Any:
    a, b = np.asarray(a), np.asarray(b)
    columns = b[:, None] if np.ndim(b) == 1 else b
    # NumPy solves in double precision, and LAPACK reads a cutoff outside (0, 1) as its own rounding unit.
    cutoff = 2.0**-52 * max(np.shape(a)) if rcond is None else rcond if 0 < rcond < 1 else 2.0**-53
    s = np.linalg.svdvals(a)
    rank = np.int32(np.count_nonzero(s > cutoff * s[:1]))
    if _drops_more_than_rounding(s, cutoff):
        x = _truncated_inverse(a, cutoff) @ columns
    else:
        x = _least_squares(a, columns, cutoff)
    misfit = columns - a @ x
    residuals = np.sum(np.real(misfit * conjugated(misfit)), axis=0)
    if rank < np.shape(a)[1] or np.shape(a)[0] <= np.shape(a)[1]:
        residuals = residuals[:0]
    return x[:, 0] if np.ndim(b) == 1 else x, residuals, rank, s
