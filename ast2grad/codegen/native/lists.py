"""Lists, the tapes among them. In a kernel each is a stack, laid out as `memory.Items` says."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ...ir.nodes import LIST, Op, is_list, ndim
from .elementwise import as_type
from .memory import Items
from .values import (
    INT,
    SHARED_SLOT,
    SMALL_BITS,
    STACK_SLOT,
    Scalar,
    Unsupported,
    known_units,
    length_of,
    storage,
)
from .writer import Writer, translates


class Listed(NamedTuple):
    name: str
    items: Items


def _fields(w: Writer, owner: Any, operand: Any) -> list[str]:
    number, items = w.scalar(operand), w.get(owner).items
    value = Scalar(as_type(number, owner.type.element), storage(owner.type.element))
    return [field.cast(items.dtype) for field in (value, Scalar(number.tag, INT))[: 1 + items.is_tagged]]


def _number(w: Writer, op: Op, items: Items, text: str, tag: str) -> Scalar:
    tag = w.code.assign("tag", f"np.int64({tag})") if items.is_tagged else str(*items.classes)
    return Scalar(w.code.assign(op.results[0].name, text), items.dtype, tag)


def _top_field(w: Writer, op: Op, dtype: np.dtype[Any]) -> str:
    return f"{w.on_top(op, str(dtype.itemsize), dtype)}[0]"


def _top_number(w: Writer, op: Op, items: Items) -> str:
    place = not items.is_tagged and w.reserved(op, "1", items.dtype)
    return "{}[{}]".format(*place) if place else _top_field(w, op, items.dtype)


@translates(LIST)
def _new_list(w: Writer, op: Op) -> Listed:
    w.local_stacks.append(word := w.take_words(3))
    w.buffers[word] = None
    if w.loops:
        w.code.line(f"frame[{word + 2}] = 0")
    return Listed(w.code.assign(op.result.name, str(word)), Items(op.result.type))


@translates(list.append)
def _append(w: Writer, op: Op, owner: Any, operand: Any) -> None:
    items = w.get(owner).items
    if not items.ndim:
        for field in _fields(w, owner, operand):
            w.code.line(f"{_top_number(w, op, items)} = {field}")
    elif items.is_shared:
        shared = w.stored(operand)
        if not shared.is_dense:
            raise Unsupported("a strided array that is written to after it is saved")
        for field in (f"nk.address({shared.pointer})", *shared.shape):
            w.code.line(f"{_top_field(w, op, INT)} = {field}")
    elif op not in w.placed:
        array = w.array(operand)
        w.fill(w.on_stack(op, array.shape, items.dtype), array)


@translates(list.pop)
def _pop(w: Writer, op: Op, owner: Any) -> Any:
    items, group = w.get(owner).items, w.group(op.result)
    if not items.ndim:
        text = _top_number(w, op, items)
        return _number(w, op, items, f"({text} != 0)" if items.dtype.kind == "b" else text, text)
    if fixed := w.tapes.get(owner):
        pointer = w.code.assign(op.result.name, w.in_fixed_place(op, fixed, items.dtype))
        return w.dense_array(pointer, fixed, items.dtype, STACK_SLOT, group)
    shape = [w.code.assign("length", _top_field(w, op, INT)) for _ in range(items.ndim)][::-1]
    for axis in known_units(op.result):
        w.require_equal(shape[axis], "1")
        shape[axis] = "1"
    address = f"nk.retract(frame, {w.get(owner).name}, {w.padded_size(shape, items.dtype)})"
    address, slot = (_top_field(w, op, INT), SHARED_SLOT) if items.is_shared else (address, STACK_SLOT)
    pointer = w.code.assign(op.result.name, w.pointer(address, items.dtype, group))
    return w.dense_array(pointer, shape, items.dtype, slot, group)


def _numbers(w: Writer, owner: Any) -> Listed:
    listed: Listed = w.get(owner)
    if not is_list(owner) or listed.items.ndim or listed.items.dtype.kind == "b":
        raise Unsupported("the length or an item of anything but a list of numbers")
    return listed


def _item(w: Writer, owner: Any, index: Any) -> str:
    name, items = _numbers(w, owner)
    address = f"nk.item(frame, {name}, {w.integer(index)}, {items.size})"
    return w.code.assign("item", w.pointer(address, items.dtype, w.group(owner)))


@translates(len)
def _len(w: Writer, op: Op, owner: Any) -> Scalar:
    if ndim(owner):
        return length_of(w.array(owner), 0)
    name, items = _numbers(w, owner)
    return Scalar(w.code.assign("length", f"frame[{name} + 2] // {items.size}"), INT, bits=SMALL_BITS)


def getitem(w: Writer, op: Op, owner: Any, index: Any) -> Scalar:
    item = _item(w, owner, index)
    return _number(w, op, w.get(owner).items, f"{item}[0]", f"{item}[1]")


def setitem(w: Writer, op: Op, owner: Any, index: Any, operand: Any, symbol: str) -> None:
    item, items = _item(w, owner, index), w.get(owner).items
    fields = _fields(w, owner, operand)
    if symbol and (items.dtype.kind != "f" or len({tag & 1 for tag in items.classes}) > 1 or 3 in items.classes):
        raise Unsupported("an update of an item of this type")
    w.code.line(f"{item}[0] {symbol}= {fields[0]}")
    if items.is_tagged:
        w.code.line(f"{item}[1] = {f'np.int64({item}[1]) | {w.get(operand).tag}' if symbol else fields[1]}")
