"""Minimisers and fits from `scipy.optimize`."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize
from scipy.optimize import _minpack_py

from ..marks import stop_gradient
from ..rules.callbacks import apart, as_reals, entry, part, reported
from ..rules.registry import Composite, composite, register
from ..rules.samples import at, positive, real
from ..rules.scipy.implicit import as_tuple, estimate, moving_like, on_constants, search
from ..rules.scipy.solves import as_it_is
from .calls import as_function, called, plain
from .minima import Limit, as_minimum

Function = Callable[..., Any]

_FACTS = {"success": True, "status": 0, "message": "", "nfev": 0}
_NUMBER = np.float64(0.0)


def _box(bounds: Any) -> list[Limit]:
    """The limits for a `Bounds`, or for pairs in which None means no limit."""
    if bounds is None or isinstance(bounds, optimize.Bounds):
        return [] if bounds is None else [(np.copy, bounds.lb, bounds.ub)]
    lower = [-np.inf if low is None else low for low, _ in bounds]
    return [(np.copy, lower, [np.inf if high is None else high for _, high in bounds])]


@apart
def _with_functions(constraint: optimize.NonlinearConstraint, **functions: object) -> object:
    twin = copy.copy(constraint)
    vars(twin).update({name: as_function(function) for name, function in functions.items()})
    return twin


def _limit(constraint: Any, like: np.ndarray) -> tuple[Limit, object]:
    """A constraint as a limit, and as the solver is to see it."""
    if isinstance(constraint, optimize.LinearConstraint):
        return (lambda x: constraint.A @ x, constraint.lb, constraint.ub), constraint
    if isinstance(constraint, dict):
        args = constraint.get("args", ())
        own = {key: plain(item, args, like) for key, item in constraint.items() if key != "args"}
        upper = 0.0 if constraint["type"].lower() == "eq" else np.inf
        return (lambda x: constraint["fun"](x, *args), 0.0, upper), own
    twin = _with_functions(
        constraint, fun=_of_a_point(constraint.fun, (), like, constraint.jac), jac=plain(constraint.jac, (), like)
    )
    return (constraint.fun, constraint.lb, constraint.ub), twin


def _of_a_point(function: Function, args: Any, like: np.ndarray, jac: Any) -> Any:
    """With complex steps it is called on other numbers than it would be compiled for."""
    return on_constants(function, args) if isinstance(jac, str) and jac == "cs" else plain(function, args, like)


def _like(found: Any, model: Any) -> Any:
    """`found`, with the derivatives of `model`."""
    return moving_like(found, np.sum(model) if np.ndim(found) == 0 else np.reshape(model, np.shape(found)))


def _minimize(
    fun: Function,
    x0: ArrayLike,
    args: Any = (),
    method: Any = None,
    jac: Function | str | bool | None = None,
    hess: Function | str | bool | None = None,
    hessp: Function | None = None,
    bounds: Any = None,
    constraints: Any = (),
    tol: float | None = None,
    callback: Function | None = None,
    options: Any = None,
) -> Any:
    if callback is not None:
        return as_it_is(
            optimize.minimize, fun, x0, args, method, jac, hess, hessp, bounds, constraints, tol, callback, options
        )
    args, like = as_tuple(args), as_reals(np.array(x0, float))
    listed = constraints if isinstance(constraints, (list, tuple)) else [constraints]
    each = [_limit(constraint, like) for constraint in listed if constraint is not None]
    derivatives = plain(jac, args, like), plain(hess, args, like), plain(hessp, args, like, like)
    given = _of_a_point(fun, args, like, jac), x0, (), method, *derivatives, bounds, tuple([own for _, own in each])
    result = called(optimize.minimize, *given, tol, None, options)

    def objective(x: np.ndarray) -> Any:
        return fun(x, *args)[0] if jac is True else fun(x, *args)

    limits = _box(bounds) + [limit for limit, _ in each]
    x, place = as_minimum(objective, entry(result, "x", like), limits, entry(result, "success", True))
    least = _like(entry(result, "fun", _NUMBER), objective(place.copy()))
    return reported(result, x, {"x": x, "fun": least}, {**_FACTS, "nit": 0})


def _minimize_scalar(
    fun: Function, bracket: Any = None, bounds: Any = None, args: Any = (), *rest: object, **options: Any
) -> Any:
    args = as_tuple(args)
    result = called(optimize.minimize_scalar, plain(fun, args, _NUMBER), bracket, bounds, (), *rest, **options)
    x, place = _of_one_variable(fun, args, entry(result, "x", _NUMBER), bounds)
    least = _like(entry(result, "fun", _NUMBER), fun(place, *args))
    return reported(result, x, {"x": x, "fun": least}, {"success": True, "message": "", "nfev": 0, "nit": 0})


def _of_one_variable(fun: Function, args: Any, found: np.float64, bounds: Any) -> tuple[np.float64, np.float64]:
    point = np.array([found])
    if bounds is not None:  # The solver stops just inside its bounds. This is only a guess of whether one binds.
        low, high = stop_gradient((bounds[0], bounds[1]))
        nearest = low if found - low < high - found else high
        point = np.where(np.abs(point - nearest) < 2e-5 + 1e-7 * abs(nearest), nearest, point)
    x, place = as_minimum(lambda x: fun(x[0], *args), point, [] if bounds is None else _box([bounds]))
    return _like(found, x), _like(found, place)


def _of_a_scalar(solver: Function) -> None:
    def find(func: Function, args: Any = (), *rest: object, **options: object) -> Any:
        if options.get("full_output") or len(rest) > 2:
            return as_it_is(lambda: solver(func, args, *rest, **options))
        found = entry(called(solver, plain(func, args, _NUMBER), (), *rest, **options), None, _NUMBER)
        return _of_one_variable(func, args, found, None)[0]

    register(solver, Composite(find, internal=True))


def _fminbound(func: Function, x1: float, x2: float, args: Any = (), *rest: object, **options: object) -> Any:
    if options.get("full_output") or len(rest) > 2:
        return as_it_is(lambda: optimize.fminbound(func, x1, x2, args, *rest, **options))
    found = entry(called(optimize.fminbound, plain(func, args, _NUMBER), x1, x2, (), *rest, **options), None, _NUMBER)
    return _of_one_variable(func, args, found, (x1, x2))[0]


def _in_a_box(solver: Function) -> None:
    """A global search, whose result is a local minimum too."""

    def find(func: Function, bounds: Any, args: Any = (), *rest: object, **options: object) -> Any:
        if rest or any([name in options for name in ("constraints", "integrality", "vectorized", "workers")]):
            return as_it_is(lambda: solver(func, bounds, args, *rest, **options))
        limits = _box(bounds)
        like = np.asarray(stop_gradient(limits[0][1]), float)
        result = called(solver, plain(func, args, like), stop_gradient(bounds), **options)
        x, place = as_minimum(lambda x: func(x, *args), entry(result, "x", like), limits)
        least = _like(entry(result, "fun", _NUMBER), func(place.copy(), *args))
        return reported(result, x, {"x": x, "fun": least}, {"success": True, "nfev": 0, "nit": 0})

    register(solver, Composite(find, internal=True))


def _fmin(func: Function, x0: ArrayLike, args: Any = (), **options: Any) -> Any:
    if any([options.get(name) for name in ("callback", "full_output", "retall")]):
        return as_it_is(lambda: optimize.fmin(func, x0, args, **options))
    like = as_reals(np.array(x0, float))
    found = entry(called(optimize.fmin, plain(func, args, like), x0, **options), None, like)
    return as_minimum(lambda x: func(x, *args), found)[0]


# Least squares


def _loss(name: str, z: np.ndarray) -> np.ndarray:
    if name == "soft_l1":
        return 2 * (np.sqrt(1 + z) - 1)
    if name == "huber":
        return np.where(z <= 1, z, 2 * np.sqrt(np.maximum(z, 1)) - 1)
    return np.log1p(z) if name == "cauchy" else np.arctan(z) if name == "arctan" else z


def _least_squares(fun: Function, x0: ArrayLike, jac: Any = "2-point", bounds: Any = None, **options: Any) -> Any:
    unbounded = (-np.inf, np.inf) if bounds is None else bounds
    if options.get("callback") is not None:
        return as_it_is(lambda: optimize.least_squares(fun, x0, jac, unbounded, **options))
    args, kwargs = options.get("args", ()), options.get("kwargs") or {}
    loss, scale, like = options.get("loss", "linear"), options.get("f_scale", 1.0), as_reals(np.array(x0, float))

    def residuals(x: np.ndarray) -> np.ndarray:
        return np.atleast_1d(fun(x, *args, **kwargs))

    def cost(x: np.ndarray) -> Any:
        z = np.square(residuals(x) / scale)
        return 0.5 * scale**2 * np.sum(loss(z)[0] if callable(loss) else _loss(loss, z))

    slope = plain(lambda x: jac(x, *args, **kwargs), (), like) if callable(jac) else jac
    own = {name: plain(option, (), like) if name == "loss" else option for name, option in options.items()}
    own = {name: option for name, option in own.items() if name not in ("args", "kwargs")}
    result = called(optimize.least_squares, _of_a_point(residuals, (), like, jac), x0, slope, unbounded, **own)
    limits = (
        _box(bounds) if bounds is None or isinstance(bounds, optimize.Bounds) else [(np.copy, bounds[0], bounds[1])]
    )
    x, place = as_minimum(cost, entry(result, "x", like), limits, entry(result, "success", True))
    answers = {
        "x": x,
        "cost": _like(entry(result, "cost", _NUMBER), cost(place.copy())),
        "fun": _like(entry(result, "fun", like), residuals(place.copy())),
    }
    return reported(result, x, answers, _FACTS)


def _leastsq(
    func: Function,
    x0: ArrayLike,
    args: Any = (),
    Dfun: Function | None = None,
    full_output: int = False,
    *rest: object,
    **options: Any,
) -> Any:
    args, like = as_tuple(args), as_reals(np.array(x0, float))
    functions = plain(func, args, like), x0, (), plain(Dfun, args, like)
    outcome = called(optimize.leastsq, *functions, full_output, *rest, **options)
    x, place = as_minimum(lambda x: np.sum(np.square(func(x, *args))), entry(outcome, 0, like))
    if not full_output:
        return x, entry(outcome, 1, 0)
    misfits = _like(entry(part(outcome, 2), "fvec", like), func(place.copy(), *args))
    report = reported(part(outcome, 2), x, {"fvec": misfits}, {"nfev": 0})
    return x, estimate(part(outcome, 1), x), report, entry(outcome, 3, ""), entry(outcome, 4, 0)


@composite(optimize.nnls, samples=[at(positive(5, 3), real(5, low=-0.5))])
def _nnls(A: ArrayLike, b: Any, **options: Any) -> Any:
    outcome = called(optimize.nnls, A, b, **options)
    a, b = np.asarray(A, float), np.ravel(np.asarray(b, float))
    found, x = entry(outcome, 0, b), np.zeros(a.shape[1])
    if np.any(found > 0):
        x[found > 0] = np.linalg.lstsq(a[:, found > 0], b)[0]
    return moving_like(found, x), float(_like(entry(outcome, 1, 0.0), np.linalg.norm(a @ x - b)))


def _linprog(
    c: ArrayLike,
    A_ub: ArrayLike | None = None,
    b_ub: ArrayLike | None = None,
    A_eq: ArrayLike | None = None,
    b_eq: ArrayLike | None = None,
    bounds: Any = (0, None),
    **options: Any,
) -> Any:
    result = search(optimize.linprog, c, A_ub, b_ub, A_eq, b_eq, bounds, **options)
    if result.x is None:
        return result
    bounds = (0, None) if bounds is None or not len(bounds) else bounds
    limits = _box([bounds] if np.ndim(bounds) == 1 else bounds)
    if A_ub is not None:
        limits.append((lambda x: A_ub @ x, -np.inf, np.ravel(np.asarray(b_ub))))
    if A_eq is not None:
        limits.append((lambda x: A_eq @ x, np.ravel(np.asarray(b_eq)), np.ravel(np.asarray(b_eq))))
    whole = np.broadcast_to(np.asarray(options.get("integrality"), bool), len(result.x))
    limits += [(lambda x: x[whole], result.x[whole], result.x[whole])]
    x, place = as_minimum(lambda x: np.ravel(c) @ x, result.x, limits)
    return reported(result, x, {"x": x, "fun": _like(result.fun, np.ravel(c) @ place)}, _FACTS)


for _solver in (optimize.brent, optimize.golden):
    _of_a_scalar(_solver)
for _solver in (optimize.differential_evolution, optimize.dual_annealing, optimize.direct):
    _in_a_box(_solver)
register(optimize.fminbound, Composite(_fminbound, internal=True))
register(optimize.fmin, Composite(_fmin, internal=True))
register(optimize.minimize, Composite(_minimize, internal=True))
register(optimize.minimize_scalar, Composite(_minimize_scalar, internal=True))
register(optimize.least_squares, Composite(_least_squares, internal=True))
register(optimize.leastsq, Composite(_leastsq, internal=True))
register(optimize.linprog, Composite(_linprog, internal=True))
# With this, `curve_fit` would answer an equal point with what it computed from another.
register(getattr(_minpack_py, "_lightweight_memoizer", ()), Composite(lambda f: f, internal=True))
