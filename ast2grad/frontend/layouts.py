"""How the items of a list are split into columns, when they are like tuples, dicts or objects and not numbers."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field

from ..ir.nodes import Value, is_numeric, type_of
from ..ir.types import INT, ListOf
from .merging import options_of
from .values import Abstract, Built, Choice, External, Instance, Record, Term, real


@dataclass(frozen=True)
class Pattern:
    """A container of the class `cls` with a part for each of `keys`. With no class it is a leaf, and has a column."""

    cls: type | None = None
    keys: tuple[Hashable, ...] = ()
    parts: tuple[Pattern, ...] = ()
    example: Instance | None = field(default=None, compare=False)

    def mutable_classes(self) -> set[type]:
        own = {self.cls} if self.cls and not issubclass(self.cls, tuple) else set()
        return own.union(*(part.mutable_classes() for part in self.parts))


@dataclass(eq=False)
class Column:
    """The numbers at one leaf. If constants such as strings are there instead, it has their places in `options`."""

    kind: ListOf
    options: list[Term] | None = None


@dataclass(eq=False)
class Layout:
    pattern: Pattern
    columns: list[Column]
    is_shared: bool = False  # An item may be, or hold, an object that is in another place too.


@dataclass(eq=False)
class Columns(Abstract):
    """A list whose length is known only at run time, as a real list for each column."""

    layout: Layout
    lists: list[Value[ListOf]]


@dataclass
class Pieces:
    """An item taken apart."""

    leaves: list[Term] = field(default_factory=list)
    containers: list[Term] = field(default_factory=list)  # Those that could be changed.

    def take(self, item: Term) -> Pattern:
        if isinstance(item, Record) and not item.keys:
            cls, entries = real(item.cls) if isinstance(item, Instance) else dict, item.fields
        elif isinstance(item, dict):
            cls, entries = dict, item
        elif isinstance(item, (tuple, list)):
            cls, entries = list if isinstance(item, list) else type(item), dict(enumerate(item))
        else:
            self.leaves.append(item)
            return Pattern()
        if not isinstance(item, tuple):
            self.containers.append(item)
        parts = tuple(map(self.take, entries.values()))
        return Pattern(cls, tuple(entries), parts, item if isinstance(item, Instance) else None)


def is_label(leaf: Term) -> bool:
    """Whether a leaf is one of a few constants."""
    options = options_of(leaf).values() if isinstance(leaf, Choice) else [leaf]
    return all(
        isinstance(each, External) or not (is_numeric(each) or isinstance(each, (Value, Abstract, tuple, list, dict)))
        for each in options
    )


def layout_for(item: Term) -> Layout | None:
    pattern = (pieces := Pieces()).take(item)
    if not pieces.leaves or not all(is_numeric(leaf) or is_label(leaf) for leaf in pieces.leaves):
        return None
    columns = [
        Column(ListOf(type_of(leaf))) if is_numeric(leaf) else Column(ListOf(INT), [*options_of(leaf).values()])
        for leaf in pieces.leaves
    ]
    return Layout(pattern, columns)


def put_together(pattern: Pattern, leaves: Iterator[Term]) -> Term:
    """An item, which cannot be changed since that would not reach the columns."""
    if pattern.cls is None:
        return next(leaves)
    parts = [put_together(part, leaves) for part in pattern.parts]
    if issubclass(pattern.cls, tuple):
        return tuple.__new__(pattern.cls, parts)
    if pattern.example:
        return Instance(dict(zip(pattern.keys, parts)), {}, None, pattern.example.site, pattern.example.cls)
    return Built(parts) if pattern.cls is list else dict(zip(pattern.keys, parts))
