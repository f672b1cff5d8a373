"""Finding a jump in a callback, and an error that waits until a derivative is asked for."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from ...dynamic.frames import current_position
from ...errors import Position
from ...marks import stop_gradient
from ...rules.callbacks import Switch, as_reals, nesting_depth, switches_in
from ...rules.scipy.implicit import as_followed, search
from ..jumps import JUMP, JUMP_REMEDY, Sampler, brackets
from ..problems import Problem, Vector, answer, refuse

Point = tuple[float, Vector]  # A time and a state.
Callback = Callable[[float, Vector], Vector | float]

_NEAR = 1e-4  # Of a step, the distance at which the slopes on both sides of a kink are taken.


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


def first_jump(function: Callback, passed: Sequence[Point]) -> Refusal | None:
    """Whether `function` jumps at a differentiated place, on the straight lines between some times and states.

    For a second derivative, a kink is a jump too.
    """
    seen = [switches_in(function, t, y.copy())[1] for t, y in passed]
    for (start, end), (before, after) in zip(itertools.pairwise(passed), itertools.pairwise(seen)):
        if _labels(before) != _labels(after) and (switch := _jump_between(function, start, end, nesting_depth() > 1)):
            reason = f"{JUMP}, or has a kink under a second derivative, and does not compile"
            return Refusal(reason, switch.operands, switch.position, JUMP_REMEDY)
    return None


def _labels(switches: Sequence[Switch]) -> list[object]:
    return [switch[:2] for switch in switches]


def _has_kink(sample: Sampler[object], share: float) -> bool:
    left, here, right = (sample(share + offset)[1] for offset in (-_NEAR, 0.0, _NEAR))
    smooth = 0.1 * np.abs(right - left) + 1e-2 * _NEAR * np.abs(sample(1.0)[1] - sample(0.0)[1])
    return bool(np.any(np.abs(right - 2 * here + left) > smooth + 1e-14 * np.abs(here)))


def _first_bracket(sample: Sampler[object], with_kinks: bool) -> tuple[float, float] | None:
    for low, high, is_jump in brackets(sample, 0.0, 1.0, 0.0, lambda before, after: with_kinks):
        if is_jump or (with_kinks and _has_kink(sample, low)):
            return low, high
    return None


def _jump_between(function: Callback, start: Point, end: Point, with_kinks: bool) -> Switch | None:
    def at(share: float) -> tuple[Vector, list[Switch]]:
        t, y = start[0] + share * (end[0] - start[0]), start[1] + share * (end[1] - start[1])
        value, switches = switches_in(function, t, y)
        return np.ravel(stop_gradient(value)), switches

    def sample(share: float) -> tuple[object, Vector]:
        value, switches = at(share)
        return _labels(switches), value

    if (bracket := search(_first_bracket, as_followed(sample), with_kinks)) is None:
        return None
    return next((old for old, new in zip(at(bracket[0])[1], at(bracket[1])[1]) if old[:2] != new[:2]), None)
