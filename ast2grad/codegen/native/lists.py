"""Lists, the tapes among them. In a kernel each is a stack, laid out as `memory.Items` says."""

from __future__ import annotations

from typing import Any, NamedTuple

from ...ir.nodes import Op, is_list, ndim
from .elementwise import as_type
from .memory import Items
from .values import (
    INT,
    SHARED_SLOT,
    SMALL_BITS,
    STACK_SLOT,
    Scalar,
    Stored,
    Unsupported,
    known_units,
    memory_name,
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


def _reserved(w: Writer, op: Op, owner: Any) -> str | None:
    """Where this pass's number goes, if the loop can take the room for all its passes beforehand."""
    (name, items), loop = w.get(owner), w.loops[-1] if w.loops else None
    if not (loop and loop.index and op.block.parent is loop.op and owner.type.is_tape) or items.ndim or items.is_tagged:
        return None
    move, room = "extend" if op.target is list.append else "retract", w.code.name(f"{name}_part")
    size = f"max({loop.stop} - {loop.start}, 0) * {items.size}"
    loop.before.append(f"{room} = nk.pointer(nk.{move}(frame, {name}, {size}), {memory_name(items.dtype)})")
    if loop.is_descending == (op.target is list.append):
        return f"{room}[{loop.stop} - 1 - {loop.index}]"
    return f"{room}[{loop.index}]" if loop.start == "0" else f"{room}[{loop.index} - {loop.start}]"


@translates(list.append)
def _append(w: Writer, op: Op, owner: Any, operand: Any) -> None:
    name, items = w.get(owner)
    if place := _reserved(w, op, owner):
        w.code.line(f"{place} = {_fields(w, owner, operand)[0]}")
        return
    if not items.ndim:
        fields = _fields(w, owner, operand)
    elif items.is_shared:
        shared = w.stored(operand)
        if not shared.is_dense:
            raise Unsupported("a strided array that is written to after it is saved")
        fields = [f"nk.address({shared.pointer})", *shared.shape]
    else:
        array, fields = w.array(operand), []
        if op not in w.placed:
            w.fill(w.on_stack(owner, array.shape, items.dtype), array)
    for field in fields:
        w.code.line(f"nk.push(frame, {name}, {field})")


@translates(list.pop)
def _pop(w: Writer, op: Op, owner: Any) -> Any:
    name, items = w.get(owner)
    if place := _reserved(w, op, owner):
        return _number(w, op, items, f"({place} != 0)" if items.dtype.kind == "b" else place, "")
    if not items.ndim:
        text = f"nk.pop(frame, {name}, np.{items.dtype.type.__name__.replace('bool', 'bool_')})"
        return _number(w, op, items, text, text)
    shape = [w.code.assign("length", f"nk.pop(frame, {name}, np.int64)") for _ in range(items.ndim)][::-1]
    for axis in known_units(op.result):
        w.require_equal(shape[axis], "1")
        shape[axis] = "1"
    address = f"nk.retract(frame, {name}, {w.padded_size(shape, items.dtype)})"
    address, slot = (f"nk.pop(frame, {name}, np.int64)", SHARED_SLOT) if items.is_shared else (address, STACK_SLOT)
    pointer = w.code.assign(op.result.name, f"nk.pointer({address}, {memory_name(items.dtype)})")
    return Stored(items.dtype, tuple(shape), pointer, w.dense_strides(shape), str(slot), w.group(op.result), True)


def _numbers(w: Writer, owner: Any) -> Listed:
    listed: Listed = w.get(owner)
    if not is_list(owner) or listed.items.ndim or listed.items.dtype.kind == "b":
        raise Unsupported("the length or an item of anything but a list of numbers")
    return listed


def _item(w: Writer, owner: Any, index: Any) -> str:
    name, items = _numbers(w, owner)
    address = f"nk.item(frame, {name}, {w.integer(index)}, {items.size})"
    return w.code.assign("item", f"nk.pointer({address}, {memory_name(items.dtype)})")


@translates(len)
def _len(w: Writer, op: Op, owner: Any) -> Scalar:
    if ndim(owner):
        return Scalar(w.array(owner).shape[0], INT, bits=SMALL_BITS)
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
