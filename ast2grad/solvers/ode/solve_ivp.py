"""The rule for `solve_ivp`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import integrate

from ...rules.callbacks import (
    NOT_CLOSED,
    apart,
    as_inexact,
    as_reals,
    closed,
    count_of_reals,
    entry,
    from_reals,
    part,
    reported,
)
from ...rules.registry import Composite, register
from ...runtime import is_varied
from ..calls import plain
from ..examination import EventExaminer
from ..followed import odes as followed
from ..problems import Vector, answer
from ..roots import as_root
from .dense import Solution
from .readings import readings
from .solving import Event, Solve, interpolated, solved
from .times import Flow, at_moving_times, carried, from_moving_time
from .trajectories import METHODS

Function = Callable[..., Any]

_CLASSES = tuple(getattr(integrate, name) for name in METHODS)


def _rows_like(states: np.ndarray, like: np.ndarray) -> np.ndarray:
    return states[:, : len(like)] + 1j * states[:, len(like) :] if np.iscomplexobj(like) else states


def _dense(solve: Solve, variables: Vector, flow: Flow, like: np.ndarray, t: Any) -> np.ndarray:
    times = np.ravel(np.asarray(t, float))
    states = np.reshape(answer(interpolated(solve, times), variables), (len(times), count_of_reals(like)))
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
def _examiner(time: Vector, span: Vector) -> EventExaminer:
    return EventExaminer(max(abs(time[0]), abs(span[0]), min(abs(span[1]), 1.0)))


def _event_times(distance: Function, flow: Flow, times: Vector, states: np.ndarray, span: Vector) -> Vector:
    """Each is a root of `distance` along the solution through its state."""
    moving = np.zeros(len(times))
    for k in range(len(times)):
        moving[k] = _event_time(distance, flow, times[k : k + 1], states[k : k + 1], span)
    return moving


def _event_time(distance: Function, flow: Flow, time: Vector, state: np.ndarray, span: Vector) -> float:
    def at_event(t: Vector) -> Vector:
        return distance(float(t[0]), carried(flow, state, time, t)[0])

    return as_root(at_event, time, _examiner(time, span))[0][0]


def _solve_ivp(
    fun: Function,
    t_span: Any,
    y0: ArrayLike,
    method: Any = "RK45",
    t_eval: ArrayLike | None = None,
    dense_output: bool = False,
    events: Any = None,
    vectorized: bool = False,
    args: Any = None,
    **options: Any,
) -> Any:
    like = as_inexact(y0)
    extra, start = () if args is None else args, as_reals(like)
    listed = [] if events is None else [events] if callable(events) else events
    is_known = (method in METHODS if isinstance(method, str) else method in _CLASSES) and like.ndim == 1
    distances = [_event_on_reals(each, extra, like) for each in listed]
    flow = Flow(*(closed(_on_reals(fun, extra, like, vectorized), 0.0, start) if is_known else NOT_CLOSED))
    watched = [
        Event(closed(distance, 0.0, start)[0], getattr(event, "terminal", None), getattr(event, "direction", 0))
        for distance, event in zip(distances, listed)
    ]
    call: dict[str, object] = {"t_eval": t_eval, "dense_output": dense_output}
    if flow.bound is None or any([event.bound is None for event in watched]):
        call = {**call, "events": events, "vectorized": vectorized, "args": args}
        return followed.solve_ivp(fun, t_span, y0, method, call, options)

    t0, end = t_span
    span, varies_start = np.array([float(t0), float(end)]), is_varied(start) or is_varied(t0)
    options = {name: plain(option, extra, 0.0, like) if name == "jac" else option for name, option in options.items()}
    call = {**call, "method": method, "events": None if events is None else tuple(watched), "options": options}
    solve = solved(flow.bound, span, like, varies_start, **call)
    start = from_moving_time(flow, start, np.array([float(t0)]))
    variables = np.concatenate([start, flow.variables]) if varies_start else flow.variables
    result, count = part(solve, "result"), entry(part(solve, "counts"), 0, 0)
    times, values = entry(solve, "times", np.zeros(0)), entry(solve, "states", np.zeros((0, 0)))
    states = np.reshape(answer(readings(part(solve, "trajectory"), times, values), variables), values.shape)

    t_events, y_events, first, last = [], [], count, float(end)
    for number, distance in enumerate(distances):
        own = slice(first, first := first + entry(part(solve, "counts"), number + 1, 0))
        moving = _event_times(distance, flow, times[own], states[own], span)
        t_events.append(moving)
        y_events.append(_rows_like(carried(flow, states[own], times[own], moving), like))
        if entry(result, "status", 0) == 1 and len(moving) and moving[-1] == entry(solve, "stop", 0.0):
            last = float(moving[-1])

    t, y = times[:count].copy(), states[:count].copy()
    if t_eval is not None:
        t = np.array(t_eval)[:count]
        y = at_moving_times(flow, y, np.asarray(t, float))
    elif entry(result, "success", True):  # The times between the ends are the integrator's own, and stand still.
        t[-1], y[-1] = last, at_moving_times(flow, y[-1:].copy(), np.array([last]))[0]
        t[0], y[0] = t0, as_reals(like)
    evaluate = functools.partial(_dense, solve, variables, flow, like)
    answers = {
        "t": t,
        "y": _rows_like(y, like).T,
        "sol": Solution(part(result, "sol"), evaluate, np.array([float(t0), last])) if dense_output else None,
        "t_events": None if events is None else t_events,
        "y_events": None if events is None else y_events,
    }
    return reported(result, y, answers, {"nfev": 0, "njev": 0, "nlu": 0, "status": 0, "success": True, "message": ""})


register(integrate.solve_ivp, Composite(_solve_ivp, internal=True))
