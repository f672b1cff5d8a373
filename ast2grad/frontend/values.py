"""What a variable may hold while a function is being lowered, besides SSA values, constants and nests of them."""

from __future__ import annotations

import contextlib
import types
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeAlias, TypeGuard, TypeVar, cast

import gast

from ..errors import NotStatic, Position
from ..ir.nodes import Block, Value
from ..ir.types import Numeric, Type

T = TypeVar("T")

# What an expression is lowered to: an SSA value, a constant, an `Abstract`, or a tuple, list or dict of those.
Term: TypeAlias = object
Flag: TypeAlias = bool | Value
Consumer: TypeAlias = Callable[[Term], Term]  # Lowers a loop's body for one item, and says whether it left the loop.

# The variables for a frame's exits. They are not identifiers, so that they cannot clash with the user's names.
SKIP, STOP, RETURNED, RESULT = "skip?", "stop?", "returned?", "result?"


class Abstract:
    """Exists only at compile time, so it cannot be an operand."""


@dataclass(eq=False)
class External(Abstract):
    """An object from outside. `name` is the variable that holds it in the guard function."""

    value: Any
    name: str
    hint: str = ""


@dataclass(eq=False)
class Borrowed(Abstract):
    """A list, deque or dict from outside that is changed. Each use of it goes to the function's own copy."""

    value: Any
    name: str
    hint: str


Owner: TypeAlias = External | types.FunctionType  # The user's function, or a library's, which needs no guard.


class Built(list[Term]):
    """A list whose items are known one by one. It can be changed only in the block that made it."""

    block: Block | None = None
    site: Hashable = None

    def merged(self, items: list[Term]) -> Built:
        """What a variable holds where this list may or may not be it. From here on, neither can change."""
        self.block, twin = None, Built(items)
        twin.site = self.site
        return twin


@dataclass(eq=False)
class Record(Abstract):
    """Named fields, made inside the function. `keys` names the variables on the heap that hold those which vary."""

    fields: dict[Hashable, Term]
    keys: dict[Hashable, str]
    block: Block | None
    site: Hashable

    def is_like(self, other: Term) -> bool:
        return type(other) is type(self)

    def merged(self, fields: dict[Hashable, Term]) -> Self:
        """As for a list."""
        self.block = None
        return replace(self, fields=fields)


class Table(Record):
    """A dict that is changed."""


@dataclass(eq=False)
class Instance(Record):
    cls: External

    def is_like(self, other: Term) -> bool:
        return isinstance(other, Instance) and other.cls.value is self.cls.value


@dataclass(eq=False)
class Report(Abstract):
    """A solver's result object. Its known fields can be read, and anything more is left to the interpreter."""

    fields: dict[Hashable, Term]

    def read(self, name: Hashable) -> Term:
        if name not in self.fields:
            raise NotStatic(f"the field {name} of a solver's result is read")
        return self.fields[name]


@dataclass(eq=False)
class Row(Abstract):
    """The item at `index` of a column of objects from outside, all of the class `cls`."""

    column: External
    index: Value
    cls: type
    block: Block


@dataclass(eq=False)
class Frame:
    """One call. `function` is the real function, or the one around a closure made during lowering."""

    function: Owner
    name: str
    locals: frozenset[str]
    path: tuple[Hashable, ...]
    caller: Position | None
    parent: Frame | None = None
    variables: dict[str, Term] = field(default_factory=dict)
    loops: int = 0  # How many of its loops are being lowered.
    node: gast.AST | None = None  # None for a comprehension.
    nonlocals: frozenset[str] = frozenset()
    cells: dict[str, str] = field(default_factory=dict)  # The heap's keys for locals that inner functions assign.
    consumer: Consumer | None = None  # In a generator.
    is_region: bool = False  # If so, the cells of `function` hold the locals that it has not assigned.

    def real_function(self) -> types.FunctionType:
        return self.function.value if isinstance(self.function, External) else self.function

    def home_of(self, name: str) -> Frame:
        """The frame that has `name` as a local, or else the outermost."""
        frame = self
        while name not in frame.locals and frame.parent:
            frame = frame.parent
        return frame


def flags_down() -> dict[str, Term]:
    return {SKIP: False, STOP: False, RETURNED: False, RESULT: UNSET}


@dataclass
class Widths:
    """What a loop's variables were found to need, each under its name."""

    types: dict[tuple[str, int], Type | None] = field(default_factory=dict)  # For each number that it holds.
    choices: dict[str, list[Term]] = field(default_factory=dict)  # An example of each shape that it may have.
    kept: dict[str, Numeric] = field(default_factory=dict)  # Only some passes assign it, and it is read afterwards.
    unmergeable: set[str] = field(default_factory=set)


@dataclass(eq=False)
class Closure(Abstract):
    node: gast.AST
    frame: Frame
    defaults: dict[str, Term]
    block: Block  # Its attributes can be assigned only in the block that made it.
    attributes: dict[str, Term] = field(default_factory=dict)


@dataclass(eq=False)
class Partial(Abstract):
    """A callable with some arguments given: a bound method or a `functools.partial`."""

    function: Term
    args: tuple[Term, ...]
    kwargs: dict[str, Term] = field(default_factory=dict)


@dataclass(eq=False)
class Range(Abstract):
    start: Term
    stop: Term
    step: Term = 1
    reverse: bool = False

    @property
    def bounds(self) -> tuple[Term, Term, Term]:
        return self.start, self.stop, self.step


@dataclass(eq=False)
class Items(Abstract):
    """An iterator such as `zip(a, b)`, used up by one loop: `at(i)` for each `i` of `over`, or else `known`."""

    over: Range | None = None
    at: Callable[[Term], Term] = lambda i: i
    known: list[Term] | None = None
    lists: tuple[Term, ...] = ()  # The lists it reads, which must stay as they are meanwhile.


@dataclass(eq=False)
class Generator(Abstract):
    """An iterator whose code is merged with that of the one loop that uses it up. `run(consumer)` lowers both."""

    run: Callable[[Consumer], None]


@dataclass(eq=False)
class Choice(Abstract):
    """One of several things of different shapes, such as None or an array. The integer `tag` says which."""

    tag: Term
    options: tuple[Term, ...]


@dataclass(eq=False)
class Maybe(Abstract):
    """A variable that only some paths assign."""

    value: Term
    is_set: Term


@dataclass(eq=False)
class Unusable(Abstract):
    """A variable whose paths cannot be merged. That matters only if it is read."""

    reason: str
    kind: Numeric | None = None  # The type of number that it holds on some path.


UNSET = Unusable("a variable is read before it is assigned")


def real(term: Term) -> Any:
    """The object itself, for one from outside."""
    return term.value if isinstance(term, External) else term


def is_constant(leaf: Term) -> bool:
    return not isinstance(leaf, (Value, Abstract))


def is_container_from_outside(term: Term) -> TypeGuard[External]:
    """Whether `term` is a built-in container whose items are read only as they are needed."""
    return isinstance(term, External) and type(term.value) in (dict, list, tuple, set, frozenset)


def describe(term: Term) -> str:
    if type(term) is Value:
        return f"a value of type {term.type}"
    if isinstance(term, Borrowed):
        return f"a {type(term.value).__name__} that is changed"
    value = term.cls if isinstance(term, Row) else term.cls.value if isinstance(term, Instance) else type(real(term))
    return "None" if term is None else f"a {_SPOKEN.get(value.__name__, value.__name__)}"


_SPOKEN = {"Built": "list", "Columns": "list", "Table": "dict", "Queue": "deque", "Range": "range", "Items": "iterator"}
_SPOKEN |= {"Closure": "function", "Partial": "function", "Choice": "value whose type depends on the path taken"}
_SPOKEN |= {"Report": "solver's result"}


def evaluated(function: Callable[..., T], /, *args: Term, **kwargs: Term) -> T:
    """A call that is made now, while compiling."""
    try:
        result = function(*args, **kwargs)
    except Exception as error:
        raise Raises(error) from None
    return cast(T, Built(result)) if isinstance(result, list) and type(result) is list else result


# Why lowering stops


class Raised(Exception):
    """The code being lowered always raises from here on."""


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


class NotShort(NotFixed):
    """A list whose items are not numbers changes in a loop or branch."""

    def __init__(self, reason: str, site: Hashable) -> None:
        super().__init__(reason)
        self.site = site


class NotYetAssigned(Unmerged):
    """A variable lacks a value of the right type. Peeling the first pass off the loop around it may give it one."""


class Restart(Exception):
    """Something was learnt about a list or an object that changes how earlier code must be lowered."""


class MustBorrow(Exception):
    """A container from outside is changed. Lowering starts again with a guard that does not depend on its contents."""

    def __init__(self, container: object) -> None:
        super().__init__()
        self.container = container
