"""Buffers, statements and procedures.

Variables never change. What changes lives in a buffer, and a buffer of no axes, a cell, stands for a variable that is
assigned more than once. A procedure runs to its end unless a check fails.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from .expressions import (
    ADDRESS,
    FALSE,
    INT,
    DType,
    Expr,
    Index,
    Var,
    apply,
    known,
    product,
    substituted,
    total,
)

GIVE_UP = 1  # The status of a check that stands for no assumption. A procedure that finishes has status zero.
MOST_LOCAL_ELEMENTS = 128


class Buffer(Var):
    """An array in memory, whose elements do not overlap if it is written to. As an expression it is its address.

    `strides` count elements, and are None for C's order. Buffers of different regions share no memory. Nor do two of
    different origins, unless the later origin `is_alias` and does not list the other as `apart`. An alias is laid over
    an address that has been loaded, from an origin that `holds_addresses`.
    """

    __slots__ = ("apart", "element", "holds_addresses", "is_alias", "origin", "region", "shape", "strides")

    def __init__(
        self,
        name: str,
        element: DType,
        shape: Sequence[Expr] = (),
        region: object = None,
        strides: Sequence[Expr] | None = None,
        origin: Buffer | None = None,
        is_alias: bool = False,
    ) -> None:
        super().__init__(name, ADDRESS)
        self.element, self.shape, self.strides = element, tuple(shape), None if strides is None else tuple(strides)
        self.origin: Buffer = origin.origin if origin else self
        self.region: object = origin.region if origin else self if region is None else region
        self.is_alias, self.holds_addresses = is_alias, element == ADDRESS
        self.apart: set[Buffer] = set()

    @property
    def steps(self) -> tuple[Expr, ...]:
        return dense_strides(self.shape) if self.strides is None else self.strides

    @property
    def size(self) -> Expr:
        return product(self.shape)

    @property
    def byte_count(self) -> Expr:
        return self.size * self.element.itemsize

    @property
    def layout(self) -> tuple[Expr, ...]:
        return self.shape + (self.strides or ())

    def __getitem__(self, subscripts: Sequence[Expr]) -> Place:
        return Place(self, tuple(subscripts))


class Stack(Buffer):
    """Memory that grows. The buffer itself is a cell with the number of bytes in use, and `items` their origin.

    Growing moves what is on it, unless it `is_fixed`.
    """

    __slots__ = ("is_fixed", "items", "slot")

    def __init__(self, name: str, slot: int, region: object = None, is_fixed: bool = False) -> None:
        super().__init__(name, INT)
        self.slot, self.is_fixed, self.items = slot, is_fixed, Buffer(name, INT, region=region)


def dense_strides(shape: Sequence[Expr]) -> tuple[Expr, ...]:
    return tuple(product(shape[axis + 1 :]) for axis in range(len(shape)))


def held_as(element: DType) -> DType:
    """All integers are computed in 64 bits."""
    return INT if element.kind in "iu" and element != ADDRESS else element


class Place(NamedTuple):
    """One element. Each subscript is within its axis."""

    buffer: Buffer
    subscripts: tuple[Expr, ...]

    @property
    def offset(self) -> Expr:
        return total(at * step for at, step in zip(self.subscripts, self.buffer.steps))

    @property
    def address(self) -> Expr:
        return apply("advance", self.buffer, self.offset * self.buffer.element.itemsize)


ExprMap: TypeAlias = Callable[[Expr], Expr]


@dataclass(eq=False)
class Statement:
    def inputs(self) -> Sequence[Expr]:
        """The expressions that it evaluates itself."""
        return ()

    def outputs(self) -> Sequence[Var]:
        """What it defines for the rest of its block."""
        return ()

    def blocks(self) -> Sequence[Block]:
        return ()

    def rewrite(self, change: ExprMap) -> None:
        """Replace each of its inputs."""


Block: TypeAlias = list[Statement]


@dataclass(eq=False)
class Let(Statement):
    var: Var
    value: Expr

    def inputs(self) -> Sequence[Expr]:
        return (self.value,)

    def outputs(self) -> Sequence[Var]:
        return (self.var,)

    def rewrite(self, change: ExprMap) -> None:
        self.value = change(self.value)


@dataclass(eq=False)
class Load(Statement):
    var: Var
    place: Place

    def inputs(self) -> Sequence[Expr]:
        return (self.place.buffer, *self.place.subscripts)

    def outputs(self) -> Sequence[Var]:
        return (self.var,)

    def rewrite(self, change: ExprMap) -> None:
        self.place = self.place.buffer[list(map(change, self.place.subscripts))]


@dataclass(eq=False)
class Store(Statement):
    """With an `operator`, the value is combined with what is there. Updates that commute may be made in any order."""

    place: Place
    value: Expr
    operator: str = ""
    commutes: bool = False

    def inputs(self) -> Sequence[Expr]:
        return (self.value, self.place.buffer, *self.place.subscripts)

    def rewrite(self, change: ExprMap) -> None:
        self.place, self.value = self.place.buffer[list(map(change, self.place.subscripts))], change(self.value)


def combined(operator: str, old: Expr, new: Expr) -> Expr:
    return old + new if operator == "add" else old * new if operator == "mul" else apply(operator, old, new)


def identity(operator: str, dtype: DType) -> float:
    """What an update leaves unchanged. For a sum of floats that is minus zero."""
    lowest, highest = (-math.inf, math.inf) if dtype.kind == "f" else (-(2**63), 2**63 - 1)
    return {"add": -0.0, "or": 0, "mul": 1, "and": 1, "min": highest, "max": lowest}[operator]


@dataclass(eq=False)
class Check(Statement):
    """Ends the procedure with `status`, if neither condition holds. Doing so early is always allowed."""

    condition: Expr
    status: int = GIVE_UP
    unless: Expr = FALSE

    def inputs(self) -> Sequence[Expr]:
        return self.condition, self.unless

    def rewrite(self, change: ExprMap) -> None:
        self.condition, self.unless = change(self.condition), change(self.unless)


@dataclass(eq=False)
class For(Statement):
    """`is_independent` says that no pass touches an element that another writes, cells apart."""

    index: Index
    body: Block = field(default_factory=list)
    is_independent: bool = False

    def inputs(self) -> Sequence[Expr]:
        return (self.index.count,)

    def blocks(self) -> Sequence[Block]:
        return (self.body,)

    def rewrite(self, change: ExprMap) -> None:
        self.index.count = change(self.index.count)


@dataclass(eq=False)
class While(Statement):
    """Repeats as long as a cell is true."""

    going: Buffer
    body: Block = field(default_factory=list)

    def inputs(self) -> Sequence[Expr]:
        return (self.going,)

    def blocks(self) -> Sequence[Block]:
        return (self.body,)


@dataclass(eq=False)
class If(Statement):
    condition: Expr
    then: Block = field(default_factory=list)
    otherwise: Block = field(default_factory=list)

    def inputs(self) -> Sequence[Expr]:
        return (self.condition,)

    def blocks(self) -> Sequence[Block]:
        return self.then, self.otherwise

    def rewrite(self, change: ExprMap) -> None:
        self.condition = change(self.condition)


@dataclass(eq=False)
class Definition(Statement):
    """Says where a buffer lies."""

    buffer: Buffer

    def inputs(self) -> Sequence[Expr]:
        return self.buffer.layout

    def outputs(self) -> Sequence[Var]:
        return (self.buffer,)

    def rewrite(self, change: ExprMap) -> None:
        buffer = self.buffer
        buffer.shape = tuple(map(change, buffer.shape))
        buffer.strides = buffer.strides and tuple(map(change, buffer.strides))


@dataclass(eq=False)
class Allocate(Definition):
    """New memory, with anything in it. It lasts until this statement runs again with none of `held` pointing into it.

    It is on the machine's stack if it has no `slot`. Otherwise it takes that slot of the frame, or one of the next
    `len(held)`. One that `outlives` the procedure needs a slot of its own.
    """

    held: tuple[Expr, ...] = ()
    outlives: bool = False
    slot: int | None = None

    @property
    def is_small(self) -> bool:
        size = known(self.buffer.size)
        return size is not None and size <= MOST_LOCAL_ELEMENTS and not self.held and not self.outlives

    def inputs(self) -> Sequence[Expr]:
        return self.buffer.layout + self.held

    def rewrite(self, change: ExprMap) -> None:
        super().rewrite(change)
        self.held = tuple(map(change, self.held))


@dataclass(eq=False)
class Bind(Definition):
    """Lays a buffer over an address."""

    address: Expr

    def inputs(self) -> Sequence[Expr]:
        return (*self.buffer.layout, self.address)

    def rewrite(self, change: ExprMap) -> None:
        super().rewrite(change)
        self.address = change(self.address)


@dataclass(eq=False)
class OnStack(Definition):
    stack: Stack

    def inputs(self) -> Sequence[Expr]:
        return (*self.buffer.layout, self.stack)


class Push(OnStack):
    """The buffer is new memory on top of the stack."""


class Pop(OnStack):
    """The buffer is the memory that is taken off the stack. It fails, as a check does, if there is too little."""


@dataclass(eq=False)
class Peek(OnStack):
    """The buffer starts `offset` bytes up the stack."""

    offset: Expr

    def inputs(self) -> Sequence[Expr]:
        return (*super().inputs(), self.offset)

    def rewrite(self, change: ExprMap) -> None:
        super().rewrite(change)
        self.offset = change(self.offset)


@dataclass(eq=False)
class External(Statement):
    """Runs code that the passes cannot see. It touches only `reads` and `writes`, and keeps no address."""

    args: tuple[Expr, ...]
    results: tuple[Var, ...]
    reads: tuple[Buffer, ...]
    writes: tuple[Buffer, ...]

    def inputs(self) -> Sequence[Expr]:
        return (*self.args, *self.reads, *self.writes)

    def outputs(self) -> Sequence[Var]:
        return self.results

    def rewrite(self, change: ExprMap) -> None:
        self.args = tuple(map(change, self.args))


@dataclass(eq=False)
class Call(External):
    """Calls the C function whose address is the first argument. A result of type BOOL is a C `int` that is not zero."""

    has_effect: bool = False


@dataclass(eq=False)
class Product(External):
    """Sets a small dense matrix to the product of two others.

    The arguments are the address of the result and its row stride; the same with a column stride for the left factor
    and for the right one; and the number of terms.
    """

    rows: int
    columns: int


@dataclass(eq=False)
class Request(External):
    """Has Python serve the request of this number. That may end the procedure."""

    number: int
    has_effect: bool = False


@dataclass(eq=False)
class Invoke(External):
    """Calls another procedure on a frame of its own, and ends as that does if it fails.

    It may also read what earlier calls were given or have made, so nothing moves past it.
    """

    name: str


@dataclass(eq=False)
class Poll(Statement):
    """Gives Python the chance to handle signals, once the `work` of such statements adds up to enough."""

    work: Expr

    def inputs(self) -> Sequence[Expr]:
        return (self.work,)


@dataclass(eq=False)
class Procedure:
    name: str
    params: list[Var]
    body: Block
    results: list[Expr]
    is_recursive: bool = False
    is_for_threads: bool = False  # The passes must then keep independent loops so.


def walk(block: Sequence[Statement]) -> Iterator[Statement]:
    """Every statement in order, each before those that it holds."""
    pending = [iter(block)]
    while pending:
        for statement in pending[-1]:
            yield statement
            if inner := statement.blocks():
                pending += map(iter, reversed(inner))
                break
        else:
            pending.pop()


def blocks_in(block: Block) -> list[Block]:
    """The block and all inside it, outer ones first."""
    return [block, *(inner for statement in walk(block) for inner in statement.blocks())]


def has_loop(block: Block) -> bool:
    return any(isinstance(statement, (For, While)) for statement in walk(block))


def substitute(block: Sequence[Statement], values: Mapping[Var, Expr]) -> None:
    done: dict[Expr, Expr] = {}
    for statement in walk(block) if values else ():
        statement.rewrite(lambda expr: substituted(expr, values, done))


def free_variables(block: Sequence[Statement]) -> list[Var]:
    """Those that a block uses and does not define, oldest first."""
    used: set[Var] = set()
    defined: set[Var] = set()
    for statement in walk(block):
        used.update(*[expr.free for expr in statement.inputs()])
        defined.update([statement.index] if isinstance(statement, For) else statement.outputs())
    return sorted(used - defined, key=lambda variable: variable.serial)
