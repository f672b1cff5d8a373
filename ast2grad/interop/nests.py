"""The arrays in tuples, lists, dicts and dataclasses, by the keys that lead to them. Other objects are leaves."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TypeVar

from ..support import trees
from ..support.trees import Path

T = TypeVar("T")


def leaves(nest: object) -> dict[Path, object]:
    found: dict[Path, object] = {}
    _collect(nest, (), (), found)
    return found


def _collect(nest: object, path: Path, above: tuple[int, ...], found: dict[Path, object]) -> None:
    if not isinstance(nest, (tuple, list, dict)) and not hasattr(type(nest), "__dataclass_fields__"):
        found[path] = nest
    elif id(nest) not in above:
        above += (id(nest),)
        for key, item in enumerate(nest) if type(nest) is tuple else (trees.children(nest) or {}).items():
            _collect(item, (*path, key), above, found)


def at(nest: object, path: Path) -> object:
    for key in path:
        nest = trees.child(nest, key)
    return nest


def replaced(nest: T, paths: Iterable[Path], values: Iterable[object]) -> T:
    """A copy of `nest` with each value at its path. The containers that no path goes through are shared."""
    return _replaced(nest, list(zip(paths, values)))  # type: ignore[return-value]


def _replaced(nest: object, changes: list[tuple[Path, object]]) -> object:
    if not changes:
        return nest
    if not changes[0][0]:
        return changes[0][1]
    items = dict(enumerate(nest)) if type(nest) is tuple else trees.children(nest) or {}
    deeper: dict[object, list[tuple[Path, object]]] = {}
    for path, value in changes:
        if len(path) == 1:
            items[path[0]] = value
        else:
            deeper.setdefault(path[0], []).append((path[1:], value))
    for key, own in deeper.items():
        items[key] = _replaced(items[key], own)
    return tuple(items.values()) if type(nest) is tuple else trees.with_children(nest, items)
