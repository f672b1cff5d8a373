"""The variables that a loop or a branch assigns. Each becomes some cells."""

from __future__ import annotations

from dataclasses import dataclass

from ...ir.nodes import Value
from ...loops.expressions import ADDRESS, INT, Expr
from ...loops.statements import Bind, Buffer, Place
from ..signals import Assumption, Unsupported
from ..tags import classes, only_tag, storage
from .elementwise import as_type
from .values import Lowered, Scalar, Shape, Stored
from .writer import Writer, numeric


class NotDense(Exception):
    """A variable has been taken to hold dense arrays, and is given another."""


class Number:
    def __init__(self, w: Writer, value: Value) -> None:
        self.w, self.value, self.name = w, value, value.name or "t"
        self.cell = w.code.cell(self.name, storage(value.type))
        self.tag = w.code.cell(f"{self.name}_tag", INT) if len(classes(value.type)) > 1 else None

    def prepared(self, source: object) -> Lowered:
        return self.w.scalar(source)

    def assign(self, number: Lowered) -> None:
        assert isinstance(number, Scalar)
        self.w.code.store(self.cell, as_type(self.w.code, number, self.value.type))
        if self.tag:
            self.w.code.store(self.tag, number.tag)

    def read(self) -> Lowered:
        code = self.w.code
        tag = code.load(self.tag, f"{self.name}_tag") if self.tag else only_tag(self.value.type)
        return Scalar(code.load(self.cell, self.name), tag)


class Reference:
    """Holds the address of an array. It has cells for the lengths that its `shape` leaves open, and for strides."""

    def __init__(self, w: Writer, value: Value, shape: tuple[Expr | None, ...], is_dense: bool) -> None:
        self.w, self.value, self.name = w, value, value.name or "t"
        self.address = w.code.cell(f"{self.name}_at", ADDRESS)
        self.lengths = [length or w.code.cell(f"{self.name}_length", INT) for length in shape]
        self.strides = None if is_dense else [w.code.cell(f"{self.name}_stride", INT) for _ in shape]

    def prepared(self, source: object) -> Lowered:
        return self.w.stored(source)

    def assign(self, array: Lowered) -> None:
        assert isinstance(array, Stored)
        code = self.w.code
        if array.dtype != numeric(self.value).dtype:
            raise Unsupported("an array whose dtype depends on the path taken")
        if self.strides is None and not self.w.is_dense(array):
            raise NotDense(self.value)
        code.store(self.address, array.address)
        for own, length in zip([*self.lengths, *(self.strides or ())], array.shape + array.strides):
            if isinstance(own, Place):
                code.store(own, length)
            else:
                code.require_equal(own, length, Assumption.SHAPES)

    def read(self) -> Lowered:
        code = self.w.code
        shape = [code.load(each, each.buffer.name, 0) if isinstance(each, Place) else each for each in self.lengths]
        strides = [code.load(each, each.buffer.name) for each in self.strides] if self.strides else None
        group = self.w.group(self.value)
        buffer = Buffer(self.name, numeric(self.value).dtype, shape, group, strides, is_alias=True)
        code.add(Bind(buffer, code.load(self.address, f"{self.name}_at")))
        return Stored.of(buffer)


@dataclass
class Copy:
    """Holds a small array's own elements, which can then stay in registers. Nobody can tell it from the original."""

    w: Writer
    array: Stored

    def prepared(self, source: object) -> Lowered:
        array = self.w.array(source)
        if array.dtype != self.array.dtype:
            raise Unsupported("an array whose dtype depends on the path taken")
        self.w.code.require_shape(array.shape, self.array.shape, Assumption.SHAPES)
        return self.w.copy(array)

    def assign(self, array: Lowered) -> None:
        assert isinstance(array, Stored)
        self.w.fill(self.array, array)

    def read(self) -> Lowered:
        return self.array


Variable = Number | Reference | Copy


def shape_in_common(w: Writer, shapes: list[Shape]) -> tuple[Expr | None, ...]:
    """The lengths that the arms of a branch agree on, and that are defined outside it."""
    depth = w.code.depth
    return tuple(n if {n} == set(others) and w.code.depth_of([n]) <= depth else None for n, *others in zip(*shapes))
