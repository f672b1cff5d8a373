"""The files that tracked values have been written to. What is read back from one has an unknown derivative."""

import io
import os
from collections.abc import Iterable
from typing import Any

import numpy as np

_SUFFIXES = ("", ".npy", ".npz", ".mat")  # Writers add these.


class WrittenFiles:
    def __init__(self) -> None:
        self._paths: set[str] = set()

    def note(self, things: Iterable[Any]) -> None:
        """`things` were given, beside a tracked value, to a call that cannot be followed."""
        for path in filter(None, map(_path_of, things)):
            self._paths.update(os.path.realpath(path + end) for end in _SUFFIXES if os.path.isfile(path + end))

    def any_among(self, things: Iterable[Any]) -> bool:
        paths = filter(None, (_path_of(thing) for thing in things if type(thing) is not np.memmap))
        return bool(self._paths) and any(os.path.realpath(path) in self._paths for path in paths)


def _path_of(thing: Any) -> str | None:
    if issubclass(type(thing), (io.IOBase, np.memmap)):
        thing = getattr(thing, "filename" if isinstance(thing, np.memmap) else "name", None)
    path = os.fsdecode(thing) if issubclass(type(thing), (str, os.PathLike)) else None
    return path if path and "\0" not in path else None
