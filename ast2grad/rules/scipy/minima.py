"""Minimisers and fits from `scipy.optimize`. A minimum is differentiated as a root of its optimality conditions.

Following the iterations would not do: those of a method such as Nelder-Mead hardly move with the problem.
"""

import copy
from typing import Any

import numpy as np
from scipy import optimize
from scipy.optimize import _minpack_py

from ...marks import gradients, stop_gradient
from ..jacobians import slope_of
from ..registry import Composite, composite, register, unsupported
from ..samples import at, positive, real
from .implicit import as_tuple, estimate, flat, moving_like, on_constants, search, settled
from .solves import as_it_is

_ACTIVE = 1e-6  # How near its limit a constraint is taken to bind.
_CONVERGED = 3e-3  # The longest Newton step from something that is taken for a minimum.


def _not_a_minimum(x: Any, problem: Any) -> Any:
    return x.copy()


unsupported(_not_a_minimum, reason="the solver stopped at a kink or short of the minimum; tighten its tolerance")


def _inverse_and_freedom(slope: Any) -> Any:
    """A pseudo-inverse that does not depend on units, and the directions that the equations leave free."""
    scale = np.ones(len(slope))
    for _ in range(8):
        sizes = np.max(np.abs(slope * scale * scale[:, None]), axis=1)
        scale = scale / np.sqrt(np.where(sizes > 0, sizes, 1.0))
    values, vectors = np.linalg.eigh(slope * scale * scale[:, None])
    kept = np.abs(values) > 1e-11
    scaled = scale[:, None] * vectors[:, kept]
    return scaled / values[kept] @ scaled.T, vectors[:, ~kept]


def _binding(limits: Any, x: Any) -> Any:
    """A function that gives the distance of each constraint that binds at `x` from its limit."""
    chosen = []
    for function, *sides in limits:
        value, free = np.ravel(stop_gradient(function(x.copy()))), True
        for side in sides:
            limit = np.broadcast_to(np.asarray(side, float), value.shape)
            binds = free & (np.abs(value - limit) <= _ACTIVE * (1 + np.abs(value)))
            chosen += [(function, limit, binds)] if np.any(binds) else []
            free = ~binds
    return lambda x: np.concatenate([x[:0], *[np.ravel(f(x))[binds] - limit[binds] for f, limit, binds in chosen]])


def _as_minimum(objective: Any, found: Any, limits: Any = ()) -> Any:
    """The point, and one at which to take the objective even if the point is not unique.

    Each of the `limits` is a function with its lower and upper bounds.
    """
    n, gaps = len(found), _binding(limits, found)

    def conditions(unknowns: Any) -> Any:
        x = unknowns[:n].copy()
        distances = gaps(x)
        total = np.sum(objective(x.copy())) + np.sum(unknowns[n:] * distances)
        slope = gradients(total, x, allow_unused=True)
        return np.concatenate([np.zeros(n) if slope is None else slope, distances])

    normals = slope_of(gaps, found)
    pull = stop_gradient(conditions(np.concatenate([found, np.zeros(len(normals))])))[:n]
    unknowns = np.concatenate([found, np.linalg.lstsq(normals.T, -pull)[0]])
    slope, level = slope_of(conditions, unknowns), stop_gradient(conditions(unknowns))
    if np.all(np.isfinite(slope)):
        inverse, freedom = search(_inverse_and_freedom, slope)
        step, reach = inverse @ level, _CONVERGED * (1 + np.abs(found))
        is_level = np.max(np.abs(level - slope @ step)) <= np.max(np.abs(slope[:n, :n]) @ reach) + 1e-9 * np.max(
            np.abs(pull)
        )
        if is_level and np.all(np.abs(step[:n]) <= reach):
            x = settled(conditions, unknowns, lambda gap: inverse @ gap)[:n]
            return np.where(np.any(np.abs(freedom[:n]) > 1e-6, axis=1), x + flat(x, 0), x), x
    return (_not_a_minimum(found, (objective, limits)),) * 2


def _box(bounds: Any) -> Any:
    """The limits for a `Bounds`, or for pairs in which None means no limit."""
    if bounds is None or isinstance(bounds, optimize.Bounds):
        return [] if bounds is None else [(np.copy, bounds.lb, bounds.ub)]
    lower = [-np.inf if low is None else low for low, _ in bounds]
    return [(np.copy, lower, [np.inf if high is None else high for _, high in bounds])]


def _limit(constraint: Any) -> Any:
    """A constraint as a limit, and as the solver is to see it."""
    if isinstance(constraint, optimize.LinearConstraint):
        return (lambda x: constraint.A @ x, constraint.lb, constraint.ub), constraint
    if isinstance(constraint, dict):
        args = constraint.get("args", ())
        plain = {key: on_constants(item, args) for key, item in constraint.items() if key != "args"}
        return (lambda x: constraint["fun"](x, *args), 0.0, np.inf), plain
    twin = copy.copy(constraint)
    twin.fun = on_constants(constraint.fun)
    return (constraint.fun, constraint.lb, constraint.ub), twin


def _report(result: Any, **known: Any) -> Any:
    for name in result.keys() - {"message"}:
        result[name] = known[name] if name in known else estimate(result[name], known["x"])
    return result


def _like(found: Any, model: Any) -> Any:
    """`found`, of the type that SciPy gave it, with the derivatives of `model`."""
    moving = moving_like(found, np.reshape(model, np.shape(found))[()])
    return float(moving) if type(found) is float else moving


def _minimize(
    fun: Any,
    x0: Any,
    args: Any = (),
    method: Any = None,
    jac: Any = None,
    hess: Any = None,
    hessp: Any = None,
    bounds: Any = None,
    constraints: Any = (),
    tol: Any = None,
    callback: Any = None,
    options: Any = None,
) -> Any:
    if callback is not None:
        return as_it_is(
            optimize.minimize, fun, x0, args, method, jac, hess, hessp, bounds, constraints, tol, callback, options
        )
    args = as_tuple(args)
    each = [
        _limit(c) for c in (constraints if isinstance(constraints, (list, tuple)) else [constraints]) if c is not None
    ]
    derivatives = [on_constants(function, args) for function in (jac, hess, hessp)]
    given = on_constants(fun, args), x0, (), method, *derivatives, bounds, [plain for _, plain in each]
    result = search(optimize.minimize, *given, tol, None, options)

    def objective(x: Any) -> Any:
        return fun(x, *args)[0] if jac is True else fun(x, *args)

    x, place = _as_minimum(objective, np.array(result.x, float), _box(bounds) + [limit for limit, _ in each])
    return _report(result, x=x, fun=_like(result.fun, objective(place)))


def _minimize_scalar(
    fun: Any, bracket: Any = None, bounds: Any = None, args: Any = (), *rest: Any, **options: Any
) -> Any:
    args = as_tuple(args)
    result = search(optimize.minimize_scalar, on_constants(fun, args), bracket, bounds, (), *rest, **options)
    found = np.array(result.x, float, ndmin=1)
    for end in stop_gradient(bounds) if bounds is not None else ():  # The solver stops just inside its bounds.
        found[np.abs(found - end) < 2e-5 * (bounds[1] - bounds[0])] = end
    x, place = _as_minimum(lambda x: fun(x[0], *args), found, [] if bounds is None else _box([bounds]))
    return _report(result, x=_like(result.x, x), fun=_like(result.fun, fun(place[0], *args)))


def _fmin(func: Any, x0: Any, args: Any = (), **options: Any) -> Any:
    if any(options.get(name) for name in ("callback", "full_output", "retall")):
        return as_it_is(lambda: optimize.fmin(func, x0, args, **options))
    found = search(optimize.fmin, on_constants(func, args), x0, **options)
    return _as_minimum(lambda x: func(x, *args), found)[0]


# Least squares

_LOSSES: dict[str, Any] = {
    "linear": lambda z: z,
    "soft_l1": lambda z: 2 * (np.sqrt(1 + z) - 1),
    "huber": lambda z: np.where(z <= 1, z, 2 * np.sqrt(np.maximum(z, 1)) - 1),
    "cauchy": np.log1p,
    "arctan": np.arctan,
}


def _least_squares(fun: Any, x0: Any, jac: Any = "2-point", bounds: Any = (-np.inf, np.inf), **options: Any) -> Any:
    if options.get("callback") is not None:
        return as_it_is(lambda: optimize.least_squares(fun, x0, jac, bounds, **options))
    args, kwargs = options.pop("args", ()), options.pop("kwargs", None) or {}
    loss, scale = options.get("loss", "linear"), options.get("f_scale", 1.0)

    def residuals(x: Any) -> Any:
        return np.atleast_1d(fun(x, *args, **kwargs))

    def cost(x: Any) -> Any:
        z = np.square(residuals(x) / scale)
        return 0.5 * scale**2 * np.sum(loss(z)[0] if callable(loss) else _LOSSES[loss](z))

    slope = on_constants(lambda x: jac(x, *args, **kwargs)) if callable(jac) else jac
    result = search(optimize.least_squares, on_constants(residuals), x0, slope, bounds, **options)
    x, place = _as_minimum(
        cost, result.x, _box(bounds) if isinstance(bounds, optimize.Bounds) else [(np.copy, *bounds)]
    )
    return _report(result, x=x, cost=_like(result.cost, cost(place)), fun=_like(result.fun, residuals(place.copy())))


def _leastsq(func: Any, x0: Any, args: Any = (), Dfun: Any = None, *rest: Any, **options: Any) -> Any:
    args = as_tuple(args)
    result = search(optimize.leastsq, on_constants(func, args), x0, (), on_constants(Dfun, args), *rest, **options)
    x, place = _as_minimum(lambda x: np.sum(np.square(func(x, *args))), result[0])
    if len(result) == 2:
        return x, result[1]
    report = estimate(result[2], x) | {"fvec": _like(result[2]["fvec"], func(place, *args))}
    return x, estimate(result[1], x), report, *result[3:]


@composite(optimize.nnls, samples=[at(positive(5, 3), real(5, low=-0.5))])
def _nnls(A: Any, b: Any, **options: Any) -> Any:
    found, misfit = search(optimize.nnls, A, b, **options)
    a, b, x = np.asarray(A, float), np.ravel(np.asarray(b, float)), np.zeros(len(found))
    if np.any(found > 0):
        x[found > 0] = np.linalg.lstsq(a[:, found > 0], b)[0]
    return moving_like(found, x), _like(misfit, np.linalg.norm(a @ x - b))


def _linprog(
    c: Any,
    A_ub: Any = None,
    b_ub: Any = None,
    A_eq: Any = None,
    b_eq: Any = None,
    bounds: Any = (0, None),
    **options: Any,
) -> Any:
    result = search(optimize.linprog, c, A_ub, b_ub, A_eq, b_eq, bounds, **options)
    if result.x is None:
        return result
    bounds = (0, None) if bounds is None or not len(bounds) else bounds
    limits = _box([bounds] if np.ndim(bounds) == 1 else bounds)
    limits += [(lambda x, a=a: a @ x, -np.inf, np.ravel(b)) for a, b in [(A_ub, b_ub), (A_eq, b_eq)] if a is not None]
    whole = np.broadcast_to(np.asarray(options.get("integrality"), bool), len(result.x))
    limits += [(lambda x: x[whole], result.x[whole], np.inf)]
    x, place = _as_minimum(lambda x: np.ravel(c) @ x, result.x, limits)
    return _report(result, x=x, fun=_like(result.fun, np.ravel(c) @ place))


register(optimize.fmin, Composite(_fmin, internal=True))
register(optimize.minimize, Composite(_minimize, internal=True))
register(optimize.minimize_scalar, Composite(_minimize_scalar, internal=True))
register(optimize.least_squares, Composite(_least_squares, internal=True))
register(optimize.leastsq, Composite(_leastsq, internal=True))
register(optimize.linprog, Composite(_linprog, internal=True))
# With this, `curve_fit` would answer an equal point with what it computed from another.
register(getattr(_minpack_py, "_lightweight_memoizer", ()), Composite(lambda f: f, internal=True))
