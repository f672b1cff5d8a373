"""The derivatives of an initial value problem, from a second integration.

A solution at rest can be crossed in one step, and its derivatives cannot. So that integration carries a small
disturbance along, and its steps have to suit that too.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import integrate
from scipy.integrate._ivp import common, rk

from ...marks import stop_gradient
from ...rules.callbacks import as_inexact, rehearsed
from ...rules.jacobians import slope_of
from ...rules.registry import constant, without_record
from ...rules.scipy.implicit import as_followed, estimate, moving_like, on_constants, search, settled
from ..ode.dense import Solution
from ..ode.trajectories import METHODS, odeint_tolerances
from ..problems import Vector
from .refusals import Refusal, first_jump, refused

Function = Callable[..., Any]

_EXPLICIT = integrate.DOP853
_RADAU_NODES = np.array([(4 - 6**0.5) / 10, (4 + 6**0.5) / 10, 1.0])
_RADAU = (np.vander(_RADAU_NODES, 4)[:, :3] / [3, 2, 1]) @ np.linalg.inv(np.vander(_RADAU_NODES))
_PROBE_TOLERANCE = 1e-7
_FAILED = "the integration failed, and did not succeed in reaching its end"

_followed = without_record(integrate.solve_ivp)
# These decide the steps. Differentiated, they add noise that has no bound where the error estimate is rough.
constant(common.norm, rk.RungeKutta._estimate_error_norm, rk.DOP853._estimate_error_norm, static=False)


def _disturbance(rate: Function, sizes: Vector, start: float, span: float) -> tuple[Vector, Function]:
    """Its start, and its rate, as a function of the time, the state, the state's rate and itself."""
    sizes = np.where(sizes > 0, sizes, np.max(sizes) or 1.0)
    pattern = np.random.default_rng(0).uniform(0.5, 1, len(sizes))

    def own_rate(t: float, y: Vector, slope: Vector, probe: Vector) -> Vector:
        nudge = 1e-7 * sizes / max(1.0, np.max(np.abs(probe)))
        response = np.nan_to_num((rate(t, y + nudge * probe) - slope) / nudge, posinf=0, neginf=0)
        return response + pattern * (1 + np.sin(20 * (t - start) / span)) / span

    return pattern, own_rate


# odeint, whose steps are chosen first and then made again


def _explicit_step(rate: Function, t: float, y: Vector, h: float) -> Vector:
    slopes = np.zeros((len(_EXPLICIT.B), len(y)))
    for k in range(len(slopes)):
        slopes[k] = rate(t + _EXPLICIT.C[k] * h, y + h * (_EXPLICIT.A[k] @ slopes))
    return y + h * (_EXPLICIT.B @ slopes)


def _implicit_step(rate: Function, t: float, y: Vector, h: float, path: integrate.OdeSolution) -> Vector:
    """A step of Radau's method, linearised about stages that are read from the `path` already found."""
    times = t + _RADAU_NODES * h
    stages = search(path, times).T[:, : len(y)].copy()
    slopes = np.stack([slope_of(functools.partial(rate, time), stage) for time, stage in zip(times, stages)])
    coupling = np.einsum("ij,jab->iajb", stop_gradient(h) * _RADAU, slopes).reshape(stages.size, -1)
    inverse = np.linalg.inv(np.eye(stages.size) - coupling)

    def residual(x: np.ndarray) -> np.ndarray:
        return x - y - h * (_RADAU @ np.stack([rate(times[k], x[k].copy()) for k in range(3)]))

    return settled(residual, stages, lambda gap: np.reshape(inverse @ np.ravel(gap), stages.shape))[-1]


def _stops(t: Vector, critical: ArrayLike | None) -> Vector:
    """The first and last time, and between them those that no step may cross."""
    inner = np.unique([] if critical is None else critical)
    inner = inner[(inner > min(t[0], t[-1])) & (inner < max(t[0], t[-1]))]
    return np.concatenate([t[:1], inner if t[0] < t[-1] else inner[::-1], t[-1:]])


def _choose_steps(
    rate: Function, values: np.ndarray, times: Vector, budget: int, rtol: float, atol: float, max_step: float
) -> tuple[Vector | None, integrate.OdeSolution | None]:
    """The ends of the steps, and for a stiff system the solution as a function of time."""
    n = values.shape[1]
    pattern, probe_rate = _disturbance(rate, np.max(np.abs(values), axis=0), times[0], times[-1] - times[0])

    def both(t: float, state: Vector) -> Vector:
        slope = rate(t, state[:n])
        return np.concatenate([slope, probe_rate(t, state[:n], slope, state[n:])])

    start, probe = np.concatenate([values[0], pattern]), np.full(n, _PROBE_TOLERANCE)
    options = {"rtol": max(np.min(rtol), 1e-10), "atol": np.concatenate([np.broadcast_to(atol, n), probe])}
    ends, state = [times[0]], start
    for begin, end in itertools.pairwise(times):
        solver = _EXPLICIT(both, begin, state, end, max_step, **options)
        while solver.status == "running" and len(ends) < budget:
            solver.step()
            ends.append(solver.t)
        state = solver.y
    if ends[-1] == times[-1] and len(ends) < budget:
        return np.array(ends), None
    stiff = integrate.solve_ivp(both, (times[0], times[-1]), start, "Radau", None, True, max_step=max_step, **options)
    return stiff.t if stiff.success else None, stiff.sol


def _march(rate: Function, y: Vector, t: Vector, ends: Vector, path: integrate.OdeSolution | None) -> np.ndarray:
    rows, marks, passed = [y], stop_gradient(t), [(t[0], y)]
    for k in range(len(t) - 1):
        low, high = sorted(marks[k : k + 2])
        inner = (ends[(ends > low) & (ends < high)] - marks[k]) / (marks[k + 1] - marks[k] or 1.0)
        times = t[k] + np.concatenate([[0.0], inner, [1.0]]) * (t[k + 1] - t[k])
        for now, h in zip(times, np.diff(times)):
            y = _explicit_step(rate, now, y, h) if path is None else _implicit_step(rate, now, y, h, path)
            passed.append((now + h, y))
        rows.append(y)
    return refused(np.stack(rows), first_jump(rate, passed))


def _on_estimates(function: Function, source: object, args: Sequence[object] = ()) -> Function:
    """`function` for SciPy's own solve. What it keeps of the states that are tried has no derivative."""

    def call(t: float, y: Vector) -> object:
        own = estimate(y, source)
        result = stop_gradient(function(t, own, *args))
        if not np.array_equal(own, y, equal_nan=True):
            y[...] = stop_gradient(own)
        return result

    return as_followed(call)


def _with_derivatives(
    values: np.ndarray, sources: list[Vector], rate: Function, report: dict[str, Any], options: dict[str, Any]
) -> np.ndarray:
    """`sources` has the first value of `rate`, the start and the times."""

    def on_a_copy(time: float, y: Vector) -> Vector:
        return rate(time, y.copy())

    _, y0, t = sources
    if t[0] == t[-1]:
        return moving_like(values, _march(on_a_copy, y0, t, stop_gradient(t), None))
    start = y0.copy()
    rate(t[0], start)  # What the first call writes to the state stays. Later writes do not.
    if "successful" not in report["message"]:
        return refused(values, Refusal(_FAILED, sources))
    rtol, atol = odeint_tolerances(options)
    limits = 200 + 2 * np.max(report["nst"]), rtol, atol, options.get("hmax") or np.inf
    stops = search(_stops, t, options.get("tcrit"))
    ends, path = search(
        _choose_steps, on_constants(on_a_copy), np.vstack([stop_gradient(start), values]), stops, *limits
    )
    if ends is None:
        return refused(values, Refusal(_FAILED, sources))
    model = np.vstack([y0, _march(on_a_copy, start, t, ends, path)[1:]])
    sizes = np.max(np.abs(values), axis=0) + np.asarray(atol) / np.min(rtol)
    if np.all(np.abs(stop_gradient(model) - values) <= max(0.01, 100 * np.max(rtol)) * sizes):
        return moving_like(values, model)
    reason = "a second integration, for the derivatives, finds another solution"
    remedy = "Tighten the tolerances, or set hmax. The right-hand side must not depend on its earlier calls."
    return refused(values, Refusal(reason, [model, *sources], None, remedy))


def odeint(rate: Function, y0: Vector, t: Vector, slope: Function | None, options: dict[str, Any]) -> Any:
    """Its values and its report."""
    given = options | {"full_output": True, "tfirst": True}
    sources = [rehearsed(lambda: rate(t[0], y0.copy()), rate), y0, t]
    values, report = search(integrate.odeint, _on_estimates(rate, sources), y0, t, (), on_constants(slope), **given)
    return rehearsed(lambda: _with_derivatives(values, sources, rate, report, options), rate), report


# solve_ivp, whose own steps are followed


def like_event(function: Function, event: Function) -> Function:
    """`function`, which ends the integration, and has a direction, as `event` does."""
    function.terminal = getattr(event, "terminal", None)  # type: ignore[attr-defined]
    function.direction = getattr(event, "direction", 0)  # type: ignore[attr-defined]
    return function


def _model(
    rate: Function, t_span: Any, y0: np.ndarray, method: str, events: list[Function], options: dict[str, Any]
) -> tuple[Any, Refusal | None] | None:
    """The disturbed solution, and any reason that it has no derivative. None if `rate` has a memory or writes to it."""
    n, (t0, end), plain_rate = len(y0), stop_gradient(t_span), on_constants(rate)
    before = plain_rate(t0, y0)
    if not np.array_equal(plain_rate(t0, y0), before, equal_nan=True):
        return None
    pattern, probe_rate = _disturbance(plain_rate, np.abs(stop_gradient(y0)), t0, end - t0 or 1.0)

    has_written = False

    def both(t: float, state: Vector) -> Vector:
        nonlocal has_written
        slope = rate(t, own := state[:n].copy())
        has_written |= not np.array_equal(own, state[:n], equal_nan=True)
        return np.concatenate([slope, probe_rate(*stop_gradient((t, state[:n], slope, state[n:])))])

    rtol = np.min(options.get("rtol", 1e-3))
    atol = np.concatenate([np.broadcast_to(options.get("atol", 1e-6), n), np.full(n, max(rtol, _PROBE_TOLERANCE))])
    limits = {"rtol": rtol, "atol": atol, "max_step": options.get("max_step", np.inf)}
    watched = [like_event(lambda t, state, event=event: event(t, state[:n].copy()), event) for event in events]
    model = _followed(both, t_span, np.concatenate([y0, pattern]), method, None, True, watched, **limits)
    if has_written or not np.array_equal(plain_rate(t0, y0), before, equal_nan=True):
        return None
    times = [t_span[0] + gone for gone in stop_gradient(model.t - model.t[0])]  # The steps move only with the start.
    passed = list(zip(times, model.y.T[:, :n]))
    return model, first_jump(rate, passed) if model.success else Refusal(f"{_FAILED}: {model.message}", [model.y])


def solve_ivp(
    fun: Function, t_span: Any, y0: ArrayLike, method: Any, call: dict[str, Any], options: dict[str, Any]
) -> Any:
    """`call` has the other named parameters."""
    start = as_inexact(y0)
    args, events = () if call["args"] is None else call["args"], call["events"] or []
    events, n, name = [events] if callable(events) else events, start.size, getattr(method, "__name__", method)

    def rate(t: float, y: Vector) -> Vector:
        return np.ravel(np.asarray(fun(t, y[:, None] if call["vectorized"] else y, *args))) + np.zeros_like(y)

    watched = [like_event(lambda t, y, event=event: event(t, y, *args), event) for event in events]
    found = None
    if name in METHODS and start.ndim == 1 and n and np.iterable(args):
        stepper = "Radau" if name == "LSODA" else name
        found = rehearsed(lambda: _model(rate, t_span, start, stepper, watched, options), fun, args, events)
    if found is None:
        return _followed(fun, t_span, y0, method, **call, **options)
    model, refusal = found
    source, jac = model.y[:n, -1], options.get("jac")
    own = options | ({"jac": _on_estimates(jac, source, args)} if callable(jac) else {})
    own_events = call["events"] and [like_event(_on_estimates(event, source, args), event) for event in events]
    own |= call | {"args": None, "events": own_events, "t_eval": stop_gradient(call["t_eval"])}
    result = search(integrate.solve_ivp, _on_estimates(fun, source, args), *stop_gradient((t_span, y0)), method, **own)
    is_like = result.success and model.success and _counts(model) == _counts(result)
    if not result.success:
        refusal = Refusal(f"{_FAILED}: {result.message}", [model.y])
    elif model.success and not is_like:
        refusal = Refusal("a second integration, for the derivatives, meets other events", [model.y, *model.t_events])
    return _moving(result, model, call["t_eval"], lambda values: refused(values, refusal), is_like)


def _counts(result: Any) -> list[int]:
    return list(map(len, result.t_events or ()))


def _moving(result: Any, model: Any, t_eval: Any, checked: Function, is_like: bool) -> Any:
    """SciPy's result, with the derivatives of `model` if that `is_like` it."""
    n = len(model.y) // 2

    def states(values: np.ndarray, t: Any) -> np.ndarray:
        return checked(moving_like(values, model.sol(t)[:n]) if is_like else values)

    if t_eval is None:
        result.t[[0, -1]] = checked(moving_like(result.t[[0, -1]], model.t[[0, -1]]))
    if len(result.t):
        result.t = result.t if t_eval is None else np.array(t_eval)[: len(result.t)]
        result.y = states(result.y, result.t)
    if dense := result.sol:
        result.sol = Solution(dense, lambda t: states(search(dense, t), t), model.t[[0, -1]])
    for k, times in enumerate(result.t_events or ()):
        if len(times):
            result.t_events[k] = checked(moving_like(times, model.t_events[k]) if is_like else times)
            result.y_events[k] = states(result.y_events[k].T, result.t_events[k]).T
    return result
