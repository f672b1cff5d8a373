"""The items of whatever can be iterated: by their index if a loop is to take them, or else all at once."""

from __future__ import annotations

import operator

from ...errors import NotStatic
from ...ir.nodes import is_list, ndim, values_in
from ..limits import MOST_LISTED
from ..values import (
    Borrowed,
    Generator,
    Items,
    NotFixed,
    Raises,
    Range,
    Table,
    Term,
    describe,
    evaluated,
    is_container_from_outside,
)
from . import arrays, classes, lists
from .state import Lowering
from .subscripts import subscript


def iterator(low: Lowering, source: Term) -> Term:
    """What an object's `__iter__` gives. Anything else is returned as it is."""
    if isinstance(source, Borrowed):
        source = low.outside.copy_of(source)
    if classes.is_own_container(source):
        source = classes.special(low, source, "__iter__")
        if not isinstance(source, (Items, Generator)):
            raise NotStatic("it loops over an object that has an iterator of its own")
    return source


def items_of(low: Lowering, source: Term) -> Items:
    source = iterator(low, source)
    if isinstance(source, Items):
        return source
    if isinstance(source, Range):
        return Items(source)
    if isinstance(source, Table):
        return Items(known=list(source.fields), lists=(source.fields,))
    if is_container_from_outside(source) and isinstance(source.value, (set, frozenset)):  # Nothing compiled changes it.
        return items_of(low, low.externals.read(f"list({source.name})", list(source.value), source.hint))
    if is_container_from_outside(source) and isinstance(source.value, dict):
        raise NotStatic(f"it loops over {describe(source)} from outside")
    if isinstance(source, (tuple, list, dict, str)):
        return Items(known=list(source), lists=(source,) if isinstance(source, list) else ())
    over = Range(0, arrays.length(low, source))
    return Items(over, lambda i: subscript(low, source, i), lists=(source,) if lists.is_real(source) else ())


def counted(low: Lowering, items: Items) -> Items:
    """The same items, over a range that counts up from zero."""
    if items.over is None:
        known = tuple(items.known or ())
        return Items(Range(0, len(known)), lambda i: subscript(low, known, i), lists=items.lists)
    if (items.over.start, items.over.step, items.over.reverse) == (0, 1, False):
        return items
    over = arrays.in_python_ints(low, items.over)
    count = arrays.length(low, over)

    def at(i: Term) -> Term:
        place = low.pure(operator.sub, low.pure(operator.sub, count, 1), i) if over.reverse else i
        return items.at(low.pure(operator.add, over.start, low.pure(operator.mul, place, over.step)))

    return Items(Range(0, count), at, lists=items.lists)


def count_of(counted_items: Items) -> Term:
    assert counted_items.over is not None
    return counted_items.over.stop


def positions(items: Items, most: int) -> range | None:
    """The indices of `items`, if they are known and few."""
    if items.over is None or values_in(items.over.bounds):
        return None
    known = evaluated(range, *items.over.bounds)
    return (known[::-1] if items.over.reverse else known) if len(known) <= most else None


def pin(low: Lowering, items: Items, most: int) -> bool:
    """Fix the number of items, if the inputs decide it and it is small. The code is then specific to that."""
    over = items.over and low.externals.pinned_range(items.over, most)
    items.over = over or items.over
    return bool(over)


def listed(low: Lowering, source: Term) -> list[Term]:
    """Each item of an iterable whose length is known at compile time."""
    source = iterator(low, source)
    if isinstance(source, Generator):
        return _generated(low, source)
    items = items_of(low, source)
    if items.known is not None:
        return list(items.known)
    if positions(items, MOST_LISTED) is None:
        pin(low, items, MOST_LISTED)
    if (indices := positions(items, MOST_LISTED)) is None:
        raise NotStatic("the number of items is known only at run time")
    return [items.at(i) for i in indices]


def _generated(low: Lowering, source: Generator) -> list[Term]:
    block, items = low.block, []

    def take(item: Term) -> None:
        if low.block is not block:
            raise NotFixed("the number of items is known only at run time")
        items.append(item)

    source.run(take)
    return items


def unpacked(low: Lowering, source: Term, count: int) -> list[Term]:
    if not ndim(source) and not is_list(source):
        items = listed(low, source)
        if len(items) != count:
            raise Raises(ValueError("the wrong number of values is unpacked"))
        return items
    length = arrays.length(low, source)
    for compare, message in [(operator.gt, "too many"), (operator.lt, "not enough")]:
        low.raise_if(low.pure(compare, length, count), ValueError, f"{message} values to unpack (expected {count})")
    return [subscript(low, source, i) for i in range(count)]
