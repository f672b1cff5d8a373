"""Tuples, lists and slices nested around leaves: the shape of call arguments, indices and results."""

from collections.abc import Callable, Iterator
from typing import Any


def leaves(nest: Any) -> Iterator[Any]:
    if isinstance(nest, (tuple, list)):
        for item in nest:
            yield from leaves(item)
    elif type(nest) is slice:
        yield from (nest.start, nest.stop, nest.step)
    elif type(nest) is dict:
        for item in nest.values():
            yield from leaves(item)
    else:
        yield nest


def map_leaves(function: Callable[[Any], Any], nest: Any) -> Any:
    if isinstance(nest, (tuple, list)):
        return rebuild(nest, [map_leaves(function, item) for item in nest])
    if type(nest) is slice:
        return slice(function(nest.start), function(nest.stop), function(nest.step))
    if type(nest) is dict:
        return {key: map_leaves(function, item) for key, item in nest.items()}
    return function(nest)


def with_leaves(nest: Any, items: Any) -> Any:
    """A nest of the same shape whose leaves are taken in order from `items`."""
    remaining = iter(items)
    return map_leaves(lambda _: next(remaining), nest)


def rebuild(like: Any, items: list[Any]) -> Any:
    """A list, tuple or namedtuple of the same kind as `like`."""
    if isinstance(like, list):
        return items
    return tuple.__new__(type(like), items) if hasattr(like, "_fields") else tuple(items)


def paths(nest: Any, prefix: tuple[int, ...] = ()) -> Iterator[tuple[tuple[int, ...], Any]]:
    """Each leaf of nested sequences, with the index that it gets in an array made of them."""
    if isinstance(nest, (tuple, list)):
        for i, item in enumerate(nest):
            yield from paths(item, (*prefix, i))
    else:
        yield prefix, nest
