"""One entry of a tape."""

from collections.abc import Callable
from typing import NamedTuple

from ..errors import Position
from .passes import Pass


class StepSite(NamedTuple):
    position: Position | None
    passes: list[Pass]


class Step:
    """`reverse(tape, saved, *rest)` undoes one operation. Only `saved` may hold the user's arrays."""

    __slots__ = ("rest", "reverse", "saved", "site")
    site: StepSite  # Set only under `detect_nan`.

    def __init__(self, reverse: Callable[..., None], saved: object, rest: tuple[object, ...]) -> None:
        self.reverse, self.saved, self.rest = reverse, saved, rest
