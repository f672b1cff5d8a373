"""Subscripts, read and written. A view costs only arithmetic on its pointer, lengths and strides."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from ... import runtime
from ...ir import inference
from ...ir.inference import expanded
from ...ir.nodes import ADD_AT, ADD_TO, DIM, IF, SUBTRACT_FROM, Op, Value, is_list, is_numeric, ndim, type_of
from . import lists
from .code import constant, moved, product, total
from .elementwise import mapped, spread
from .shapes import lengths
from .signals import Assumption
from .sweeps import margins_of
from .values import (
    BOOL,
    INT,
    SINGLE,
    TAGS,
    Array,
    Deferred,
    Indices,
    Scalar,
    Stored,
    Unsupported,
    length_of,
    scattered,
)
from .writer import Writer, translates

_SYMBOLS = {operator.setitem: "", ADD_TO: "+", SUBTRACT_FROM: "-", ADD_AT: "+"}


@translates(DIM)
def _dim(w: Writer, op: Op, array: Any, axis: int) -> Scalar:
    return length_of(w.array(array), axis)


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
            fits = f"{moved(loop.stop, offset)} <= {length}"
            fits = f"({fits}) & ({moved(loop.start, offset)} >= 0)" if first is None else fits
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
    if not stride:  # Its sign would decide what the ends mean.
        w.code.require(f"{step} > 0")
    lowest, ends = ("0", ("0", length)) if (stride or 1) > 0 else ("(-1)", (f"({length} - 1)", "(-1)"))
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
    if (margins := margins_of(expanded(index, len(array.shape)))) and view != array:
        whole, outer = w.inset(array)
        w.insets[view] = whole, tuple((a + c, b + d) for (a, b), (c, d) in zip(outer, margins))
    return view, starts


def _nonzero(w: Writer, mask: Array, shape: Sequence[str]) -> list[Array]:
    """The subscripts at which a mask is true, an array for each of its axes."""
    for own, length in zip(mask.shape, shape):
        w.require_equal(own, length)
    places, count = [w.allocate([w.size(mask.shape)], INT) for _ in mask.shape], w.code.assign("count", "0")
    with w.over(mask.shape) as indices, w.code.block(f"if {mask.element(indices).text}"):
        for place, at in zip(places, indices):
            w.store(place, [count], Scalar(at, INT))
        w.code.line(f"{count} += 1")
    length = w.code.assign("length", count)
    return [replace(place, shape=(length,)) for place in places]


class _Selection(NamedTuple):
    """What a subscript with arrays in it selects: the element at `indices` is `view`'s at `source(indices)`."""

    view: Stored
    shape: tuple[str, ...]
    places: list[Array]
    source: Callable[[Indices], list[str]]


def _selection(w: Writer, op: Op, array: Stored, index: Any) -> _Selection:
    parts = index if type(index) is tuple else (index,)
    chosen = [k for k, part in enumerate(parts) if not (part is None or part is ... or type(part) is slice)]
    widths = {k: ndim(parts[k]) if is_numeric(parts[k]) and type_of(parts[k]).may_be("b") else 1 for k in chosen}
    if not all(widths.values()) or not all(is_numeric(parts[k]) and type_of(parts[k]).is_always("biu") for k in chosen):
        raise Unsupported("this kind of subscript")
    basic = [each for k, part in enumerate(parts) for each in ([slice(None)] * widths[k] if k in widths else [part])]
    view, _ = _view(w, op, array, tuple(basic))
    axes, places, axis = list[int](), list[Array](), 0
    for k, part in enumerate(parts):
        if k in widths:
            axes += range(axis, axis + widths[k])
            given = w.stored(part) if ndim(part) else w.array(part)
            places += _nonzero(w, given, view.shape[axis:]) if given.dtype == BOOL else [given]
            if not given.shape:
                w.code.let("at", f"nk.index({given.element(()).text}, {view.shape[axis]})")
        axis += len(view.shape) - len(basic) + 1 if part is ... else widths.get(k, 1)
    common, others = w.common_shape(places), [k for k in range(len(view.shape)) if k not in axes]
    places, rest = [w.stretched(place, common) for place in places], [view.shape[k] for k in others]
    w.code.require(f"{product(*rest)} > 0")  # Otherwise the subscripts would go unchecked.
    start = axes[0] if chosen[-1] - chosen[0] < len(chosen) else 0  # NumPy puts separated ones first.

    def source(indices: Indices) -> list[str]:
        own = indices[start : start + len(common)]
        found = dict(zip(others, [*indices[:start], *indices[start + len(common) :]]))
        found |= {k: f"nk.index({place.element(own).text}, {view.shape[k]})" for k, place in zip(axes, places)}
        return [found[k] for k in range(len(view.shape))]

    return _Selection(view, (*rest[:start], *common, *rest[start:]), places, source)


def _gather(w: Writer, selection: _Selection, value: Value | None) -> Stored:
    """At once, so that every subscript is checked."""
    view, shape, places, source = selection
    if not shape:
        raise Unsupported("a subscript that is an array of no axes")
    gathered = Deferred(view.dtype, shape, lambda at: view.element(source(at)), scattered(view, *places), False)
    return w.copy(gathered, value)


def _scatter(w: Writer, selection: _Selection, values: Array, symbol: str = "") -> None:
    with w.over(selection.shape) as indices:
        at = [w.code.assign("at", each) for each in selection.source(indices)]
        w.store(selection.view, at, values.element(indices), symbol)


@translates(runtime.stored)
def _survivors(w: Writer, op: Op, shape: Any, index: Any) -> Deferred:
    selection = _selection(w, op, w.allocate(lengths(w, shape), INT), index)
    strides = w.dense_strides(selection.shape)
    order = Deferred(INT, selection.shape, lambda at: Scalar(total(*map(product, at, strides)), INT), (), False)
    _scatter(w, selection, order)
    last = _gather(w, selection, None)
    return mapped(BOOL, order.shape, [last, order], lambda a, b: Scalar(f"({a.text} == {b.text})", BOOL))


@translates(operator.getitem)
def _getitem(w: Writer, op: Op, owner: Any, index: Any) -> Any:
    if is_list(owner):
        return lists.getitem(w, op, owner, index)
    if not ndim(owner) and is_numeric(owner) and index in ((), ...):
        return w.get(owner)
    array = w.stored(owner)
    if not inference.is_basic(index):
        return _gather(w, _selection(w, op, array, index), op.result)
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
    if not is_numeric(operand):
        raise Unsupported("a sequence stored in an array")
    gives_way = array.dtype == SINGLE and type_of(operand).is_python  # As Python's numbers do in promotion.
    w.settle(op, array.group)

    def prepared(source: Array, target: Stored | None) -> Array:
        """A source that reads what is being written is computed first, unless each element reads only its own."""
        own = target and (target.pointer, target.strides, True)
        if any(s.group is array.group and (s.pointer, s.strides, is_aligned) != own for s, is_aligned in source.reads):
            return w.copy(source)
        if gives_way:
            return mapped(SINGLE, source.shape, [source], lambda x: Scalar(x.cast(SINGLE), SINGLE))
        return source

    if not inference.is_basic(index):
        selection = _selection(w, op, array, index)
        if any(s.group is array.group for s, _ in scattered(*selection.places)):
            raise Unsupported("a write to an array that is its own subscript")
        return _scatter(w, selection, prepared(spread(w, operand, selection.shape), None), symbol)
    view, starts = _view(w, op, array, index)
    if view.shape:
        w.fill(view, prepared(spread(w, operand, view.shape), view), symbol)
    elif ndim(operand):
        raise Unsupported("an array stored as an element")
    else:
        number = w.get(operand)
        w.store(array, starts, Scalar(number.cast(SINGLE), SINGLE) if gives_way else number, symbol)
    return None
