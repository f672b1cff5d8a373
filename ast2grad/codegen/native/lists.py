"""Lists, the tapes among them. In a kernel each is a stack, laid out as `memory.Items` says.

A stack may move as it grows, so an array is copied out of any list but a tape. To be found by its place, it must have
the shape of all the others.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ... import runtime
from ...ir.nodes import LIST, REPEAT, Op, is_list, ndim
from .code import total
from .elementwise import as_type
from .memory import Items
from .values import (
    INT,
    SHARED_SLOT,
    SINGLE,
    SMALL_BITS,
    STACK_SLOT,
    Array,
    Deferred,
    Scalar,
    Stored,
    Unsupported,
    known_units,
    length_of,
    literal,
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


def _new(w: Writer, op: Op) -> Listed:
    w.local_stacks.append(word := w.take_words(3))
    w.buffers[word] = None
    if w.loops:
        w.code.line(f"frame[{word + 2}] = 0")
    w.values[op.result] = listed = Listed(w.code.assign(op.result.name, str(word)), Items(op.result.type))
    return listed


def _appending(op: Op) -> Op:
    """What stands for each append that makes up a new list."""
    return Op(list.append, (op.result,), block=op.block)


@translates(LIST)
def _literal(w: Writer, op: Op, *items: Any) -> Listed:
    listed = _new(w, op)
    for item in items:
        _append(w, _appending(op), op.result, item)
    return listed


@translates(REPEAT)
def _repeat(w: Writer, op: Op, item: Any, count: Any) -> Listed:
    listed = _new(w, op)
    fields = _fields(w, op.result, item)
    with w.over([w.integer(count)]):
        for field in fields:
            w.code.line(f"{_top_field(w, _appending(op), listed.items.dtype)} = {field}")
    return listed


@translates(runtime.zeros_like_each)
def _zeros_like_each(w: Writer, op: Op, source: Any) -> Listed:
    listed, count = _new(w, op), _len(w, op, source).text
    with w.code.block(f"if {count}"):
        shape, dtype = _item_shape(w, source), listed.items.dtype
        with w.over([count]):
            w.fill(w.on_stack(_appending(op), shape, dtype), Deferred(dtype, shape, lambda _: literal(0), (), True))
    return listed


@translates(list.append)
def _append(w: Writer, op: Op, owner: Any, operand: Any) -> None:
    name, items = w.get(owner)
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
        array = _as_item(w, owner, operand)
        if needs_one_shape(w, owner):
            with w.code.block(f"if frame[{name} + 2]"):
                _require_shape(w, _item_shape(w, owner), array.shape)
        w.fill(w.on_stack(op, array.shape, items.dtype), array)


def _as_item(w: Writer, owner: Any, operand: Any) -> Array:
    array, items = w.array(operand), w.get(owner).items
    if (array.dtype, len(array.shape)) != (items.dtype, items.ndim):
        raise Unsupported("a list of arrays of several types")
    return array


def _require_shape(w: Writer, shape: Sequence[str], other: Sequence[str]) -> None:
    for own, length in zip(shape, other):
        w.require_equal(own, length)


def needs_one_shape(w: Writer, owner: Any) -> bool:
    pushing = (list.append, list.pop)
    is_indexed = any(isinstance(user, Op) and user.target not in pushing for user in w.users[owner])
    return is_indexed and bool(w.get(owner).items.ndim)


def require_one_shape(w: Writer, owner: Any) -> None:
    """Going down from the top, each item that has the top one's shape shows that another ends where it starts."""
    end = w.code.assign("end", f"frame[{w.get(owner).name} + 2]")
    with w.code.block(f"if {end}"):
        shape = _item_shape(w, owner)
        size = _item_size(w, owner, shape)
        with w.code.block(f"while {end} > 0"):
            _require_shape(w, shape, _item_shape(w, owner, end))
            w.code.line(f"{end} -= {size}")


def _item_shape(w: Writer, owner: Any, end: str = "") -> tuple[str, ...]:
    """That of the item which ends `end` bytes up the stack, or of the top one. A number has none."""
    name, items = w.get(owner)
    if items.is_shared:
        raise Unsupported("an item in the middle of a tape")
    words = w.pointer(f"frame[{name}] + {end or f'frame[{name} + 2]'}", INT, w.group(owner))
    return tuple(w.code.assign("length", f"{words}[{axis}]") for axis in range(-items.ndim, 0))


def _item_size(w: Writer, owner: Any, shape: Sequence[str]) -> str:
    items = w.get(owner).items
    return (
        w.code.let("size", total(w.padded_size(shape, items.dtype), str(8 * len(shape)))) if shape else str(items.size)
    )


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
    group = group if owner.type.is_tape else w.group(owner)
    pointer = w.code.assign(op.result.name, w.pointer(address, items.dtype, group))
    popped = w.dense_array(pointer, shape, items.dtype, slot, group)
    return popped if owner.type.is_tape else w.copy(popped, op.result)


def _item(w: Writer, owner: Any, index: str) -> Stored:
    """An array in a list, or a number's fields."""
    name, items = w.get(owner)
    if items.dtype.kind == "b" and not items.ndim:
        raise Unsupported("an item of a list of truth values")
    if items.ndim:
        w.code.line(f"nk.require(frame[{name} + 2] > 0)")
    shape = _item_shape(w, owner)
    address = f"nk.item(frame, {name}, {index}, {_item_size(w, owner, shape)})"
    pointer = w.code.assign("item", w.pointer(address, items.dtype, w.group(owner)))
    return w.dense_array(pointer, shape, items.dtype, STACK_SLOT, w.group(owner))


@translates(len)
def _len(w: Writer, op: Op, owner: Any) -> Scalar:
    if ndim(owner):
        return length_of(w.array(owner), 0)
    if not is_list(owner):
        raise Unsupported("the length of a number")
    top, count = f"frame[{w.get(owner).name} + 2]", w.code.assign("count", "0")
    with w.code.block(f"if {top}"):
        w.code.line(f"{count} = {top} // {_item_size(w, owner, _item_shape(w, owner))}")
    return Scalar(w.code.assign("length", count), INT, bits=SMALL_BITS)


def stacked(w: Writer, op: Op, owner: Any) -> Stored:
    """All the items where they lie, along a new first axis."""
    count, first, items = _len(w, op, owner).text, _item(w, owner, "0"), w.get(owner).items
    if len(op.result.type.kinds) > 1 or (op.result.type.dtype == SINGLE) != (items.dtype == SINGLE):
        raise Unsupported("an array of numbers of several types")
    stride = w.code.let("stride", f"({_item_size(w, owner, first.shape)} // {items.dtype.itemsize})")
    return replace(first, shape=(count, *first.shape), strides=(stride, *first.strides), is_dense=False)


def as_array(w: Writer, op: Op, owner: Any) -> Stored:
    return w.copy(stacked(w, op, owner), op.result, op.result.type.dtype)


def getitem(w: Writer, op: Op, owner: Any, index: Any) -> Any:
    item = _item(w, owner, w.integer(index))
    if item.shape:
        return w.copy(item, op.result)
    return _number(w, op, w.get(owner).items, f"{item.pointer}[0]", f"{item.pointer}[1]")


def setitem(w: Writer, op: Op, owner: Any, index: Any, operand: Any, symbol: str) -> None:
    item, items = _item(w, owner, w.integer(index)), w.get(owner).items
    is_plain = items.dtype.kind == "f" and len({tag & 1 for tag in items.classes}) == 1 and 3 not in items.classes
    if symbol and (item.shape or not is_plain):
        raise Unsupported("an update of an item of this type")
    if item.shape:
        array = _as_item(w, owner, operand)
        _require_shape(w, item.shape, array.shape)
        w.fill(item, array)
        return
    fields, place = _fields(w, owner, operand), item.pointer
    w.code.line(f"{place}[0] {symbol}= {fields[0]}")
    if items.is_tagged:
        w.code.line(f"{place}[1] = {f'np.int64({place}[1]) | {w.get(operand).tag}' if symbol else fields[1]}")
