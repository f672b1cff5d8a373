"""Derivatives in the times at which a solution starts or is read.

A state is carried along the solution over an interval whose length is zero, but has derivatives.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import integrate

from ...compiler.callbacks import Bound
from ...marks import stop_gradient
from ...rules.callbacks import apart
from ...runtime import is_varied
from ...runtime import times as guarded_product
from ..fields import Field
from ..problems import Problem, Vector, answer, scales_of
from .readings import Readings
from .trajectories import Method, Trajectory


class Flow(NamedTuple):
    """A right-hand side that has been closed."""

    bound: Bound
    variables: Vector


def carried(flow: Flow, states: np.ndarray, start: Vector, end: Vector) -> np.ndarray:
    """`states`, each carried from one time to another that differs only in its derivatives."""
    rows = np.concatenate([start[:, None], (end - start)[:, None], states], axis=1)
    moved = answer(_carrying(flow.bound, rows), np.concatenate([np.ravel(rows), flow.variables]))
    return np.reshape(moved, states.shape)


def at_moving_times(flow: Flow, states: np.ndarray, times: Vector) -> np.ndarray:
    """`states` were read as if their times stood still."""
    return carried(flow, states, stop_gradient(times), times) if is_varied(times) else states


def from_moving_time(flow: Flow, y0: Vector, t0: Vector) -> Vector:
    """The start that gives the same solution if its time, a vector of one, stands still."""
    return carried(flow, y0[None], t0, stop_gradient(t0))[0] if is_varied(t0) else y0


class _Carrying(Problem):
    """Its variables are rows of a time, an interval and a state, and then the field's."""

    def __init__(self, field: Field, rows: np.ndarray) -> None:
        super().__init__(rows[:, 2:].ravel(), np.concatenate([scales_of(rows.ravel()), field.scales]))
        self._field, self._rows = field, rows

    @functools.cached_property
    def _rates(self) -> np.ndarray:
        return np.reshape([self._field.evaluate(row[0], row[2:]) for row in self._rows], self._rows[:, 2:].shape)

    def jacobian_if_cheap(self) -> None:
        return None

    def pushed(self, directions: np.ndarray) -> np.ndarray:
        own = directions[: self._rows.size].reshape(*self._rows.shape, -1)
        return (own[:, 2:] + guarded_product(own[:, 1:2], self._rates[..., None])).reshape(len(self.value), -1)

    def pulled(self, weights: Vector) -> Vector:
        own = np.zeros(self._rows.shape)
        own[:, 2:] = weights.reshape(self._rates.shape)
        own[:, 1] = np.sum(guarded_product(own[:, 2:], self._rates), axis=1)
        return np.concatenate([own.ravel(), np.zeros(len(self._field.scales))])

    def derived(self, direction: Vector) -> Problem:
        return _Rows(self, [self._integration(row) for row in self._rows], self._rows.shape[1]).derived(direction)

    def _integration(self, row: Vector) -> Readings:
        """A derivative is a polynomial in time, whose degree is its order. So one step is exact up to the fifth."""
        method = Method(integrate.RK45, 1e-9, 1e-11 * scales_of(row), first_step=1.0)
        trajectory = Trajectory(
            self._field.drift, method, 0.0, row, 1.0, 1.0, len(row), True, row[None], can_jump=False
        )
        return Readings(trajectory, np.ones(1), row[None])


class _Rows(Problem):
    """A problem for each row, whose variables are that row and the field's."""

    def __init__(self, like: Problem, problems: Sequence[Problem], width: int) -> None:
        super().__init__(like.value, like.scales)
        self._problems, self._width = problems, width

    def _places(self, k: int) -> np.ndarray:
        return np.r_[k * self._width : (k + 1) * self._width, len(self._problems) * self._width : len(self.scales)]

    def jacobian_if_cheap(self) -> None:
        return None

    def pushed(self, directions: np.ndarray) -> np.ndarray:
        return np.concatenate([each.pushed(directions[self._places(k)])[2:] for k, each in enumerate(self._problems)])

    def pulled(self, weights: Vector) -> Vector:
        total = np.zeros(len(self.scales))
        for k, own in enumerate(weights.reshape(len(self._problems), -1)):
            if own.any():
                total[self._places(k)] += self._problems[k].pulled(np.concatenate([[0.0, 0.0], own]))
        return total

    def derived(self, direction: Vector) -> _Rows:
        return _Rows(
            self, [each.derived(direction[self._places(k)]) for k, each in enumerate(self._problems)], self._width
        )


@apart
def _carrying(bound: Bound, rows: np.ndarray) -> _Carrying:
    return _Carrying(Field(bound), rows.copy())
