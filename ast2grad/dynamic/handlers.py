"""The table of functions that the interpreter handles itself, because they are syntax or plumbing, not arithmetic."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .machine import Machine

Handler = Callable[..., Any]

_handlers: dict[int, tuple[Any, Handler]] = {}


def handles(*functions: Any) -> Callable[[Handler], Handler]:
    def decorate(handler: Handler) -> Handler:
        _handlers.update({id(function): (function, handler) for function in functions})
        return handler

    return decorate


def registered(function: Any) -> Handler | None:
    """A handler is called with the interpreter, the function and then the function's arguments."""
    found = _handlers.get(id(function))
    return found[1] if found else None


def as_written(run: Machine, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    return function(*args, **kwargs)
