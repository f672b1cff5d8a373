"""SciPy's own call of `solve_ivp`, on generated code, and the trajectory that it leaves for the derivatives."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import integrate

from ...compiler.callbacks import Bound
from ...rules.callbacks import apart, as_reals, from_reals
from ..calls import as_function
from ..fields import Field
from ..problems import Vector
from .readings import Readings, prefers_forward, readings
from .trajectories import METHODS, Method, Trajectory

Function = Callable[..., Any]


class Event(NamedTuple):
    bound: Bound
    terminal: object
    direction: object


class Solve:
    """`times` and `states` have those of its result, and then of its events."""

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
        self.interpolant, self.stop = result.sol, trajectory.stop

    def _event(self, event: Event) -> Function:
        function, is_complex = event.bound.function, np.iscomplexobj(self._like)

        def value(t: float, y: np.ndarray) -> object:
            return function(t, as_reals(y) if is_complex else np.asarray(y, float))[0]

        vars(value).update(terminal=event.terminal, direction=event.direction)
        return value


def _real_rows(states: np.ndarray) -> np.ndarray:
    return np.concatenate([states.real, states.imag], axis=1) if np.iscomplexobj(states) else states


def _recording(cls: type, trajectory: Trajectory) -> type:
    """The same method, which leaves the solution for the adjoint."""
    trajectory.recorded = trajectory.new_path()
    path = weakref.proxy(trajectory.recorded)  # A class lives until the collector comes.

    def step(solver: integrate.OdeSolver) -> str | None:
        message: str | None = cls.step(solver)  # type: ignore[attr-defined]
        if solver.status != "failed":
            count = solver.nfev
            path.add(solver)
            solver.nfev = count
        return message

    return type(cls.__name__, (cls,), {"step": step})


@apart
def solved(bound: Bound, t_span: Vector, y0: np.ndarray, varies_start: bool, **call: object) -> Solve:
    return Solve(bound, t_span, y0, varies_start, call)


@apart
def interpolated(solve: Solve, times: Vector) -> Readings:
    trajectory = solve.trajectory
    trajectory.is_dense = True
    return readings(trajectory, times, _real_rows(solve.interpolant(times).T))
