"""The interpreter as its own parts and its handlers see it, so that none of them imports the whole."""

from __future__ import annotations

import abc
import contextlib
import contextvars
import threading
import types
from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from ..compiler.regions import Site
from ..rules.registry import Primitive, lookup
from ..support.interception import interceptor
from .level import Args, Kwargs, Level, SwitchWatcher
from .memory import Call
from .singular import SingularPoints
from .tape import Tape
from .tracking import Tracker

# The shape of an unpacking target: None for a plain one, `...` for a starred one.
Pattern = tuple["Pattern", ...] | types.EllipsisType | None

current: contextvars.ContextVar[Machine | None] = contextvars.ContextVar("interpreter", default=None)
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


class Machine(Tracker, abc.ABC):
    singular: SingularPoints
    recordings: list[Tape]  # One for each running function that calls `gradients`.
    workers: dict[threading.Thread, dict[str, object]]  # The other threads, with their attributes.
    memos: dict[Hashable, object]  # Takes the place of each `lru_cache`.
    catching = 0  # How many of the blocks that are running may catch an exception.
    declined: Site | None = None  # The last site whose step was left to the interpreter.
    switch_watcher: SwitchWatcher | None = None  # Told of what may change in steps.
    fall_back: Call | None = None  # Calls a user's function that has no source.

    # Levels

    @property
    @abc.abstractmethod
    def is_following(self) -> bool:
        """Whether a rewritten function is running."""

    @abc.abstractmethod
    def inside(self, level: Level | None) -> AbstractContextManager[None]:
        """A block in which this is the ambient interpreter, and `level` the innermost."""

    @abc.abstractmethod
    def caller(self, level: Level | None) -> Call:
        """A function that makes calls as `level` and those around it see them."""

    @abc.abstractmethod
    def recording(self) -> AbstractContextManager[Tape]:
        """A block in which `gradients` may be called."""

    # Calls

    @abc.abstractmethod
    def call(self, function: object, /, *args: object, **kwargs: object) -> Any: ...

    @abc.abstractmethod
    def callee(self, function: Callable[..., object]) -> Call:
        """What rewritten code calls in place of `function`."""

    @abc.abstractmethod
    def rewritten(self, function: types.FunctionType) -> types.FunctionType: ...

    @abc.abstractmethod
    def has_rule(self, function: object) -> bool:
        """Whether a call to `function` is differentiated without looking inside it."""

    @abc.abstractmethod
    def numeric(self, function: Any, *args: object) -> object:
        """Apply a function that has a record."""

    @abc.abstractmethod
    def opaque(self, function: Call, args: Args, kwargs: Kwargs, name: str = "") -> object:
        """Make a call that cannot be followed."""

    @abc.abstractmethod
    def construct(self, cls: type, args: Args, kwargs: Kwargs) -> object: ...

    def callback(self, function: Any) -> Any:
        """`function`, followed when compiled code calls it."""
        if type(lookup(function)) is Primitive:
            function = _calling(function)
        return self.callee(function) if callable(function) else function

    # Operators

    @abc.abstractmethod
    def op(self, left: object, symbol: str, right: object) -> Any: ...

    @abc.abstractmethod
    def unary(self, symbol: str, value: object) -> object: ...

    @abc.abstractmethod
    def compared(self, test: object, left: object, right: object, result: object) -> object:
        """Note the result of a test that may be one for equality, and return it."""

    # Attributes

    @abc.abstractmethod
    def attr(self, owner: object, name: str) -> Any: ...

    @abc.abstractmethod
    def plain_attribute(self, owner: object, name: str) -> object: ...

    @abc.abstractmethod
    def set_attr(self, owner: object, name: str, value: object) -> None: ...

    @abc.abstractmethod
    def plain_set_attr(self, owner: object, name: str, value: object, store: Callable[..., None]) -> None: ...

    @abc.abstractmethod
    def meet(self, cls: type) -> None:
        """Note a class whose instances may come to hold tracked values."""

    # Subscripts and iteration

    @abc.abstractmethod
    def item(self, owner: object, index: object) -> object: ...

    @abc.abstractmethod
    def set_item(self, owner: object, index: object, value: object) -> None: ...

    @abc.abstractmethod
    def dict_item(self, owner: dict[object, object], key: object) -> object: ...

    @abc.abstractmethod
    def check_key(self, owner: dict[object, object], key: object) -> None: ...

    @abc.abstractmethod
    def read(self, array: np.ndarray, index: object) -> object: ...

    @abc.abstractmethod
    def write(self, array: np.ndarray, index: object, value: object, adding: bool = False) -> None: ...

    @abc.abstractmethod
    def iterate(self, source: object) -> Any: ...

    @abc.abstractmethod
    def each(self, source: object, pattern: Pattern) -> Iterator[object]: ...

    @abc.abstractmethod
    def mapping(self, source: object) -> dict[object, object]: ...

    # Text

    @abc.abstractmethod
    def tracked_in(self, value: object) -> list[object]: ...

    @abc.abstractmethod
    def may_show(self, inputs: list[object]) -> None:
        """Note that compiled code with these inputs may print or log tracked values."""
