"""A minimum as a root of its optimality conditions, with the constraints that bind there.

Following the iterations would not do: those of a method such as Nelder-Mead hardly move with the problem.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..marks import stop_gradient
from ..rules.callbacks import apart, entry
from ..rules.scipy.implicit import flat
from ..transforms.reverse import grad
from .optimality import EQUAL, FREE, LOWER, UPPER, MinimumExaminer
from .problems import Vector
from .roots import as_root

Limit = tuple[Callable[[Vector], Any], Any, Any]  # A function with its lower and upper bounds.

_NEAR = 1e-6  # How near its limit a constraint is guessed to bind.


@apart
def _examiner(count: int, has_converged: bool) -> MinimumExaminer:
    return MinimumExaminer(count, has_converged)


def as_minimum(
    objective: Callable[[Vector], Any], found: Vector, limits: Sequence[Limit] = (), has_converged: bool = True
) -> tuple[Vector, Vector]:
    """The point, and one at which to take the objective even if the point is not unique."""

    def constraints(x: Vector) -> list[Vector]:
        return [np.ravel(function(x.copy())) for function, _, _ in limits]

    n, nothing, values = len(found), np.zeros(0), stop_gradient(constraints(found))
    lower = np.concatenate([nothing, *[np.asarray(limit[1], float) + 0 * x for limit, x in zip(limits, values)]])
    upper = np.concatenate([nothing, *[np.asarray(limit[2], float) + 0 * x for limit, x in zip(limits, values)]])
    m = len(lower)

    def lagrangian(unknowns: Vector, sides: Vector) -> np.float64:
        """The multiplier of a constraint that does not bind is held at zero."""
        x, multipliers = unknowns[:n], unknowns[n:]
        if not limits:
            return np.sum(objective(x.copy()))
        gaps = np.concatenate(constraints(x)) - np.where(sides == UPPER, upper, lower)
        return np.sum(objective(x.copy())) + np.sum(multipliers * np.where(sides == FREE, multipliers, gaps))

    def conditions(unknowns: Vector) -> Vector:
        sides = stop_gradient(unknowns[n + m :])
        slope = np.asarray(grad(lagrangian)(unknowns[: n + m], sides))
        if not limits:
            return slope
        now = stop_gradient(np.concatenate(constraints(unknowns[:n])))
        violated = np.where(now > upper, UPPER, np.where(now < lower, LOWER, FREE))
        return np.concatenate([slope, unknowns[n + m :] - sides + violated])

    start = np.concatenate([found, np.zeros(m), _guessed_sides(np.concatenate([nothing, *values]), lower, upper)])
    unknowns, problem = as_root(conditions, start, _examiner(n, has_converged))
    x, is_free = unknowns[:n], entry(problem, "is_free", np.zeros(0, bool))[:n]
    return np.where(is_free, x + flat(x, 0), x), x


def _guessed_sides(values: Vector, lower: Vector, upper: Vector) -> Vector:
    near = np.minimum(_NEAR * (1 + np.abs(values)), 1e-3 * (upper - lower))
    sides = np.where(values - lower <= near, LOWER, np.where(upper - values <= near, UPPER, FREE))
    return np.where(lower == upper, EQUAL, sides)
