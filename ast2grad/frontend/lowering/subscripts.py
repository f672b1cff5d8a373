"""Reading, assigning and deleting items, of whatever can be subscripted."""

from __future__ import annotations

import collections
import operator
import sys

import numpy as np

from ...errors import NotStatic
from ...ir import inference
from ...ir.nodes import Value, is_numeric, ndim, type_of
from ...ir.types import Holder, ListOf
from .. import limits, sequences
from ..layouts import Columns
from ..values import (
    Built,
    External,
    Raises,
    Range,
    Report,
    Table,
    Term,
    describe,
    evaluated,
    is_container_from_outside,
    real,
)
from . import arrays, classes, dicts, lists, records, rows
from .inlining import inline
from .state import Lowering


def subscript(low: Lowering, owner: Term, index: Term) -> Term:
    if ndim(owner):
        return low.item(owner, arrays.index(low, index))
    owner = version_as_tuple(owner)
    if type(real(owner)) is collections.deque:
        low.externals.require_unchanged(owner)  # It is read as a copy too.
    if method := classes.recorded_method(owner, "__getitem__"):
        return low.call(method, (owner, index), {})
    if classes.is_own_container(owner):
        return classes.special(low, owner, "__getitem__", index)
    if isinstance(owner, Report):
        return owner.read(low.fixed(index))
    if isinstance(owner, Table):
        key = low.fixed(index)
        return records.field(low, owner, key) if dicts.has(owner, key) else subscript(low, owner.fields, key)
    if is_numeric(owner) and not type_of(owner).held_by(Holder.PYTHON):
        return _of_numpy_scalar(low, owner, index)
    if isinstance(owner, (tuple, list)) and type(index) is Value and _is_uniform(owner):
        owner = lists.real_list(low, ListOf(), owner)
    if lists.is_real(owner):
        return _of_real_list(low, owner, index)
    if isinstance(owner, Range) and not owner.reverse:
        if bounds := low.externals.pinned_range(owner, limits.MOST_LISTED):
            found = evaluated(operator.getitem, evaluated(range, *bounds.bounds), low.fixed(index))
            return Range(found.start, found.stop, found.step) if type(found) is range else found
    if is_container_from_outside(owner):
        return _of_external(low, owner, index)
    if owner is None or (is_numeric(owner) and type_of(owner).is_python):
        raise Raises(TypeError("an object that is not subscriptable is subscripted"))
    if not isinstance(owner, (tuple, list, dict, str)):
        raise NotStatic(f"{describe(owner)} is subscripted")
    index = low.fixed(index)
    found = evaluated(operator.getitem, owner, index)
    return lists.new_list(low, low.site, found) if type(index) is slice and isinstance(found, list) else found


def version_as_tuple(term: Term) -> Term:
    """`sys.version_info` as constants. It is the only object of its class, which the guard checks."""
    return tuple(sys.version_info) if isinstance(term, External) and term.value is sys.version_info else term


def _is_uniform(items: tuple[Term, ...] | list[Term]) -> bool:
    return bool(items) and all(map(is_numeric, items)) and len(set(map(ndim, items))) == 1


def _of_numpy_scalar(low: Lowering, number: Term, index: Term) -> Term:
    if not type_of(number).held_by(Holder.ARRAY) or index == ():
        return low.pure(operator.getitem, low.pure(np.array, number), arrays.index(low, index))
    parts = index if type(index) is tuple else (index,)
    if not all(part is None or part is ... for part in parts):
        raise NotStatic("an array of no dimensions is subscripted")
    return low.pure(np.reshape, number, (1,) * sum(part is None for part in parts))


def _of_real_list(low: Lowering, items: Value[ListOf] | Columns, index: Term) -> Term:
    if inference.is_index(index):
        if isinstance(items, Columns):
            return lists.row_of(items, [lists.item(low, column, index) for column in items.lists])
        return lists.item(low, items, index)
    if type(index) is slice and low.fixed(index.step) in (None, 1):
        return inline(low, sequences.sliced, (items, index.start, index.stop), {})
    if type(index) is slice and low.fixed(index.step) == -1 and index.start is None and index.stop is None:
        return low.call(list, (low.call(reversed, (items,), {}),), {})
    raise NotStatic(f"{describe(items)} is subscripted")


def _of_external(low: Lowering, owner: External, index: Term) -> Term:
    if isinstance(owner.value, (list, tuple)) and low.externals.may_gather:
        if type(index) is Value and inference.is_index(index):
            return rows.item_of(low, owner, index)
    key = low.fixed(index)
    if type(key) is slice:
        raise NotStatic(f"{describe(owner)} is subscripted")
    if isinstance(owner.value, dict) and not contains(low, owner, key):
        raise Raises(KeyError(key))
    if not isinstance(owner.value, dict) and not low.externals.has_item(owner, key):
        raise NotStatic(f"{describe(owner)} has no item {key!r}")
    return low.externals.item(owner.name, key, owner.value[key], str(key))


def contains(low: Lowering, container: Term, item: Term) -> bool:
    """For a container that finds its items by their hashes."""
    key = low.fixed(item)
    if not is_container_from_outside(container):
        return evaluated(operator.contains, container.fields if isinstance(container, Table) else container, key)
    is_in = evaluated(operator.contains, container.value, key)
    return low.externals.decides(f"{low.externals.constant(key)} in {container.name}", is_in)


def store(low: Lowering, owner: Term, index: Term, value: Term) -> None:
    if isinstance(owner, External) and type(owner.value) is not dict:
        low.externals.require_unchanged(owner)
    if ndim(owner):
        low.emit(operator.setitem, (owner, arrays.index(low, index), arrays.operand(low, value)))
    elif classes.is_own_container(owner):
        classes.special(low, owner, "__setitem__", index, value)
    elif isinstance(owner, (dict, Table)):
        dicts.put(low, owner, low.fixed(index), value)
    elif (lists.is_real(owner) or isinstance(owner, Built)) and inference.is_index(index):
        lists.store(low, owner, index, value)
    else:
        raise NotStatic(f"an item of {describe(owner)} is assigned")


def delete(low: Lowering, owner: Term, index: Term) -> None:
    if isinstance(owner, (dict, Table)):
        dicts.delete(low, owner, index)
    elif isinstance(owner, Built):
        lists.require_changeable(low, owner)
        evaluated(operator.delitem, owner, low.fixed(index))
    else:
        raise NotStatic(f"an item of {describe(owner)} is deleted")
