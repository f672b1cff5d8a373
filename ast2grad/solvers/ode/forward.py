"""Forward sensitivities: the state and its derivatives in some directions are integrated together."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import integrate

from ...errors import NoRuleError
from ..jumps import Jump
from ..problems import Vector, refuse
from .stepping import Pieces, steps
from .trajectories import MOST_FOR_DENSE, Matrix, Trajectory, block_diagonal

_LEAST_SHARE = 1e-2  # A derivative that stays this far below what the tolerances resolve is integrated again, enlarged.
_MOST_ENLARGEMENT = 1e12
_SAMPLES = np.concatenate([[1e-6, 1e-4, 1e-2], np.linspace(0.09, 0.99, 11)])  # Where else its size is looked at.


class _Found(NamedTuple):
    columns: np.ndarray  # The whole state at each time.
    largest: Vector  # Its magnitudes on the way.


class _System:
    """Its state is the trajectory's, followed by a row of tangents for each of those numbers."""

    def __init__(self, trajectory: Trajectory, directions: np.ndarray, may_give_up: bool = False) -> None:
        self.trajectory, self.n, self.count = trajectory, len(trajectory.y0), directions.shape[1]
        start, self._of_variables = trajectory.parts(directions)
        self._key, self._position, self._sign = directions.tobytes(), trajectory.field.position, trajectory.direction
        self._rate = trajectory.field.with_tangents(self._of_variables)
        self._start = np.concatenate((trajectory.y0, start), axis=None)
        self._atol = np.concatenate([trajectory.atol, np.repeat(trajectory.atol, self.count)])
        self._patience = 5000 + 20 * trajectory.evaluations  # In steps, for an attempt that can be done without.
        self._may_give_up = may_give_up

    def _slope(self, t: float, state: Vector) -> Matrix:
        return block_diagonal(self.trajectory.slope(t, state[: self.n]), self.count)

    def _stretches(self, end: float) -> list[tuple[float, Jump | None]]:
        """The end of each, and any jump there."""
        stops: list[tuple[float, Jump | None]] = [(t, None) for t in self.trajectory.pauses_before(end)]
        stops += [(jump.time, jump) for jump in self.trajectory.jumps if self._sign * (jump.time - end) <= 0]
        return [*sorted(stops, key=lambda stop: self._sign * stop[0]), (end, None)]

    def _after(self, jump: Jump | None, state: Vector) -> Vector:
        if jump is None:
            return state
        tangents = state[self.n :].reshape(self.n, self.count)
        delay = jump.by_state @ tangents + jump.by_variables @ self._of_variables
        return np.concatenate((state[: self.n], tangents + np.outer(jump.change, delay)), axis=None)

    def _steps(self, end: float) -> Iterator[integrate.OdeSolver]:
        t, state, method = self.trajectory.t0, self._start, self.trajectory.method
        for stop, jump in self._stretches(end):
            if not np.isfinite(self._rate(t, state)).all():
                refuse(f"the right-hand side has no finite derivative at t = {t:g}", self._position)
            solver = method.start(self._rate, self._slope, t, state, stop, self._atol)
            yield from itertools.islice(steps(solver, self._position), self._patience if self._may_give_up else None)
            if solver.status == "running":
                raise TimeoutError
            t, state = stop, self._after(jump, solver.y)

    def at(self, times: Vector, values: np.ndarray) -> _Found:
        """A time at a jump is taken to be after it."""
        if self.trajectory.is_dense:
            return self._from_interpolants(times)
        order = np.argsort(self._sign * times, kind="stable")
        is_small_and_stiff = not self.trajectory.method.is_explicit and len(self._start) <= MOST_FOR_DENSE
        found = self._by_odeint(times[order]) if is_small_and_stiff else None
        if found is None or _gap(self.trajectory, found.columns, values[order]) > 1000 * self.trajectory.method.rtol:
            found = self._by_steps(times[order])
        return _Found(found.columns[:, np.argsort(order)], found.largest)

    def _by_steps(self, times: Vector) -> _Found:
        keys, done = (self._sign * times).tolist(), 0
        columns, largest = np.empty((len(self._start), len(times))), np.abs(self._start)
        for number, solver in enumerate(self._steps(times[-1])):
            if number % 4 == 0:
                np.maximum(largest, np.abs(solver.y), out=largest)
            if done < len(keys) and keys[done] < self._sign * solver.t:
                first, done = done, int(np.searchsorted(keys, self._sign * solver.t))
                columns[:, first:done] = solver.dense_output()(times[first:done])
        columns[:, done:] = solver.y[:, None]
        return _Found(columns, np.maximum(largest, np.abs(columns).max(axis=1)))

    def _by_odeint(self, times: Vector) -> _Found | None:
        """It steps in compiled code, and so is far the quickest. If it does not succeed, the user's method is left.

        In the place of another method it gets tighter tolerances, since its errors are larger.
        """
        method, t, state, rows = self.trajectory.method, self.trajectory.t0, self._start, []
        tightening = 1.0 if method.cls is integrate.LSODA else max(0.1, min(1e-13 / method.rtol, 1.0))
        options = {"rtol": tightening * method.rtol, "atol": tightening * self._atol, "mxstep": self._patience}
        options |= {
            "hmax": method.max_step if np.isfinite(method.max_step) else 0.0,
            "full_output": True,
            "tfirst": True,
        }
        largest, keys = np.abs(state), self._sign * times
        stretches = self._stretches(times[-1])
        for number, (stop, jump) in enumerate(stretches, 1):
            own = keys[(keys >= self._sign * t) & ((keys < self._sign * stop) | (number == len(stretches)))]
            grid = np.unique(np.concatenate([own, self._sign * np.array([t, stop, *(t + (stop - t) * _SAMPLES)])]))
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", integrate.ODEintWarning)
                states, report = integrate.odeint(
                    self._rate, state, self._sign * grid, (), self._slope, tcrit=[stop], **options
                )
            if "successful" not in report["message"] or not np.isfinite(states).all():
                return None
            rows.append(states[np.searchsorted(grid, own)])
            largest = np.maximum(largest, np.abs(states).max(axis=0))
            t, state = stop, self._after(jump, states[-1])
        return _Found(np.concatenate(rows).T, largest)

    def _from_interpolants(self, times: Vector) -> _Found:
        kept = self.trajectory.sensitivities
        if self._key not in kept:
            pieces, largest = Pieces(self._sign), np.abs(self._start)
            for solver in self._steps(self.trajectory.stop):
                pieces.add(solver.dense_output())
                largest = np.maximum(largest, np.abs(solver.y))
            if len(kept) > 1:
                kept.clear()
            kept[self._key] = pieces, largest
        pieces, largest = kept[self._key]
        return _Found(np.stack([pieces(t) for t in times], axis=1), largest)


def sensitivities(trajectory: Trajectory, directions: np.ndarray, times: Vector, values: np.ndarray) -> np.ndarray:
    """An array of times by states by directions. `values` has the user's state at each time."""
    n, count, own = len(trajectory.y0), directions.shape[1], trajectory.count
    columns, largest = _System(trajectory, directions).at(times, values)
    resolution = trajectory.atol / trajectory.method.rtol
    wanted = min(1.0, np.max(largest[:own] / resolution[:own]) or 1.0)
    shares = np.max((largest[n:].reshape(n, count) / resolution[:, None])[-own:], axis=0) / wanted
    factors = np.where((shares > 0) & (shares < _LEAST_SHARE), np.minimum(1 / shares, _MOST_ENLARGEMENT), 1.0)
    if np.any(factors != 1):
        try:
            columns = _System(trajectory, directions * factors, may_give_up=True).at(times, values).columns
        except (TimeoutError, NoRuleError):  # It was rounding noise, which no step is small enough to resolve.
            factors = np.ones(count)
    _compare(trajectory, columns, values)
    return columns[n:].T.reshape(len(times), n, count) / factors


def _gap(trajectory: Trajectory, columns: np.ndarray, values: np.ndarray) -> float:
    """How far the solution that was integrated with the derivatives is from the user's."""
    own = trajectory.count
    return float(np.max(np.abs(columns[:own].T - values) / trajectory.sizes[:own], initial=0.0))


def _compare(trajectory: Trajectory, columns: np.ndarray, values: np.ndarray) -> None:
    gap = _gap(trajectory, columns, values)
    if gap > max(0.01, 100 * trajectory.method.rtol) and (position := trajectory.field.position):
        message = (
            f"ast2grad: integrated again with its derivatives, the solution differs by {gap:.0%}. "
            "Neither can be trusted: tighten rtol and atol, or set max_step."
        )
        warnings.warn_explicit(message, RuntimeWarning, position.filename, position.line)
