"""Subscripts, writes and iteration, for arrays, tuples, dicts and both kinds of list."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from ..errors import NotStatic, UnsupportedError
from ..ir import inference, types
from ..ir.nodes import (
    ADD_TO,
    FOR,
    LIST,
    REPEAT,
    SUBTRACT_FROM,
    Value,
    is_list,
    is_numeric,
    ndim,
    type_of,
    values_in,
)
from ..ir.types import Holder, ListOf
from ..support import trees
from . import rows
from .flow import Flow
from .values import Abstract, Built, External, Generator, Items, NotFixed, Raises, Range, Restart

POSITIONS = "__positions__"  # In generated code's globals: the user's position for each line.
_MOST_LISTED = 64
_MOST_LESSONS = 32
_IN_PLACE = {operator.add: ADD_TO, operator.sub: SUBTRACT_FROM}


class Containers(Flow):
    site: Any  # The syntax node being lowered.
    iterated: tuple[Any, ...] = ()
    lists: dict[Any, ListOf]  # The list displays found to need a real list at run time.

    @property
    def is_generated(self) -> bool:
        function = self.frame.function
        return not isinstance(function, External) and POSITIONS in function.__globals__

    def operand(self, value: Any) -> Any:
        """`value` as one number or array, as NumPy would convert it."""
        if isinstance(value, Range):
            return self.pure(np.arange, value.start, value.stop, value.step)
        if is_list(value) and (self.element_type(value).ndim or not value.type.element.may_be("fc")):
            self._require_items(value)
        if is_list(value) or (isinstance(value, (tuple, list)) and all(map(is_numeric, trees.leaves(value)))):
            return self.pure(np.array, value)
        if isinstance(value, (tuple, list)):
            return self.pure(np.array, [self.operand(item) for item in value])
        if not is_numeric(value):
            raise NotStatic(f"{describe(value)} is used as a number")
        return value

    def _require_items(self, items: Value) -> None:
        """An empty list becomes a vector of floats, whatever its items would have been."""
        if items.op is None or self.is_generated:
            return
        earlier = [*items.block.walk(), *self.block.ops]
        appends = [op for op in earlier if op.target is list.append and op.args[0] is items]
        around = [op.block.parent for op in appends]
        loops = [op for op in around if op and op.target is FOR and op.block is items.block]
        if items.op.target is REPEAT:
            has_items = self.externals.assumes_a_pass(Range(0, items.op.args[1]))
        elif items.op.args or any(op.block in (items.block, self.block) for op in appends):
            has_items = True
        elif loops:
            has_items = self.externals.assumes_a_pass(Range(*loops[0].header))
        else:
            has_items = None if any(op and op.is_loop for op in around) else False
        if has_items is False:
            raise NotStatic("a list of arrays or integers that may be empty is made an array")
        message = "an empty list is made an array where the compiled code expects items; test its length first"
        self.raise_if(self.pure(operator.eq, self.length(items), 0), UnsupportedError, message)

    def concrete(self, nest: Any) -> Any:
        """`nest`, which must be something that generated code can spell."""
        for leaf in trees.leaves(nest):
            if isinstance(leaf, Abstract):
                raise NotStatic(f"{describe(leaf)} is passed to a library function")
        return nest

    def fixed(self, nest: Any) -> Any:
        """`nest` as constants. The compiled code is then specific to the integer inputs in it."""
        nest = trees.map_leaves(self.externals.pinned, self.concrete(nest))
        if self.lessons.is_general:
            nest = trees.map_leaves(self.externals.pinned_count, nest)
        if values_in(nest):
            raise NotFixed("a number that decides a type or a structure is known only at run time")
        return nest

    # Dicts, which change only where `tables` is in use

    def new_dict(self, site: Any, entries: dict[Any, Any]) -> Any:
        return entries

    def contents(self, value: Any) -> Any:
        """A dict's entries as they are now. Anything else is returned as it is."""
        return value

    def finished(self, result: Any) -> Any:
        """A function's result, with plain dicts."""
        return result

    # Lists

    def new_list(self, site: Any, items: list[Any], always_real: bool = False) -> Any:
        site = site, self.frame.path
        # Each list found to be real costs a fresh start. After many, an empty one is taken to be another.
        is_guessed = not items and self.is_users and len(self.lists) > _MOST_LESSONS
        if site in self.lists or always_real or (is_guessed and site not in self.lessons.short_lists):
            return self.real_list(self.lists.setdefault(site, ListOf()), items)
        built = Built(items)
        built.block, built.site = self.block, site
        return built

    def real_list(self, kind: ListOf, items: Any) -> Value:
        for item in items:
            self.admit(kind, item)
        return self.emit(LIST, items, results=[kind]).result

    def admit(self, kind: ListOf, item: Any) -> None:
        """Widen a list's element type to cover `item`."""
        wider = types.join(kind.element or type_of(item), type_of(item))
        if not isinstance(wider, types.Numeric):
            if site := next((site for site, known in self.lists.items() if known is kind), None):
                if site not in self.lessons.short_lists:  # Its loops may be short enough to unroll.
                    self.lessons.short_lists.add(site)
                    del self.lists[site]
                    raise Restart
            raise NotStatic("a list that changes at run time holds more than numbers or arrays of one rank")
        if wider != kind.element:
            kind.element = wider
            if kind.is_read:
                raise Restart

    def element_type(self, items: Value) -> types.Numeric:
        items.type.is_read = True
        if items.type.element is None:
            raise NotStatic("a list is read before anything is known to be in it")
        element: types.Numeric = items.type.element
        return element

    def changeable(self, items: Any) -> Any:
        """A list that is about to change."""
        if isinstance(items, Built) and items.block is not self.block:
            if items.site is None:
                raise NotStatic("a list from outside the function, or from one of several paths, is changed")
            if items.site in self.lessons.short_lists:
                raise NotFixed("a list that changes at run time holds more than numbers or arrays of one rank")
            self.lists[items.site] = ListOf()
            raise Restart
        if any(items is each for each in self.iterated):
            raise NotStatic("a list is changed while a loop runs over it")
        if is_list(items) and items in self.externals.inputs:
            raise NotStatic("a list from outside the function is changed")
        return items

    def append_to(self, items: Any, item: Any) -> None:
        if is_list(self.changeable(items)):
            self.admit(items.type, item)
            self.emit(list.append, (items, item))
        else:
            items.append(item)

    def length(self, value: Any) -> Any:
        if isinstance(value, (tuple, list, dict, str, frozenset)):
            return len(value)
        if isinstance(value, Range):
            value = self._in_python_ints(value)
            span = self.pure(operator.sub, value.stop, value.start)
            if value.step != 1:
                span = self.pure(operator.neg, self.pure(operator.floordiv, self.pure(operator.neg, span), value.step))
            return self.pure(max, span, 0)
        if is_list(value):
            return self.emit(len, (value,), results=[types.INT]).result
        if _is_large_container(value):
            return self.externals.read(f"len({value.name})", len(value.value), "length")
        if value is None or (is_numeric(value) and not ndim(value)):
            raise Raises(TypeError("an object that has no len() is measured"))
        if not ndim(value):
            raise NotStatic(f"the length of {describe(value)} is taken")
        return self.dim(value, 0)

    def _in_python_ints(self, over: Range) -> Range:
        """For arithmetic on its bounds, since NumPy's integers wrap around and change the dtypes of what they meet."""
        start, stop, step = (
            n if type_of(n).is_python else self.pure(int, n) for n in (over.start, over.stop, over.step)
        )
        return Range(start, stop, step, over.reverse)

    # Subscripts

    def index(self, index: Any) -> Any:
        """An array's index, with its lists made arrays."""
        if type(index) is not tuple:
            return self._index_part(index)
        return tuple(map(self._index_part, index))

    def _index_part(self, part: Any) -> Any:
        if part is None or part is ... or type(part) is slice:
            return self.concrete(part)
        if is_list(part) and self.element_type(part).is_always("iu"):
            # An empty list gives floats, which cannot be an index.
            return self.pure(np.ndarray.astype, self.pure(np.array, part), np.intp)
        part = self.operand(part)
        kind = type_of(part)
        if not inference.is_index(part) and not (kind.ndim and (kind.is_always("iu") or kind.is_always("b"))):
            raise NotStatic(f"{describe(part)} is used as an index")
        return part

    def subscript(self, owner: Any, index: Any) -> Any:
        if ndim(owner):
            return self.item(owner, self.index(index))
        if is_numeric(owner) and not type_of(owner).held_by(Holder.PYTHON):
            if type_of(owner).held_by(Holder.ARRAY) and index != ():
                parts = index if type(index) is tuple else (index,)
                if not all(part is None or part is ... for part in parts):
                    raise NotStatic("an array of no dimensions is subscripted")
                return self.pure(np.reshape, owner, (1,) * sum(part is None for part in parts))
            return self.pure(operator.getitem, self.pure(np.array, owner), self.index(index))
        if isinstance(owner, (tuple, list)) and type(index) is Value and _is_uniform(owner):
            owner = self.real_list(ListOf(), owner)
        if is_list(owner) and inference.is_index(index):
            return self.emit(operator.getitem, (owner, index), results=[self.element_type(owner)]).result
        if (
            isinstance(owner, Range)
            and not owner.reverse
            and (bounds := self.externals.pinned_range(owner, _MOST_LISTED))
        ):
            found = evaluated(operator.getitem, range(bounds.start, bounds.stop, bounds.step), self.fixed(index))
            return Range(found.start, found.stop, found.step) if type(found) is range else found
        if _is_large_container(owner) and isinstance(owner.value, (list, tuple)) and self.externals.may_gather:
            if type(index) is Value and inference.is_index(index):
                return rows.item_of(self, owner, index)
        if _is_large_container(owner) and type(key := self.fixed(index)) is not slice:
            if isinstance(owner.value, dict) and not self.contains(owner, key):
                raise Raises(KeyError(key))
            if not isinstance(owner.value, dict) and not self.externals.has_item(owner, key):
                raise NotStatic(f"{describe(owner)} has no item {key!r}")
            return self.externals.item(owner.name, key, owner.value[key], str(key))
        if owner is None or (is_numeric(owner) and type_of(owner).is_python):
            raise Raises(TypeError("an object that is not subscriptable is subscripted"))
        if not isinstance(owner, (tuple, list, dict, str)):
            raise NotStatic(f"{describe(owner)} is subscripted")
        found = evaluated(operator.getitem, owner, index := self.fixed(index))
        return self.new_list(self.site, found) if type(index) is slice and isinstance(found, list) else found

    def contains(self, container: Any, item: Any) -> Any:
        """For a container that finds its items by their hashes."""
        key = self.fixed(item)
        if not _is_large_container(container):
            return evaluated(operator.contains, self.contents(container), key)
        is_in = evaluated(operator.contains, container.value, key)
        return self.externals.decides(f"{self.externals.constant(key)} in {container.name}", is_in)

    def delete(self, owner: Any, index: Any) -> None:
        if not isinstance(owner, Built):
            raise NotStatic(f"an item of {describe(owner)} is deleted")
        evaluated(operator.delitem, self.changeable(owner), self.fixed(index))

    def store(self, owner: Any, index: Any, value: Any) -> None:
        if ndim(owner):
            self.emit(operator.setitem, (owner, self.index(index), self.operand(value)))
        elif isinstance(owner, Built) and type(index) is int and -len(owner) <= index < len(owner):
            self.changeable(owner)[index] = value
        elif (is_list(owner) or isinstance(owner, Built)) and inference.is_index(index):
            if isinstance(owner, Built) and owner.site in self.lessons.short_lists:
                evaluated(operator.setitem, self.changeable(owner), self.fixed(index), value)
                return
            if isinstance(owner, Built):
                owner.block = None
            self.admit(self.changeable(owner).type, value)
            self.emit(operator.setitem, (owner, index, value))
        else:
            raise NotStatic(f"an item of {describe(owner)} is assigned")

    def update(self, array: Value, index: Any, function: Any, value: Any) -> None:
        """`array[index] op= value`, for a basic index."""
        old, value = self.item(array, index), self.operand(value)
        new = inference.result_type(function, (old, value), {})
        if new.ndim != ndim(old) or (new.ndim and not np.can_cast(new.dtype, old.type.dtype, "same_kind")):
            raise NotStatic("an augmented assignment does not fit its target")
        if function in _IN_PLACE and new.dtype.kind == old.type.dtype.kind:
            self.emit(_IN_PLACE[function], (old, ..., value) if new.ndim else (array, index, value))
        else:
            self.emit(operator.setitem, (array, index, self.pure(function, old, value)))

    # Iteration

    def items(self, source: Any) -> Items:
        if isinstance(source, Items):
            return source
        if isinstance(source, Range):
            return Items(source)
        if _is_large_container(source) and not isinstance(source.value, (list, tuple)):
            raise NotStatic(f"it loops over {describe(source)} from outside")
        if isinstance(source, (tuple, list, dict, str)):
            return Items(known=list(source), lists=(source,) if isinstance(source, list) else ())
        over = Range(0, self.length(source))
        return Items(over, lambda i: self.subscript(source, i), lists=(source,) if is_list(source) else ())

    def counted(self, items: Items) -> Items:
        """The same items, over a range that counts up from zero."""
        over = items.over
        if over is None:
            known = tuple(items.known or ())
            return Items(Range(0, len(known)), lambda i: self.subscript(known, i), lists=items.lists)
        if (over.start, over.step, over.reverse) == (0, 1, False):
            return items
        over = self._in_python_ints(over)
        count = self.length(over)

        def at(i: Any) -> Any:
            place = self.pure(operator.sub, self.pure(operator.sub, count, 1), i) if over.reverse else i
            return items.at(self.pure(operator.add, over.start, self.pure(operator.mul, place, over.step)))

        return Items(Range(0, count), at, lists=items.lists)

    def positions(self, items: Items, most: int) -> range | None:
        """The indices of `items`, if they are known and few."""
        over = items.over
        if over is None or values_in((over.start, over.stop, over.step)):
            return None
        known = range(over.start, over.stop, over.step)
        return (known[::-1] if over.reverse else known) if len(known) <= most else None

    def pin(self, items: Items, most: int) -> bool:
        """Fix the number of items, if the inputs decide it and it is small. The code is then specific to that."""
        over = items.over and self.externals.pinned_range(items.over, most)
        items.over = over or items.over
        return bool(over)

    def listed(self, source: Any) -> list[Any]:
        """Each item of an iterable whose length is known at compile time."""
        if isinstance(source, Generator):
            return self._generated(source)
        items = self.items(source)
        if items.known is not None:
            return list(items.known)
        if self.positions(items, _MOST_LISTED) is None:
            self.pin(items, _MOST_LISTED)
        if (positions := self.positions(items, _MOST_LISTED)) is None:
            raise NotStatic("the number of items is known only at run time")
        return [items.at(i) for i in positions]

    def _generated(self, source: Generator) -> list[Any]:
        block, items = self.block, []

        def take(item: Any) -> None:
            if self.block is not block:
                raise NotFixed("the number of items is known only at run time")
            items.append(item)

        source.run(take)
        return items

    def unpacked(self, source: Any, count: int) -> list[Any]:
        if not ndim(source) and not is_list(source):
            if len(items := self.listed(source)) != count:
                raise Raises(ValueError("the wrong number of values is unpacked"))
            return items
        length = self.length(source)
        for compare, message in [(operator.gt, "too many"), (operator.lt, "not enough")]:
            self.raise_if(
                self.pure(compare, length, count), ValueError, f"{message} values to unpack (expected {count})"
            )
        return [self.subscript(source, i) for i in range(count)]


def evaluated(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """A call that is made now, while compiling."""
    try:
        result = function(*args, **kwargs)
    except Exception as error:
        raise Raises(error) from None
    return Built(result) if type(result) is list else result


def _is_large_container(value: Any) -> bool:
    """Whether `value` is a built-in container from outside whose items are read only as they are needed."""
    return isinstance(value, External) and type(value.value) in (dict, list, tuple, set, frozenset)


def _is_uniform(items: Any) -> bool:
    return bool(items) and all(map(is_numeric, items)) and len(set(map(ndim, items))) == 1


def describe(value: Any) -> str:
    if type(value) is Value:
        return f"a value of type {value.type}"
    value = getattr(value, "value", value) if isinstance(value, Abstract) else value
    return "None" if value is None else f"a {'list' if isinstance(value, list) else type(value).__name__}"
