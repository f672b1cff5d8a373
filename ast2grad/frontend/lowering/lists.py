"""Lists. One is `Built` item by item while compiling, until it has to change in a branch or loop; then it is real."""

from __future__ import annotations

import operator
from collections.abc import Hashable, Iterable, Sequence
from typing import TypeGuard

from ...errors import NotStatic, UnsupportedError
from ...ir import types
from ...ir.nodes import FOR, LIST, REPEAT, Value, is_list, is_numeric, type_of
from ...ir.types import ListOf, Numeric
from ..layouts import Column, Columns, Layout, Pieces, is_label, layout_for, put_together
from ..merging import is_same, options_of
from ..values import UNSET, Built, Choice, Items, NotShort, Range, Record, Restart, Term, evaluated
from . import joins
from .state import Lowering

_MOST_LESSONS = 32
_MOST_BUILT = 64
_MOST_REPEATED = 10_000  # The compiler tracks every item of such a sequence.
_MIXED = "a list that changes at run time holds more than numbers or arrays of one rank"

List = Built | Value[ListOf] | Columns


def is_real(term: Term) -> TypeGuard[Value[ListOf] | Columns]:
    """Whether `term` is a list whose length is known only at run time."""
    return is_list(term) or isinstance(term, Columns)


def new_list(low: Lowering, site: Hashable, items: Sequence[Term], always_real: bool = False) -> List:
    site, lessons = (site, low.frame.path), low.lessons
    if site in lessons.in_columns:
        return _new_columns(low, lessons.layouts[site], items)
    # Each list found to be real costs a fresh start. After many, an empty one is taken to be another.
    is_guessed = not items and low.is_users and len(lessons.lists) > _MOST_LESSONS
    if site in lessons.lists or always_real or (is_guessed and site not in lessons.short_lists):
        return real_list(low, lessons.lists.setdefault(site, ListOf()), items)
    built = Built(items)
    built.block, built.site = low.block, site
    return built


def real_list(low: Lowering, kind: ListOf, items: Sequence[Term]) -> Value[ListOf]:
    for each in items:
        admit(low, kind, each)
    return low.emit(LIST, items, results=[kind]).result


def repeat(low: Lowering, items: tuple[Term, ...] | list[Term], count: Term) -> Term:
    """`items * count`."""
    site, lessons = (low.site, low.frame.path), low.lessons
    if isinstance(items, list) and len(items) == 1 and site not in lessons.short_lists:
        if type(count) is Value or site in lessons.lists or evaluated(int, count) > _MOST_BUILT:
            kind = lessons.lists.setdefault(site, ListOf())
            admit(low, kind, items[0])
            return low.emit(REPEAT, (items[0], count), results=[kind]).result
    times = evaluated(int, low.fixed(count))
    if len(items) * times > _MOST_REPEATED:
        raise NotStatic(f"a sequence is repeated to more than {_MOST_REPEATED:,} items")
    return new_list(low, low.site, items * times) if isinstance(items, list) else items * times


def admit(low: Lowering, kind: ListOf, item: Term) -> None:
    """Widen a list's element type to cover `item`."""
    wider, lessons = types.join(kind.element or type_of(item), type_of(item)), low.lessons
    if not isinstance(wider, Numeric) and not (wider and low.is_generated):  # A tape may hold a solver's objects.
        site = next((site for site, known in lessons.lists.items() if known is kind), None)
        if site and site not in lessons.short_lists:  # Its loops may be short enough to unroll.
            lessons.short_lists.add(site)
            del lessons.lists[site]
            if layout := layout_for(item):
                lessons.layouts[site] = layout
            raise Restart
        raise NotStatic(_MIXED)
    if wider != kind.element:
        kind.element = wider  # type: ignore[assignment]
        if kind.is_read:
            raise Restart


def element_type(items: Value[ListOf]) -> Numeric:
    items.type.is_read = True
    if items.type.element is None:
        raise NotStatic("a list is read before anything is known to be in it")
    return items.type.element


def length(low: Lowering, items: Value[ListOf] | Columns) -> Value:
    return low.emit(len, (items.lists[0] if isinstance(items, Columns) else items,), results=[types.INT]).result


def item(low: Lowering, items: Value[ListOf], index: Term) -> Value:
    return low.emit(operator.getitem, (items, index), results=[element_type(items)]).result


def require_items(low: Lowering, items: Value[ListOf]) -> None:
    """An empty list becomes a vector of floats, whatever its items would have been."""
    if items.op is None or low.is_generated:
        return
    earlier = [*items.block.walk(), *low.block.ops]
    appends = [op for op in earlier if op.target is list.append and op.args[0] is items]
    around = [op.block.parent for op in appends]
    loops = [op for op in around if op and op.target is FOR and op.block is items.block]
    if items.op.target is REPEAT:
        has_items = low.externals.assumes_a_pass(Range(0, items.op.args[1]))
    elif items.op.args or any(op.block in (items.block, low.block) for op in appends):
        has_items = True
    elif loops:
        has_items = low.externals.assumes_a_pass(Range(*loops[0].header))
    else:
        has_items = None if any(op and op.is_loop for op in around) else False
    if has_items is False:
        raise NotStatic("a list of arrays or integers that may be empty is made an array")
    message = "an empty list is made an array where the compiled code expects items; test its length first"
    low.raise_if(low.pure(operator.eq, length(low, items), 0), UnsupportedError, message)


# Changes


def require_changeable(low: Lowering, items: List, replaced: Term = UNSET) -> None:
    """`replaced` is the index of an item, if the change only puts another in its place."""
    low.externals.require_unchanged(items)
    if isinstance(items, Built) and items.block is not low.block:
        if items.site is None:
            raise NotStatic("a list from outside the function, or from one of several paths, is changed")
        if items.site in low.lessons.short_lists:
            raise NotShort(_MIXED, items.site)
        low.lessons.lists[items.site] = ListOf()
        raise Restart
    if not all(_is_unaffected(loop, items, replaced) for loop in low.loops_over(items)):
        raise NotStatic("a list is changed while a loop runs over it")
    if is_list(items) and items in low.externals.inputs:
        raise NotStatic("a list from outside the function is changed")


def _is_unaffected(loop: Items, items: List, replaced: Term) -> bool:
    """A real list is read as the loop goes. Known items were all read before it began."""
    if replaced is UNSET or loop.known is None:
        return replaced is not UNSET and is_list(items)
    if not isinstance(items, list) or type(replaced) is not int or not -len(items) <= replaced < len(items):
        return False
    return not _is_among(items[replaced], loop.known)


def _is_among(item: Term, entries: Iterable[Term]) -> bool:
    """`zip` and `enumerate` put items in tuples."""
    return any(each is item or (type(each) is tuple and _is_among(item, each)) for each in entries)


def append(low: Lowering, items: List, item: Term) -> None:
    require_changeable(low, items)
    if isinstance(items, list):
        items.append(item)
    elif isinstance(items, Columns):
        for column, entry in zip(items.lists, _entries(low, items.layout, item)):
            append(low, column, entry)
    else:
        admit(low, items.type, item)
        low.emit(list.append, (items, item))


def store(low: Lowering, items: List, index: Term, value: Term) -> None:
    if isinstance(items, Built):
        is_within = type(index) is int and -len(items) <= index < len(items)
        if not is_within and items.site not in low.lessons.short_lists:
            items.block = None  # So that it becomes real.
        if is_within and evaluated(operator.getitem, items, index) is value:
            return
        require_changeable(low, items, index)
        evaluated(operator.setitem, items, low.fixed(index), value)
    elif isinstance(items, Columns):
        require_changeable(low, items)
        for column, entry in zip(items.lists, _entries(low, items.layout, value)):
            store(low, column, index, entry)
    else:
        require_changeable(low, items, index)
        admit(low, items.type, value)
        low.emit(operator.setitem, (items, index, value))


def pop(low: Lowering, items: List, index: Term = -1) -> Term:
    require_changeable(low, items)
    if isinstance(items, list):
        return evaluated(items.pop, low.fixed(index))
    if index != -1:
        raise NotStatic("an item other than the last is popped from a list")
    if isinstance(items, Columns):
        return row_of(items, [pop(low, column) for column in items.lists])
    return low.emit(list.pop, (items,), results=[element_type(items)]).result


# Lists in columns


def _new_columns(low: Lowering, layout: Layout, items: Sequence[Term]) -> Columns:
    rows = [_entries(low, layout, each) for each in items]
    return Columns(layout, [real_list(low, c.kind, [row[k] for row in rows]) for k, c in enumerate(layout.columns)])


def row_of(items: Columns, entries: Sequence[Term]) -> Term:
    """The item that has an entry in each column."""
    leaves = []
    for column, entry in zip(items.layout.columns, entries):
        if column.options is None:
            leaves.append(entry)
        else:
            leaves.append(Choice(entry, tuple(column.options)) if len(column.options) > 1 else column.options[0])
    return put_together(items.layout.pattern, iter(leaves))


def _entries(low: Lowering, layout: Layout, item: Term) -> list[Term]:
    """What an item puts in each column. From here on it cannot change, since the columns would not."""
    pieces = Pieces()
    if pieces.take(item) != layout.pattern:
        raise NotStatic("a list that changes at run time holds items of several shapes")
    for container in pieces.containers:
        if isinstance(container, (Built, Record)):
            block, container.block = container.block, None
        else:
            *_, block = low.dict_sites.pop(id(container), (None,))
        layout.is_shared |= block is not low.block
    return [_entry(low, column, leaf) for column, leaf in zip(layout.columns, pieces.leaves)]


def _entry(low: Lowering, column: Column, leaf: Term) -> Term:
    if not (is_numeric(leaf) if column.options is None else is_label(leaf)):
        raise NotStatic("a list that changes at run time holds items of several shapes")
    if column.options is None:
        return leaf
    if new := [x for x in options_of(leaf).values() if not any(is_same(x, known) for known in column.options)]:
        column.options += new
        raise Restart
    return joins.as_choice(low, leaf, column.options).tag
