"""How a kernel holds a number. Where it may be of several classes, a tag says which."""

from __future__ import annotations

import functools

import numpy as np

from ..ir.types import Holder, Kind, Numeric, Type
from ..loops.expressions import COMPLEX, DOUBLE, DType, Expr, const
from ..loops.statements import held_as
from .signals import Unsupported

# The bits are chosen so that promotion is their union.
FLOATING, NUMPY, WIDE, NARROW, IMAGINARY = 1, 2, 4, 8, 16
TAGS: dict[type, int] = {
    bool: 0,
    int: 0,
    float: FLOATING,
    complex: FLOATING | IMAGINARY,
    np.bool_: NUMPY,
    np.int64: NUMPY | WIDE,
    np.float32: NUMPY | FLOATING,
    np.float64: NUMPY | WIDE | FLOATING,
    np.complex128: NUMPY | WIDE | FLOATING | IMAGINARY,
} | dict.fromkeys((np.int8, np.int16, np.int32, np.uint8, np.uint16, np.uint32), NUMPY | WIDE | NARROW)


def class_of(kind: Kind) -> type:
    return type(kind.dtype.type(0).item()) if kind.holder is Holder.PYTHON else kind.dtype.type


def classes(kind: Type | None) -> dict[int, type]:
    """The classes that a number, or an array's elements, may have, by tag."""
    if not isinstance(kind, Numeric) or not (found := _classes(kind)):
        raise Unsupported(f"a value of type {kind}")
    return found


@functools.cache
def _classes(kind: Numeric) -> dict[int, type]:
    found = {class_of(each) for each in kind.kinds}
    if not found <= TAGS.keys() or (kind.may_be("b") and not kind.is_always("b")):
        return {}
    by_tag = {TAGS[cls]: cls for cls in sorted(found, key=TAGS.__getitem__)}
    is_ambiguous = len(by_tag) < len(found) or (kind.ndim and len(found) > 1)
    return {} if is_ambiguous or (np.float32 in found and kind.may_be("c")) else by_tag


def only_tag(kind: Type | None) -> Expr:
    tag, *others = classes(kind)
    if others:
        raise Unsupported(f"a result of type {kind}")
    return const(tag)


def storage(kind: Type | None) -> DType:
    """A dtype that holds each of the values of a type."""
    dtypes = {held_as(np.dtype(cls)) for cls in classes(kind).values()}
    return dtypes.pop() if len(dtypes) == 1 else COMPLEX if COMPLEX in dtypes else DOUBLE
