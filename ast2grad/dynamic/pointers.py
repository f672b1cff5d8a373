"""Arrays that a compiled object holds out of the garbage collector's sight, as in a Cython memoryview."""

from __future__ import annotations

import bisect
import contextlib
import ctypes
import itertools
import sys
import weakref
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import numpy as np
from numpy.lib.array_utils import byte_bounds

from .kinds import is_compiled_class
from .reach import reachable

if TYPE_CHECKING:
    from .interpreter import Interpreter
    from .level import Level

_WORD = ctypes.sizeof(ctypes.c_size_t)
_PANDAS_BLOCKS = "pandas._libs.internals"  # They hold their arrays in plain sight, and compute nothing from them.
_extensions: weakref.WeakKeyDictionary[type, bool] = weakref.WeakKeyDictionary()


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


def _addresses(thing: object) -> list[int]:
    """Each word of the object's own structure, which are only compared, and where the array that it offers begins."""
    words = list((ctypes.c_size_t * (type(thing).__basicsize__ // _WORD)).from_address(id(thing)))
    with contextlib.suppress(Exception):  # It may have no such array, or have it on another device.
        shown = np.from_dlpack(thing) if hasattr(type(thing), "__dlpack__") else np.asarray(memoryview(thing))  # type: ignore[arg-type]
        words.append(byte_bounds(shown)[0])
    return words


class Extents:
    """Finds the array that an address lies in, or is the address of."""

    def __init__(self) -> None:
        self._spans: list[tuple[int, int]] = []
        self._arrays: dict[int, np.ndarray] = {}  # By first byte and by id.
        self.count = 0

    def add(self, array: np.ndarray, identity: int) -> None:
        low, high = byte_bounds(array)
        if array.size:
            bisect.insort(self._spans, (low, high))
            self._arrays[low] = self._arrays[identity] = array

    def held_by(self, thing: object) -> Iterator[np.ndarray]:
        for address in _addresses(thing) if self._spans else ():
            low, high = self._spans[bisect.bisect(self._spans, (address, sys.maxsize)) - 1]
            if (array := self._arrays.get(low if low <= address < high else address)) is not None:
                yield array


def _tracked(level: Level) -> Extents:
    """The level's buffers, less its chosen arguments, which are variables apart from whatever shares their memory."""
    extents, variables = level.extents, set(map(id, level.variables))
    for identity in itertools.islice(reversed(level.buffers), len(level.buffers) - extents.count):
        if identity not in variables:
            extents.add(level.buffers[identity].value, identity)
    extents.count = len(level.buffers)
    return extents


def holds_tracked(run: Interpreter, thing: object) -> bool:
    return is_extension(thing) and any(True for level in run.levels() for _ in _tracked(level).held_by(thing))


def held_arrays(run: Interpreter, holders: Iterable[object]) -> list[np.ndarray]:
    """The arrays that the function can reach and that `holders` point into, tracked or not."""
    extents = Extents()
    for thing in reachable(*(level.surroundings for level in run.levels())):
        if isinstance(thing, np.ndarray):
            extents.add(thing, id(thing))
    searched = [extents, *map(_tracked, run.levels())]
    found = {id(array): array for each in searched for holder in holders for array in each.held_by(holder)}
    return list(found.values())
