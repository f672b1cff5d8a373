"""Dicts that are changed. Each starts plain, and is lowered again as a `Table` once something assigns to it."""

from __future__ import annotations

import operator
from typing import Any

from ..errors import NotStatic
from ..ir.nodes import Block
from ..support import trees
from . import sequences
from .calls import Args, Kwargs
from .containers import evaluated
from .externals import Externals
from .heap import Heap
from .values import Items, Lessons, Partial, Restart, Table

_READERS = (dict.items, dict.keys, dict.values, dict.copy, dict, len, sorted)


class Tables(Heap):
    def __init__(self, block: Block, externals: Externals, lessons: Lessons) -> None:
        super().__init__(block, externals, lessons)
        self._sites: dict[int, tuple[Any, Any]] = {}  # By identity, each plain dict made so far, and where.

    def new_dict(self, site: Any, entries: dict[Any, Any]) -> Any:
        site = dict, site, self.frame.path
        if site not in self.varying:
            self._sites[id(entries)] = entries, site
            return entries
        table = Table(*self.record_parts(site))
        for key, value in entries.items():
            self._put(table, key, value)
        return table

    def contents(self, value: Any) -> Any:
        return {key: self.field(value, key) for key in value.fields} if isinstance(value, Table) else value

    def was_merged(self, entries: dict[Any, Any]) -> bool:
        """Whether a plain dict may stand for others. Those that it stands for are not marked, as lists are."""
        return id(entries) not in self._sites

    def finished(self, result: Any) -> Any:
        if not any(isinstance(leaf, Table) for leaf in trees.leaves(result)):
            return result
        return trees.map_leaves(lambda x: self.finished(self.contents(x)) if isinstance(x, Table) else x, result)

    def _put(self, table: Any, key: Any, value: Any) -> None:
        table = self._changing(table)
        is_new = not self._has(table, key)
        if any(each is table or (is_new and each is table.fields) for each in self.iterated):
            raise NotStatic("a dict is changed while a loop runs over it")
        if is_new and table.block is not self.block:
            raise NotStatic("the keys of a dict depend on the path taken")
        self.set_field(table, key, self.storable(value))

    def _changing(self, table: Any) -> Table:
        if isinstance(table, Table):
            return table
        if id(table) not in self._sites:
            raise NotStatic("a dict from outside the function, or from one of several paths, is changed")
        self.varying[self._sites[id(table)][1]] = set()
        raise Restart

    def delete(self, owner: Any, index: Any) -> None:
        if not isinstance(owner, (dict, Table)):
            return super().delete(owner, index)
        table = self._changing(owner)
        if table.block is not self.block or any(each is table or each is table.fields for each in self.iterated):
            raise NotStatic("the keys of a dict depend on the path taken")
        return evaluated(operator.delitem, table.fields, self.fixed(index))

    def contains(self, container: Any, item: Any) -> Any:
        return super().contains(container.fields if isinstance(container, Table) else container, item)

    def _has(self, table: Table, key: Any) -> bool:
        try:
            return key in table.fields
        except TypeError as error:
            raise NotStatic(f"a subscript fails: {error!r}") from None

    def subscript(self, owner: Any, index: Any) -> Any:
        if isinstance(owner, Table) and self._has(owner, key := self.fixed(index)):
            return self.field(owner, key)
        return super().subscript(owner.fields if isinstance(owner, Table) else owner, index)

    def store(self, owner: Any, index: Any, value: Any) -> None:
        if isinstance(owner, (dict, Table)):
            return self._put(owner, self.fixed(index), value)
        return super().store(owner, index, value)

    def items(self, source: Any) -> Items:
        if isinstance(source, Table):
            return Items(known=list(source.fields), lists=(source.fields,))
        return super().items(source)

    def attribute(self, owner: Any, name: str) -> Any:
        if isinstance(owner, Table) and callable(method := vars(dict).get(name)):
            return Partial(method, (owner,))
        return super().attribute(owner, name)

    def call(self, function: Any, args: Args, kwargs: Kwargs) -> Any:
        table = args[0] if args else None
        if function is dict.update and isinstance(table, (dict, Table)):
            for key, value in self.contents(self.call(dict, args[1:], kwargs)).items():
                self._put(table, key, value)
            return None
        if (function is dict.pop or function is dict.setdefault) and isinstance(table, (dict, Table)):
            return self.inline(sequences.popped if function is dict.pop else sequences.with_default, args, kwargs)
        if not isinstance(table, Table) or not any(function is each for each in _READERS):
            return super().call(function, args, kwargs)
        result = super().call(function, (self.contents(table), *args[1:]), kwargs)
        if isinstance(result, Items):
            result.lists = (table.fields if function is dict.keys else table,)
        return result
