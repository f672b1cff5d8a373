"""Deciding whether what a solver found is a regular root or minimum, and inverting the conditions that hold there."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from ..errors import Position
from .linear import Inverse, LinearSolver, Slope, Unsolved, inverse_of, probe, singular
from .problems import Problem, Vector, refuse

Linearise = Callable[[Vector], Slope]
Disturbance = Callable[[], Vector]  # What changing each variable by its own size does to the residual.

_TINY_STEP = 1e-8  # For a root at zero whose variables are all zero, where nothing gives a scale.
_ROUNDING = 1e-15
_MOST_BEND = 0.2  # The share by which the slope changes over a Newton step. At a multiple root it is a half or more.
_NEAR_MINIMUM = 3e-3  # The longest Newton step from something that is taken for a minimum.
MOST_FOR_EIGENVALUES = 1000


class Examined(NamedTuple):
    point: Vector
    inverse: Inverse
    is_free: np.ndarray | None = None  # For each unknown, whether the conditions leave it undetermined.


class Examiner(Protocol):
    def examine(self, linearise: Linearise, point: Vector, disturbance: Disturbance) -> Examined:
        """Raises `Unsolved`."""


class Examining(Problem):
    """Nothing is examined until a derivative is asked for, so the value is the solver's whatever it has found."""

    def __init__(
        self, value: Vector, scales: Vector, examine: Callable[[], Examined], position: Position | None
    ) -> None:
        super().__init__(value, scales)
        self._examine, self.position = examine, position

    @functools.cached_property
    def _outcome(self) -> Examined | Unsolved:
        try:
            with np.errstate(all="ignore"):
                return self._examine()
        except Unsolved as failure:
            return Unsolved(*failure.args)

    @property
    def examined(self) -> Examined:
        if isinstance(self._outcome, Unsolved):
            refuse(self._outcome.args[0], self.position, *self._outcome.args[1:])
        return self._outcome

    def point_or(self, found: Vector) -> Vector:
        return found if isinstance(self._outcome, Unsolved) else self._outcome.point

    @property
    def is_free(self) -> np.ndarray:
        found = getattr(self._outcome, "is_free", None) if len(self.scales) else None
        return np.zeros(len(self.value), bool) if found is None else found

    def solved(self, b: np.ndarray, is_transposed: bool = False) -> np.ndarray:
        try:
            return self.examined.inverse(b, is_transposed)
        except Unsolved as failure:
            reason, *remedy = failure.args
        refuse(reason, self.position, *remedy)


def _size(vector: Vector) -> float:
    return float(np.max(np.abs(vector), initial=0.0))


@dataclass
class RootExaminer:
    """`slack` is how far a root may be from the true one, relative to its size. With None it is taken on trust."""

    slack: float | None
    has_converged: bool = True
    solve: LinearSolver | None = None

    def examine(self, linearise: Linearise, point: Vector, disturbance: Disturbance) -> Examined:
        if not self.has_converged:
            raise Unsolved("the solver did not succeed in finding a root")
        slope = linearise(point)
        if slope.level.shape != point.shape:
            raise Unsolved(f"the residual has {len(slope.level)} numbers, and the solution {len(point)}")
        if not np.isfinite(slope.level).all() or not np.isfinite(point).all():
            raise self._no_solution(slope)
        inverse, is_cheap = inverse_of(slope, self.solve)
        if self.slack is None:
            return Examined(point, inverse)
        if not is_cheap and _size(slope.level) <= 1e-12 * _size(slope.push(point * probe(len(point)))):
            return Examined(point, inverse)
        step = inverse(slope.level, False)
        is_near = _size(step) <= self.slack * _size(point)
        response = inverse(np.nan_to_num(disturbance()), False) if is_cheap or not is_near else 0 * step
        if not is_near and _size(step) > (self.slack * _size(response) or _TINY_STEP):
            raise self._no_solution(slope, step)
        if is_cheap:
            _require_simple(linearise, slope, inverse, point, step + _ROUNDING * response)
        return Examined(point, inverse)

    @staticmethod
    def _no_solution(slope: Slope, step: Vector | None = None) -> Unsolved:
        distance = "" if step is None else f", and a Newton step would move it by {_size(step):.2g}"
        return Unsolved(
            f"the solver's result is not a solution: its residual is {_size(slope.level):.2g}{distance}",
            "Tighten the solver's tolerance, and check that the residual is the equation which it solves.",
        )


def _require_simple(linearise: Linearise, slope: Slope, inverse: Inverse, point: Vector, doubt: Vector) -> None:
    """A solver stops just short of a multiple root, where the slope is regular. A kink bends it on one side only."""
    change = slope.push(doubt)
    bends = (inverse(linearise(point + side * doubt).push(doubt) - change, False) for side in (-1, 1))
    if all(_size(bend) > _MOST_BEND * _size(doubt) for bend in bends):
        raise singular()


@dataclass
class MinimumExaminer:
    """The unknowns are the `count` coordinates, followed by a multiplier for each constraint."""

    count: int

    def examine(self, linearise: Linearise, point: Vector, disturbance: Disturbance) -> Examined:
        n, slope = self.count, linearise(point)
        gradient, reach = slope.level[:n], _NEAR_MINIMUM * (1 + np.abs(point[:n]))
        if (
            len(point) > MOST_FOR_EIGENVALUES
        ):  # Newton's step finds the multipliers, in which the conditions are linear.
            inverse = inverse_of(slope, None)[0]
            if len(point) > n:
                point = np.concatenate([point[:n], -inverse(slope.level, False)[n:]])
                inverse = inverse_of(slope := linearise(point), None)[0]
            if not np.all(np.abs(inverse(slope.level, False)[:n]) <= reach):
                raise _no_minimum()
            return Examined(point, inverse)
        matrix = _finite_matrix(slope)
        if np.any(matrix[n:, :n]):
            point = np.concatenate([point[:n], np.linalg.lstsq(matrix[:n, n:], -gradient)[0]])
            matrix = _finite_matrix(slope := linearise(point))
        pseudo_inverse, freedom = _inverse_and_freedom(matrix)
        step = pseudo_inverse @ slope.level
        allowed = _size(np.abs(matrix[:n, :n]) @ reach) + 1e-9 * _size(gradient)
        if not (_size(slope.level - matrix @ step) <= allowed and np.all(np.abs(step[:n]) <= reach)):
            raise _no_minimum()
        return Examined(point, lambda b, _: pseudo_inverse @ b, np.any(np.abs(freedom) > 1e-6, axis=1))


def _no_minimum() -> Unsolved:
    return Unsolved("the solver stopped at a kink or short of the minimum", "Tighten its tolerance.")


def _finite_matrix(slope: Slope) -> np.ndarray:
    matrix = slope.matrix()
    matrix = matrix if isinstance(matrix, np.ndarray) else matrix.toarray()
    if not np.isfinite(matrix).all():
        raise _no_minimum()
    return matrix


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
