"""Subscripts, read and written. A view costs nothing: it only changes the subscripts of what goes through it."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from ... import runtime
from ...ir import inference
from ...ir.inference import expanded
from ...ir.nodes import ADD_AT, ADD_TO, DIM, IF, SUBTRACT_FROM, TOUCH, Op, Value, is_list, is_numeric, ndim, type_of
from ...loops.expressions import BOOL, INT, ONE, SINGLE, ZERO, Expr, cast, const, product, total
from ...loops.sizes import SMALL_BITS
from ...loops.statements import dense_strides
from ..signals import Unsupported
from ..tags import TAGS
from . import lists
from .shapes import lengths
from .subscripts import position, span
from .values import Array, Deferred, Indices, Lowered, Scalar, Shape, Stored, derived
from .writer import Writer, translates

_SYMBOLS = {operator.setitem: "", ADD_TO: "+", SUBTRACT_FROM: "-", ADD_AT: "+"}


@translates(DIM)
def _dim(w: Writer, op: Op, array: Value, axis: int) -> Scalar:
    return Scalar(w.array(array).shape[axis], bits=SMALL_BITS)


@translates(TOUCH)
def _touch(w: Writer, op: Op, *args: object) -> None:
    """The call before it has done the writing."""


def _view(w: Writer, op: Op, array: Stored, index: object) -> Stored:
    """The part that a basic index selects."""
    is_conditional = any(each.target is IF for each in op.block.enclosing())
    spans: list[tuple[Expr, Expr, Expr]] = []
    order: list[int | None] = []
    for part in expanded(index, len(array.shape)):
        if part is None or type(part) is slice:
            order.append(None if part is None else len(spans))
        if type(part) is slice:
            spans.append(span(w, part, array.shape[len(spans)]))
        elif part is not None:
            at = position(w, w.code.canonical(w.scalar(part).expr), array.shape[len(spans)], is_conditional)
            spans.append((at, ONE, ONE))
    starts, counts, steps = zip(*spans)
    return array.part(starts, counts).stepped(steps).with_axes(order)


def _nonzero(w: Writer, mask: Array, shape: Sequence[Expr]) -> list[Array]:
    """The subscripts at which a mask is true, an array for each of its axes."""
    code = w.code
    code.require_shape(mask.shape, shape[: len(mask.shape)])
    places = [w.allocate([product(mask.shape) + 1], INT, name="places") for _ in mask.shape]
    count = code.cell("count", INT, ZERO)
    with code.over(mask.shape) as indices:
        end = code.load(count, "end")
        for place, at in zip(places, indices):  # Always, which saves a branch that cannot be predicted.
            w.store(place, [end], at)
        code.store(count, end + cast(w.at(mask, indices), INT))
    length = code.load(count, "length", 0)
    return [replace(place, shape=(length,)) for place in places]


class _Selection(NamedTuple):
    """What a subscript with arrays in it selects: the element at `indices` is `view`'s at `source(indices)`."""

    view: Stored
    shape: Shape
    places: list[Array]
    source: Callable[[Indices], list[Expr]]


def _selection(w: Writer, op: Op, array: Stored, index: object, is_written: bool = False) -> _Selection:
    parts = index if type(index) is tuple else (index,)
    chosen = [k for k, part in enumerate(parts) if not (part is None or part is ... or type(part) is slice)]
    widths = {k: ndim(parts[k]) if is_numeric(parts[k]) and type_of(parts[k]).may_be("b") else 1 for k in chosen}
    if not all(widths.values()) or not all(is_numeric(parts[k]) and type_of(parts[k]).is_always("biu") for k in chosen):
        raise Unsupported("this kind of subscript")
    basic = [each for k, part in enumerate(parts) for each in ([slice(None)] * widths[k] if k in widths else [part])]
    view = _view(w, op, array, tuple(basic))
    axes, places, axis = list[int](), list[Array](), 0
    for k, part in enumerate(parts):
        if k in widths:
            axes += range(axis, axis + widths[k])
            given = w.stored(part) if ndim(part) else w.array(part)
            if is_written and array.reads & given.reads:
                given = w.copy(given)
            places += _nonzero(w, given, view.shape[axis:]) if given.dtype == BOOL else [given]
            if not given.shape:
                position(w, w.at(given, ()), view.shape[axis])
        axis += len(view.shape) - len(basic) + 1 if part is ... else widths.get(k, 1)
    common, others = w.common_shape([x.shape for x in places]), [k for k in range(len(view.shape)) if k not in axes]
    places, rest = [w.stretched(place, common) for place in places], [view.shape[k] for k in others]
    w.code.require(product(rest) > 0)  # Otherwise the subscripts would go unchecked.
    start = axes[0] if chosen[-1] - chosen[0] < len(chosen) else 0  # NumPy puts separated ones first.

    def source(indices: Indices) -> list[Expr]:
        own = indices[start : start + len(common)]
        found = dict(zip(others, [*indices[:start], *indices[start + len(common) :]]))
        found |= {k: position(w, w.at(place, own), view.shape[k]) for k, place in zip(axes, places)}
        return [found[k] for k in range(len(view.shape))]

    return _Selection(view, (*rest[:start], *common, *rest[start:]), places, source)


def _gather(w: Writer, selection: _Selection, value: Value | None) -> Stored:
    """At once, so that every subscript is checked."""
    view, shape, places, source = selection
    if not shape:
        raise Unsupported("a subscript that is an array of no axes")
    return w.copy(derived(view.dtype, shape, lambda at: w.at(view, source(at)), [view, *places]), value)


def _scatter(w: Writer, selection: _Selection, values: Array, symbol: str = "", commutes: bool = False) -> None:
    with w.code.over(selection.shape) as indices:
        w.store(selection.view, selection.source(indices), w.at(values, indices), symbol, commutes)


@translates(runtime.stored)
def _survivors(w: Writer, op: Op, shape: object, index: object) -> Deferred:
    selection = _selection(w, op, w.allocate(lengths(w, shape), INT), index)
    strides = dense_strides(selection.shape)
    order = Deferred(INT, selection.shape, lambda at: total(map(operator.mul, at, strides)))
    _scatter(w, selection, order)
    return w.mapped(BOOL, [_gather(w, selection, None), order], Expr.equals)


@translates(operator.getitem)
def _getitem(w: Writer, op: Op, owner: object, index: object) -> Lowered:
    if is_list(owner):
        return lists.getitem(w, op, owner, index)
    if not ndim(owner) and is_numeric(owner) and index in ((), ...):
        return w.get(owner)
    array = w.stored(owner)
    if not inference.is_basic(index):
        return _gather(w, _selection(w, op, array, index), op.result)
    view = _view(w, op, array, index)
    if view.shape:
        return view
    number = w.code.load(view.place(()), op.result.name)
    return Scalar(number, const(TAGS[array.dtype.type]), min(8 * array.dtype.itemsize, 63))


@translates(*_SYMBOLS)
def _write(w: Writer, op: Op, owner: object, index: object, operand: object) -> None:
    symbol = _SYMBOLS[op.target]
    if is_list(owner):
        return lists.setitem(w, op, owner, index, operand, symbol)
    if not is_numeric(operand) or not isinstance(owner, Value):
        raise Unsupported("a sequence stored in an array")
    array, group = w.stored(owner), w.group(owner)
    gives_way = array.dtype == SINGLE and type_of(operand).is_python  # As Python's numbers do in promotion.
    w.settle(op, {group})

    def prepared(shape: Shape) -> Array:
        """A source that reads what is being written is computed first. Fusion undoes that where it is safe."""
        source = w.spread(operand, shape)
        if group in source.reads:
            return w.copy(source)
        return w.mapped(SINGLE, [source], lambda x: cast(x, SINGLE)) if gives_way else source

    if not inference.is_basic(index):
        selection = _selection(w, op, array, index, is_written=True)
        return _scatter(w, selection, prepared(selection.shape), symbol, not op.is_users)
    view = _view(w, op, array, index)
    return w.fill(view, prepared(view.shape), symbol, not op.is_users)
