"""Dicts made inside the function. Each starts plain, and is lowered again as a `Table` once something changes it."""

from __future__ import annotations

import operator
from collections.abc import Hashable

from ...errors import NotStatic
from ...support import trees
from ..values import Restart, Table, Term, describe, evaluated
from . import records
from .state import Lowering

Entries = dict[Hashable, Term]


def new_dict(low: Lowering, site: Hashable, entries: Entries) -> Entries | Table:
    if site not in low.lessons.tables:
        low.dict_sites[id(entries)] = entries, site, low.block
        return entries
    table = Table(*records.parts(low, (dict, site, low.frame.path)))
    for key, value in entries.items():
        put(low, table, key, value)
    return table


def contents(low: Lowering, value: Term) -> Term:
    """A dict's entries as they are now. Anything else is returned as it is."""
    return {key: records.field(low, value, key) for key in value.fields} if isinstance(value, Table) else value


def unpacked(low: Lowering, value: Term) -> Entries:
    entries = contents(low, value)
    if type(entries) is not dict:
        raise NotStatic(f"{describe(entries)} is unpacked with **")
    return entries


def finished(low: Lowering, result: Term) -> Term:
    """A function's result, with plain dicts."""
    if not any(isinstance(leaf, Table) for leaf in trees.leaves(result)):
        return result
    return trees.map_leaves(lambda x: finished(low, contents(low, x)) if isinstance(x, Table) else x, result)


def was_merged(low: Lowering, entries: Entries) -> bool:
    """Whether a plain dict may stand for others. Those that it stands for are not marked, as lists are."""
    return id(entries) not in low.dict_sites


def has(table: Table, key: Term) -> bool:
    try:
        return key in table.fields
    except TypeError as error:
        raise NotStatic(f"a subscript fails: {error!r}") from None


def put(low: Lowering, owner: Entries | Table, key: Hashable, value: Term) -> None:
    table = _changeable(low, owner, key)
    is_new = not has(table, key)
    if low.loops_over(table) or (is_new and low.loops_over(table.fields)):
        raise NotStatic("a dict is changed while a loop runs over it")
    if is_new and table.block is not low.block:
        raise NotStatic("the keys of a dict depend on the path taken")
    records.set_field(low, table, key, low.storable(value))


def delete(low: Lowering, owner: Entries | Table, key: Term) -> None:
    table = _changeable(low, owner, key)
    if table.block is not low.block or low.loops_over(table) or low.loops_over(table.fields):
        raise NotStatic("the keys of a dict depend on the path taken")
    evaluated(operator.delitem, table.fields, low.fixed(key))


def _changeable(low: Lowering, owner: Entries | Table, key: Term) -> Table:
    if isinstance(owner, Table):
        return owner
    if was_merged(low, owner):
        if all(isinstance(each, str) for each in (*owner, key)):  # Others could be very many.
            low.externals.require_unchanged(owner)
        raise NotStatic("a dict from outside the function, or from one of several paths, is changed")
    low.lessons.tables.add(low.dict_sites[id(owner)][1])
    raise Restart
