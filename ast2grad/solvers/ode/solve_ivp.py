"""The rule for `solve_ivp`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import integrate

from ...compiler.callbacks import Bound
from ...rules.callbacks import apart, as_reals, closed, count_of_reals, entry, from_reals, reported
from ...rules.registry import Composite, register
from ...runtime import is_varied
from ..calls import as_function, part, plain
from ..examination import RootExaminer
from ..fields import Field
from ..followed import odes as followed
from ..problems import Vector, answer
from ..roots import as_root
from .dense import Solution
from .readings import prefers_forward, readings
from .times import Flow, at_moving_times, carried, from_moving_time
from .trajectories import METHODS, Method, Trajectory

Function = Callable[..., Any]

_CLASSES = tuple(getattr(integrate, name) for name in METHODS)


class _Event(NamedTuple):
    bound: Bound
    terminal: object
    direction: object


class _Solve:
    """SciPy's own solve, on generated code. `times` and `states` have those of its result, and then of its events."""

    def __init__(self, bound: Bound, t_span: Vector, y0: np.ndarray, varies_start: bool, call: dict[str, Any]) -> None:
        field, self._like = Field(bound), y0.copy()
        options, start = call.pop("options"), np.array(as_reals(y0))
        options = {name: as_function(option) for name, option in options.items()}
        cls = getattr(integrate, call["method"]) if call["method"] in METHODS else call["method"]
        method = Method(
            cls,
            rtol=max(float(np.min(options.get("rtol", 1e-3))), 100 * np.finfo(float).eps),
            atol=np.resize(np.asarray(options.get("atol", 1e-6), float), len(start)),
            max_step=options.get("max_step", np.inf),
            options=None if np.iscomplexobj(y0) else options,
        )
        t0, end = map(float, t_span)
        self.trajectory = trajectory = Trajectory(
            field, method, t0, start, end, end, len(start), varies_start, start[None]
        )
        if call["events"] is not None:
            call["events"] = list(map(self._event, call["events"]))
        is_recorded = not prefers_forward(len(start), len(start) * varies_start + len(field.scales))
        if is_recorded and method.options is not None and not call["dense_output"]:
            call["method"] = _recording(cls, trajectory)
        rate = (lambda t, y: from_reals(field.evaluate(t, as_reals(y)), y)) if np.iscomplexobj(y0) else field.evaluate
        self.result = result = integrate.solve_ivp(rate, (t0, end), y0, **call, **options)
        self.counts = [len(result.t), *map(len, result.t_events or ())]
        self.times = np.concatenate([result.t, *(result.t_events or ())]).astype(float)
        rows = [np.reshape(each, (-1, len(y0))) for each in (np.transpose(result.y), *(result.y_events or ()))]
        self.states = _real_rows(np.concatenate(rows))
        trajectory.samples = np.concatenate([start[None], self.states])
        trajectory.evaluations = result.nfev
        trajectory.failure = None if result.success else result.message
        if result.status == 1:
            trajectory.stop = max(self.times[len(result.t) :], key=lambda t: trajectory.direction * t)
        self._interpolant = result.sol

    def _event(self, event: _Event) -> Function:
        function, is_complex = event.bound.function, np.iscomplexobj(self._like)

        def value(t: float, y: np.ndarray) -> object:
            return function(t, as_reals(y) if is_complex else np.asarray(y, float))[0]

        vars(value).update(terminal=event.terminal, direction=event.direction)
        return value


def _real_rows(states: np.ndarray) -> np.ndarray:
    return np.concatenate([states.real, states.imag], axis=1) if np.iscomplexobj(states) else states


def _rows_like(states: np.ndarray, like: np.ndarray) -> np.ndarray:
    return states[:, : len(like)] + 1j * states[:, len(like) :] if np.iscomplexobj(like) else states


def _recording(cls: type, trajectory: Trajectory) -> type:
    """The same method, which leaves the solution for the adjoint."""
    path = trajectory.recorded = trajectory.new_path()

    def step(solver: Any) -> str | None:
        message: str | None = cls.step(solver)  # type: ignore[attr-defined]
        if solver.status != "failed":
            count = solver.nfev
            path.add(solver)
            solver.nfev = count
        return message

    return type(cls.__name__, (cls,), {"step": step})


@apart
def _solved(bound: Bound, t_span: Vector, y0: np.ndarray, varies_start: bool, **call: Any) -> _Solve:
    return _Solve(bound, t_span, y0, varies_start, call)


@apart
def _interpolated(solve: _Solve, times: Vector) -> Any:
    trajectory = solve.trajectory
    trajectory.is_dense = True
    return readings(trajectory, times, _real_rows(solve._interpolant(times).T))


def _dense(solve: _Solve, variables: Vector, flow: Flow, like: np.ndarray, t: Any) -> np.ndarray:
    times = np.ravel(np.asarray(t, float))
    states = np.reshape(answer(_interpolated(solve, times), variables), (len(times), count_of_reals(like)))
    states = _rows_like(at_moving_times(flow, states, times), like)
    return states[0] if np.ndim(t) == 0 else states.T


def _on_reals(function: Function, args: Sequence[object], like: np.ndarray, is_vectorised: bool) -> Function:
    def rate(t: float, y: Vector) -> Vector:
        state = from_reals(y, like)
        slope = np.asarray(function(t, state[:, None] if is_vectorised else state, *args), like.dtype)
        if slope.ndim != 1:
            slope = np.ravel(slope) + np.zeros(len(like))
        return as_reals(slope) if np.iscomplexobj(like) else slope

    return rate


def _event_on_reals(event: Function, args: Sequence[object], like: np.ndarray) -> Function:
    def distance(t: float, y: Vector) -> Vector:
        return as_reals(event(t, from_reals(y, like), *args))

    return distance


@apart
def _on_trust() -> RootExaminer:
    return RootExaminer(slack=None)


def _event_time(distance: Function, flow: Flow, time: Vector, state: np.ndarray) -> Vector:
    """The time, a vector of one, at which the solution through `state` has its event."""

    def at_event(t: Vector) -> Vector:
        return distance(float(t[0]), carried(flow, state, time, t)[0])

    return as_root(at_event, time, _on_trust())[0]


def _solve_ivp(
    fun: Function,
    t_span: Any,
    y0: Any,
    method: Any = "RK45",
    t_eval: Any = None,
    dense_output: bool = False,
    events: Any = None,
    vectorized: bool = False,
    args: Any = None,
    **options: Any,
) -> Any:
    like = np.array(y0, complex if np.iscomplexobj(np.asarray(y0)) else float)
    extra, start = () if args is None else args, as_reals(like)
    listed = [] if events is None else [events] if callable(events) else events
    is_known = (method in METHODS if isinstance(method, str) else method in _CLASSES) and like.ndim == 1
    rate, distances = _on_reals(fun, extra, like, vectorized), [_event_on_reals(each, extra, like) for each in listed]
    bound, of_field = closed(rate, 0.0, start) if is_known else (None, None)
    signs = [closed(distance, 0.0, start)[0] for distance in distances]
    flow = Flow(bound, of_field)
    if bound is None or any([sign is None for sign in signs]):
        call = {
            "t_eval": t_eval,
            "dense_output": dense_output,
            "events": events,
            "vectorized": vectorized,
            "args": args,
        }
        return followed.solve_ivp(fun, t_span, y0, method, call, options)

    options = {name: plain(option, extra, 0.0, like) if name == "jac" else option for name, option in options.items()}
    t0, end = t_span
    span = np.array([float(t0), float(end)])
    varies_start = is_varied(start) or is_varied(t0)
    start = from_moving_time(flow, start, np.array([float(t0)]))
    variables = np.concatenate([start, of_field]) if varies_start else of_field
    watched = [
        _Event(sign, getattr(event, "terminal", None), getattr(event, "direction", 0))
        for sign, event in zip(signs, listed)
    ]
    solve = _solved(
        bound,
        span,
        like,
        varies_start,
        method=method,
        t_eval=t_eval,
        dense_output=dense_output,
        events=None if events is None else tuple(watched),
        options=options,
    )
    result, counts = part(solve, "result"), entry(solve, "counts", np.zeros(0, int))
    times, values = entry(solve, "times", np.zeros(0)), entry(solve, "states", np.zeros((0, 0)))
    states = np.reshape(answer(readings(part(solve, "trajectory"), times, values), variables), values.shape)

    t_events, y_events, first = [], [], counts[0]
    status, last = entry(result, "status", 0), float(end)
    for number in range(len(distances)):
        own_times, own_states = times[first : first + counts[number + 1]], states[first : first + counts[number + 1]]
        moving, first = np.zeros(len(own_times)), first + counts[number + 1]
        for k in range(len(own_times)):
            moving[k] = _event_time(distances[number], flow, own_times[k : k + 1], own_states[k : k + 1])[0]
            if status == 1 and own_times[k] == entry(part(solve, "trajectory"), "stop", 0.0):
                last = float(moving[k])
        t_events.append(moving)
        y_events.append(_rows_like(carried(flow, own_states, own_times, moving), like))

    t, y = times[: counts[0]].copy(), states[: counts[0]].copy()
    if t_eval is not None:
        t = np.array(t_eval)[: counts[0]]
        y = at_moving_times(flow, y, np.asarray(t, float))
    else:  # The times between the ends are the integrator's own choice, and stand still.
        if status >= 0:
            t[-1] = last
            y[-1] = at_moving_times(flow, y[-1:].copy(), np.array([last]))[0]
        t[0], y[0] = t0, as_reals(like)
    answers = {"t": t, "y": _rows_like(y, like).T}
    evaluate = functools.partial(_dense, solve, variables, flow, like)
    answers["sol"] = Solution(part(result, "sol"), evaluate, np.array([float(t0), last])) if dense_output else None
    answers["t_events"], answers["y_events"] = (None, None) if events is None else (t_events, y_events)
    facts = {"nfev": 0, "njev": 0, "nlu": 0, "status": 0, "success": True, "message": ""}
    return reported(result, y, answers, facts)


register(integrate.solve_ivp, Composite(_solve_ivp, internal=True))
