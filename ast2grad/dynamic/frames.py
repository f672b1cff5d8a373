"""Reading the user's current position off the stack, and the refusals that point at it."""

import itertools
import sys
import types
from collections.abc import Mapping
from typing import Any, NoReturn

from ..errors import NoRuleError, Position, UnsupportedError
from ..support.origin import is_library_file, is_own_file, public_name

_LONGEST_CHAIN = 12


def is_followed(code: types.CodeType) -> bool:
    """Whether code has been rewritten for the interpreter, or is part of it."""
    return "_run_" in code.co_freevars or is_own_file(code.co_filename)


def refuse(what: str, remedy: str) -> NoReturn:
    raise UnsupportedError(f"{what}, so its derivative cannot be followed", current_position(), remedy)


def _followed_frames() -> list[types.FrameType]:
    """The frames of the code being differentiated, innermost first."""
    frames = []
    frame: types.FrameType | None = sys._getframe(1)
    while frame is not None:
        if "_run_" in frame.f_code.co_freevars and not is_own_file(frame.f_code.co_filename):
            frames.append(frame)
        frame = frame.f_back
    return frames


def eager_frames() -> list[types.FrameType]:
    """The frames of code that eager mode is running, innermost first."""
    frames: list[types.FrameType] = []
    count = 0
    frame: types.FrameType | None = sys._getframe(1)
    while frame is not None:
        if not is_own_file(frame.f_code.co_filename):
            frames.append(frame)
        elif frame.f_code.co_qualname == "Session.enter":
            count = len(frames)
        frame = frame.f_back
    return frames[:count]


def current_position() -> Position | None:
    frames = list(dict.fromkeys([*eager_frames(), *_followed_frames()]))
    users = [frame for frame in frames if not is_library_file(frame.f_code.co_filename)]
    position = None
    for frame in reversed((users or frames)[:_LONGEST_CHAIN]):
        code = frame.f_code
        line, last, start, end = next(itertools.islice(code.co_positions(), frame.f_lasti // 2, None))
        position = Position(code.co_filename, code.co_name, line or 0, start, end if line == last else None, position)
    return position


def current_line() -> tuple[str, int] | None:
    """The innermost line outside of libraries, which is far quicker to find than the position."""
    frame: types.FrameType | None = sys._getframe(1)
    while frame is not None and is_library_file(frame.f_code.co_filename):
        frame = frame.f_back
    return (frame.f_code.co_filename, frame.f_lineno) if frame else None


def caller_scopes(own: Mapping[str, object] | None = None) -> tuple[dict[str, Any], Mapping[str, object]]:
    """The globals of the followed code that is making a call, and `own` or else its locals."""
    frames = _followed_frames()
    if not frames:
        refuse("eval is called with no namespace", "Pass it one.")
    return frames[0].f_globals, frames[0].f_locals if own is None else own


def library_entry() -> str | None:
    """The library function that the user's line called, if that is where execution is."""
    inside = list(itertools.takewhile(lambda frame: is_library_file(frame.f_code.co_filename), _followed_frames()))
    if not inside:
        return None
    entry = next((frame for frame in reversed(inside) if "<locals>" not in frame.f_code.co_qualname), inside[-1])
    name, _, method = entry.f_code.co_qualname.partition(".")
    owner = public_name(entry.f_globals[name]) if name in entry.f_globals else name
    return f"{owner}.{method}" if method and not method.startswith("_") else owner


def is_of_the_solvers(namespace: dict[str, Any]) -> bool:
    """Their code makes calls that only the interpreter's handlers can answer, so it never runs as it is."""
    return bool(namespace.get("__name__", "").startswith(("ast2grad.solvers.", "ast2grad.rules.callbacks")))


def asks_what_is_varied(namespace: dict[str, Any]) -> bool:
    """Such code has no regions, since one with no derivative would answer "nothing"."""
    return is_of_the_solvers(namespace) and ".followed." not in namespace["__name__"]


def is_around_a_compiled_solver() -> bool:
    """Whether the present operation only arranges what goes into or comes out of a solver whose callback compiled."""
    frame: types.FrameType | None = sys._getframe(1)
    modules = []
    while frame is not None and is_own_file(frame.f_code.co_filename):
        if "_run_" in frame.f_code.co_freevars:
            modules.append(frame.f_globals["__name__"])
        frame = frame.f_back
    return any(name.startswith("ast2grad.solvers.") for name in modules) and not any(".followed." in x for x in modules)


def no_rule(function: object, name: str = "", reason: str = "") -> NoRuleError:
    entry = library_entry()
    what = (name or public_name(function)) + (f", reached inside {entry}" if entry else "")
    target = entry or (None if name else public_name(function))
    advice = f"Give it one with @ast2grad.rule({target.rpartition('.')[2]}), or wrap" if target else "Avoid it, or wrap"
    why = f" ({reason})" if reason else ""
    return NoRuleError(
        f"no derivative for {what}{why}, and the result depends on it",
        current_position(),
        f"{advice} its argument in ast2grad.stop_gradient to treat it as constant.",
    )
