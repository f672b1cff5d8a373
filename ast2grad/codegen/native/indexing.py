"""Subscripts, read and written. A view costs only arithmetic on its pointer, lengths and strides."""

from __future__ import annotations

import operator
from dataclasses import replace
from typing import Any

from ...ir import inference
from ...ir.inference import expanded
from ...ir.nodes import ADD_AT, ADD_TO, DIM, IF, SUBTRACT_FROM, Op, is_list, is_numeric, ndim, type_of
from . import lists
from .code import constant, product, spelt, total
from .elementwise import broadcast, mapped, spread
from .signals import Assumption
from .values import (
    INT,
    SINGLE,
    SMALL_BITS,
    TAGS,
    Array,
    Deferred,
    Indices,
    Scalar,
    Stored,
    Unsupported,
    scattered,
)
from .writer import Writer, translates

_SYMBOLS = {operator.setitem: "", ADD_TO: "+", SUBTRACT_FROM: "-", ADD_AT: "+"}


@translates(DIM)
def _dim(w: Writer, op: Op, array: Any, axis: int) -> Scalar:
    length = w.array(array).shape[axis]
    return Scalar(length, INT, bits=SMALL_BITS, value=constant(length))


def _position(w: Writer, op: Op, operand: Any, length: str) -> str:
    """A subscript that is known to be in bounds. That of a loop's index is checked once, before the loop."""
    number, size = w.scalar(operand), constant(length)
    if number.value is not None and size is not None and -size <= number.value < size:
        return str(number.value % size)
    if number.counter and Assumption.RANGES in w.assumed:
        loop, offset = number.counter
        around = list(op.block.enclosing())
        is_certain = all(each.target is not IF for each in around[: around.index(loop.op)])
        first = constant(loop.start)
        if is_certain and w.code.ages.get(length, -1) < loop.age and (first is None or first + offset >= 0):
            fits = f"{total(loop.stop, spelt(offset))} <= {length}"
            fits = f"({fits}) & ({total(loop.start, spelt(offset))} >= 0)" if first is None else fits
            if (check := f"nk.assume_in_range(({loop.start} >= {loop.stop}) | ({fits}))") not in loop.before:
                loop.before.append(check)
            return number.text
    return w.code.let("at", f"nk.index({number.text}, {length})")


def _slice(w: Writer, part: slice, length: str) -> tuple[str, str, str]:
    """The first place, the count and the step."""
    start, stop, step = (None if x is None else w.integer(x) for x in (part.start, part.stop, part.step))
    step, let = step or "1", w.code.let
    first, last, stride, size = constant(start or "0"), constant(stop or "0"), constant(step), constant(length)
    if None not in (first, last, size) and stride:
        places = range(size or 0)[first if start else None : last if stop else None : stride]
        return str(max(places.start, 0)), str(len(places)), step
    if stride == 1 and first is not None and last is not None and first >= 0 and (stop is None or last < 0):
        return str(first), let("length", f"max({length} - {first - last}, 0)") if first - last else length, step
    if not stride:
        raise Unsupported("a slice whose step is not a constant")
    lowest, ends = ("0", ("0", length)) if stride > 0 else ("(-1)", (f"({length} - 1)", "(-1)"))
    begin, end = (let("at", f"nk.bound({x}, {length}, {lowest})" if x else own) for x, own in zip((start, stop), ends))
    return (
        begin,
        let("length", f"max({end} - {begin}, 0)" if stride == 1 else f"nk.count({begin}, {end}, {step})"),
        step,
    )


def _view(w: Writer, op: Op, array: Stored, index: Any) -> tuple[Stored, list[str]]:
    """The part that a basic index selects, and where in `array` it starts."""
    axes = iter(zip(array.shape, array.strides))
    starts, shape, strides = [], list[str](), []
    is_dense = array.is_dense
    for part in expanded(index, len(array.shape)):
        if part is None:
            shape.append("1")
            strides.append("1")
            continue
        length, stride = next(axes)
        is_leading = all(n == "1" for n in shape)
        if type(part) is slice:
            start, count, step = _slice(w, part, length)
            is_dense &= step == "1" and (is_leading or count == length)
            shape.append(count)
            strides.append(w.code.let("stride", product(stride, step)))
        else:
            start = _position(w, op, part, length)
            is_dense &= is_leading
        starts.append(start)
    view = replace(array, shape=tuple(shape), strides=tuple(strides), is_dense=is_dense or strides == ["1"])
    if shape and (offset := total(*map(product, starts, array.strides))) != "0":
        hint = (op.results and op.result.name) or f"{array.pointer}_part"
        view = replace(view, pointer=w.code.let(hint, f"nk.shift({array.pointer}, {offset})"))
    return view, starts


def _gathered(w: Writer, array: Stored, index: Any) -> tuple[tuple[str, ...], list[Array], Any]:
    """For integer arrays on the leading axes: the shape selected, those arrays, and the indices each element has."""
    parts = list(index if type(index) is tuple else (index,))
    while parts and (parts[-1] is ... or (type(parts[-1]) is slice and parts[-1] == slice(None))):
        parts.pop()
    if not all(is_numeric(part) and type_of(part).is_always("iu") for part in parts) or not any(map(ndim, parts)):
        raise Unsupported("this kind of subscript")
    shape, places = broadcast(w, parts)
    rest = array.shape[len(parts) :]
    w.code.require(f"{product(*shape, *rest)} > 0")  # Subscripts that select nothing would go unchecked.

    def indices_of(indices: Indices) -> list[str]:
        leading = [f"nk.index({x.element(indices[: len(shape)]).text}, {n})" for x, n in zip(places, array.shape)]
        return [*leading, *indices[len(shape) :]]

    return (*shape, *rest), places, indices_of


@translates(operator.getitem)
def _getitem(w: Writer, op: Op, owner: Any, index: Any) -> Any:
    if is_list(owner):
        return lists.getitem(w, op, owner, index)
    if not ndim(owner) and is_numeric(owner) and index in ((), ...):
        return w.get(owner)
    array = w.stored(owner)
    if not inference.is_basic(index):
        shape, places, indices_of = _gathered(w, array, index)
        gather = Deferred(
            array.dtype, shape, lambda at: array.element(indices_of(at)), scattered(array, *places), False
        )
        return w.copy(gather, op.result)  # At once, so that every subscript is checked.
    view, starts = _view(w, op, array, index)
    if view.shape:
        return view
    number = array.element(starts)
    name = w.code.assign(op.result.name or f"{array.pointer}_item", number.text)
    return Scalar(name, number.dtype, str(TAGS[array.dtype.type]), min(8 * array.dtype.itemsize, 63))


@translates(*_SYMBOLS)
def _write(w: Writer, op: Op, owner: Any, index: Any, operand: Any) -> None:
    if is_list(owner):
        return lists.setitem(w, op, owner, index, operand, _SYMBOLS[op.target])
    array, symbol = w.stored(owner), _SYMBOLS[op.target]
    w.settle(op, array.group)

    def prepared(source: Array, target: Stored | None) -> Array:
        """A source that reads what is being written is computed first, unless each element reads only its own."""
        own = target and (target.pointer, target.strides, True)
        if any(s.group is array.group and (s.pointer, s.strides, is_aligned) != own for s, is_aligned in source.reads):
            return w.copy(source)
        if array.dtype == SINGLE and type_of(operand).is_python:  # Python's numbers give way.
            return mapped(SINGLE, source.shape, [source], lambda x: Scalar(x.cast(SINGLE), SINGLE))
        return source

    if not inference.is_basic(index):
        shape, places, indices_of = _gathered(w, array, index)
        if op.target in (ADD_TO, SUBTRACT_FROM) or any(s.group is array.group for s, _ in scattered(*places)):
            raise Unsupported("this write through an array of subscripts")
        source = prepared(spread(w, operand, shape), None)
        with w.over(shape) as indices:
            w.store(array, [w.code.assign("at", at) for at in indices_of(indices)], source.element(indices), symbol)
        return None
    view, starts = _view(w, op, array, index)
    if view.shape:
        w.fill(view, prepared(spread(w, operand, view.shape), view), symbol)
    elif ndim(operand):
        raise Unsupported("an array stored as an element")
    else:
        w.store(array, starts, prepared(w.array(operand), None).element(()), symbol)
    return None
