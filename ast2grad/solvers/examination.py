"""Deciding whether what a solver found is a regular root, and inverting the residual's slope there."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from ..errors import Position
from .linear import SMALL, Inverse, LinearSolver, Slope, Unsolved, inverse_of, probe, singular
from .problems import Problem, Vector, refuse

Linearise = Callable[[Vector], Slope]
Disturbance = Callable[[], Vector]  # What changing each variable by its own size does to the residual.

_TINY_STEP = 1e-8  # For a root at zero whose variables are all zero, where nothing gives a scale.
_ROUNDING = 1e-15
_MOST_BEND = 0.2  # The share by which the slope changes over a Newton step. At a multiple root it is a half or more.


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


def size_of(vector: Vector) -> float:
    return float(np.max(np.abs(vector), initial=0.0))


@dataclass
class RootExaminer:
    """A root may be off by `slack` times its size, or by `reach`."""

    slack: float
    reach: float = 0.0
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
        if not is_cheap and size_of(slope.level) <= 1e-12 * size_of(slope.push(point * probe(len(point)))):
            return Examined(point, inverse)
        step = inverse(slope.level, False)
        is_near = self._is_near(step, np.abs(point))
        response = inverse(np.nan_to_num(disturbance()), False) if is_cheap or not is_near else 0 * step
        is_unscaled = not response.any() and size_of(step) <= _TINY_STEP
        if not (is_near or is_unscaled or self._is_near(step, np.maximum(np.abs(point), np.abs(response)))):
            raise self._no_solution(slope, step)
        if is_cheap:
            _require_simple(linearise, slope, inverse, point, step + _ROUNDING * response)
        return Examined(point, inverse)

    def _is_near(self, step: Vector, sizes: Vector) -> bool:
        """A few unknowns may be in different units, so that one which is large says nothing of the others."""
        common = min(size_of(sizes), 1.0) if len(sizes) <= SMALL else size_of(sizes)
        return bool(np.all(np.abs(step) <= self.slack * np.maximum(sizes, common) + self.reach))

    @staticmethod
    def _no_solution(slope: Slope, step: Vector | None = None) -> Unsolved:
        distance = "" if step is None else f", and a Newton step would move it by {size_of(step):.2g}"
        return Unsolved(
            f"the solver's result is not a solution: its residual is {size_of(slope.level):.2g}{distance}",
            "Tighten the solver's tolerance, and check that the residual is the equation which it solves.",
        )


def _require_simple(linearise: Linearise, slope: Slope, inverse: Inverse, point: Vector, doubt: Vector) -> None:
    """A solver stops just short of a multiple root, where the slope is regular. A kink bends it on one side only."""
    change = slope.push(doubt)
    bends = (inverse(linearise(point + side * doubt).push(doubt) - change, False) for side in (-1, 1))
    if all(size_of(bend) > _MOST_BEND * size_of(doubt) for bend in bends):
        raise singular()


@dataclass
class EventExaminer:
    """The unknown is a time of about `size`. Its residual is known only at the point, with its derivatives there."""

    size: float

    def examine(self, linearise: Linearise, point: Vector, disturbance: Disturbance) -> Examined:
        slope = linearise(point)
        inverse = inverse_of(slope, None)[0]
        if not size_of(inverse(slope.level, False)) <= 1e-7 * self.size + 1e-14:
            raise Unsolved("an event function jumps across zero, and has no root", "Make it continuous.")
        return Examined(point, inverse)
