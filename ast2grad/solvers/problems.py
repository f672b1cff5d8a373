"""A solved problem, and the two primitives that give its answer derivatives of every order.

A problem needs only first derivatives, since its derivative in a direction is another problem of its own kind.
"""

from __future__ import annotations

import abc
from collections.abc import Sequence
from typing import NoReturn

import numpy as np

from ..dynamic.reach import Unreachable
from ..errors import NoRuleError, Position
from ..rules.registry import define
from ..rules.results import array_of

Vector = np.ndarray
Directions = Sequence[Vector]

_MOST_ENTRIES = 20_000_000  # Of a Jacobian that is kept.
_MOST_DERIVED = 4


class Problem(Unreachable, abc.ABC):
    """`value` is the answer, as a vector. `scales` has, for each variable, the size of a change that matters."""

    columns_per_product = 1.0  # How many columns of the Jacobian can be had for the cost of one product.

    def __init__(self, value: Vector, scales: Vector) -> None:
        self.value, self.scales = value, scales
        self._products = 0
        self._jacobian: np.ndarray | None = None
        self._derived: dict[bytes, Problem] = {}

    @abc.abstractmethod
    def pushed(self, directions: np.ndarray) -> np.ndarray:
        """The Jacobian times a matrix."""

    @abc.abstractmethod
    def pulled(self, weights: Vector) -> Vector:
        """A vector times the Jacobian."""

    @abc.abstractmethod
    def derived(self, direction: Vector) -> Problem:
        """The problem whose answer is the derivative of this one's. Its `value` need only have the right length."""

    def jacobian_if_cheap(self) -> np.ndarray | None:
        """All of it is found once the products that have been asked for would have paid for that."""
        self._products += 1
        is_paid_for = self._products * self.columns_per_product >= len(self.scales)
        if self._jacobian is None and is_paid_for and len(self.scales) * len(self.value) <= _MOST_ENTRIES:
            self._jacobian = self.pushed(np.diag(self.scales)) / self.scales
        return self._jacobian

    def size_of(self, direction: Vector) -> float:
        """Problems are given directions of size one, so that their tolerances mean the same for all."""
        return float(np.max(np.abs(direction) / self.scales, initial=0.0))

    def along(self, directions: Directions) -> tuple[Problem, float]:
        """The problem for a derivative of higher order, and what its answer is to be multiplied by."""
        problem, factor = self, 1.0
        for direction in directions:
            size = self.size_of(direction)
            if size == 0 or not np.isfinite(size):
                return problem, size
            if (key := (direction / size).tobytes()) not in problem._derived:
                if len(problem._derived) >= _MOST_DERIVED:
                    problem._derived.clear()
                problem._derived[key] = problem.derived(direction / size)
            problem, factor = problem._derived[key], factor * size
        return problem, factor


def scales_of(variables: Vector) -> Vector:
    """Their own sizes. A small one may be small by chance, as a time near zero is, and is allowed to change more."""
    sizes = np.abs(np.nan_to_num(variables, posinf=0, neginf=0))
    return np.where(sizes > 1e-200, np.minimum(100 * sizes, np.maximum(sizes, 1.0)), 1.0)


def refuse(reason: str, position: Position | None, remedy: str = "") -> NoReturn:
    raise NoRuleError(f"no derivative can be given, because {reason}", position, remedy)


def answer(problem: Problem, variables: Vector, directions: Directions = ()) -> Vector:
    """The answer of a problem that was solved for `variables`, or its derivative in each of `directions` in turn."""
    if not directions or not len(problem.value):
        return problem.value.copy()
    *earlier, last = directions
    derived, factor = problem.along(earlier)
    size = problem.size_of(last)
    if factor * size == 0 or not np.isfinite(factor * size):
        return np.full(len(problem.value), factor * size * 0.0)
    with np.errstate(all="ignore"):
        if (jacobian := derived.jacobian_if_cheap()) is not None:
            return factor * _product(jacobian, last)
        return factor * size * derived.pushed(last[:, None] / size)[:, 0]


def pullback(problem: Problem, variables: Vector, weights: Vector, directions: Directions = ()) -> Vector:
    """The gradient of `weights @ answer(problem, variables, directions)`."""
    derived, factor = problem.along(directions)
    size = np.max(np.abs(weights), initial=0.0)
    if factor * size == 0 or not np.isfinite(factor * size) or not len(variables):
        return np.full(len(variables), factor * size * 0.0)
    with np.errstate(all="ignore"):
        if (jacobian := derived.jacobian_if_cheap()) is not None:
            return factor * _product(jacobian.T, weights)
        return factor * size * derived.pulled(weights / size)


def _product(matrix: np.ndarray, vector: Vector) -> Vector:
    """Zero beats infinity and NaN, as it does in every rule."""
    is_used = vector != 0
    return matrix @ vector if is_used.all() else matrix[:, is_used] @ vector[is_used]


def _exchanged(directions: Directions, place: int, other: Vector) -> Directions:
    return (*directions[:place], other, *directions[place + 1 :])


def _total(terms: Sequence[Vector]) -> Vector:
    total = terms[0]
    for term in terms[1:]:
        total = total + term
    return total


def _vector(*args: object) -> Vector:
    vector: Vector = array_of(float, 1)
    return vector


define(
    answer,
    "problem, variables, directions=()",
    {
        "variables": lambda problem, variables, directions, dout: pullback(problem, variables, dout, directions),
        "directions": lambda problem, variables, directions, dout: [
            pullback(problem, variables, dout, (*directions[:k], *directions[k + 1 :])) for k in range(len(directions))
        ],
    },
    tangents={
        "variables": lambda problem, variables, directions, tangent: answer(problem, variables, (*directions, tangent)),
        "directions": lambda problem, variables, directions, tangent: _total(
            [answer(problem, variables, _exchanged(directions, k, tangent[k])) for k in range(len(directions))]
        ),
    },
    sequence="directions",
    typed_as=_vector,
    internal=True,
)
define(
    pullback,
    "problem, variables, weights, directions=()",
    {
        "variables": lambda problem, variables, weights, directions, dout: pullback(
            problem, variables, weights, (*directions, dout)
        ),
        "weights": lambda problem, variables, directions, dout: answer(problem, variables, (*directions, dout)),
        "directions": lambda problem, variables, weights, directions, dout: [
            pullback(problem, variables, weights, _exchanged(directions, k, dout)) for k in range(len(directions))
        ],
    },
    tangents={
        "variables": lambda problem, variables, weights, directions, tangent: pullback(
            problem, variables, weights, (*directions, tangent)
        ),
        "weights": lambda problem, variables, directions, tangent: pullback(problem, variables, tangent, directions),
        "directions": lambda problem, variables, weights, directions, tangent: _total(
            [
                pullback(problem, variables, weights, _exchanged(directions, k, tangent[k]))
                for k in range(len(directions))
            ]
        ),
    },
    sequence="directions",
    typed_as=_vector,
    internal=True,
)
