"""Solves and eigenpairs from `scipy.sparse.linalg`. A solve's backward pass uses the same factors."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from ...marks import stop_gradient
from ...runtime import times
from ..matrices import conjugated
from ..overwriting import overwriting
from ..registry import Composite, constant, define, register, without_record
from ..results import array_of
from .implicit import moving_like, search, settled
from .solves import as_it_is


def _factorise(values: Any, rows: Any, columns: Any, shape: Any, args: Any, options: Any) -> Any:
    matrix = sparse.csc_matrix((values, (rows, columns)), shape, np.result_type(values, np.float32))
    matrix.eliminate_zeros()
    return linalg.splu(matrix, *args, **options)


def _solve(values: Any, b: Any, rows: Any, columns: Any, factors: Any, trans: str) -> Any:
    """Solve with `factors`, which were made from the entries `values` at `rows` and `columns`."""
    dtype = np.result_type(values, np.float32)
    if np.iscomplexobj(b) and dtype.kind != "c":
        return factors.solve(b.real.astype(dtype), trans) + 1j * factors.solve(b.imag.astype(dtype), trans)
    return factors.solve(b.astype(dtype), trans)


def _solved(values: Any, b: Any, *rest: Any) -> Any:
    return array_of(np.result_type(values, np.complex64 if np.iscomplexobj(b) else np.float32), b.ndim)


def _right_side(values: Any, rows: Any, columns: Any, factors: Any, trans: Any, dout: Any) -> Any:
    return _solve(values, dout, rows, columns, factors, "T" if trans == "N" else "N")


def _values(values: Any, rows: Any, columns: Any, factors: Any, trans: Any, out: Any, dout: Any) -> Any:
    d_b = _right_side(values, rows, columns, factors, trans, dout)
    terms = times(d_b[rows], out[columns]) if trans == "N" else times(d_b[columns], out[rows])
    return -terms if np.ndim(terms) == 1 else -np.sum(terms, axis=1)


class _Factors:
    """Stands for the `SuperLU` of a differentiated matrix. It solves, but does not show its triangles."""

    def __init__(self, a: Any, *args: Any, **options: Any) -> None:
        entries = sparse.coo_matrix(a)
        self.shape, self._values, self._places = (
            entries.shape,
            entries.data.copy(),
            np.array([entries.row, entries.col]),
        )
        self._factors = _factorise(self._values, entries.row, entries.col, self.shape, args, options)

    def solve(self, rhs: Any, trans: str = "N") -> Any:
        if trans == "H":
            return conjugated(self.solve(conjugated(np.asarray(rhs)), "T"))
        return _solve(self._values, np.asarray(rhs), self._places[0], self._places[1], self._factors, trans)


def _tidy(a: Any, formats: tuple[str, ...]) -> None:
    """SciPy sorts and sums the entries of a matrix in place before it factorises it, unless it has to convert it."""
    if sparse.issparse(a) and a.format in formats:
        a.sum_duplicates()


def _splu(A: Any, *args: Any, **options: Any) -> Any:
    _tidy(A, ("csc",))
    return _Factors(A, *args, **options)


def _spsolve(A: Any, b: Any, permc_spec: Any = None, use_umfpack: Any = True) -> Any:
    _tidy(A, ("csc", "csr"))
    dense = b.toarray() if sparse.issparse(b) else np.asarray(b)
    is_vector = dense.ndim == 1 or dense.shape[1] == 1
    a = sparse.coo_matrix(A)
    x = _Factors(a.astype(np.result_type(a.dtype, dense, np.float32)), permc_spec).solve(dense)
    return np.ravel(x) if is_vector else type(A)(x) if sparse.issparse(b) else x


def _solve_with_constant_factors(factors: Any, rhs: Any, trans: str = "N") -> Any:
    if trans == "H":
        return conjugated(_solve_with_constant_factors(factors, conjugated(np.asarray(rhs)), "T"))
    return _solve(_of_dtype(factors), np.asarray(rhs), None, None, factors, trans)


def _of_dtype(factors: Any) -> Any:
    return factors.solve(np.zeros(factors.shape[0], np.float32))[:0]


constant(_factorise, _of_dtype, static=False)
define(
    _solve,
    "values, b, rows, columns, factors, trans",
    {"values": _values, "b": _right_side},
    typed_as=_solved,
    on_columns="b",
    internal=True,
)
register(linalg.spsolve, Composite(_spsolve, internal=True))
register(linalg.splu, Composite(_splu, internal=True))
register(linalg.SuperLU.solve, Composite(_solve_with_constant_factors, internal=True))


def _eigenpair(a: Any, mass: Any, value: Any, vector: Any) -> Any:
    """The vector followed by the value, with the derivatives that keep them a normalised pair."""
    plain_a, plain_mass = stop_gradient((a, mass))
    border = -(plain_mass @ vector)[:, None]
    shifted = plain_a - value * plain_mass + 1e-15 * abs(plain_a).max() * sparse.identity(len(vector))  # For repeats.
    factors = linalg.splu(sparse.bmat([[shifted, border], [border.T, None]], "csc"))

    def residual(pair: Any) -> Any:
        weighted = mass @ pair[:-1]
        return np.append(a @ pair[:-1] - pair[-1] * weighted, -0.5 * (pair[:-1] @ weighted))

    return settled(residual, np.append(vector, value), factors.solve)


def _eigsh(A: Any, k: Any = 6, M: Any = None, *args: Any, return_eigenvectors: Any = True, **options: Any) -> Any:
    are_matrices = all(x is None or sparse.issparse(x) or isinstance(x, np.ndarray) for x in (A, M))
    if not are_matrices or A.dtype != float or k >= A.shape[0] or len(args) > 6 or options.get("mode") == "buckling":
        return as_it_is(lambda: linalg.eigsh(A, k, M, *args, return_eigenvectors=return_eigenvectors, **options))
    plain_a, plain_mass = stop_gradient((A, M))
    values, vectors = search(linalg.eigsh, plain_a, k, plain_mass, *args, **options)
    for matrix, plain in [(A, plain_a), (M, plain_mass)]:
        if not np.array_equal(getattr(matrix, "indices", ()), getattr(plain, "indices", ())):
            _tidy(matrix.T if matrix.format == "csr" else matrix, ("csc",))
    if not return_eigenvectors:  # ARPACK then gives the values in another order.
        alone = search(linalg.eigsh, stop_gradient(A), k, stop_gradient(M), *args, return_eigenvectors=False, **options)
        order = np.argsort(values)[np.argsort(np.argsort(alone))]
        values, vectors = alone, vectors[:, order]
    a, mass = sparse.csr_array(A), sparse.csr_array(sparse.identity(A.shape[0]) if M is None else M)
    pairs = np.stack([_eigenpair(a, mass, values[j], vectors[:, j]) for j in range(len(values))], axis=1)
    return (pairs[-1], pairs[:-1]) if return_eigenvectors else pairs[-1]


register(linalg.eigsh, Composite(_eigsh, internal=True))


def _iterative(solver: Any) -> None:
    """The iterations stop when the solution is good, however poor its derivatives. So these come from factors."""
    iterate = without_record(solver)

    def solve(A: Any, b: Any, *args: Any, **options: Any) -> Any:
        is_matrix = sparse.issparse(A) or isinstance(A, np.ndarray)
        if is_matrix and options.get("callback") is None and not options.get("shift"):
            found, status = search(solver, *stop_gradient((A, b)), *args, **options)
            if status == 0 and (direct := _if_regular(A, np.ravel(b))) is not None:
                return moving_like(found, direct), status
        return iterate(A, b, *args, **options)

    register(solver, Composite(solve, internal=True))


def _if_regular(a: Any, b: Any) -> Any:
    try:
        factors = _Factors(a.astype(np.result_type(a.dtype, b, np.float32)))
    except RuntimeError:
        return None
    pivots = np.abs(factors._factors.U.diagonal())
    return factors.solve(b) if np.min(pivots) > 1e-11 * np.max(pivots) else None


for _solver in (linalg.cg, linalg.bicg, linalg.bicgstab, linalg.cgs, linalg.gmres, linalg.lgmres, linalg.minres):
    _iterative(_solver)


@overwriting(linalg.spsolve_triangular)
def _spsolve_triangular(
    A: Any, b: Any, lower: Any = True, overwrite_A: Any = False, overwrite_b: Any = False, unit_diagonal: Any = False
) -> Any:
    # SciPy reads the other triangle too, if it is not empty, and it may store the unit diagonal.
    other = sparse.triu(stop_gradient(A), 1) if lower else sparse.tril(stop_gradient(A), -1)
    if other.count_nonzero() or (overwrite_A and unit_diagonal):
        return as_it_is(linalg.spsolve_triangular, A, b, lower, overwrite_A, overwrite_b, unit_diagonal)
    found = search(linalg.spsolve_triangular, stop_gradient(A), stop_gradient(b), lower, False, False, unit_diagonal)
    part = sparse.tril(A, -int(unit_diagonal)) if lower else sparse.triu(A, int(unit_diagonal))
    part = part + sparse.identity(A.shape[0]) if unit_diagonal else part
    return moving_like(found, np.reshape(linalg.spsolve(part.tocsc(), b), found.shape))
