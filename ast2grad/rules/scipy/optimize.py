"""Root finders from `scipy.optimize`, by the implicit function theorem."""

from typing import Any

import numpy as np
from scipy import optimize

from ...marks import stop_gradient
from ..registry import Composite, composite, register
from ..samples import at, positive
from . import minima  # noqa: F401
from .implicit import as_root, as_tuple, estimate, on_constants, search


def _mark_estimates(report: Any, root: Any) -> None:
    for name in report.keys() & {"fjac", "r", "qtf", "cov_x"}:
        report[name] = estimate(report[name], root)


def _cubic(x: Any, p: Any, q: Any) -> Any:
    return x**3 + p * x - q


def _bracketing(solver: Any) -> None:
    @composite(solver, samples=[at(_cubic, 0.0, 3.0, (positive(), positive()), xtol=1e-15)])
    def find(f: Any, a: Any, b: Any, args: Any = (), *rest: Any, **options: Any) -> Any:
        args = as_tuple(args)
        result = search(solver, on_constants(f, args), *stop_gradient((a, b)), (), *rest, **options)
        found, report = result if isinstance(result, tuple) else (result, None)
        converged = report is None or report.converged
        root = float(as_root(lambda x: np.reshape(f(float(x[0]), *args), 1), np.array([found]), converged)[0])
        if report is None:
            return root
        report.root = root
        return root, report


for _solver in (optimize.brentq, optimize.brenth, optimize.bisect, optimize.ridder):
    _bracketing(_solver)


@composite(optimize.fsolve, samples=[at(_cubic, [1.0, 1.0], (positive(2), positive()), xtol=1e-13)])
def _fsolve(
    func: Any, x0: Any, args: Any = (), fprime: Any = None, full_output: Any = 0, *rest: Any, **options: Any
) -> Any:
    args = as_tuple(args)
    functions = on_constants(func, args), stop_gradient(x0), (), on_constants(fprime, args)
    result = search(optimize.fsolve, *functions, full_output, *rest, **options)
    found = result[0] if full_output else result
    root = as_root(lambda x: np.ravel(func(x, *args)), found, not full_output or result[2] == 1)
    if full_output:
        _mark_estimates(result[1], root)
    return (root, *result[1:]) if full_output else root


def _root(fun: Any, x0: Any, args: Any = (), method: Any = "hybr", jac: Any = None, *rest: Any, **options: Any) -> Any:
    args = as_tuple(args)
    functions = on_constants(fun, args), stop_gradient(x0), (), method, on_constants(jac, args)
    result = search(optimize.root, *functions, *rest, **options)
    shape = np.shape(result.x)

    def residual(x: Any) -> Any:
        value = fun(np.reshape(x, shape), *args)
        return np.ravel(value[0] if jac and not callable(jac) else value)

    result.x = np.reshape(as_root(residual, np.ravel(result.x), result.success), shape)
    _mark_estimates(result, result.x)
    return result


register(optimize.root, Composite(_root, internal=True))
