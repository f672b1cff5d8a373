"""The fields of objects and dicts that are made inside the function.

A field that is assigned only in the block that made its `Record` is kept there, and such records can be merged like
tuples. One that is assigned anywhere else is a variable on the heap, and ties its record down.
"""

from __future__ import annotations

from collections.abc import Hashable

from ...errors import NotStatic
from ...ir.nodes import Block, Value
from ..externals import identifier
from ..values import UNSET, Maybe, Record, Term, Unmerged, Unusable
from .state import Lowering


def parts(low: Lowering, site: Hashable) -> tuple[dict[Hashable, Term], dict[Hashable, str], Block, Hashable]:
    """What a new `Record` is made of."""
    keys = {name: low.heap.allocate(name) for name in sorted(low.lessons.fields.get(site, ()), key=repr)}
    return {}, keys, low.block, site


def variable(low: Lowering, record: Record, name: Hashable) -> Term:
    return low.heap.cells.get(record.keys[name], UNSET) if name in record.keys else record.fields[name]


def field(low: Lowering, record: Record, name: Hashable) -> Term:
    value = variable(low, record, name)
    if isinstance(value, Maybe) and low.lessons.is_general:
        low.give_up_if(low.negated(value.is_set), f"{name} has not been assigned")
        return value.value
    if isinstance(value, (Maybe, Unusable)):
        raise Unmerged(f"{name} may not have been assigned, or changes its type")
    return value


def set_field(low: Lowering, record: Record, name: Hashable, value: Term) -> None:
    if type(value) is Value and not value.name and isinstance(name, str):
        value.name = identifier(name)
    if name in record.keys:
        record.fields.setdefault(name, None)  # It keeps the order, even of the fields that are on the heap.
        low.heap.cells[record.keys[name]] = value
        return
    if record.block is not low.block:
        varying = low.lessons.fields.setdefault(record.site, set())
        if name in varying and not low.lessons.are_new:
            raise NotStatic("one of several objects, chosen at run time, is changed")
        varying.add(name)
        low.lessons.are_new = True
    record.fields[name] = value
