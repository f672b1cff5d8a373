"""The adjoint: a cotangent of the state is integrated backwards, together with the gradient that it gives rise to."""

from __future__ import annotations

import numpy as np

from ..problems import Vector, refuse
from ..switches import Jump
from .stepping import steps
from .trajectories import Trajectory, block_diagonal


def gradient(trajectory: Trajectory, times: Vector, weights: np.ndarray) -> Vector:
    """That of the states at `times`, each multiplied by its row of `weights`."""
    field, n, path = trajectory.field, len(trajectory.y0), trajectory.path
    pull, sign, count = field.pull, trajectory.direction, len(field.scales)

    def rate(t: float, state: Vector) -> Vector:
        return pull((t, path(t)), -state[:n])

    def slope(t: float, state: Vector) -> object:
        return block_diagonal(-trajectory.slope(t, path(t)).T, 0, count)

    used = np.flatnonzero(weights.any(axis=1))
    readings: list[tuple[float, Vector | Jump]] = [(times[k], weights[k]) for k in used]
    last = max(sign * times[used])
    jumps = [(jump.time, jump) for jump in trajectory.jumps if sign * jump.time <= last]
    atol, t, state = _tolerances(trajectory, weights), sign * last, np.zeros(n + count)
    # A reading at the time of a jump is after it, and so comes first on the way back.
    for time, change in [*sorted([*readings, *jumps], key=lambda stop: -sign * stop[0]), (trajectory.t0, None)]:
        if time != t:
            if not np.isfinite(rate(t, state)).all():
                refuse(f"the right-hand side has no finite derivative at t = {t:g}", field.position)
            *_, solver = steps(trajectory.method.start(rate, slope, t, state, time, atol), field.position)
            t, state = time, solver.y.copy()
        if isinstance(change, Jump):
            state += state[:n] @ change.change * np.concatenate([change.by_state, change.by_variables])
        elif change is not None:
            state[:n] += change
    return np.concatenate([state[: trajectory.count * trajectory.varies_start], state[n:]])


def _tolerances(trajectory: Trajectory, weights: np.ndarray) -> Vector:
    """Each is as far below what a whole change does to the result as the user's `atol` is below the state."""
    sizes = np.maximum(trajectory.sizes, trajectory.path.sizes)
    effect = np.max(np.abs(weights) * sizes)
    share = np.clip(np.min(trajectory.atol / sizes), 1e-3 * trajectory.method.rtol, trajectory.method.rtol)
    tolerances: Vector = share * effect / np.concatenate([sizes, trajectory.field.scales])
    return tolerances
