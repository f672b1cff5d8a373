"""Jumps in a callback, and how their places move.

Where the label of a switch changes along a solution, the callback may jump. If that place moves with the variables, the
derivative has a term that no smooth integration sees.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple, NoReturn, TypeVar

import numpy as np

from ..errors import Position
from .fields import Field
from .problems import Vector, refuse
from .switches import Watch

T = TypeVar("T")
Path = Callable[[float], Vector]
Sampler = Callable[[float], tuple[T, Vector]]  # Gives the labels and the value at a time.

JUMP = "a solver's callback jumps here, at a differentiated time or state"
JUMP_REMEDY = "End the integration at the switch, with an event or a limit, and start another. Or smooth the step."

_COINCIDENCE = "just when another switch does that moves differently"
_SPLIT = 0.4871  # Off centre, since switches like round numbers.
_SMALLEST_JUMP = 1e-7  # Relative to the callback's value nearby.
_MOST_THAT_CANCEL = 4


class Jump(NamedTuple):
    """From `time` on, the solution's derivative is larger by `change` times the derivative of that time."""

    time: float
    change: Vector  # The callback's value before, less that after.
    by_state: Vector
    by_variables: Vector
    position: Position | None


class _Crossing(NamedTuple):
    site: int
    gradient: Vector  # Of its margin, in the time, the state and the variables.
    follows: bool  # Whether its margin jumps, as that of `t % period < width` does at the end of a period.


class Switches:
    """Those of a field whose arguments are a time and a state. A jump in one that `is_derived` has no term."""

    def __init__(self, field: Field, is_derived: bool) -> None:
        self._field, self._is_derived, callback, chosen = field, is_derived, field.callback, field.bound.chosen
        self._watch = callback.product((Watch, chosen), lambda: Watch(callback, chosen))
        self._labels = replace(field.bound, callback=self._watch.labels).function

    def __bool__(self) -> bool:
        return any(self._watch.moves)

    def labels(self, t: float, y: Vector) -> bytes:
        labels: Vector = self._labels(t, y)
        return labels.tobytes()

    def jumps(self, path: Path, start: float, end: float, floor: Vector | float, is_first: bool) -> Iterator[Jump]:
        """Those between two times. A change of less than `floor` is taken for rounding."""

        def sample(t: float) -> tuple[bytes, Vector]:
            state = path(t)
            return self.labels(t, state), self._field.evaluate(t, state)

        for before, after, is_jump in brackets(sample, start, end, floor, _may_cancel):
            is_at_start = is_first and abs(after - start) <= 1e-9 * abs(end - start)
            crossings = self._crossings(path, before, after)
            if not is_jump:
                self._require_no_cancelling(crossings, len(path(before)))
            elif jump := self._jump(path, before, after, crossings, is_at_start):
                yield jump._replace(time=_first_time_changed(lambda t: self.labels(t, path(t)), before, after))

    def _crossings(self, path: Path, before: float, after: float) -> list[_Crossing]:
        """The switches whose labels change, but for those that only follow the jump of another."""
        sites = replace(self._field.bound, callback=self._watch.sites()).function
        margins = Field(replace(self._field.bound, callback=self._watch.margins()))
        old_point, new_point = (np.concatenate([[t], path(t)]) for t in (before, after))

        def by_site_and_count(point: Vector) -> dict[tuple[int, int], tuple[int, float, float]]:
            counts, found, args = Counter[int](), {}, (float(point[0]), point[1:])
            listed = zip(sites(*args).astype(int), self._labels(*args), margins.evaluate(point))
            for place, (site, label, margin) in enumerate(listed):
                counts[site] += 1
                found[site, counts[site]] = place, label, margin
            return found

        old, new, crossings = by_site_and_count(old_point), by_site_and_count(new_point), []
        distances = np.abs(new_point - old_point) + 1e-14 * np.abs(old_point)
        for key, (place, label, margin) in old.items():
            if key in new and new[key][1] != label:
                gradient = margins.pull((old_point,), 1.0 * (np.arange(len(old)) == place))
                smooth_change = 1e3 * np.abs(gradient[: len(old_point)]) @ distances + 1e-12 * abs(margin)
                crossings.append(_Crossing(key[0], gradient, abs(new[key][2] - margin) > smooth_change))
        return [each for each in crossings if not each.follows] or crossings

    def _require_no_cancelling(self, crossings: list[_Crossing], size: int) -> None:
        """One dose may start just as another ends. Their jumps cancel, and their terms do not."""
        timed = [each for each in crossings if each.gradient[0] and not each.gradient[1 : 1 + size].any()]
        movements = [each.gradient[1:] / each.gradient[0] for each in timed]
        if len({each.site for each in timed}) > 1 and not _are_alike(movements):
            refuse_jump(_COINCIDENCE, self._watch.positions[timed[0].site])

    def _jump(
        self, path: Path, before: float, after: float, crossings: list[_Crossing], is_at_start: bool
    ) -> Jump | None:
        moving = [each.site for each in crossings if self._watch.moves[each.site]]
        if not moving or (self._is_derived and is_at_start):
            return None
        position, state = self._watch.positions[moving[0]] or self._field.position, path(before)
        if self._is_derived:
            refuse_jump("or has a kink there, and only the first derivative has a term for that", position)
        old, new, movements = self._field.evaluate(before, state), self._field.evaluate(after, path(after)), []
        for _, gradient, _ in crossings:
            speeds = [gradient[0] + gradient[1 : 1 + len(state)] @ rate[: len(state)] for rate in (old, new)]
            if not speeds[0] * speeds[1] > 0:
                if is_at_start:  # It starts on the switch, and does not cross it.
                    return None
                refuse_jump("and the solution stays on the switch, or how the switch moves is not known", position)
            movements.append(-gradient[1:] / speeds[0])
        if not _are_alike(movements):
            refuse_jump(_COINCIDENCE, position)
        return Jump(after, old - new, movements[0][: len(state)], movements[0][len(state) :], position)


def _are_alike(movements: list[Vector]) -> bool:
    return all(np.allclose(each, movements[0], rtol=1e-6, atol=0) for each in movements)


def _may_cancel(before: bytes, after: bytes) -> bool:
    if len(before) != len(after):
        return True
    return 1 < int(np.count_nonzero(np.frombuffer(before) != np.frombuffer(after))) <= _MOST_THAT_CANCEL


def refuse_jump(circumstance: str, position: Position | None) -> NoReturn:
    refuse(f"{JUMP}, {circumstance}", position, JUMP_REMEDY)


def brackets(
    sample: Sampler[T], start: float, end: float, floor: Vector | float, are_of_interest: Callable[[T, T], bool]
) -> Iterator[tuple[float, float, bool]]:
    """Close times between which labels change, in order, and whether the value jumps there.

    Where it does not, they are given only if the labels are of interest. They stay some way apart, since rounding may
    have the value jump just before or after the label.
    """
    first, last, length = (start, *sample(start)), (end, *sample(end)), abs(end - start)
    least = np.maximum(_SMALLEST_JUMP * np.maximum(np.abs(first[2]), np.abs(last[2])), floor)
    narrowest, pending = max(1e-13 * length, 1e-14 * max(abs(start), abs(end))), [(first, last, least)]
    while pending:
        low, high, threshold = pending.pop()
        if low[1] == high[1]:
            continue
        width, change = abs(high[0] - low[0]), np.abs(high[2] - low[2])
        is_narrow = width < 1e-3 * length  # In a wider one, two jumps might cancel.
        if is_narrow and np.all(change <= least) and not are_of_interest(low[1], high[1]):
            continue
        if width <= narrowest:
            yield low[0], high[0], bool(np.any(change > threshold))
            continue
        if 1e3 * narrowest < width < 1e4 * narrowest:  # From here on a jump keeps its size, and a steep root does not.
            threshold = np.maximum(least, change / 4)
        middle = low[0] + _SPLIT * (high[0] - low[0])
        centre = middle, *sample(middle)
        pending += [(centre, high, threshold), (low, centre, threshold)]


def _first_time_changed(labels_at: Callable[[float], bytes], before: float, after: float) -> float:
    """To the last bit, so that a reading at the very time of a switch is on the side that the callback takes."""
    labels = labels_at(before)
    for _ in range(64):
        middle = before + (after - before) / 2
        if middle in (before, after):
            break
        before, after = (middle, after) if labels_at(middle) == labels else (before, middle)
    return after
