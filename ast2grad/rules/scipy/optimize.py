"""Root finders from `scipy.optimize`, by the implicit function theorem.

SciPy finds the root from plain numbers. A few more calls of the function there, which leave the root as it is,
give it its derivatives.
"""

from typing import Any

import numpy as np
from scipy import optimize

from ... import jacobian
from ...marks import stop_gradient
from ...runtime import times
from ..registry import Composite, Form, composite, constant, define, register
from ..samples import at, positive

_ORDER = 3  # Each correction makes one more order of derivatives exact.


def _search(solver: Any, function: Any, /, *args: Any, **options: Any) -> Any:
    return solver(function, *args, **options)


def _flat(x: Any, order: int) -> Any:
    """Zero, as are its derivatives up to `order`. The next is NaN, so that it cannot be silently inexact."""
    return np.full(np.shape(x), 0.0 if order >= 0 else np.nan)[()]


constant(_search, static=False)
define(
    _flat,
    "x, order",
    {"x": lambda x, order, dout: times(dout, _flat(x, order - 1))},
    form=Form.ELEMENTWISE,
    samples=[at(positive(2), 2)],
)


def _as_root(residual: Any, found: Any, converged: Any) -> Any:
    """The vector `found`, with the derivatives that keep `residual` as it is there."""
    slope = stop_gradient(jacobian(residual)(found.copy()))
    x, level = found.copy(), None
    for _ in range(_ORDER):
        value = residual(x.copy())
        level = stop_gradient(value) if level is None else level
        x = x - np.linalg.solve(slope, value - level)
    return x + _flat(x, _ORDER if converged else 0)


def _mark_estimates(report: Any, root: Any) -> None:
    """A solver's own estimates of the Jacobian move with the root, in a way that is not known."""
    for name in report.keys() & {"fjac", "r", "qtf", "cov_x"}:
        if report[name] is not None:
            report[name] = report[name] + np.sum(_flat(root, 0))


def _as_tuple(args: Any) -> Any:
    return args if isinstance(args, tuple) else (args,)


def _cubic(x: Any, p: Any, q: Any) -> Any:
    return x**3 + p * x - q


def _bracketing(solver: Any) -> None:
    @composite(solver, samples=[at(_cubic, 0.0, 3.0, (positive(), positive()), xtol=1e-15)])
    def find(f: Any, a: Any, b: Any, args: Any = (), *rest: Any, **options: Any) -> Any:
        args = _as_tuple(args)
        result = _search(solver, lambda x: stop_gradient(f(x, *args)), *stop_gradient((a, b)), (), *rest, **options)
        found, report = result if isinstance(result, tuple) else (result, None)
        converged = report is None or report.converged
        root = float(_as_root(lambda x: np.reshape(f(float(x[0]), *args), 1), np.array([found]), converged)[0])
        if report is None:
            return root
        report.root = root
        return root, report


for _solver in (optimize.brentq, optimize.brenth, optimize.bisect, optimize.ridder):
    _bracketing(_solver)


def _on_constants(function: Any, args: Any) -> Any:
    return (lambda x: stop_gradient(function(x.copy(), *args))) if callable(function) else function


@composite(optimize.fsolve, samples=[at(_cubic, [1.0, 1.0], (positive(2), positive()), xtol=1e-13)])
def _fsolve(
    func: Any, x0: Any, args: Any = (), fprime: Any = None, full_output: Any = 0, *rest: Any, **options: Any
) -> Any:
    args = _as_tuple(args)
    functions = _on_constants(func, args), stop_gradient(x0), (), _on_constants(fprime, args)
    result = _search(optimize.fsolve, *functions, full_output, *rest, **options)
    found = result[0] if full_output else result
    root = _as_root(lambda x: np.ravel(func(x, *args)), found, not full_output or result[2] == 1)
    if full_output:
        _mark_estimates(result[1], root)
    return (root, *result[1:]) if full_output else root


def _root(fun: Any, x0: Any, args: Any = (), method: Any = "hybr", jac: Any = None, *rest: Any, **options: Any) -> Any:
    args = _as_tuple(args)
    functions = _on_constants(fun, args), stop_gradient(x0), (), method, _on_constants(jac, args)
    result = _search(optimize.root, *functions, *rest, **options)
    shape = np.shape(result.x)

    def residual(x: Any) -> Any:
        value = fun(np.reshape(x, shape), *args)
        return np.ravel(value[0] if jac and not callable(jac) else value)

    result.x = np.reshape(_as_root(residual, np.ravel(result.x), result.success), shape)
    _mark_estimates(result, result.x)
    return result


register(optimize.root, Composite(_root, internal=True))
