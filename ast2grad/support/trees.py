"""Values inside containers.

A nest is made of tuples, lists, dicts and slices, as call arguments, indices and results are. A tree is whatever a
user keeps numbers in, and may also have dataclasses, plain objects and cycles.
"""

import copy
import dataclasses
import enum
import types
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

Path = tuple[Any, ...]
Split = Callable[[Any], dict[Any, Any] | None]

_LEAF_TYPES = (np.ndarray, np.generic, int, float, complex, str, bytes, type, enum.Enum, types.ModuleType)
_CODE_TYPES = (types.FunctionType, types.MethodType, types.BuiltinFunctionType, np.ufunc)


# Nests


def leaves(nest: object) -> Iterator[Any]:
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


def map_leaves(function: Callable[[Any], Any], nest: object) -> Any:
    if isinstance(nest, (tuple, list)):
        return rebuild(nest, [map_leaves(function, item) for item in nest])
    if type(nest) is slice:
        return slice(function(nest.start), function(nest.stop), function(nest.step))
    if type(nest) is dict:
        return {key: map_leaves(function, item) for key, item in nest.items()}
    return function(nest)


def with_leaves(nest: object, items: Iterable[object]) -> Any:
    """A nest of the same shape whose leaves are taken in order from `items`."""
    remaining = iter(items)
    return map_leaves(lambda _: next(remaining), nest)


def rebuild(like: Any, items: list[Any]) -> Any:
    """A list, tuple or namedtuple of the same kind as `like`."""
    if isinstance(like, list):
        return items
    return tuple.__new__(type(like), items) if hasattr(like, "_fields") else tuple(items)


def paths(nest: object, prefix: tuple[int, ...] = ()) -> Iterator[tuple[tuple[int, ...], Any]]:
    """Each leaf of nested sequences, with the index that it gets in an array made of them."""
    if isinstance(nest, (tuple, list)):
        for i, item in enumerate(nest):
            yield from paths(item, (*prefix, i))
    else:
        yield prefix, nest


# Trees


def is_floating(value: object) -> bool:
    if isinstance(value, (np.ndarray, np.generic)):
        return value.dtype.kind in "fc"
    return isinstance(value, (float, complex))


def is_integer(value: object) -> bool:
    if isinstance(value, (np.ndarray, np.generic)):
        return value.dtype.kind in "iu"
    return isinstance(value, int) and not isinstance(value, (bool, enum.Enum))


def is_number(value: object) -> bool:
    return is_floating(value) or is_integer(value)


def attributes(value: object) -> dict[str, Any]:
    """What an instance stores, in its `__dict__` and its slots."""
    found = dict(getattr(value, "__dict__", {}))
    for cls in type(value).__mro__:
        if "__slots__" in vars(cls):
            for name, member in vars(cls).items():
                if isinstance(member, types.MemberDescriptorType) and hasattr(value, name):
                    found[name] = member.__get__(value)
    return found


def subscripts(path: Path) -> str:
    """For a message, what follows a tree's name to give the part at `path`."""
    return "".join(f"[{key!r}]" for key in path)


def children(tree: object) -> dict[Any, Any] | None:
    """The items of a container by key, or None for a leaf."""
    if tree is None or isinstance(tree, _LEAF_TYPES + _CODE_TYPES):
        return None
    if isinstance(tree, (tuple, list, deque)):
        return dict(enumerate(tree))
    if isinstance(tree, dict):
        return dict(tree)
    return attributes(tree) or None


def child(tree: Any, key: Any) -> Any:
    return tree[key] if isinstance(tree, (list, tuple, dict)) else getattr(tree, key)


def names_its_variables(tree: object) -> bool:
    """Whether `tree` has a method `__variables__()`, which gives the only arrays in it to differentiate, by name."""
    return hasattr(type(tree), "__variables__")


def variable_children(tree: Any) -> dict[Any, Any] | None:
    """As `children`, but for what is differentiated in `tree`."""
    return tree.__variables__() if names_its_variables(tree) else children(tree)


def fill(container: object, items: dict[Any, Any]) -> None:
    """Make a mutable container hold exactly `items`, without running its class's own hooks."""
    if isinstance(container, (list, deque)):
        container.clear()
        container.extend(items.values())
    elif isinstance(container, dict):
        container.clear()
        for key, item in items.items():
            container[key] = item
    else:
        for name in attributes(container).keys() - items.keys():
            object.__delattr__(container, name)
        for name, item in items.items():
            set_attribute(container, name, item)


def set_attribute(instance: object, name: str, value: object) -> None:
    if isinstance(getattr(type(instance), name, None), types.MemberDescriptorType):
        object.__setattr__(instance, name, value)
    else:
        vars(instance)[name] = value


def with_children(like: object, items: dict[Any, Any]) -> Any:
    """A new container of the same class as `like`."""
    if isinstance(like, tuple):
        return rebuild(like, list(items.values()))
    container = copy.copy(like)
    fill(container, items)
    return container


def walk(
    tree: object, path: Path = (), above: tuple[int, ...] = (), split: Split = children
) -> Iterator[tuple[Path, Any]]:
    """Each leaf, with the keys that lead to it. A reference back to an enclosing container is passed over."""
    items = split(tree)
    if items is None:
        yield path, tree
    elif id(tree) not in above:
        for key, item in items.items():
            yield from walk(item, (*path, key), (*above, id(tree)), split)


def map_numbers(function: Callable[[Any], Any], tree: object, above: tuple[int, ...] = ()) -> Any:
    """A copy of `tree` with `function` applied to its numbers and arrays. Parts without any are shared."""
    items = children(tree)
    if items is None or id(tree) in above:
        return function(tree) if is_number(tree) else tree
    if names_its_variables(tree):
        function = _once_for_each(function)  # So that tied arrays stay tied.
    mapped = {key: map_numbers(function, item, (*above, id(tree))) for key, item in items.items()}
    unchanged = all(mapped[key] is item for key, item in items.items())
    return tree if unchanged else with_children(tree, mapped)


def _once_for_each(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    results: dict[int, Any] = {}

    def remembering(leaf: object) -> Any:
        if id(leaf) not in results:
            results[id(leaf)] = function(leaf)
        return results[id(leaf)]

    return remembering


def frozen(tree: object, above: tuple[int, ...] = ()) -> Any:
    """The same leaves in containers of their own, which later changes to `tree` do not reach."""
    items = children(tree)
    if items is None or id(tree) in above or not any(is_number(leaf) for _, leaf in walk(tree)):
        return tree
    return with_children(tree, {key: frozen(item, (*above, id(tree))) for key, item in items.items()})


def mirror(
    tree: object, at: Callable[[Path, Any], Any], path: Path = (), above: tuple[int, ...] = (), split: Split = children
) -> Any:
    """The structure of a gradient of `tree`, with `at(path, leaf)` at each leaf. A plain object gives a dict."""
    items = split(tree)
    if items is None or id(tree) in above:
        return at(path, tree)
    mirrored = {key: mirror(item, at, (*path, key), (*above, id(tree)), split) for key, item in items.items()}
    if split is not children and names_its_variables(tree):
        return mirrored
    if isinstance(tree, (tuple, list, deque, dict)) or dataclasses.is_dataclass(tree):
        return with_children(tree, mirrored)
    return mirrored


def mirror_variables(tree: object, at: Callable[[Path, Any], Any]) -> Any:
    """As `mirror`, for a chosen argument."""
    return mirror(tree, at, split=variable_children)


def copy_number(value: Any) -> Any:
    """An equal number or array that is a different object."""
    return value.copy(order="K") if isinstance(value, np.ndarray) else value * 1
