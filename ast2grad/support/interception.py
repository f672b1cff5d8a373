"""How eager mode, which sees only what its values are asked to do, also sees calls to chosen functions."""

import contextvars
import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])

# Set while the user's code runs eagerly. It is called with a function and then that function's arguments.
interceptor: contextvars.ContextVar[Callable[..., Any] | None] = contextvars.ContextVar("interceptor", default=None)


def intercepted(function: F) -> F:
    """`function`, which eager code calls as source mode would: through the interpreter, and on plain values."""

    @functools.wraps(function)
    def entry(*args: object, **kwargs: object) -> Any:
        intercept = interceptor.get()
        return function(*args, **kwargs) if intercept is None else intercept(entry, *args, **kwargs)

    return cast(F, entry)


def is_intercepted(function: object) -> bool:
    return getattr(function, "__code__", None) is intercepted(len).__code__
