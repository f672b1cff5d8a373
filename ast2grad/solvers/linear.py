"""The linear systems behind the derivatives of a root: dense, which needs no SciPy, sparse or matrix-free."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .problems import Vector

Product = Callable[[Vector], Vector]
Inverse = Callable[[np.ndarray, bool], np.ndarray]  # Of a vector or matrix, and whether the system is transposed.
LinearSolver = Callable[[Any, Vector], Any]

SMALL = 100  # Unknowns, up to which a dense matrix is the quickest.
MOST_DENSE, MOST_FOR_EIGENVALUES = 3000, 1500
_WORST_CONDITION = 1e14
_KRYLOV_TOLERANCE = 1e-11
_WORST_RESIDUAL = 1e-3


class Unsolved(Exception):
    """There is no derivative. The arguments are the reason, and perhaps a remedy."""


def singular() -> Unsolved:
    return Unsolved(
        "the Jacobian of the residual is singular at the solution",
        "The solution must be isolated: add an equation for what is left free.",
    )


class Slope(NamedTuple):
    """A residual near one point. `matrix` gives None if its Jacobian would be too large."""

    level: Vector
    push: Product
    pull: Product
    matrix: Callable[[], Any]


def inverse_of(slope: Slope, solve: LinearSolver | None) -> tuple[Inverse, bool]:
    """Also says whether it is a factorisation, and so cheap to apply."""
    if solve is not None:
        return _matrix_free(slope, solve), False
    if (matrix := slope.matrix()) is None:
        inverse = _matrix_free(slope, _krylov)
        inverse(probe(len(slope.level)), False)  # A singular system has solutions for some right sides, but not this.
        return inverse, False
    return _dense(matrix) if isinstance(matrix, np.ndarray) else _sparse(matrix), True


def probe(size: int) -> Vector:
    """A vector with no structure."""
    return np.sin(np.arange(1.0, size + 1) ** 2) + 0.25


def _require_finite(entries: np.ndarray) -> None:
    if not np.isfinite(entries).all():
        raise Unsolved("the Jacobian of the residual is not finite at the solution")


def _reciprocals(sizes: Vector) -> Vector:
    if not sizes.all():
        raise singular()
    return 1 / sizes


def _dense(matrix: np.ndarray) -> Inverse:
    """Rows and columns are scaled first, so that whether it is singular does not depend on units."""
    _require_finite(matrix)
    rows = _reciprocals(np.abs(matrix).max(axis=1))
    columns = _reciprocals(np.abs(matrix * rows[:, None]).max(axis=0))
    scaled = matrix * rows[:, None] * columns
    try:
        inverse = np.linalg.inv(scaled)
    except np.linalg.LinAlgError:
        raise singular() from None
    if not np.abs(inverse).sum(axis=1).max() <= _WORST_CONDITION:
        raise singular()
    inverse *= columns[:, None] * rows
    return lambda b, is_transposed: (inverse.T if is_transposed else inverse) @ b


def _sparse(matrix: Any) -> Inverse:
    from scipy import sparse
    from scipy.sparse.linalg import splu

    _require_finite(matrix.data)
    rows = _reciprocals(abs(matrix).max(axis=1).toarray())
    scaled = sparse.diags_array(rows) @ matrix
    columns = _reciprocals(abs(scaled).max(axis=0).toarray())
    scaled = sparse.csc_array(scaled @ sparse.diags_array(columns))
    # With a strong diagonal no rows are exchanged, and an ordering made for symmetric patterns halves the work.
    is_dominant = np.all(np.abs(scaled.diagonal()) >= 0.5 * abs(scaled).max(axis=0).toarray())
    options = {"permc_spec": "MMD_AT_PLUS_A", "diag_pivot_thresh": 0.1} if is_dominant else {}
    try:
        factors = splu(scaled, **options)
    except RuntimeError:
        raise singular() from None
    growth = factors.solve(probe(len(rows)))
    if not np.abs(factors.solve(growth / np.abs(growth).max(), "T")).max() <= _WORST_CONDITION:
        raise singular()

    def inverse(b: np.ndarray, is_transposed: bool) -> np.ndarray:
        before, after = (columns, rows) if is_transposed else (rows, columns)
        return (factors.solve((b.T * before).T, "T" if is_transposed else "N").T * after).T

    return inverse


def _krylov(operator: Any, b: Vector) -> Vector:
    from scipy.sparse.linalg import lgmres

    found, status = lgmres(operator, b, rtol=_KRYLOV_TOLERANCE, maxiter=300)
    if status and not np.linalg.norm(operator @ found - b) <= 1e3 * _KRYLOV_TOLERANCE * np.linalg.norm(b):
        raise Unsolved(
            "GMRES does not converge on the Jacobian of the residual, which is singular or ill-conditioned",
            "If it is regular, give ast2grad.implicit a preconditioned solver as solve=.",
        )
    return found


def _matrix_free(slope: Slope, solve: LinearSolver) -> Inverse:
    from scipy.sparse.linalg import LinearOperator

    def on_columns(product: Product) -> Product:
        return lambda vector: product(np.array(vector, float).ravel())

    def inverse(b: np.ndarray, is_transposed: bool) -> np.ndarray:
        if b.ndim > 1:
            return np.stack([inverse(column, is_transposed) for column in b.T], axis=1)
        if (size := np.linalg.norm(b)) == 0:
            return np.zeros(len(b))
        forward, backward = (slope.pull, slope.push) if is_transposed else (slope.push, slope.pull)
        operator = LinearOperator((len(b),) * 2, on_columns(forward), on_columns(backward), dtype=float)
        found = solve(operator, b / size)
        found = np.array(found[0] if isinstance(found, tuple) else found, float).ravel()  # SciPy adds a status.
        if found.shape != b.shape or not np.linalg.norm(forward(found) - b / size) <= _WORST_RESIDUAL:
            raise Unsolved("what solve= returned does not solve the linear system, which may be singular")
        return found * size

    return inverse
