"""Finding a jump in a callback, and an error that waits until a derivative is asked for."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from ...dynamic.frames import current_position
from ...errors import Position
from ...marks import stop_gradient
from ...rules.callbacks import Switch, as_reals, switches_in
from ...rules.scipy.implicit import as_followed, search
from ..problems import Problem, Vector, answer, refuse
from ..switches import JUMP, JUMP_REMEDY, brackets


class Refusal(NamedTuple):
    """Why there is no derivative in whatever `sources`, which are numbers and arrays, depend on."""

    reason: str
    sources: list[Any]
    position: Position | None = None
    remedy: str = ""


class _Refused(Problem):
    def __init__(self, size: int, refusal: Refusal) -> None:
        super().__init__(np.zeros(1), np.ones(size))
        self._error = refusal.reason, refusal.position or current_position(), refusal.remedy

    def pushed(self, directions: np.ndarray) -> NoReturn:
        refuse(*self._error)

    def pulled(self, weights: Vector) -> NoReturn:
        refuse(*self._error)

    def derived(self, direction: Vector) -> NoReturn:
        refuse(*self._error)


def refused(values: Any, refusal: Refusal | None) -> Any:
    """`values`, with the error for a derivative if there is a refusal."""
    if refusal is None:
        return values
    variables = as_reals(refusal.sources)
    return values + answer(search(_Refused, len(variables), refusal), variables)[0]


def first_jump(function: Callable[[float, Vector], Any], passed: Sequence[tuple[float, Vector]]) -> Refusal | None:
    """Whether `function` jumps at a differentiated place, on the straight lines between some times and states."""
    seen = [switches_in(function, t, y.copy())[1] for t, y in passed]
    for ((start, first), (end, last)), (before, after) in zip(itertools.pairwise(passed), itertools.pairwise(seen)):
        if _labels(before) != _labels(after) and (switch := _jump_between(function, start, first, end, last)):
            reason = f"{JUMP}, and does not compile, which the jump's term needs"
            return Refusal(reason, switch.operands, switch.position, JUMP_REMEDY)
    return None


def _labels(switches: Sequence[Switch]) -> list[object]:
    return [switch[:2] for switch in switches]


def _first_bracket(sample: Callable[[float], tuple[object, Vector]]) -> list[tuple[float, float]]:
    return list(itertools.islice(brackets(sample, 0.0, 1.0, 0.0), 1))


def _jump_between(function: Any, start: float, first: Vector, end: float, last: Vector) -> Switch | None:
    def at(share: float) -> tuple[Any, list[Switch]]:
        value, switches = switches_in(function, start + share * (end - start), first + share * (last - first))
        return np.ravel(stop_gradient(value)), switches

    def sample(share: float) -> tuple[object, Vector]:
        value, switches = at(share)
        return _labels(switches), value

    for low, high in search(_first_bracket, as_followed(sample)):
        return next((old for old, new in zip(at(low)[1], at(high)[1]) if old[:2] != new[:2]), None)
    return None
