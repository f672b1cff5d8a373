"""Exchanging values, in place, wherever a call can reach them."""

import collections
import functools
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from ..dynamic.reach import named_globals, reachable
from ..support import trees
from ..support.origin import is_library

Convert = Callable[[Any], Any]
_HOLD_NOTHING = (float, complex, str, bytes, np.generic, np.dtype, types.BuiltinFunctionType, slice)


def exchange(roots: list[Any], convert: Convert) -> None:
    """Replace each value `x` that a mutable holder holds by `convert(x)`. Tuples on the way are rebuilt."""

    def converted(value: Any) -> object:
        if type(value) is slice:
            return trees.map_leaves(convert, value)
        if not issubclass(type(value), tuple):
            return convert(value)
        items = [converted(item) for item in value]
        return value if all(a is b for a, b in zip(items, value)) else trees.rebuild(value, items)

    for holder in list(reachable(roots)):
        if not isinstance(holder, _HOLD_NOTHING):
            for items, store in _places(holder):
                for key, old in list(items):
                    if (new := converted(old)) is not old:
                        store(key, new)


def _places(holder: object) -> list[tuple[Any, Callable[[Any, Any], None]]]:
    """Pairs of keys and values, each with the function that stores a value under such a key."""
    assign = functools.partial(setattr, holder)
    if isinstance(holder, (list, collections.deque)):
        return [(enumerate(holder), holder.__setitem__)]
    if isinstance(holder, dict):
        return [(dict.items(holder), functools.partial(dict.__setitem__, holder))]
    if isinstance(holder, np.ndarray):
        return [(np.ndenumerate(holder), holder.__setitem__)] if holder.dtype == object else []
    if isinstance(holder, types.CellType):
        return [([("cell_contents", holder.cell_contents)], assign)] if holder != types.CellType() else []
    if isinstance(holder, types.FunctionType):
        named = {} if is_library(holder) else named_globals(holder)
        own = {"__defaults__": holder.__defaults__, **vars(holder)}
        return [(own.items(), assign), (named.items(), holder.__globals__.__setitem__)]
    if isinstance(holder, (type, types.ModuleType)):
        return [] if is_library(holder) else [(vars(holder).items(), assign)]
    if isinstance(holder, functools.partial):
        return [([("args", holder.args)], lambda _, args: _set_arguments(holder, args))]
    return [(trees.attributes(holder).items(), functools.partial(trees.set_attribute, holder))]


def _set_arguments(partial: Any, args: tuple[Any, ...]) -> None:
    partial.__setstate__((partial.func, args, partial.keywords, vars(partial)))
