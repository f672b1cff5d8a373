"""The adjoint: a cotangent of the state is integrated backwards, together with the gradient that it gives rise to."""

from __future__ import annotations

import functools
from dataclasses import replace

import numpy as np

from ..jumps import Jump
from ..problems import Vector, refuse
from .stepping import steps
from .trajectories import Matrix, Trajectory, block_diagonal

# Of `rtol`, the error that is allowed in any number, relative to the largest. Multistep methods gather more of it.
_SHARE, _STIFF_SHARE = 0.3, 0.02
_DECAY = 100  # By so much the cotangent may shrink before the tolerances follow it.


def gradient(trajectory: Trajectory, times: Vector, weights: np.ndarray) -> Vector:
    """That of the states at `times`, each multiplied by its row of `weights`."""
    n, sign, used = len(trajectory.y0), trajectory.direction, np.flatnonzero(weights.any(axis=1))
    last = max(sign * times[used])
    # A reading at the time of a jump is after it, and so comes first on the way back.
    stops: list[tuple[float, Vector | Jump | None]] = [(times[k], weights[k]) for k in used]
    stops += [(jump.time, jump) for jump in trajectory.jumps if sign * jump.time <= last]
    # Something brief happened at each bottleneck, and the way back must not step over it.
    stops += [(time, None) for time in trajectory.path.bottlenecks if sign * time < last]
    stops += [(time, None) for time in trajectory.pauses_before(sign * last)]
    adjoint = _Adjoint(trajectory, sign * last, weights)
    for time, change in [*sorted(stops, key=lambda stop: -sign * stop[0]), (trajectory.t0, None)]:
        while adjoint.t != time:
            adjoint.advance(time)
        state = adjoint.state
        if isinstance(change, Jump):
            state += state[:n] @ change.change * np.concatenate([change.by_state, change.by_variables])
        elif change is not None:
            state[:n] += change
    return np.concatenate([state[: trajectory.count * trajectory.varies_start], state[n:]])


class _Adjoint:
    """Its state is the cotangent, followed by the gradient in the field's variables."""

    def __init__(self, trajectory: Trajectory, t: float, weights: np.ndarray) -> None:
        self._trajectory, self._method, self._pull = trajectory, trajectory.method, trajectory.field.pull
        self._solution = functools.lru_cache(3)(trajectory.path)  # Stages and Newton's iterations repeat their times.
        self._sizes, self._n = np.maximum(trajectory.sizes, trajectory.path.sizes), len(trajectory.y0)
        own = trajectory.count * trajectory.varies_start
        self._sizes[:own] = np.maximum(self._sizes[:own], trajectory.scales[:own])
        self._scales = np.concatenate([self._sizes, trajectory.field.scales])
        self.t, self.state = t, np.zeros(len(self._scales))
        # It is followed as far down as the user's `atol` follows the state.
        depth = np.clip(np.min(trajectory.atol / self._sizes) / self._method.rtol, 1e-12, 1.0)
        self._least_effect = depth * np.max(np.abs(weights) * self._sizes)

    def _rate(self, t: float, state: Vector) -> Vector:
        return self._pull((t, self._solution(t)), -state[: self._n])

    def _slope(self, t: float, state: Vector) -> Matrix:
        return block_diagonal(-self._trajectory.slope(t, self._solution(t)).T, 0, len(state) - self._n)

    def _effect(self, state: Vector) -> float:
        """The most that a whole change in one number of the solution would do to the result."""
        return max(float(np.abs(state[: self._n] * self._sizes).max()), self._least_effect)

    def advance(self, end: float) -> None:
        """Towards `end`, until it is reached or other tolerances are needed."""
        position, effect, stride = self._trajectory.field.position, self._effect(self.state), None
        share = _SHARE if self._method.is_explicit else _STIFF_SHARE
        atol = share * self._method.rtol * effect / self._scales
        present = np.maximum(np.abs(self._solution(self.t)), self._trajectory.atol / self._method.rtol)
        # A variable acts through the solution, which may be far smaller now than it has been.
        atol[self._n :] *= np.clip(np.max(np.abs(self.state[: self._n]) * present) / effect, 1e-6, 1.0)
        if not np.isfinite(self._rate(self.t, self.state)).all():
            refuse(f"the right-hand side has no finite derivative at t = {self.t:g}", position)
        for solver in steps(self._method.start(self._rate, self._slope, self.t, self.state, end, atol), position):
            stride = stride if solver.t == end and stride else solver.step_size
            if self._effect(solver.y) * _DECAY < effect:
                break
        self.t, self.state = solver.t, solver.y.copy()
        if self._method.is_explicit:  # It need not feel its way again from a small step.
            self._method = replace(self._method, first_step=stride)
