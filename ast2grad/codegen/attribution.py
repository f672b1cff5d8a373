"""Showing a warning at the user's line, when NumPy blames the line of ours that did the work for it.

Every warning that passes the filters is shown through one function of the `warnings` module, even while it is being
recorded. Wrapping that costs nothing until there is a warning. `np.errstate(call=...)` would slow every call and see
only floating-point errors, and `catch_warnings` puts the public `showwarning` aside.
"""

from __future__ import annotations

import sys
import traceback
import types
import warnings
from collections.abc import Iterable
from typing import Any

from ..frontend.source import POSITIONS
from ..support.origin import is_own_file

_GENERATED = "<ast2grad "
_without_module: dict[str, dict[str, Any]] = {}  # For a file that is no module, what stands for its globals.


def install() -> None:
    show = getattr(warnings, "_showwarnmsg", None)
    if show is None:
        return

    def show_at_users_line(warning: warnings.WarningMessage) -> None:
        if not (_is_ours(warning.filename) and _issued_again(warning)):
            show(warning)

    vars(warnings)["_showwarnmsg"] = show_at_users_line


def _is_ours(filename: str) -> bool:
    return filename.startswith(_GENERATED) or is_own_file(filename)


def _issued_again(warning: warnings.WarningMessage) -> bool:
    stack = [frame for frame, _ in traceback.walk_stack(sys._getframe())]
    places = [(frame.f_code.co_filename, frame.f_lineno) for frame in stack]
    if (warning.filename, warning.lineno) not in places:
        return False
    stack = stack[places.index((warning.filename, warning.lineno)) :]
    if (found := _users_line(stack)) is None:
        return False
    # One line of ours serves many of the user's, so it must not count as having warned already.
    stack[0].f_globals.get("__warningregistry__", {}).clear()
    filename, line, scope = found
    registry = scope.setdefault("__warningregistry__", {})
    warnings.warn_explicit(warning.message, warning.category, filename, line, scope.get("__name__", filename), registry)
    return True


def _users_line(stack: Iterable[types.FrameType]) -> tuple[str, int, dict[str, Any]] | None:
    """The innermost line that is not ours, and the globals of its module."""
    for frame in stack:
        if not _is_ours(frame.f_code.co_filename):
            return frame.f_code.co_filename, frame.f_lineno, frame.f_globals
        origin = frame.f_globals.get(POSITIONS, {}).get(frame.f_lineno)
        for position in origin.chain() if origin else ():
            if not _is_ours(position.filename):
                return position.filename, position.line, _globals_of(position.filename)
    return None


def _globals_of(filename: str) -> dict[str, Any]:
    for module in list(sys.modules.values()):
        if type(module) is types.ModuleType and vars(module).get("__file__") == filename:
            return vars(module)
    return _without_module.setdefault(filename, {})
