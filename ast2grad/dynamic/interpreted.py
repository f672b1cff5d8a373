"""The operations whose derivative the interpreter computes itself, which `strict=True` does not allow."""

from __future__ import annotations

from ..compiler.regions import Site
from ..errors import UnsupportedError
from ..support.origin import is_library_file, public_name
from .frames import current_position, library_entry


def error_for(function: object, declined: Site | None) -> UnsupportedError:
    """The error for a primitive that is being recorded now. `declined` is the last site that could not compile."""
    position = current_position()
    if entry := library_entry():
        reason = f"{entry} does not compile for these arguments"
    elif declined and position and declined.position.line == position.line and declined.obstacle:
        inner = declined.obstacle.position
        is_own = inner is None or not is_library_file(inner.filename)
        reason = declined.obstacle.reason if is_own else f"{public_name(function)} does not compile here"
    else:
        reason = f"{public_name(function)} does not compile here"
    return UnsupportedError(
        f"strict=True, but this line is interpreted, because {reason}",
        position,
        "Rewrite it with plain arrays, give the call a rule, or drop strict=True.",
    )
