"""How a kernel holds numbers and arrays."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...ir.nodes import Value
from ...ir.types import Holder, Kind, Numeric
from ...optimize import Settings
from .code import constant, product, spelt, total

BOOL, INT, SINGLE, DOUBLE = map(np.dtype, (bool, np.int64, np.float32, np.float64))
SMALL_BITS = 48  # No length is larger, and so no useful index.

# An array's slot is its buffer's place in the frame, `-1 - k` for memory of the kth argument, or one of these.
STACK_SLOT, SHARED_SLOT = 0, 1
FRAME_REGION = 0

# Where a number may be of several kinds, a tag says which. The bits are chosen so that promotion is their union.
FLOATING, NUMPY, WIDE, NARROW = 1, 2, 4, 8
TAGS: dict[type, int] = {
    bool: 0,
    int: 0,
    float: FLOATING,
    np.bool_: NUMPY,
    np.int64: NUMPY | WIDE,
    np.float32: NUMPY | FLOATING,
    np.float64: NUMPY | WIDE | FLOATING,
} | dict.fromkeys((np.int8, np.int16, np.int32, np.uint8, np.uint16, np.uint32), NUMPY | WIDE | NARROW)


class Unsupported(Exception):
    """This stays in NumPy."""


def require_expected(error: Exception) -> None:
    """A fault in making a kernel costs only speed, but the tests must see it."""
    if Settings.verifying and not isinstance(error, (Unsupported, SyntaxError)):
        raise error


def class_of(kind: Kind) -> type:
    return type(kind.dtype.type(0).item()) if kind.holder is Holder.PYTHON else kind.dtype.type


def classes(kind: Any) -> dict[int, type]:
    """The classes that a number, or an array's elements, may have, by tag."""
    found = {class_of(each) for each in kind.kinds} if isinstance(kind, Numeric) else {object}
    if not found <= TAGS.keys() or (kind.may_be("b") and not kind.is_always("b")):
        raise Unsupported(f"a value of type {kind}")
    by_tag = {TAGS[cls]: cls for cls in found}
    if len(by_tag) < len(found) or (kind.ndim and len(found) > 1):
        raise Unsupported(f"a value of type {kind}")
    return by_tag


def widened(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """All integers are computed in 64 bits."""
    return INT if dtype.kind in "iu" else dtype


def storage(kind: Any) -> np.dtype[Any]:
    """A dtype that holds each of the values of a type."""
    dtypes = {widened(np.dtype(cls)) for cls in classes(kind).values()}
    return dtypes.pop() if len(dtypes) == 1 else DOUBLE


def known_units(array: Value) -> tuple[int, ...]:
    """The axes of an array from another function that are known to have length 1."""
    return tuple(axis for axis, key in enumerate(array.known or ()) if type(key) is int and key == 1)


def memory_name(dtype: np.dtype[Any]) -> str:
    return "np.uint8" if dtype == BOOL else f"np.{dtype.name}"


@dataclass(frozen=True)
class Scalar:
    """`text` is a name or a parenthesised expression. An integer is below `2 ** bits` in size.

    `counter` is set for a loop's index plus a constant: the loop, and that constant.
    """

    text: str
    dtype: np.dtype[Any]
    tag: str = "0"
    bits: int = 63
    counter: tuple[Any, int] | None = None
    value: Any = None

    def cast(self, dtype: np.dtype[Any]) -> str:
        if dtype == self.dtype:
            return self.text
        if self.value is not None and dtype != SINGLE and math.isfinite(self.value):
            return literal(dtype.type(self.value).item()).text
        if dtype == BOOL:
            return f"({self.text} != 0)"
        if dtype == INT and self.dtype.kind == "f":
            return f"nk.checked_int({self.text})"
        return f"np.{dtype.name}({self.text})"


def literal(value: Any) -> Scalar:
    if type(value) not in TAGS or (type(value) is int and value.bit_length() > 63):
        raise Unsupported(f"a constant of type {type(value).__name__}")
    dtype, tag = widened(np.dtype(type(value))), str(TAGS[type(value)])
    if dtype == INT:
        return Scalar(spelt(int(value)), dtype, tag, int(value).bit_length(), value=value)
    text = repr(bool(value) if dtype == BOOL else float(value)).replace("inf", "np.inf").replace("nan", "np.nan")
    text = f"np.float32({text})" if dtype == SINGLE else f"({text})" if text[0] == "-" else text
    return Scalar(text, dtype, tag, value=value)


Indices = Sequence[str]


@dataclass(frozen=True)
class Stored:
    """An array in memory. Strides count elements. `slot` tells at run time whose memory it is, and `group` now.

    A dense array is C-contiguous, so its last index alone can reach every element.
    """

    dtype: np.dtype[Any]
    shape: tuple[str, ...]
    pointer: str
    strides: tuple[str, ...]
    slot: str
    group: Any
    is_dense: bool

    def place(self, indices: Indices) -> str:
        return f"{self.pointer}[{total(*map(product, indices, self.strides))}]"

    def element(self, indices: Indices) -> Scalar:
        place = self.place(indices)
        if self.dtype == BOOL:
            return Scalar(f"({place} != 0)", BOOL)
        return Scalar(place if self.dtype == widened(self.dtype) else f"np.int64({place})", widened(self.dtype))

    @property
    def reads(self) -> tuple[tuple[Stored, bool], ...]:
        return ((self, True),)


@dataclass(frozen=True)
class Deferred:
    """An array whose elements are computed where they are used, which is how loops are fused.

    `reads` lists the memory that this takes, and whether each element is read at the very indices asked for.
    """

    dtype: np.dtype[Any]
    shape: tuple[str, ...]
    element: Callable[[Indices], Scalar]
    reads: tuple[tuple[Stored, bool], ...]
    is_dense: bool


Array = Stored | Deferred


def length_of(array: Array, axis: int) -> Scalar:
    return Scalar(array.shape[axis], INT, bits=SMALL_BITS, value=constant(array.shape[axis]))


def scattered(*arrays: Array) -> tuple[tuple[Stored, bool], ...]:
    return tuple((stored, False) for array in arrays for stored, _ in array.reads)
