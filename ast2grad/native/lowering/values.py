"""What stands for a number, an array, a list or an object while a function is lowered."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from ...ir.nodes import Value
from ...ir.types import ListOf
from ...loops.expressions import INT, ONE, ZERO, DType, Expr, const, total
from ...loops.statements import Buffer, Place, Stack, held_as
from ..signals import Unsupported
from ..stacks import Items
from ..tags import TAGS

Shape: TypeAlias = tuple[Expr, ...]
Indices: TypeAlias = Sequence[Expr]
Axis: TypeAlias = tuple[tuple[int, Expr], ...]  # The axes of a buffer that one of a view moves along, and how fast.


@dataclass(frozen=True)
class Scalar:
    """An integer is below `2 ** bits` in size."""

    expr: Expr
    tag: Expr = ZERO
    bits: int = 63


def literal(value: object) -> Scalar:
    if type(value) not in TAGS or (type(value) is int and value.bit_length() > 63):
        raise Unsupported(f"a constant of type {type(value).__name__}")
    number, dtype = np.array(value).item(), held_as(np.dtype(type(value)))
    return Scalar(const(number, dtype), const(TAGS[type(value)]), number.bit_length() if dtype == INT else 63)


@dataclass(frozen=True)
class Stored:
    """A view of a buffer, whose first element has the subscripts `starts`."""

    buffer: Buffer
    shape: Shape
    starts: Shape
    axes: tuple[Axis, ...]

    @classmethod
    def of(cls, buffer: Buffer) -> Stored:
        rank = len(buffer.shape)
        return cls(buffer, buffer.shape, (ZERO,) * rank, tuple(((axis, ONE),) for axis in range(rank)))

    @property
    def dtype(self) -> DType:
        return self.buffer.element

    @property
    def reads(self) -> frozenset[object]:
        return frozenset({self.buffer.region})

    @property
    def strides(self) -> Shape:
        steps = self.buffer.steps
        return tuple(total(steps[own] * speed for own, speed in axis) for axis in self.axes)

    @property
    def address(self) -> Expr:
        return self.buffer[self.starts].address

    def place(self, indices: Indices) -> Place:
        subscripts = list(self.starts)
        for at, axis in zip(indices, self.axes, strict=True):
            for own, speed in axis:
                subscripts[own] += at * speed
        return self.buffer[subscripts]

    def part(self, starts: Indices, shape: Sequence[Expr]) -> Stored:
        return replace(self, starts=self.place(starts).subscripts, shape=tuple(shape))

    def along(self, axis: int, start: Expr, length: Expr) -> Stored:
        starts = [start if k == axis else ZERO for k in range(len(self.shape))]
        return self.part(starts, (*self.shape[:axis], length, *self.shape[axis + 1 :]))

    def with_axes(self, order: Sequence[int | None]) -> Stored:
        """None makes an axis of length one. An axis that is left out stays at its first element."""
        shape = tuple(ONE if k is None else self.shape[k] for k in order)
        return replace(self, shape=shape, axes=tuple(() if k is None else self.axes[k] for k in order))

    def stepped(self, steps: Sequence[Expr]) -> Stored:
        axes = tuple(tuple((own, speed * step) for own, speed in axis) for axis, step in zip(self.axes, steps))
        return replace(self, axes=axes)


@dataclass(frozen=True)
class Deferred:
    """An array whose elements are computed where they are used. `element` may add statements to the present block.

    It `reads` these regions, takes about `cost` steps, and goes through `streams` arrays as large as itself.
    """

    dtype: DType
    shape: Shape
    element: Callable[[Indices], Expr]
    reads: frozenset[object] = frozenset()
    cost: int = 0
    streams: frozenset[Buffer] = frozenset()


Array: TypeAlias = Stored | Deferred


def derived(
    dtype: DType, shape: Sequence[Expr], element: Callable[[Indices], Expr], sources: Sequence[Array], cost: int = 1
) -> Deferred:
    reads = frozenset[object]().union(*[source.reads for source in sources])
    streams = [{each.buffer} if isinstance(each, Stored) else each.streams for each in sources]
    cost += sum(source.cost for source in sources if isinstance(source, Deferred))
    return Deferred(dtype, tuple(shape), element, reads, cost, frozenset[Buffer]().union(*streams))


def filled(shape: Sequence[Expr], number: Expr, dtype: DType | None = None) -> Deferred:
    return Deferred(number.dtype if dtype is None else dtype, tuple(shape), lambda _: number)


@dataclass(eq=False)
class Listed:
    """A list, laid out as `items` says. It was made `depth` blocks deep, or outside the kernel if that is -1.

    All its arrays are known to have `shape`, if that is set. `number` is the only one that a tape ever holds.
    """

    items: Items
    data: Stack
    extra: Stack
    depth: int
    is_touched: bool = False
    is_dense: bool = False  # Whether the arrays that it refers to are known to be.
    shape: Shape | None = None
    number: Scalar | None = None


@dataclass(frozen=True)
class Handle:
    """An object that stays in Python. `state` is the address of a random generator's bit generator."""

    key: Expr
    state: Expr | None = None


Lowered: TypeAlias = Scalar | Stored | Deferred | Listed | Handle


def list_type(value: Value) -> ListOf:
    if not isinstance(value.type, ListOf):
        raise Unsupported("something else where a list is expected")
    return value.type


def known_units(array: Value) -> tuple[int, ...]:
    """The axes of an array from another function that are known to have length 1."""
    return tuple(axis for axis, key in enumerate(array.known or ()) if type(key) is int and key == 1)
