"""The states of a trajectory at some times, with derivatives in its variables and in those times."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ...rules.callbacks import apart
from ..jumps import refuse_jump
from ..problems import Problem, Vector
from . import adjoint, forward
from .trajectories import Trajectory

Rate = Callable[[float, Vector], Vector]

_FEW_VARIABLES = 4
_CHEAP_EQUATIONS = 1000  # So many cost about as much as a few, since an integrator's own Python dominates.


def prefers_forward(states: int, variables: int) -> bool:
    return variables <= _FEW_VARIABLES or states * variables <= _CHEAP_EQUATIONS


class Readings(Problem):
    """The answer has the state at each time in turn."""

    def __init__(self, trajectory: Trajectory, times: Vector, values: np.ndarray) -> None:
        super().__init__(values.ravel(), trajectory.scales)
        self.trajectory, self.times, self._values = trajectory, times, values
        states, variables = len(trajectory.y0), len(self.scales)
        self.columns_per_product = variables if prefers_forward(states, variables) else _FEW_VARIABLES

    def pushed(self, directions: np.ndarray) -> np.ndarray:
        trajectory = self.trajectory
        trajectory.require_success()
        if not len(self.times):
            return np.zeros((0, directions.shape[1]))
        width = max(4, 20 * _CHEAP_EQUATIONS // len(trajectory.y0))
        found = [
            forward.sensitivities(trajectory, directions[:, k : k + width], self.times, self._values)[
                :, -trajectory.count :
            ]
            for k in range(0, directions.shape[1], width)
        ]
        return np.concatenate(found, axis=2).reshape(len(self.value), -1)

    def pulled(self, weights: Vector) -> Vector:
        trajectory = self.trajectory
        trajectory.require_success()
        low, high = sorted((trajectory.t0, trajectory.stop))
        if np.any((self.times < low) | (self.times > high)) or low == high:  # Only forward mode extrapolates.
            return weights @ self.pushed(np.diag(self.scales)) / self.scales
        rows = np.zeros((len(self.times), len(trajectory.y0)))
        rows[:, -trajectory.count :] = weights.reshape(self._values.shape)
        return adjoint.gradient(trajectory, self.times, rows)

    def derived(self, direction: Vector) -> Readings:
        self.trajectory.require_success()
        if jumps := self.trajectory.jumps:
            refuse_jump("and only the first derivative has a term for that", jumps[0].position)
        return Readings(self.trajectory.along(direction), self.times, self._values)


@apart
def readings(trajectory: Trajectory, times: Vector, values: np.ndarray) -> Readings:
    return Readings(trajectory, np.array(times, float), np.array(values, float))
