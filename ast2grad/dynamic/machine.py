"""What the parts of the interpreter that spell out Python's data model need from the rest of it."""

from __future__ import annotations

import abc
import contextlib
import contextvars
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from ..frontend.operators import Operator
from ..rules.registry import Primitive, lookup
from ..support.interception import interceptor
from .reach import Unreachable

if TYPE_CHECKING:
    from .digests import Digests
    from .interpreter import Interpreter

current: contextvars.ContextVar[Interpreter | None] = contextvars.ContextVar("interpreter", default=None)
ambient = current.get  # The interpreter of the transform that this code is running inside, if any.


@contextlib.contextmanager
def undisturbed() -> Iterator[None]:
    """For a transform of constants, which is no business of any that is under way."""
    tokens = current.set(None), interceptor.set(None)
    try:
        yield
    finally:
        current.reset(tokens[0])
        interceptor.reset(tokens[1])


def _calling(primitive: Callable[..., Any]) -> Callable[..., Any]:
    """A Python function, and so one that can be compiled, which calls `primitive`."""
    return lambda *args: primitive(*args)


class Machine(Unreachable, abc.ABC):
    digests: Digests
    switch_watcher: Callable[[object, tuple[Any, ...], Any], None] | None = None  # Told of what may change in steps.

    @abc.abstractmethod
    def callee(self, function: Any) -> Any: ...

    @abc.abstractmethod
    def call(self, function: Any, /, *args: Any, **kwargs: Any) -> Any: ...

    @abc.abstractmethod
    def numeric(self, function: Any, *args: Any) -> Any:
        """Apply a function that has a record."""

    @abc.abstractmethod
    def opaque(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], name: str = "") -> Any: ...

    @abc.abstractmethod
    def tracks(self, value: Any) -> bool: ...

    @abc.abstractmethod
    def sees_tracked(self, thing: Any) -> bool:
        """Whether `thing` is tracked, or is a compiled object that points into tracked memory."""

    @abc.abstractmethod
    def read(self, array: np.ndarray, index: Any) -> Any: ...

    @abc.abstractmethod
    def write(self, array: np.ndarray, index: Any, value: Any, adding: bool = False) -> None: ...

    @abc.abstractmethod
    def update_array(self, array: np.ndarray, how: Operator, value: Any) -> np.ndarray: ...

    @abc.abstractmethod
    def catch(self, change: int) -> None:
        """Count a block that may catch an exception, as it is entered or left."""

    def callback(self, function: Any) -> Any:
        """`function`, followed when compiled code calls it."""
        if type(lookup(function)) is Primitive:
            function = _calling(function)
        return self.callee(function) if callable(function) else function

    @abc.abstractmethod
    def compared(self, test: Any, left: Any, right: Any, result: Any) -> Any:
        """Note the result of a test that may be one for equality, and return it."""

    @abc.abstractmethod
    def release(self, arrays: list[np.ndarray]) -> None:
        """Stop relying on the contents of `arrays`."""

    @abc.abstractmethod
    def taint(self, value: Any, what: str) -> None:
        """Note that `value` was made from tracked values by `what`, which has no derivative."""

    @abc.abstractmethod
    def item(self, owner: Any, index: Any) -> Any: ...

    @abc.abstractmethod
    def set_item(self, owner: Any, index: Any, value: Any) -> None: ...
