"""Lists, the tapes among them. In a kernel each is two stacks, laid out as `stacks.Items` says.

A stack may move as it grows, so an array is copied out of any list but a tape.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ... import runtime
from ...ir.nodes import LIST, REPEAT, Op, Value, is_list, ndim
from ...loops.expressions import ADDRESS, INT, ONE, SINGLE, ZERO, DType, Expr, apply, cast, const
from ...loops.sizes import SMALL_BITS
from ...loops.statements import Bind, Buffer, Peek, Pop, Stack, dense_strides
from ..signals import Assumption, Unsupported
from ..stacks import Items
from .elementwise import as_type
from .subscripts import position
from .values import Handle, Listed, Lowered, Scalar, Shape, Stored, filled, known_units, list_type
from .writer import Writer, dtype_of, numeric, translates


def new_list(w: Writer, value: Value, tops: Sequence[Expr] = ()) -> Listed:
    """One from outside the kernel has `tops`."""
    name, (data, extra) = value.name or "items", tops or (ZERO, ZERO)
    stacks = w.stack(name, w.group(value), data), w.stack(f"{name}_extra", None, extra)
    w.values[value] = listed = Listed(Items(list_type(value)), *stacks, -1 if tops else w.code.depth)
    listed.extra.items.holds_addresses = listed.items.is_shared
    return listed


@translates(LIST)
def _literal(w: Writer, op: Op, *items: object) -> Listed:
    listed = new_list(w, op.result)
    for item in items:
        _append(w, op, op.result, item)
    return listed


@translates(REPEAT)
def _repeat(w: Writer, op: Op, item: object, count: object) -> Listed:
    if ndim(item):
        raise Unsupported("a list that repeats an array")
    listed = new_list(w, op.result)
    with w.code.loop(w.integer(count)):
        _append(w, op, op.result, item)
    return listed


@translates(runtime.zeros_like_each)
def _zeros_like_each(w: Writer, op: Op, source: object, dtype: object = None) -> Listed:
    listed = new_list(w, op.result)
    with w.code.loop(_count(w, w.listed(source))) as k:
        shape = _item(w, w.listed(source), k).shape
        w.fill(w.room(listed, "zeros", shape), filled(shape, ZERO))
    return listed


@translates(list.append)
def _append(w: Writer, op: Op, owner: Value, operand: object) -> None:
    listed, code = w.listed(owner), w.code
    items = listed.items
    if not items.ndim:
        number = _as_number(w, owner, operand)
        if items.is_tape and code.depth_of([number.expr, number.tag]) <= listed.depth:
            listed.number = number
            return
        code.store(w.push(listed.data, "top", items.dtype).place(()), number.expr)
        if items.is_tagged:
            code.store(w.push(listed.extra, "tag", INT).place(()), number.tag)
    elif items.is_shared:
        shared = w.stored(operand)
        listed.is_dense = w.is_dense(shared)
        listed.shape = shared.shape if code.depth_of(shared.shape) <= listed.depth else None
        w.describe(listed, shared.address, shared.shape + shared.strides)
    elif op not in w.placed:
        array = w.array(operand)
        if (array.dtype, len(array.shape)) != (items.dtype, items.ndim):
            raise Unsupported("a list of arrays of several types")
        w.fill(w.room(listed, "top", array.shape), array)


def _as_number(w: Writer, owner: Value, operand: object) -> Scalar:
    items = w.listed(owner).items
    number = w.scalar(operand) if items.classes else Scalar(w.handle(operand).key)
    tag = number.tag if items.is_tagged else const(items.only_tag)
    expr = as_type(w.code, number, list_type(owner).element) if items.classes else number.expr
    return Scalar(expr, tag, number.bits)


def _popped(w: Writer, stack: Stack, name: str, dtype: DType, shape: Sequence[Expr] = ()) -> Stored:
    w.code.add(Pop(buffer := Buffer(name, dtype, shape, origin=stack.items), stack))
    return Stored.of(buffer)


def _peeked(w: Writer, stack: Stack, offset: Expr, dtype: DType, shape: Sequence[Expr] = ()) -> Stored:
    w.code.add(Peek(buffer := Buffer("item", dtype, shape, origin=stack.items), stack, offset))
    return Stored.of(buffer)


def _described(w: Writer, listed: Listed, record: Stored) -> tuple[Expr, Shape]:
    """Where an array is, and its shape."""
    listed.is_touched = True
    words = [record.place([const(k)]) for k in range(1 + listed.items.ndim)]
    return w.code.load(words[0], "place"), listed.shape or tuple(w.code.load(word, "length", 0) for word in words[1:])


@translates(list.pop)
def _pop(w: Writer, op: Op, owner: Value) -> Lowered:
    listed, code, name = w.listed(owner), w.code, op.result.name or "item"
    items = listed.items
    if not items.is_tape:
        code.require(_count(w, listed) > 0)
    if not items.ndim:
        number = listed.number or _popped_number(w, listed, name)
        return number if items.classes else Handle(number.expr)
    if items.is_tape and listed.shape and not items.is_shared:
        return _popped(w, listed.data, name, items.dtype, listed.shape)
    record = _popped(w, listed.extra, "record", INT, [const(items.words)])
    place, shape = _described(w, listed, record)
    for axis in known_units(op.result):
        code.require_equal(shape[axis], ONE)
    shape = tuple(map(code.canonical, shape))
    if items.is_shared:
        strides = _shared_strides(w, listed, record, shape)
        return _shared(w, op, Buffer(name, items.dtype, shape, w.group(op.result), strides, is_alias=True), place)
    popped = _popped(w, listed.data, name, items.dtype, shape)
    return popped if items.is_tape else w.copy(popped, op.result)


def _popped_number(w: Writer, listed: Listed, name: str) -> Scalar:
    items = listed.items
    expr = w.code.load(_popped(w, listed.data, "top", items.dtype).place(()), name)
    return Scalar(expr, w.at(_popped(w, listed.extra, "tag", INT), ()) if items.is_tagged else const(items.only_tag))


def _shared_strides(w: Writer, listed: Listed, record: Stored, shape: Shape) -> list[Expr] | None:
    if listed.is_dense:
        return None
    strides = [w.code.load(record.place([const(k)]), "stride") for k in range(1 + len(shape), listed.items.words)]
    if listed.depth >= 0 or Assumption.DENSE_ITEMS not in w.assumed:
        return strides
    for length, own, usual in zip(shape, strides, dense_strides(shape)):
        w.code.assume((length <= 1) | own.equals(usual), Assumption.DENSE_ITEMS)
    return None


def _shared(w: Writer, op: Op, buffer: Buffer, place: Expr) -> Stored:
    w.code.add(Bind(buffer, cast(place, ADDRESS)))
    earlier = [each for each in op.block.ops[: op.block.ops.index(op)] if each.target is list.pop]
    others = [w.values.get(each.result) for each in earlier]
    w.assume_apart(array := Stored.of(buffer), [each for each in others if isinstance(each, Stored)])
    return array


def _count(w: Writer, listed: Listed) -> Expr:
    items = listed.items
    if items.is_tape:
        raise Unsupported("an item in the middle of a tape")
    stack, size = (listed.extra, 8 * items.words) if items.ndim else (listed.data, items.dtype.itemsize)
    return w.code.let("count", apply("floordiv", w.code.load(stack[()], "top"), const(size)))


def _item(w: Writer, listed: Listed, index: Expr) -> Stored:
    items = listed.items
    if not items.ndim:
        return _peeked(w, listed.data, index * items.dtype.itemsize, items.dtype)
    words = items.words
    offset, shape = _described(w, listed, _peeked(w, listed.extra, index * (8 * words), INT, [const(words)]))
    return _peeked(w, listed.data, offset, items.dtype, shape)


def _tag_of_item(w: Writer, listed: Listed, index: Expr) -> Stored:
    return _peeked(w, listed.extra, index * 8, INT)


@translates(len)
def _len(w: Writer, op: Op, owner: object) -> Scalar:
    if not ndim(owner) and not is_list(owner):
        raise Unsupported("the length of a number")
    return Scalar(w.array(owner).shape[0] if ndim(owner) else _count(w, w.listed(owner)), bits=SMALL_BITS)


def _gathering(w: Writer, op: Op, owner: Value) -> tuple[Listed, Expr, Shape]:
    """A list whose items go into an array, their number, and the shape of the first."""
    listed = w.listed(owner)
    if len(numeric(op.result).kinds) > 1 or (dtype_of(op) == SINGLE) != (listed.items.dtype == SINGLE):
        raise Unsupported("an array of numbers of several types")
    w.code.require((count := _count(w, listed)) > 0)
    return listed, count, _item(w, listed, ZERO).shape


def stacked(w: Writer, op: Op, owner: Value, axis: int = 0) -> Stored:
    listed, count, shape = _gathering(w, op, owner)
    result = w.allocate((*shape[:axis], count, *shape[axis:]), dtype_of(op), op.result)
    with w.code.loop(count) as k:
        w.code.require_shape((item := _item(w, listed, k)).shape, shape)
        w.fill(result.along(axis, k, ONE).with_axes([j for j in range(len(shape) + 1) if j != axis]), item)
    return result


def joined(w: Writer, op: Op, owner: Value, axis: int) -> Stored:
    (listed, count, shape), code = _gathering(w, op, owner), w.code
    if not shape:
        raise Unsupported("a join of numbers")
    end = code.cell("end", INT, ZERO)
    with code.loop(count) as k:
        code.store(end, _item(w, listed, k).shape[axis], "add", commutes=True)
    length = count * shape[axis] if listed.shape else code.load(end, "length", 0)
    result, start = (
        w.allocate((*shape[:axis], length, *shape[axis + 1 :]), dtype_of(op), op.result),
        code.cell("start", INT, ZERO),
    )
    with code.loop(count) as k:
        item = _item(w, listed, k)
        part = result.along(axis, code.load(start), item.shape[axis])
        code.require_shape(item.shape, part.shape)
        w.fill(part, item)
        code.store(start, item.shape[axis], "add")
    return result


def getitem(w: Writer, op: Op, owner: Value, index: object) -> Lowered:
    listed = w.listed(owner)
    item = _item(w, listed, at := position(w, w.integer(index), _count(w, listed)))
    if item.shape:
        return w.copy(item, op.result)
    items = listed.items
    return Scalar(w.at(item, ()), w.at(_tag_of_item(w, listed, at), ()) if items.is_tagged else const(items.only_tag))


def setitem(w: Writer, op: Op, owner: Value, index: object, operand: object, symbol: str) -> None:
    listed = w.listed(owner)
    item, items = _item(w, listed, at := position(w, w.integer(index), _count(w, listed))), listed.items
    if symbol and (item.shape or not set(items.classes.values()) <= {float, np.float64}):
        raise Unsupported("an update of an item of this type")
    if item.shape:
        array = w.array(operand)
        if (array.dtype, len(array.shape)) != (items.dtype, items.ndim):
            raise Unsupported("a list of arrays of several types")
        w.code.require_shape(item.shape, array.shape)
        w.fill(item, array)
        return
    number = _as_number(w, owner, operand)
    w.store(item, (), number.expr, symbol)
    if items.is_tagged:
        w.code.store(_tag_of_item(w, listed, at).place(()), number.tag, "or" if symbol else "")
