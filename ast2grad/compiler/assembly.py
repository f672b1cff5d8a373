"""Making real the objects that compiled code only knew about, once it has run.

Generated code returns plain numbers, arrays and lists. A second generated function puts them into the tuples, dicts and
instances that the user's code built, and makes its assignments to variables and attributes outside.
"""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from typing import Any

from ..errors import NotStatic
from ..frontend.layouts import Columns, Pattern
from ..frontend.lowering import Lowering, dicts, records
from ..frontend.lowering.classes import is_queue
from ..frontend.values import (
    UNSET,
    Abstract,
    Borrowed,
    Built,
    Choice,
    External,
    Instance,
    Maybe,
    Range,
    Table,
    Unusable,
    describe,
)
from ..ir.nodes import Value, is_generator, is_list, is_numeric

Made = list[object] | dict[object, object] | Table | Instance | Columns


class Assembly:
    """The body of `assemble(function, args, kwargs, values)`, where `values` is what the compiled code returned."""

    def __init__(self, lowering: Lowering) -> None:
        self._lowering, self._externals = lowering, lowering.externals
        self.values: dict[Value, str] = {}
        self.stores: list[str] = []
        self.result = "None"
        self.classes: set[type] = set()  # Of the objects that are made or changed.
        self._made: dict[int, tuple[object, str]] = {}
        self._counts: Counter[type] = Counter()
        self._merged: Counter[type] = Counter()
        self.changes_objects = False
        for owner, name, value in lowering.outside.stored():
            self.changes_objects = True
            self.classes.add(type(owner.value))
            self.assign(f"setattr({owner.name}, {name!r}, {{}})", value)
        for borrowed, copy in lowering.outside.copies.items():
            self.changes_objects = True
            self._give_back(borrowed, copy)

    def _give_back(self, borrowed: Borrowed, copy: object) -> None:
        self._externals.require_one_way_to(borrowed)
        contents = self._contents(copy)
        if self._lowering.lessons.borrowed[borrowed]:
            self.stores.append(f"{self._externals.constant(_refill)}({borrowed.name}, {contents})")
        else:
            self.stores.append(f"{borrowed.name}.extend({contents})")

    def _contents(self, container: Any) -> str:
        """An expression for the items of a list or deque, or the entries of a dict."""
        if isinstance(container, (dict, Table)):
            return self.spelt(tuple(dicts.unpacked(self._lowering, container).items()))
        if isinstance(container, Instance):
            items, start = (records.field(self._lowering, container, name) for name in ("_items", "_start"))
            return f"{self._contents(items)}[{self.spelt(start)}:]"
        if isinstance(container, Columns):
            return self._rows(container)
        return self._value(container) if type(container) is Value else self.spelt(tuple(container))

    def _rows(self, rows: Columns) -> str:
        layout = rows.layout
        classes = layout.pattern.mutable_classes()
        if classes and layout.is_shared:
            raise NotStatic("a list holds objects that may be in other places too")
        self.classes |= classes - {list, dict}
        for cls in classes:
            self._count(cls, is_merged=True, may_be_the_callers=False)
        leaves = [
            f"row[{k}]" if column.options is None else f"{self.spelt(tuple(column.options))}[row[{k}]]"
            for k, column in enumerate(layout.columns)
        ]
        return f"[{self._row(layout.pattern, iter(leaves))} for row in zip(*{self.spelt(tuple(rows.lists))})]"

    def _row(self, pattern: Pattern, leaves: Iterator[str]) -> str:
        if pattern.cls is None:
            return next(leaves)
        constant, parts = self._externals.constant, f"[{', '.join(self._row(part, leaves) for part in pattern.parts)}]"
        if issubclass(pattern.cls, tuple):
            return f"tuple.__new__({constant(pattern.cls)}, {parts})"
        entries = f"dict(zip({constant(pattern.keys)}, {parts}))"
        if pattern.example:
            return f"{constant(_instance)}({pattern.example.cls.name}, {entries})"
        return parts if pattern.cls is list else entries

    @property
    def lines(self) -> list[str]:
        return [*self.stores, f"return {self.result}"]

    def assign(self, statement: str, variable: object) -> None:
        """Add `statement`, with `{}` for the value of a variable, on the paths where that has one."""
        if isinstance(variable, Maybe):
            value = self.spelt(variable.value)
            self.stores.append(f"if {self.spelt(variable.is_set)}: {statement.format(value)}")
        elif variable is not UNSET:
            self.stores.append(statement.format(self.spelt(variable)))

    def spelt(self, value: object) -> str:
        for borrowed, copy in self._lowering.outside.copies.items():
            if value is copy:
                return borrowed.name
        if isinstance(value, Borrowed):
            return value.name
        if type(value) is Value:
            return self._value(value)
        if name := self._externals.name_of(value):
            return name
        if isinstance(value, (list, dict, Table, Instance, Columns)):
            return self._object(value)
        if isinstance(value, tuple):
            items = f"({''.join(self.spelt(item) + ', ' for item in value)})"
            return items if type(value) is tuple else f"tuple.__new__({self._externals.constant(type(value))}, {items})"
        if isinstance(value, slice) or (isinstance(value, Range) and not value.reverse):
            kind = "slice" if isinstance(value, slice) else "range"
            return f"{kind}({', '.join(map(self.spelt, (value.start, value.stop, value.step)))})"
        if isinstance(value, Choice):
            options = tuple(None if option is UNSET else option for option in value.options)
            return f"{self.spelt(options)}[{self.spelt(value.tag)}]"
        if isinstance(value, External):
            return value.name
        if isinstance(value, Abstract):
            raise NotStatic(value.reason if isinstance(value, Unusable) else f"{describe(value)} is kept for later")
        return self._externals.constant(value)

    def _value(self, value: Value) -> str:
        if value in self._externals.inputs:
            return self._externals.inputs[value][0]
        # The interpreter has to see numbers become text.
        if not (is_numeric(value) or is_list(value) or is_generator(value)):
            raise NotStatic(f"{describe(value)} is kept for later")
        return self.values.setdefault(value, f"values[{len(self.values)}]")

    def _object(self, value: Made) -> str:
        """A variable that holds a new mutable object. It is made before its contents, which may refer back to it."""
        if id(value) in self._made:
            return self._made[id(value)][1]
        self._require_one_identity(value)
        self._made[id(value)] = value, (name := f"made{len(self._made)}")
        if isinstance(value, (list, Columns)):
            self.stores.append(f"{name} = []")
            self.stores.append(f"{name} += {self._contents(value)}")
        elif isinstance(value, Instance) and is_queue(value):
            maxlen = self.spelt(records.field(self._lowering, value, "maxlen"))
            self.stores.append(f"{name} = {self._externals.constant(deque)}(maxlen={maxlen})")
            self.stores.append(f"{name} += {self._contents(value)}")
        elif isinstance(value, Instance):
            self.classes.add(value.cls.value)
            self.stores.append(f"{name} = object.__new__({value.cls.name})")
            for key in value.fields:
                self.assign(f"object.__setattr__({name}, {key!r}, {{}})", records.variable(self._lowering, value, key))
        else:
            self.stores.append(f"{name} = {{}}")
            for key, item in dicts.unpacked(self._lowering, value).items():
                self.stores.append(f"{name}[{self.spelt(key)}] = {self.spelt(item)}")
        return name

    def _require_one_identity(self, value: Made) -> None:
        """Where paths meet, one stand-in takes the place of several objects. It must be the only way to reach them."""
        if isinstance(value, (Table, Instance)):
            kind, is_merged = value.cls.value if isinstance(value, Instance) else dict, value.block is None
        elif isinstance(value, Columns):
            kind, is_merged = list, False
        elif isinstance(value, list):
            kind, is_merged = list, not isinstance(value, Built) or value.block is None
        else:
            kind, is_merged = dict, dicts.was_merged(self._lowering, value)
        self._count(kind, is_merged, may_be_the_callers=is_merged)

    def _count(self, kind: type, is_merged: bool, may_be_the_callers: bool) -> None:
        self._merged[kind] += is_merged
        self._counts[kind] += 1
        rivals = self._counts[kind] if kind is dict else self._merged[kind]
        if (self._merged[kind] and rivals > 1) or (may_be_the_callers and self._externals.holds_any(kind)):
            raise NotStatic(f"which {kind.__name__} a variable holds depends on the path taken")


def _refill(container: list[object] | deque[object] | dict[object, object], items: Sequence[Any]) -> None:
    """Replace the contents. A loop over the container may be under way, so it is emptied only if it has to be."""
    if isinstance(container, dict):
        if list(container) != [key for key, _ in items[: len(container)]]:
            container.clear()
        container.update(items)
    elif len(container) == len(items):
        for place, item in enumerate(items):
            container[place] = item
    else:
        container.clear()
        container.extend(items)


def _instance(cls: type, attributes: dict[str, object]) -> object:
    instance: object = object.__new__(cls)
    for name, value in attributes.items():
        object.__setattr__(instance, name, value)
    return instance
