"""Where tracked values have left the process. What is read back from there has an unknown derivative."""

import io
import os
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

_SUFFIXES = ("", ".npy", ".npz", ".mat")  # Writers add these.
_CHANNELS = ("socket", "_socket", "sqlite3", "dbm", "_dbm", "_gdbm", "shelve", "subprocess")


class WrittenFiles:
    def __init__(self) -> None:
        self._paths: set[str] = set()
        self._are_anywhere = False
        self._console = sys.stdout, sys.stderr

    def __bool__(self) -> bool:
        return self._are_anywhere or bool(self._paths)

    def is_console(self, stream: object) -> bool:
        return any(stream is each for each in self._console)

    def note(self, things: Iterable[Any]) -> None:
        """`things` were given, beside a tracked value, to a call that cannot be followed."""
        for thing in things:
            if _is_channel(thing):
                self.lose_sight()
            elif path := _path_of(thing):
                self._paths.update(os.path.realpath(path + end) for end in _SUFFIXES if os.path.isfile(path + end))

    def lose_sight(self) -> None:
        """Another program has tracked values, so from now on they may be in any file, pipe or database."""
        self._are_anywhere = True

    def any_among(self, things: Iterable[Any]) -> bool:
        return bool(self) and any(self._may_hold_them(thing) for thing in things if type(thing) is not np.memmap)

    def _may_hold_them(self, thing: object) -> bool:
        path = _path_of(thing)
        if self._are_anywhere and not self.is_console(thing):
            return _is_channel(thing) or _is_descriptor(thing) or bool(path and os.path.isfile(path))
        return path is not None and os.path.realpath(path) in self._paths


def _is_channel(thing: object) -> bool:
    cls = type(thing)
    return str(cls.__module__).partition(".")[0] in _CHANNELS and not issubclass(cls, BaseException)


def _is_descriptor(thing: object) -> bool:
    return issubclass(type(thing), io.IOBase) and type(getattr(thing, "name", None)) is int


def _path_of(thing: Any) -> str | None:
    if issubclass(type(thing), (io.IOBase, np.memmap)):
        thing = getattr(thing, "filename" if isinstance(thing, np.memmap) else "name", None)
    path = os.fsdecode(thing) if issubclass(type(thing), (str, bytes, os.PathLike)) else None
    return path if path and "\0" not in path else None
