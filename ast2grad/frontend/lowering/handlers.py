"""The table of functions that the front end evaluates or expands, rather than call at run time.

A handler takes the lowering, the function and the function's arguments. It may return NotImplemented to stand aside.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from ..values import Term

Handler = Callable[..., Term]
H = TypeVar("H", bound=Handler)

_handlers: dict[int, Handler] = {}


def handles(*functions: object) -> Callable[[H], H]:
    def decorate(handler: H) -> H:
        _handlers.update(dict.fromkeys(map(id, functions), handler))
        return handler

    return decorate


def registered(function: object) -> Handler | None:
    return _handlers.get(id(function))
