"""What a variable may hold while a function is being lowered, besides SSA values, constants and nests of them."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from ..errors import NotStatic, Position
from ..ir.nodes import Block


class Abstract:
    """Exists only at compile time, so it cannot be an operand."""


@dataclass(eq=False)
class External(Abstract):
    """An object from outside. `name` is the variable that holds it in the guard function."""

    value: Any
    name: str
    hint: str = ""


class Built(list[Any]):
    """A list whose items are known one by one. It can be changed only in the block that made it."""

    block: Block | None = None
    site: Any = None

    def merged(self, items: list[Any]) -> Built:
        """What a variable holds where this list may or may not be it. From here on, neither can change."""
        self.block, twin = None, Built(items)
        twin.site = self.site
        return twin


@dataclass(eq=False)
class Record(Abstract):
    """Named fields, made inside the function. `keys` names the variables on the heap that hold those which vary."""

    fields: dict[Any, Any]
    keys: dict[Any, str]
    block: Block | None
    site: Any

    def is_like(self, other: Any) -> bool:
        return type(other) is type(self)

    def merged(self, fields: dict[Any, Any]) -> Record:
        """As for a list."""
        self.block = None
        return replace(self, fields=fields)


class Table(Record):
    """A dict that is changed."""


@dataclass(eq=False)
class Instance(Record):
    cls: External

    def is_like(self, other: Any) -> bool:
        return isinstance(other, Instance) and other.cls.value is self.cls.value


@dataclass(eq=False)
class Frame:
    """One call. `function` is the real function, or the one around a closure made during lowering."""

    function: Any
    name: str
    locals: frozenset[str]
    path: tuple[Any, ...]
    caller: Position | None
    parent: Frame | None = None
    variables: dict[str, Any] = field(default_factory=dict)
    loops: int = 0  # How many of its loops are being lowered.
    node: Any = None  # None for a comprehension.
    nonlocals: frozenset[str] = frozenset()
    cells: dict[str, str] = field(default_factory=dict)  # The heap's keys for locals that inner functions assign.
    consumer: Callable[[Any], Any] | None = None  # In a generator: lowers the loop's body for one item.
    scope: Any = None  # For a region: the closure whose cells hold the locals that it has not assigned.

    def home_of(self, name: str) -> Frame:
        """The frame that has `name` as a local, or else the outermost."""
        frame = self
        while name not in frame.locals and frame.parent:
            frame = frame.parent
        return frame


@dataclass
class Lessons:
    """What lowering has learnt before it had to start again. It is tied to syntax nodes, so those are kept too."""

    lists: dict[Any, Any] = field(default_factory=dict)  # The list displays that need a real list at run time.
    fields: dict[Any, set[Any]] = field(default_factory=dict)  # By where a record is made, those assigned elsewhere.
    outside: dict[Any, Any] = field(default_factory=dict)
    modules: dict[str, Any] = field(default_factory=dict)
    # Set after a first failure. Variables may then hold choices, and an arm that does not compile gives the call up.
    is_general: bool = False
    is_frugal: bool = False  # The code may as well be left in parts, so it is not allowed to grow large.
    must_be_repeatable: bool = False  # The call may be made again, so an arm with an effect gives it up first.
    recursive: set[Any] = field(default_factory=set)  # The functions that are called, and not inlined.
    short_lists: set[Any] = field(default_factory=set)  # The list displays whose items do not fit in a real list.
    are_new: bool = False  # The present attempt goes on only to learn more, and its code will be dropped.


@dataclass(eq=False)
class Closure(Abstract):
    node: Any
    frame: Frame
    defaults: dict[str, Any]


@dataclass(eq=False)
class Partial(Abstract):
    """A callable with some arguments given: a bound method or a `functools.partial`."""

    function: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any] = field(default_factory=dict)


@dataclass(eq=False)
class Range(Abstract):
    start: Any
    stop: Any
    step: Any = 1
    reverse: bool = False


@dataclass(eq=False)
class Items(Abstract):
    """An iterator such as `zip(a, b)`, used up by one loop: `at(i)` for each `i` of `over`, or else `known`."""

    over: Range | None = None
    at: Callable[[Any], Any] = lambda i: i
    known: list[Any] | None = None
    lists: tuple[Any, ...] = ()  # The lists it reads, which must stay as they are meanwhile.


@dataclass(eq=False)
class Generator(Abstract):
    """An iterator whose code is merged with that of the one loop that uses it up. `run(body)` lowers both."""

    run: Callable[[Callable[[Any], Any]], None]


@dataclass(eq=False)
class Choice(Abstract):
    """One of several things of different shapes, such as None or an array. The integer `tag` says which."""

    tag: Any
    options: tuple[Any, ...]


@dataclass(eq=False)
class Maybe(Abstract):
    """A variable that only some paths assign."""

    value: Any
    is_set: Any


@dataclass(eq=False)
class Unusable(Abstract):
    """A variable whose paths cannot be merged. That matters only if it is read."""

    reason: str
    kind: Any = None  # The type of number that it holds on some path.


class Raises(NotStatic):
    """The code being lowered is certain to raise `error`, so a handler for that can be lowered in its place."""

    def __init__(self, error: Exception) -> None:
        super().__init__(f"it raises {error!r}")
        self.error = error


@contextlib.contextmanager
def uncatchable() -> Iterator[None]:
    """For code that leaves lowering in no state to go on with a handler."""
    try:
        yield
    except Raises as certain:
        refusal = NotStatic(certain.reason, certain.position)
        refusal.is_conditional = certain.is_conditional
        raise refusal from None


class Unmerged(NotStatic):
    """Paths that give different kinds of value meet. A `Choice` may stand for them."""


class Recursive(NotStatic):
    pass


class NotFixed(NotStatic):
    """A number that has to be a constant is not. Unrolling the loop around it may make it one."""


class NotYetAssigned(Unmerged):
    """A variable lacks a value of the right type. Peeling the first pass off the loop around it may give it one."""


class Restart(Exception):
    """Something was learnt about a list or an object that changes how earlier code must be lowered."""


UNSET = Unusable("it is read before it is assigned")
