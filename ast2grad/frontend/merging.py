"""What a variable holds where paths meet: one nest of the same shape, or a choice among several."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..ir import types
from ..ir.nodes import Value, is_numeric, type_of
from ..support import trees
from .values import UNSET, Abstract, Borrowed, Built, Choice, External, Partial, Record, Term


class Unmergeable(Exception):
    pass


def is_same(a: Any, b: Any) -> bool:
    if a is b:
        return True
    if isinstance(a, External) and isinstance(b, External):
        return isinstance(a.value, type) and a.value is b.value
    if isinstance(a, (Value, Abstract, list, dict)) or type(a) is not type(b):
        return False
    return len(a) == len(b) and all(map(is_same, a, b)) if isinstance(a, tuple) else repr(a) == repr(b) and a == b


def _parts(a: Any, b: Any) -> list[tuple[Any, Any]] | None:
    """The corresponding parts of two containers of one shape."""
    if isinstance(a, Record) and a.is_like(b) and not a.keys | b.keys:
        return [(a.fields, b.fields)]
    if type(a) is not type(b):
        return None
    if isinstance(a, Choice):
        return [(a.tag, b.tag), (a.options, b.options)]
    if isinstance(a, dict):
        return [(a[key], b[key]) for key in a] if list(a) == list(b) else None
    return list(zip(a, b)) if isinstance(a, (tuple, list)) and len(a) == len(b) else None


def can_merge(a: Term, b: Term) -> bool:
    if is_same(a, b):
        return True
    parts = _parts(a, b)
    return types.join(type_of(a), type_of(b)) is not None if parts is None else all(can_merge(*pair) for pair in parts)


def zip_merge(a: Term, b: Any, merge: Callable[[Any, Any], Any]) -> Any:
    """Two nests of one shape as one, with `merge` applied to the numbers that differ."""
    if is_same(a, b):
        return a
    if (parts := _parts(a, b)) is None:
        if types.join(type_of(a), type_of(b)) is None:
            raise Unmergeable
        return merge(a, b)
    items = [zip_merge(x, y, merge) for x, y in parts]
    if isinstance(a, (Built, Record)):
        b.block = None
        return a.merged(items) if isinstance(a, Built) else a.merged(*items)
    if isinstance(a, Choice):
        return Choice(*items)
    return dict(zip(a, items)) if isinstance(a, dict) else trees.rebuild(a, items)


def map_numbers(function: Callable[[Any], Any], nest: Term) -> Any:
    if isinstance(nest, Built):
        return nest.merged([map_numbers(function, item) for item in nest])
    if isinstance(nest, Record) and not nest.keys:
        return nest.merged(map_numbers(function, nest.fields))
    if isinstance(nest, Choice):
        return Choice(function(nest.tag), map_numbers(function, nest.options))
    if isinstance(nest, dict):
        return {key: map_numbers(function, item) for key, item in nest.items()}
    if isinstance(nest, tuple):
        return trees.rebuild(nest, [map_numbers(function, item) for item in nest])
    return function(nest) if is_numeric(nest) else nest


def is_portable(nest: Term) -> bool:
    """Whether a nest made inside a block still means something outside, once its numbers are passed out."""
    return all(map(_is_portable_leaf, trees.leaves(nest)))


def _is_portable_leaf(leaf: Term) -> bool:
    if isinstance(leaf, Record):
        return not leaf.keys and is_portable(leaf.fields)
    if isinstance(leaf, Choice):
        return all(option is UNSET or is_portable(option) for option in leaf.options)
    if isinstance(leaf, Partial):  # Its numbers are not passed out, so it must have none.
        return all(isinstance(x, External) or not isinstance(x, (Value, Abstract)) for x in trees.leaves(vars(leaf)))
    return is_numeric(leaf) or isinstance(leaf, (External, Borrowed)) or not isinstance(leaf, (Value, Abstract))


def options_of(value: Term) -> dict[int, Any]:
    """Each thing that a variable may hold, by its tag."""
    options = value.options if isinstance(value, Choice) else (value,)
    return {tag: option for tag, option in enumerate(options) if option is not UNSET}


def shapes_among(values: list[Any]) -> list[Any] | None:
    """One example of each shape that `values` may have. None if one cannot be carried out of its block."""
    shapes: list[Any] = []
    for option in [option for value in values for option in options_of(value).values()]:
        if not any(can_merge(option, shape) for shape in shapes):
            shapes.append(option)
    return shapes if all(value is not UNSET and is_portable(value) for value in values) else None
