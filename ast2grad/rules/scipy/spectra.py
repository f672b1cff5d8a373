"""Eigenvalues and singular values from `scipy.linalg`.

The signs of the vectors depend on the driver, so the primitives call SciPy's own.
"""

from typing import Any

import numpy as np
from scipy import linalg

from ..decompositions import eig_rule, eigh_rule, svd_rule
from ..matrices import SQUARES, adjoint, hermitian_from, regular
from ..overwriting import overwriting
from ..registry import composite, constant, define
from ..results import maybe_complex
from ..samples import at, complex_, real
from ..singular.spectra import DECOMPOSITIONS
from .implicit import flat, moving_like, search
from .solves import (
    ONE_MATRIX,
    as_it_is,
    checked,
)


def _plain_svd(a: Any, full_matrices: Any, compute_uv: Any, driver: Any) -> Any:
    return linalg.svd(a, full_matrices, compute_uv, False, False, driver)


def _plain_eig(a: Any) -> Any:
    return linalg.eig(a, check_finite=False)


def _type_of_eig(a: Any) -> Any:
    values, vectors = _plain_eig(a)
    return values, maybe_complex(a, vectors)


def _plain_eigh(a: Any, UPLO: Any, driver: Any) -> Any:
    return linalg.eigh(a, lower=UPLO == "L", check_finite=False, driver=driver)


define(
    _plain_svd, "a, full_matrices, compute_uv, driver", {"a": svd_rule}, samples=[at(real(3, 2), True, True, "gesvd")]
)
define(_plain_eig, "a", {"a": eig_rule}, typed_as=_type_of_eig, samples=ONE_MATRIX)
define(_plain_eigh, "a, UPLO, driver", {"a": eigh_rule}, samples=[at(SQUARES[2], uplo, "evd") for uplo in "LU"])
DECOMPOSITIONS.update({_plain_svd: "svd", _plain_eig: "eig", _plain_eigh: "eigh"})


@overwriting(linalg.svd, samples=[at(complex_(2, 3), False), at(real(3, 2), compute_uv=False)])
def _svd(
    a: Any,
    full_matrices: Any = True,
    compute_uv: Any = True,
    overwrite_a: Any = False,
    check_finite: Any = True,
    lapack_driver: Any = "gesdd",
) -> Any:
    return _plain_svd(checked(a, check_finite), full_matrices, compute_uv, lapack_driver)


@overwriting(linalg.svdvals, samples=[at(real(2, 3))])
def _svdvals(a: Any, overwrite_a: Any = False, check_finite: Any = True) -> Any:
    return np.linalg.svdvals(checked(a, check_finite))


@overwriting(
    linalg.eig,
    samples=[
        *ONE_MATRIX,
        at(regular(3, 3), right=False),
        at(real(3, 3), left=True),
        at(real(3, 3), regular(3, 3), right=False),
        at(regular(2, 2), np.diag([1.0, 0.3]), True),
    ],
)
def _eig(
    a: Any,
    b: Any = None,
    left: Any = False,
    right: Any = True,
    overwrite_a: Any = False,
    overwrite_b: Any = False,
    check_finite: Any = True,
    homogeneous_eigvals: Any = False,
) -> Any:
    if b is None and not left and not homogeneous_eigvals:
        both = _plain_eig(checked(a, check_finite))
        return both if right else both[0]
    if homogeneous_eigvals or np.ndim(a) > 2 or (b is not None and np.linalg.matrix_rank(b) < len(b)):
        return as_it_is(linalg.eig, a, b, left, right, False, False, check_finite, homogeneous_eigvals)
    found = search(linalg.eig, a, b, left, right, check_finite=check_finite)
    values, vectors = _plain_eig(np.asarray(a) if b is None else np.linalg.solve(b, a))
    order = _matching(found[0] if left or right else found, values)
    if not left and not right:
        return moving_like(found, values[order])
    sides = [adjoint(np.linalg.inv(vectors if b is None else b @ vectors))] if left else []
    sides += [vectors] if right else []
    return moving_like(found[0], values[order]), *[_scaled_like(x, y[:, order]) for x, y in zip(found[1:], sides)]


def _matching(wanted: Any, values: Any) -> Any:
    gaps, order = np.abs(wanted[:, None] - values), np.zeros(len(values), int)
    for k, row in enumerate(gaps):
        order[k] = np.argmin(row)
        gaps[:, order[k]] = np.inf
    return order


def _scaled_like(found: Any, vectors: Any) -> Any:
    """Unit columns that keep an entry real where LAPACK made one so. Any other choice of phase has no derivative."""
    pivots = np.argmax(np.abs(found) * (found.imag == 0), axis=0), np.arange(len(found))
    is_fixed = (found[pivots].imag == 0) & (found[pivots] != 0)
    turned = vectors * np.where(is_fixed, found[pivots] / np.where(is_fixed, vectors[pivots], 1), 1)
    unit = turned / np.linalg.norm(turned, axis=0)
    unit = np.where(is_fixed, unit, unit + flat(np.real(unit), 0))
    return moving_like(found, (unit if np.iscomplexobj(found) else np.real(unit)).astype(found.dtype))


def _signs(vectors: Any, wanted: Any) -> Any:
    return np.where(np.sum(np.conj(vectors) * wanted, axis=-2, keepdims=True).real < 0, -1, 1).astype(vectors.dtype)


def _own_vectors(a: Any, b: Any, lower: Any, type: Any, driver: Any, by_index: Any, by_value: Any) -> Any:
    return linalg.eigh(a, b, lower=lower, type=type, driver=driver, subset_by_index=by_index, subset_by_value=by_value)[
        1
    ]


constant(_own_vectors, typed_as=lambda a, b, *options: _own_vectors(a, b, True, 1, None, None, None))
constant(_signs)
constant(_matching, static=False)


@overwriting(
    linalg.eigh,
    samples=[
        at(regular(3, 3), driver="ev"),
        at(real(3, 3), lower=False, eigvals_only=True),
        at(real(4, 4), subset_by_index=[1, 2]),
        at(regular(3, 3), subset_by_value=[2.5, np.inf]),
        at(complex_(3, 3), regular(3, 3, imaginary=True)),
        *[at(real(3, 3), regular(3, 3), lower=False, type=type) for type in (1, 2, 3)],
    ],
)
def _eigh(
    a: Any,
    b: Any = None,
    *,
    lower: Any = True,
    eigvals_only: Any = False,
    overwrite_a: Any = False,
    overwrite_b: Any = False,
    type: Any = 1,
    check_finite: Any = True,
    subset_by_index: Any = None,
    subset_by_value: Any = None,
    driver: Any = None,
) -> Any:
    reduced = checked(a, check_finite)
    uplo: Any = "L" if lower else "U"
    if b is not None:
        factor = np.linalg.cholesky(hermitian_from(checked(b, check_finite), lower))
        inner = np.linalg.inv(factor) if type == 1 else adjoint(factor)
        reduced = inner @ hermitian_from(reduced, lower) @ adjoint(inner)
    is_whole = subset_by_index is None and subset_by_value is None
    if eigvals_only:
        values, vectors = np.linalg.eigvalsh(reduced, uplo), None
    else:
        values, vectors = _plain_eigh(reduced, uplo, driver if b is None else "evd")
    chosen = slice(None) if subset_by_index is None else slice(subset_by_index[0], subset_by_index[1] + 1)
    if subset_by_value is not None:
        chosen = (values > subset_by_value[0]) & (values <= subset_by_value[1])
    if vectors is None:
        return values[..., chosen]
    if b is None and is_whole:
        return values, vectors
    if b is not None:
        vectors = factor @ vectors if type == 3 else np.linalg.solve(adjoint(factor), vectors)
    wanted = _own_vectors(a, b, lower, type, driver, subset_by_index, subset_by_value)
    return values[..., chosen], vectors[..., chosen] * _signs(vectors[..., chosen], wanted)


def _own_pairs(d: Any, e: Any, *args: Any, **options: Any) -> Any:
    return linalg.eigh_tridiagonal(d, e, False, *args, **options)


constant(_own_pairs, typed_as=lambda d, e, *args, **options: _own_pairs(d, e[1:]))


@composite(
    linalg.eigh_tridiagonal,
    samples=[at(real(4), real(3)), at(real(4), real(3), True, "i", (0, 1)), at(real(4), real(3), False, "v", (0, 9))],
)
def _eigh_tridiagonal(
    d: Any, e: Any, eigvals_only: Any = False, select: Any = "a", select_range: Any = None, *rest: Any, **options: Any
) -> Any:
    found, wanted = _own_pairs(np.asarray(d), np.asarray(e), select, select_range, *rest, **options)
    values, vectors = np.linalg.eigh(np.diag(np.asarray(d, wanted.dtype)) + np.diag(np.asarray(e, wanted.dtype), -1))
    first = 0 if select_range is None or select in ("a", 0) else select_range[0]
    first = np.count_nonzero(values <= first) if select in ("v", "value", 1) else first
    values, vectors = values[first : first + len(found)], vectors[:, first : first + len(found)]
    return values if eigvals_only else (values, vectors * _signs(vectors, wanted))
