"""The derivatives of a root, from Newton steps that leave it where it is."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ...dynamic.frames import current_position
from ...dynamic.machine import undisturbed
from ...marks import stop_gradient
from ...rules.callbacks import nesting_depth
from ...rules.jacobians import slope_of
from ...rules.scipy.implicit import as_followed, flat, moving_like, search
from ..examination import Examined, Examiner, Examining, Linearise
from ..linear import MOST_FOR_EIGENVALUES, SMALL, Slope
from ..problems import Vector, answer

Residual = Callable[[Vector], Vector]


class _Correction(Examining):
    """The Newton step for a residual that is zero. It is linear in that, which is its variable."""

    def pushed(self, directions: np.ndarray) -> np.ndarray:
        return self.solved(directions)

    def pulled(self, weights: Vector) -> Vector:
        return self.solved(weights, is_transposed=True)

    def jacobian_if_cheap(self) -> np.ndarray | None:
        return None

    def derived(self, direction: Vector) -> _Correction:
        return _Correction(self.value, self.scales, lambda: Examined(self.value, lambda b, _: 0 * b), self.position)


def _correction(linearise: Linearise, found: Vector, examiner: Examiner) -> tuple[_Correction, Vector]:
    """It is examined at once, since the residual may mean something else later."""
    zeros = np.zeros(len(found))
    problem = _Correction(
        zeros, zeros + 1, lambda: examiner.examine(linearise, found, lambda: zeros), current_position()
    )
    return problem, problem.point_or(found)


def followed_root(residual: Residual, found: Vector, examiner: Examiner) -> tuple[Vector, Examining]:
    """Each Newton step leaves the value as it is, and makes one more order of derivatives exact."""

    def linearise(point: Vector) -> Slope:
        if len(point) <= SMALL:
            matrix = slope_of(residual, point)
            return search(_dense_slope, stop_gradient(residual(point.copy())), matrix)
        from ...transforms.operators import linearize  # It needs SciPy.

        return search(_operator_slope, *linearize(lambda x: residual(x.copy()), point))

    problem, point = search(_correction, as_followed(linearise), found, examiner)
    x, order = point.copy(), nesting_depth()
    level = None
    for _ in range(order):
        value = residual(x.copy())
        if len(value) != len(x):
            problem.examined  # noqa: B018  It raises.
        level = stop_gradient(value) if level is None else level
        x = x - answer(problem, value - level)
    x = moving_like(found, x + flat(x, order))
    residual(x.copy())  # What it keeps of its last call is then at the root, and moves with it.
    return x, problem


def _dense_slope(level: Vector, matrix: np.ndarray) -> Slope:
    return Slope(level, matrix.dot, matrix.T.dot, lambda: matrix)


def _operator_slope(level: Vector, operator: Any) -> Slope:
    pull = undisturbed()(operator.rmatmat)
    size = len(level)
    return Slope(
        level.copy(),
        undisturbed()(operator.matvec),
        undisturbed()(operator.rmatvec),
        lambda: pull(np.eye(size)).T if size <= MOST_FOR_EIGENVALUES else None,
    )
