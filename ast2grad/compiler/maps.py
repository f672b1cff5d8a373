"""`vmap` inside the function being compiled, as the loop that defines it. See `autodiff.batching.maps`."""

from __future__ import annotations

import operator
from dataclasses import dataclass

import numpy as np

from .. import runtime
from ..errors import Ast2GradError, NotStatic
from ..frontend.lowering import Args, Kwargs, Lowering, lower_call
from ..frontend.values import Built, Term
from ..ir import types
from ..ir.nodes import FOR, FORMAT, IF, LIST, RAISE, Block, Value, is_mutable, is_numeric, ndim, type_of, values_in
from ..ir.types import ListOf
from ..rules.constants import decided
from ..support import axes, trees
from .nesting import returnable

Mapped = list[tuple[trees.Path, Value, int]]


@dataclass(frozen=True)
class MapRequest:
    in_axes: axes.Axes
    out_axes: axes.Axes

    def lower(self, low: Lowering, function: Term, args: Args, kwargs: Kwargs) -> Term:
        """Whatever is wrong with the call is left to the loop in Python, which says what."""
        low.is_users = False
        mapped = _matched((self.in_axes, 0), (args, kwargs))
        if not mapped or not all(-ndim(leaf) <= axis < ndim(leaf) for _, leaf, axis in mapped):
            raise NotStatic("vmap has no axis to map, or one that is out of range")
        size = _size(low, mapped)
        arrays = {path: _moved(low, leaf, axis, 0) for path, leaf, axis in mapped}
        with low.nested(Block(yields=[True]), is_loop=True) as body, low.heap.unchanged():
            i = body.add_param(types.INT, "item")
            items = {path: low.item(array, i) for path, array in arrays.items()}
            result = returnable(low, lower_call(low, function, *axes.replaced((args, kwargs), items, _split, _rebuilt)))
            low.is_users = False
            results = _matched(self.out_axes, result)
            lists = [Value(ListOf(_in_an_array(leaf, axis))) for _, leaf, axis in results]
            for own, (_, leaf, _) in zip(lists, results):
                low.emit(list.append, (own, low.pure(np.ndarray.copy, leaf) if ndim(leaf) else leaf))
        for own in lists:
            own.op = low.emit(LIST, ())
            own.op.results = [own]
        low.emit(FOR, (0, size, 1), blocks=[body]).is_map = True
        stacks = {}
        for own, (path, _, axis) in zip(lists, results):
            stack = low.pure(runtime.stacked, own, axes.result(path))
            stack.op.is_users = True
            stacks[path] = _moved(low, stack, 0, axis)
        result = axes.replaced(result, stacks, _split, _rebuilt)
        if any(value.block is body for value in values_in(result)):
            raise NotStatic("a result of vmap has no axis, and may differ between items")
        return result


def _split(term: Term) -> dict[object, Term] | None:
    return dict(term) if isinstance(term, dict) else dict(enumerate(term)) if isinstance(term, (tuple, list)) else None


def _rebuilt(like: Term, items: dict[object, Term]) -> Term:
    if isinstance(like, dict):
        return items
    return Built(items.values()) if isinstance(like, list) else trees.rebuild(like, list(items.values()))


def _matched(given: axes.Axes, nest: Term) -> Mapped:
    try:
        return list(axes.matched(given, nest, _split, str))
    except Ast2GradError as error:
        raise NotStatic(error.reason) from None


def _in_an_array(leaf: Term, axis: int) -> types.Numeric:
    if not is_numeric(leaf) or not -ndim(leaf) - 1 <= axis <= ndim(leaf) or (is_mutable(leaf) and not ndim(leaf)):
        raise NotStatic("vmap cannot stack a result along its axis")
    kind: types.Numeric = type_of(leaf)
    return kind


def _moved(low: Lowering, array: Term, source: int, destination: int) -> Term:
    is_there = source % ndim(array) == destination % ndim(array)
    return array if is_there else low.pure(np.moveaxis, array, source, destination)


def _size(low: Lowering, mapped: Mapped) -> Value:
    """The length that all the axes have. Where the inputs decide that they agree, the guard checks it."""
    (path, first, _), (size, *others) = mapped[0], [low.dim(leaf, axis % ndim(leaf)) for _, leaf, axis in mapped]

    def described(path: trees.Path, leaf: Term) -> tuple[object, ...]:
        return f"{axes.argument(path)} has the shape ", (low.shape(leaf), -1, "")

    _require(low, low.pure(operator.lt, 0, size), "vmap has no items: ", *described(path, first))
    for length, (other, leaf, _) in zip(others, mapped[1:]):
        parts = *described(path, first), " and ", *described(other, leaf)
        _require(low, low.pure(operator.eq, size, length), "the batch sizes of vmap differ: ", *parts)
    return size


def _require(low: Lowering, condition: Term, *message: object) -> None:
    if (answer := low.call(decided, (condition,), {})) is False:
        raise NotStatic("the batch of vmap is empty, or its sizes differ")
    if answer is not True:
        with low.inside(Block()) as arm:
            text = low.emit(FORMAT, message, results=[types.Opaque(str)]).result
            low.emit(RAISE, (low.exception(Ast2GradError, text),))
        low.emit(IF, (condition,), blocks=[Block(), arm])
