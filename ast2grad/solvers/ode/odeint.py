"""The rule for `odeint`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import integrate

from ...compiler.callbacks import Bound
from ...rules.callbacks import apart, as_reals, closed, part
from ...rules.registry import composite
from ...rules.samples import at, positive, real
from ...rules.scipy.implicit import flat
from ...rules.scipy.solves import as_it_is
from ...runtime import is_varied
from ..calls import as_function, plain
from ..fields import Field
from ..followed import odes as followed
from ..problems import Vector, answer
from .readings import Readings
from .times import Flow, at_moving_times, from_moving_time
from .trajectories import Method, Trajectory, odeint_tolerances

Function = Callable[..., Any]


@apart
def _solved(bound: Bound, y0: Vector, t: Vector, varies_start: bool, jac: Any, options: dict[str, Any]) -> Any:
    """The problem, and SciPy's report."""
    field, jac = Field(bound), as_function(jac)
    values, report = integrate.odeint(field.evaluate, y0, t, (), jac, **options | {"full_output": True, "tfirst": True})
    rtol, atol = odeint_tolerances(options)
    method = Method(
        integrate.LSODA,
        max(float(np.min(rtol)), 100 * np.finfo(float).eps),
        np.resize(np.asarray(atol, float), len(y0)),
        options.get("hmax") or np.inf,
    )
    has_failed = "successful" not in report["message"] and t[0] != t[-1]
    samples = y0[None].copy() if has_failed else values
    trajectory = Trajectory(field, method, t[0], y0.copy(), t[-1], t[-1], len(y0), varies_start, samples)
    trajectory.pauses = [] if options.get("tcrit") is None else np.ravel(options["tcrit"]).tolist()
    trajectory.failure = report["message"] if has_failed else None
    trajectory.evaluations = 0 if has_failed else int(np.max(report["nfe"], initial=0))
    return Readings(trajectory, t.copy(), values), report


def _decay(y: Vector, t: float, k: float) -> Vector:
    return np.sin(t) - k * y * y


@composite(
    integrate.odeint,
    samples=[at(_decay, positive(2), [0.0, real(low=0.3, high=0.4)], (positive(),), rtol=1e-13, atol=1e-13)],
)
def _odeint(
    func: Function,
    y0: ArrayLike,
    t: Any,
    args: Any = (),
    Dfun: Function | None = None,
    col_deriv: int = 0,
    full_output: int = 0,
    **options: Any,
) -> Any:
    if np.ndim(y0) > 1 or np.ndim(t) > 1 or not isinstance(args, tuple):  # For SciPy's own error.
        return as_it_is(integrate.odeint, func, y0, t, args)
    is_time_first = options.get("tfirst", False)

    def in_order(function: Function, time: float, y: Vector) -> Any:
        return function(time, y, *args) if is_time_first else function(y, time, *args)

    def rate(time: float, y: Vector) -> Vector:
        slope = np.asarray(in_order(func, float(time), y), float)
        return slope if slope.ndim == 1 else np.ravel(slope)

    def slope(time: float, y: Vector) -> Any:
        return in_order(Dfun, time, y.copy())  # type: ignore[arg-type]

    start, times = as_reals(np.array(y0, float)), as_reals(np.array(t, float))
    bound, of_field = closed(rate, 0.0, start)
    flow = Flow(bound, of_field)
    if bound is None:
        values, report = followed.odeint(rate, start, times, Dfun and slope, {**options, "col_deriv": col_deriv})
    else:
        jac = None if Dfun is None else plain(slope, (), 0.0, start)
        varies_start = is_varied(start) or is_varied(times)
        start = from_moving_time(flow, start, times[:1])
        outcome = _solved(bound, start, times, varies_start, jac, {**options, "col_deriv": col_deriv})
        variables = np.concatenate([start, of_field]) if varies_start else of_field
        states = np.reshape(answer(part(outcome, 0), variables), (len(times), len(start)))
        values, report = at_moving_times(flow, states, times).copy(), part(outcome, 1)
    if not full_output:
        return values
    for name in ("hu", "tcur", "tolsf", "tsw"):
        report[name] = report[name] + np.sum(flat(values, 0))
    return values, report
