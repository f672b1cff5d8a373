"""The real BLAS and LAPACK routines that ported Fortran calls by name. A call with other options is refused."""

from typing import Any

import numpy as np
from scipy import linalg
from scipy.linalg import blas, lapack

from ..registry import Composite, register
from .implicit import estimate, moving_like, search
from .solves import as_it_is, triangle


def _register(prefix: str, dtype: Any) -> None:
    def real(x: Any) -> Any:
        return np.asarray(x, dtype)

    def turned(a: Any, trans: Any) -> Any:
        return real(a).T if trans else real(a)

    def updated(x: Any, value: Any) -> Any:
        """The wrappers work in place on an array that needs no conversion."""
        x = np.asfortranarray(x, dtype)
        x[...] = value
        return x

    def dot(routine: Any, x: Any, y: Any) -> Any:
        return float(np.ravel(real(x), "F") @ np.ravel(real(y), "F")[: np.size(x)])

    def nrm2(routine: Any, x: Any) -> Any:
        return float(np.linalg.norm(np.ravel(real(x))))

    def asum(routine: Any, x: Any) -> Any:
        return float(np.sum(np.abs(real(x))))

    def scal(routine: Any, a: Any, x: Any) -> Any:
        return updated(x, a * real(x))

    def axpy(routine: Any, x: Any, y: Any, n: Any = None, a: Any = 1.0) -> Any:
        if np.shape(x) != np.shape(y) or n not in (None, np.size(x)):
            return as_it_is(routine, x, y, np.size(x) if n is None else n, a)
        return updated(y, real(y) + a * real(x))

    def gemv(routine: Any, alpha: Any, a: Any, x: Any, beta: Any = 0.0, y: Any = None, *, trans: Any = 0) -> Any:
        return real(alpha * (turned(a, trans) @ real(x)) + (0.0 if y is None else beta * real(y)))

    def gemm(
        routine: Any, alpha: Any, a: Any, b: Any, beta: Any = 0.0, c: Any = None, trans_a: Any = 0, trans_b: Any = 0
    ) -> Any:
        if np.ndim(a) != 2 or np.ndim(b) != 2:
            return as_it_is(routine, alpha, a, b, beta, c, trans_a, trans_b)
        product = alpha * (turned(a, trans_a) @ turned(b, trans_b))
        return np.asfortranarray(product + (0.0 if c is None else beta * real(c)), dtype)

    def gesv(routine: Any, a: Any, b: Any) -> Any:
        lu, pivots, x, info = search(routine, a, b)
        if info:
            return as_it_is(routine, a, b)
        factors = linalg.lu_factor(real(a))
        return moving_like(lu, factors[0]), pivots, moving_like(x, linalg.lu_solve(factors, real(b))), info

    def potrf(routine: Any, a: Any, lower: Any = 0) -> Any:
        factor, info = search(routine, a, lower)
        if info:
            return as_it_is(routine, a, lower)
        return moving_like(factor, linalg.cholesky(triangle(real(a), lower), lower)), info

    def gtsv(routine: Any, dl: Any, d: Any, du: Any, b: Any) -> Any:
        *factors, x, info = search(routine, dl, d, du, b)
        if info:
            return as_it_is(routine, dl, d, du, b)
        bands = real([np.append(0.0, du), d, np.append(dl, 0.0)])
        x = moving_like(x, linalg.solve_banded((1, 1), bands, real(b)))
        return *estimate(factors, bands), x, info

    for library, implementations in [(blas, (dot, nrm2, asum, scal, axpy, gemv, gemm)), (lapack, (gesv, potrf, gtsv))]:
        for implementation in implementations:
            _bind(getattr(library, prefix + implementation.__name__), implementation)


def _bind(routine: Any, implementation: Any) -> None:
    def call(*args: Any, **options: Any) -> Any:
        if not _fits(implementation, len(args) + 1, tuple(options)):
            return as_it_is(routine, *args, **options)
        return implementation(routine, *args, **options)

    register(routine, Composite(call, writes=implementation.__name__ in ("scal", "axpy"), internal=True))


def _fits(implementation: Any, count: int, keywords: tuple[str, ...]) -> bool:
    code = implementation.__code__
    names = code.co_varnames[count : code.co_argcount + code.co_kwonlyargcount]
    return count <= code.co_argcount and set(keywords) <= set(names)


_register("d", np.float64)
_register("s", np.float32)
