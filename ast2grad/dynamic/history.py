"""What one call was made of: its runs of compiled code, and the operations that the interpreter differentiated."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

from ..compiler.linking import Link
from ..compiler.regions import Site
from ..errors import Position, UnsupportedError
from ..support.origin import is_library_file, public_name
from .frames import current_line, current_position, is_around_a_compiled_solver, library_entry


class Interpreted(NamedTuple):
    position: Position | None
    reason: str

    def error(self) -> UnsupportedError:
        return UnsupportedError(
            f"strict=True, but this line is interpreted, because {self.reason}",
            self.position,
            "Rewrite it with plain arrays, give the call a rule, or drop strict=True.",
        )


@dataclass
class History:
    runs: Counter[Link] = field(default_factory=Counter)
    interpreted: dict[Hashable, Interpreted] = field(default_factory=dict)
    counts: Counter[Hashable] = field(default_factory=Counter)

    def note(self, function: object, declined: Site | None) -> bool:
        """Count a primitive, and say whether it counts. Finding the reason is slow, and is done once."""
        key = current_line(), declined, id(function)
        if key not in self.interpreted:
            if is_around_a_compiled_solver():
                return False
            self.interpreted[key] = interpreted_now(function, declined)
        self.counts[key] += 1
        return True


def interpreted_now(function: object, declined: Site | None) -> Interpreted:
    """Why a primitive is being recorded. `declined` is the last site whose step did not compile."""
    position = current_position()
    if entry := library_entry():
        return Interpreted(position, f"{entry} does not compile for these arguments")
    if declined and declined.obstacle and position and declined.position.line == position.line:
        inner = declined.obstacle.position
        if inner is None or not is_library_file(inner.filename):
            return Interpreted(position, declined.obstacle.reason)
    return Interpreted(position, f"{public_name(function)} does not compile for these arguments")
