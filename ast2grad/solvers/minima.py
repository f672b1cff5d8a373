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
from .examination import MinimumExaminer
from .problems import Vector
from .roots import as_root

Limit = tuple[Callable[[Vector], Any], Any, Any]  # A function with its lower and upper bounds.

_ACTIVE = 1e-6  # How near its limit a constraint is taken to bind.


@apart
def _examiner(count: int) -> MinimumExaminer:
    return MinimumExaminer(count)


def _binding(limit: Limit, x: Vector) -> tuple[np.ndarray, Vector]:
    """Which of a constraint's numbers are at a bound, and those bounds."""
    function, lower, upper = limit
    value = np.ravel(stop_gradient(function(x.copy())))
    lower, upper, near = np.asarray(lower, float), np.asarray(upper, float), _ACTIVE * (1 + np.abs(value))
    is_low, is_high = np.abs(value - lower) <= near, np.abs(value - upper) <= near
    return is_low | is_high, np.where(is_low, lower, np.where(is_high, upper, 0.0))


def as_minimum(
    objective: Callable[[Vector], Any], found: Vector, limits: Sequence[Limit] = ()
) -> tuple[Vector, Vector]:
    """The point, and one at which to take the objective even if the point is not unique."""
    n, bindings = len(found), [_binding(limit, found) for limit in limits]

    def lagrangian(unknowns: Vector) -> Any:
        """The multiplier of a constraint that does not bind is held at zero."""
        total, start = np.sum(objective(unknowns[:n].copy())), n
        for (function, _, _), (binds, bounds) in zip(limits, bindings):
            multipliers, start = unknowns[start : start + len(binds)], start + len(binds)
            gaps = np.ravel(function(unknowns[:n].copy())) - bounds
            total = total + np.sum(multipliers * np.where(binds, gaps, multipliers))
        return total

    def conditions(unknowns: Vector) -> Vector:
        return np.asarray(grad(lagrangian)(unknowns))

    start = np.concatenate([found, *[np.zeros(len(binds)) for binds, _ in bindings]])
    unknowns, problem = as_root(conditions, start, _examiner(n))
    x, is_free = unknowns[:n], entry(problem, "is_free", np.zeros(0, bool))[:n]
    return np.where(is_free, x + flat(x, 0), x), x
