"""`odeint`, and `solve_ivp` with LSODA. It gives the values, and a Runge-Kutta method gives the derivatives."""

import functools
from typing import Any

import numpy as np
from scipy import integrate

from ...marks import stop_gradient
from ..jacobians import slope_of
from ..registry import Composite, composite, register, unsupported, without_record
from ..samples import at, positive, real
from .implicit import flat, moving_like, on_constants, search, settled

_EXPLICIT = integrate.DOP853
_RADAU_NODES = np.array([(4 - 6**0.5) / 10, (4 + 6**0.5) / 10, 1.0])
_RADAU = (np.vander(_RADAU_NODES, 4)[:, :3] / [3, 2, 1]) @ np.linalg.inv(np.vander(_RADAU_NODES))
_PROBE_TOLERANCE = 1e-7


def _explicit_step(rate: Any, t: Any, y: Any, h: Any) -> Any:
    slopes = np.zeros((len(_EXPLICIT.B), len(y)))
    for k in range(len(slopes)):
        slopes[k] = rate(t + _EXPLICIT.C[k] * h, y + h * (_EXPLICIT.A[k] @ slopes))
    return y + h * (_EXPLICIT.B @ slopes)


def _implicit_step(rate: Any, t: Any, y: Any, h: Any, path: Any) -> Any:
    """A step of Radau's method, linearised about stages that are read from the `path` already found."""
    times = t + _RADAU_NODES * h
    stages = search(path, times).T[:, : len(y)].copy()
    slopes = np.stack([slope_of(functools.partial(rate, time), stage) for time, stage in zip(times, stages)])
    coupling = np.einsum("ij,jab->iajb", stop_gradient(h) * _RADAU, slopes).reshape(stages.size, -1)
    inverse = np.linalg.inv(np.eye(stages.size) - coupling)

    def residual(x: Any) -> Any:
        return x - y - h * (_RADAU @ np.stack([rate(times[k], x[k].copy()) for k in range(3)]))

    return settled(residual, stages, lambda gap: np.reshape(inverse @ np.ravel(gap), stages.shape))[-1]


def _choose_steps(rate: Any, values: Any, times: Any, budget: int, rtol: Any, atol: Any, max_step: Any) -> Any:
    """The ends of the steps, and for a stiff system the solution as a function of time.

    A solution at rest can be crossed in one step, and its derivatives cannot. So a small disturbance is carried along.
    """
    n, span = values.shape[1], times[-1] - times[0]
    sizes = np.max(np.abs(values), axis=0)
    sizes = np.where(sizes > 0, sizes, np.max(sizes) or 1.0)
    pattern = np.random.default_rng(0).uniform(0.5, 1, n)

    def both(t: Any, state: Any) -> Any:
        y, nudge = state[:n], 1e-7 * sizes / max(1.0, np.max(np.abs(state[n:])))
        slope = rate(t, y)
        response = np.nan_to_num((rate(t, y + nudge * state[n:]) - slope) / nudge, posinf=0, neginf=0)
        return np.concatenate([slope, response + pattern * (1 + np.sin(20 * (t - times[0]) / span)) / span])

    start, probe = np.concatenate([values[0], pattern]), np.full(n, _PROBE_TOLERANCE)
    rtol = max(np.min(rtol), 1e-10)
    options = {"rtol": rtol, "atol": np.concatenate([np.broadcast_to(atol, n), probe]), "max_step": max_step}
    solver, ends = _EXPLICIT(both, times[0], start, times[-1], **options), [times[0]]
    while solver.status == "running" and len(ends) < budget:
        solver.step()
        ends.append(solver.t)
    if solver.status == "finished":
        return np.array(ends), None
    stiff = integrate.solve_ivp(both, (times[0], times[-1]), start, "Radau", dense_output=True, **options)
    return stiff.t if stiff.success else None, stiff.sol


def _unfinished(values: Any, sources: Any) -> Any:
    return values.copy()


unsupported(_unfinished, reason="the integration did not succeed")


def _march(rate: Any, y: Any, t: Any, ends: Any, path: Any) -> Any:
    rows, marks = [y], stop_gradient(t)
    for k in range(len(t) - 1):
        low, high = sorted(marks[k : k + 2])
        inner = (ends[(ends > low) & (ends < high)] - marks[k]) / (marks[k + 1] - marks[k] or 1.0)
        times = t[k] + np.concatenate([[0.0], inner, [1.0]]) * (t[k + 1] - t[k])
        for now, h in zip(times, np.diff(times)):
            y = _explicit_step(rate, now, y, h) if path is None else _implicit_step(rate, now, y, h, path)
        rows.append(y)
    return np.stack(rows)


def _decay(y: Any, t: Any, k: Any) -> Any:
    return np.sin(t) - k * y * y


@composite(
    integrate.odeint,
    samples=[at(_decay, positive(2), [0.0, real(low=0.3, high=0.4)], (positive(),), rtol=1e-13, atol=1e-13)],
)
def _odeint(
    func: Any,
    y0: Any,
    t: Any,
    args: Any = (),
    Dfun: Any = None,
    col_deriv: Any = 0,
    full_output: Any = 0,
    **options: Any,
) -> Any:
    functions = on_constants(func, args), y0, t, (), on_constants(Dfun, args)
    values, report = search(integrate.odeint, *functions, col_deriv, 1, **options)

    def rate(time: Any, y: Any) -> Any:
        given = (float(time), y) if options.get("tfirst") else (y, float(time))
        return np.ravel(np.array(func(*given, *args), float))

    y0, t = np.array(y0, float, ndmin=1), np.array(t, float, ndmin=1)
    ends, path = stop_gradient(t), None
    if t[0] != t[-1]:
        tolerances = [1.49012e-8 if options.get(name) is None else options[name] for name in ("rtol", "atol")]
        limits = 200 + 2 * np.max(report["nst"]), *tolerances, options.get("hmax") or np.inf
        has_failed = "successful" not in report["message"]
        ends, path = (None, None) if has_failed else search(_choose_steps, on_constants(rate), values, t, *limits)
    if ends is None:
        values = _unfinished(values, (func, y0, t, args))
    else:
        values = moving_like(values, _march(rate, y0, t, ends, path))
    for name in ("hu", "tcur", "tolsf", "tsw") if full_output else ():
        report[name] = report[name] + np.sum(flat(values, 0))
    return (values, report) if full_output else values


_followed = without_record(integrate.solve_ivp)


def _solve_ivp(
    fun: Any, t_span: Any, y0: Any, method: Any = "RK45", t_eval: Any = None, *rest: Any, **options: Any
) -> Any:
    result = _followed(fun, t_span, y0, method, t_eval, *rest, **options)
    if method not in ("LSODA", integrate.LSODA) or not result.success or rest:
        return result
    options = {name: item for name, item in options.items() if name not in ("lband", "uband", "min_step", "jac")}
    model = _followed(fun, t_span, y0, "Radau" if result.njev else "DOP853", **options | {"dense_output": True})
    if not model.success or [len(t) for t in model.t_events or ()] != [len(t) for t in result.t_events or ()]:
        return result
    times = stop_gradient(result.t)
    if t_eval is None:
        times[[0, -1]] = moving_like(times[[0, -1]], model.t[[0, -1]])
    result.t = times if t_eval is None else np.asarray(t_eval)[: len(times)]
    if len(times):
        result.y = moving_like(stop_gradient(result.y), model.sol(result.t))
    if dense := result.sol:
        result.sol = lambda t: moving_like(search(dense, t), model.sol(t))
    for name in ("t_events", "y_events") if result.t_events else ():
        result[name] = [moving_like(stop_gradient(x), y) for x, y in zip(result[name], model[name])]
    return result


register(integrate.solve_ivp, Composite(_solve_ivp, internal=True))
