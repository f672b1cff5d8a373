"""The table of functions that the interpreter handles itself, because they are syntax or plumbing, not arithmetic."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .machine import Machine

Handler = Callable[..., Any]

_handlers: dict[int, tuple[Any, Handler]] = {}


def handles(*functions: object) -> Callable[[Handler], Handler]:
    def decorate(handler: Handler) -> Handler:
        _handlers.update({id(function): (function, handler) for function in functions})
        return handler

    return decorate


def registered(function: object) -> Handler | None:
    """A handler is called with the interpreter, the function and then the function's arguments."""
    found = _handlers.get(id(function))
    return found[1] if found else None


def as_written(run: Machine, function: Callable[..., object], /, *args: object, **kwargs: object) -> object:
    return function(*args, **kwargs)
