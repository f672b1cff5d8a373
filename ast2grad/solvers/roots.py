"""The implicit function theorem: a point moves so that its residual stays as it is."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ..compiler.callbacks import Bound
from ..rules.callbacks import apart, closed
from .examination import Examined, Examiner, Examining
from .fields import Field
from .followed.roots import followed_root
from .linear import MOST_DENSE, SMALL, Slope, probe
from .problems import Vector, answer

Residual = Callable[[Vector], Vector]


def as_root(residual: Residual, found: Vector, examiner: Examiner) -> tuple[Vector, Examining]:
    """`found` with its derivatives, and the problem that gives them."""
    bound, variables = closed(residual, found)
    if bound is None:
        return followed_root(residual, found, examiner)
    problem = root_problem(bound, found, examiner)
    return answer(problem, variables), problem


class Root(Examining):
    """The answer is the last part of the state. Before it come the root, and its derivatives of lower order."""

    def __init__(self, field: Field, value: Vector, examine: Callable[[], Examined]) -> None:
        super().__init__(value, field.scales, examine, field.position)
        self.field = field

    def _whole_tangents(self, directions: np.ndarray) -> np.ndarray:
        return -self.solved(self.field.push(self.examined.point, directions))

    def pushed(self, directions: np.ndarray) -> np.ndarray:
        return self._whole_tangents(directions)[-len(self.value) :]

    def pulled(self, weights: Vector) -> Vector:
        point = self.examined.point
        padded = np.concatenate([np.zeros(len(point) - len(weights)), weights])
        return self.field.pull((point,), -self.solved(padded, is_transposed=True))[len(point) :]

    def jacobian_if_cheap(self) -> np.ndarray | None:
        return None  # A product costs no more than a column does.

    def derived(self, direction: Vector) -> Root:
        """Its Jacobian is block triangular, with this one's twice on the diagonal."""
        field, size = self.field.along(direction), len(self.examined.point)
        point = np.concatenate([self.examined.point, self._whole_tangents(direction[:, None])[:, 0]])
        slope = _slope(field, point)

        def inverse(b: np.ndarray, is_transposed: bool) -> np.ndarray:
            if b.ndim > 1:
                return np.stack([inverse(column, is_transposed) for column in b.T], axis=1)
            first, second = (slice(size), slice(size, None))[:: -1 if is_transposed else 1]
            found = np.zeros(2 * size)
            found[first] = self.solved(b[first], is_transposed)
            coupling = (slope.pull if is_transposed else slope.push)(found)
            found[second] = self.solved(b[second] - coupling[second], is_transposed)
            return found

        return Root(field, self.value, lambda: Examined(point, inverse))


def _slope(field: Field, point: Vector) -> Slope:
    size, args = len(point), (point,)

    def matrix() -> Any:
        if size > SMALL and field.is_sparse(args):
            return field.slope(args, is_sparse=True)
        return field.slope(args) if size <= MOST_DENSE else None

    return Slope(
        field.evaluate(point),
        lambda vector: field.constant.with_tangents(np.zeros((0, 1)))(np.concatenate([point, vector]))[size:],
        lambda vector: field.constant.pull(args, vector),
        matrix,
    )


@apart
def root_problem(bound: Bound, found: Vector, examiner: Examiner) -> Root:
    field, point = Field(bound), found.copy()

    def disturbance() -> Vector:
        direction = np.nan_to_num(field.variables, posinf=0, neginf=0) * probe(len(field.variables))
        return field.push(point, direction[:, None])[:, 0]

    return Root(field, point, lambda: examiner.examine(functools.partial(_slope, field), point, disturbance))
