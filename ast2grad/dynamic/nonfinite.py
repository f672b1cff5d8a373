"""`detect_nan`: a tape remembers where each step came from, and looks at what each one sends back."""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ..errors import NonFiniteGradient, Position
from ..support import trees
from ..support.origin import is_library_file
from .custom import RuledCall
from .frames import current_position
from .level import Level
from .memory import Buffer, Cell, Slot, Window
from .passes import counting, current_passes
from .steps import Step, StepSite

# These only move cotangents. Looking at a whole array after each would make a loop over its elements quadratic.
_MOVES = ("_read", "_read_element", "_write")

is_detecting = counting.get


@contextlib.contextmanager
def detect_nan() -> Iterator[None]:
    """Inside this block, the first NaN or infinity made on the way back raises `NonFiniteGradient`.

    Functions run operation by operation here, and so more slowly.
    """
    token = counting.set(True)
    try:
        yield
    finally:
        counting.reset(token)


# While a step is undone, the steps that an enclosing tape records belong to that step's line.
_undoing: contextvars.ContextVar[StepSite | None] = contextvars.ContextVar("undoing", default=None)


class SitedSteps(list[Step]):
    """Steps that are told their site as they are appended."""

    first_spoilt: StepSite | None = None  # Where the forward pass first met a value that is not finite.

    def append(self, step: Step) -> None:
        step.site = _undoing.get() or StepSite(current_position(), current_passes())
        if self.first_spoilt is None and any(_flaw(slot.value) for slot in _slots(step)):
            self.first_spoilt = step.site
        super().append(step)


def undo_with_checks(tape: Level, steps: list[Step], start: int, wanted: Iterable[Slot]) -> None:
    for step in reversed(steps[start:]):
        site = getattr(step, "site", None)
        token = _undoing.set(site)
        try:
            step.reverse(tape, step.saved, *step.rest)
        finally:
            _undoing.reset(token)
        for slot in _slots(step):
            if flaw := _flaw(slot.read(tape.derive)):
                raise _error(flaw, step, site, getattr(steps, "first_spoilt", None))
    for slot in wanted:
        if flaw := _flaw(slot.read(tape.derive)):
            raise NonFiniteGradient(f"{flaw} is in the cotangent that was given, or is the sum of finite gradients")


class _Flaw(NamedTuple):
    value: np.generic
    place: tuple[int, ...]

    def __str__(self) -> str:
        return f"{self.value} at index {list(self.place)}" if self.place else str(self.value)


def _flaw(value: Any) -> _Flaw | None:
    if not trees.is_floating(value) or (finite := np.isfinite(value)).all():
        return None
    place = tuple(map(int, np.argwhere(~finite)[0])) if finite.ndim else ()
    return _Flaw(np.asarray(value)[place], place)


def _slots(step: Step) -> Iterator[Slot]:
    """Those that a step computes with."""
    for leaf in trees.leaves(step.rest) if step.reverse.__name__ not in _MOVES else ():
        if isinstance(leaf, RuledCall):
            yield from (slot for _, slot in leaf.inputs)
        elif isinstance(leaf, (Cell, Buffer, Window)):
            yield leaf


def _error(flaw: _Flaw, step: Step, site: StepSite | None, spoilt: StepSite | None) -> NonFiniteGradient:
    if site is None:
        return NonFiniteGradient(f"the gradient became {flaw}", remedy="To see where, call vjp inside detect_nan too.")
    if spoilt and spoilt.position and any(_flaw(each.value) for each in _slots(step)):
        place = spoilt.position
        remedy = (
            f"A value here was not finite on the way forward either. The first such was at line {place.line}, "
            f"in {place.function}{_during(spoilt, place)}: {place.text.strip()}"
        )
    else:
        remedy = "The slope is infinite or undefined here. Keep the operand away from that point, or give it a rule."
    return NonFiniteGradient(f"the gradient became {flaw}{_during(site, site.position)}", site.position, remedy)


def _during(site: StepSite, position: Position | None) -> str:
    functions = {each.function for each in position.chain() if not is_library_file(each.filename)} if position else ()
    return "".join(f", in {each}" for each in site.passes if each.function in functions)
