"""Deciding whether what a solver found is a minimum, and which constraints bind there.

The unknowns are the coordinates, a multiplier for each constraint, and then a side for each. The equation for a side
holds it still, and its residual says whether the constraint is violated, and on which side.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .examination import Disturbance, Examined, Linearise, size_of
from .linear import MOST_FOR_EIGENVALUES, Inverse, Slope, Unsolved, inverse_of
from .problems import Vector

LOWER, FREE, UPPER, EQUAL = -1.0, 0.0, 1.0, 2.0

_REACH, _REACH_UNCONVERGED = 3e-3, 1e-4  # The longest Newton step from something that is taken for a minimum.
_MOST_ROUNDS = 30
_FEW_CONSTRAINTS = 20


@dataclass
class MinimumExaminer:
    """The derivatives are taken one Newton step on. The sides that it is given are a guess."""

    count: int  # Of the coordinates.
    has_converged: bool

    def examine(self, linearise: Linearise, point: Vector, disturbance: Disturbance) -> Examined:
        n, m = self.count, (len(point) - self.count) // 2
        found, sides, tried = point[:n], point[n + m :].copy(), set[bytes]()
        for _ in range(_MOST_ROUNDS):
            is_last = sides.tobytes() in tried  # A constraint binds with no force, and either side will do.
            tried.add(sides.tobytes())
            point = np.concatenate([found, np.zeros(m), sides])
            first = _Newton(slope := linearise(point), n + m)
            pull = size_of(slope.level[:n])
            if sides.any():  # The curvature depends on the multipliers.
                point[n : n + m] = first.multipliers(n)
                first = _Newton(linearise(point), n + m)
            point[: n + m] -= first.step
            forces = np.where(sides == EQUAL, 0.0, sides * point[n : n + m])
            if not is_last and np.any(forces < 0):  # It holds the point back from the inside.
                sides[np.argmin(forces) if m <= _FEW_CONSTRAINTS else forces < 0] = FREE
                continue
            slope = linearise(point)
            violated = np.where(sides == FREE, slope.level[n + m :], FREE)
            if is_last or not violated.any():
                second = _Newton(slope, n + m)
                self._require_near(found, first, second, pull)
                return Examined(point, second.inverse, second.is_free)
            sides += violated
        raise _no_minimum()

    def _require_near(self, found: Vector, first: _Newton, second: _Newton, pull: float) -> None:
        """At a kink, the second step goes back as far as the first has come."""
        n, reach = self.count, (_REACH if self.has_converged else _REACH_UNCONVERGED) * (1 + np.abs(found))
        length = size_of(first.step[:n])
        is_bouncing = size_of(second.step[:n]) > 0.9 * length > 1e-6 * size_of(found) + 1e-12
        is_on_a_plateau = np.count_nonzero(second.is_free) > np.count_nonzero(first.is_free)
        if is_bouncing or is_on_a_plateau or np.any(np.abs(first.step[:n]) > reach) or not first.is_level(reach, pull):
            raise _no_minimum()


def _no_minimum() -> Unsolved:
    return Unsolved("the solver stopped at a kink or short of the minimum", "Tighten its tolerance.")


class _Newton:
    """The step in the first `size` unknowns. A small system may be singular, and then leaves some of them free."""

    def __init__(self, slope: Slope, size: int) -> None:
        self._level = np.concatenate([slope.level[:size], np.zeros(len(slope.level) - size)])
        self._matrix: np.ndarray | None = None
        self.is_free = np.zeros(len(self._level), bool)
        if not np.isfinite(self._level).all():
            raise _no_minimum()
        self.inverse = inverse_of(slope, None)[0] if len(self._level) > MOST_FOR_EIGENVALUES else self._dense(slope)
        self.step = self.inverse(self._level, False)[:size]

    def _dense(self, slope: Slope) -> Inverse:
        matrix = slope.matrix()
        self._matrix = matrix if isinstance(matrix, np.ndarray) else matrix.toarray()
        if not np.isfinite(self._matrix).all():
            raise _no_minimum()
        pseudo_inverse, freedom = _inverse_and_freedom(self._matrix)
        self.is_free = np.any(np.abs(freedom) > 1e-6, axis=1)
        return lambda b, _: pseudo_inverse @ b

    def multipliers(self, n: int) -> Vector:
        """Those that best balance the gradient in `n` coordinates, where they are zero now."""
        if self._matrix is None:
            return -self.step[n:]
        return np.linalg.lstsq(self._matrix[:n, n : len(self.step)], -self._level[:n])[0]

    def is_level(self, reach: Vector, pull: float) -> bool:
        """Whether the step leaves no slope in a direction that has no curvature. `pull` is the objective's own."""
        if self._matrix is None:
            return True
        size, n, matrix = len(self.step), len(reach), self._matrix
        allowed = size_of(np.abs(matrix[:n, :n]) @ reach) + 1e-9 * pull
        return size_of(self._level[:size] - matrix[:size, :size] @ self.step) <= allowed


def _inverse_and_freedom(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A pseudo-inverse that does not depend on units, and the directions that the equations leave free."""
    scale = np.ones(len(matrix))
    for _ in range(8):
        sizes = np.max(np.abs(matrix * scale * scale[:, None]), axis=1)
        scale = scale / np.sqrt(np.where(sizes > 0, sizes, 1.0))
    values, vectors = np.linalg.eigh(matrix * scale * scale[:, None])
    kept = np.abs(values) > 1e-11
    scaled = scale[:, None] * vectors[:, kept]
    return scaled / values[kept] @ scaled.T, vectors[:, ~kept]
