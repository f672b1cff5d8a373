"""Arrays that a compiled object holds out of the garbage collector's sight, as in a Cython memoryview."""

from __future__ import annotations

import itertools
import sys
import weakref
from collections.abc import Iterable, Iterator
from typing import Protocol

import numpy as np

from .extents import Extents
from .kinds import is_compiled_class
from .level import Level
from .reach import reachable

_PANDAS_BLOCKS = "pandas._libs.internals"  # They hold their arrays in plain sight, and compute nothing from them.
_extensions: weakref.WeakKeyDictionary[type, bool] = weakref.WeakKeyDictionary()


class Levels(Protocol):
    def levels(self) -> Iterator[Level]: ...


def is_extension(thing: object) -> bool:
    """Whether `thing` has fields that were laid out by compiled code other than Python's and NumPy's."""
    cls = type(thing)
    if (found := _extensions.get(cls)) is None:
        # Some compiled classes are mutable, but unlike those written in Python they bring their own allocator.
        bases = [x for x in cls.__mro__ if is_compiled_class(x) or type(vars(x).get("__new__")) is type(len)]
        packages = {str(base.__module__).partition(".")[0] for base in bases if base.__module__ != _PANDAS_BLOCKS}
        is_known = all(name in sys.stdlib_module_names or name == "numpy" for name in packages)
        found = _extensions[cls] = not is_known and "cython_function" not in cls.__name__ and not issubclass(cls, type)
    return found


def _tracked(level: Level) -> Extents:
    """The level's buffers, less its chosen arguments, which are variables apart from whatever shares their memory."""
    extents, variables = level.extents, set(map(id, level.variables))
    for identity in itertools.islice(reversed(level.buffers), len(level.buffers) - extents.count):
        if identity not in variables:
            extents.add(level.buffers[identity].value, identity)
    extents.count = len(level.buffers)
    return extents


def holds_tracked(run: Levels, thing: object) -> bool:
    return is_extension(thing) and any(True for level in run.levels() for _ in _tracked(level).held_by(thing))


def held_arrays(run: Levels, holders: Iterable[object]) -> list[np.ndarray]:
    """The arrays that the function can reach and that `holders` point into, tracked or not."""
    extents = Extents()
    for thing in reachable(*(level.surroundings for level in run.levels())):
        if isinstance(thing, np.ndarray):
            extents.add(thing, id(thing))
    searched = [extents, *map(_tracked, run.levels())]
    found = {id(array): array for each in searched for holder in holders for array in each.held_by(holder)}
    return list(found.values())
