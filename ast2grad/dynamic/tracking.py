"""Which values the transforms that are under way differentiate, asked of all their levels at once."""

from __future__ import annotations

import inspect
import types
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..support.origin import is_library
from . import pointers
from .files import WrittenFiles
from .frames import no_rule
from .level import Args, Kwargs, Level
from .reach import Unreachable, reachable
from .watched import uses_gradients


class Digests:
    def __init__(self) -> None:
        self.seen: set[int] = set()  # The hash of each hash and text, by which an equal one is known.
        self.has_hashes = False  # Until then, a tracked integer comes from a differentiated argument.


class Tracker(Unreachable):
    def __init__(self) -> None:
        self.level: Level | None = None  # The innermost.
        self.files = WrittenFiles()
        self.digests = Digests()
        self.plain_branches: set[tuple[object, bool]] = set()  # Those that cannot be a cache's test.

    def levels(self) -> Iterator[Level]:
        level = self.level
        while level is not None:
            yield level
            level = level.outer

    def tracks(self, value: object) -> bool:
        level = self.level
        while level is not None:
            if level.slot(value):
                return True
            level = level.outer
        return False

    def sees_tracked(self, thing: object) -> bool:
        """Whether `thing` is tracked, or is a compiled object that points into tracked memory."""
        return self.tracks(thing) or pointers.holds_tracked(self, thing)

    def may_run_as_it_is(self, function: object, args: Args, kwargs: Kwargs) -> bool:
        """Whether a call can reach nothing tracked. If so, the arrays it might write to are released."""
        things = []
        for thing in reachable(*args, *kwargs.values(), function):
            if self.sees_tracked(thing) or (type(thing) is types.FunctionType and _must_be_followed(thing)):
                return False
            things.append(thing)
        arrays = [thing for thing in things if isinstance(thing, np.ndarray)]
        if self.files.any_among(things) or (function is not None and self.aliases(arrays)):
            return False
        self.release(arrays)
        return True

    def aliases(self, arrays: list[np.ndarray]) -> list[np.ndarray]:
        """Those of `arrays` through which a differentiated argument could be changed."""
        return [array for array in arrays if any(level.is_alias(array) for level in self.levels())]

    def taint(self, value: object, what: str, sources: Sequence[Any] = ()) -> None:
        """Note that `value` was made from tracked values by `what`, which has no derivative."""
        for level in self.levels():
            level.refuse([slot for x in sources if (slot := level.slot(x))], [value], no_rule(None, what))

    def release(self, arrays: list[np.ndarray]) -> None:
        """Stop relying on the contents of `arrays`."""
        for level in self.levels():
            for array in arrays:
                level.release(array)

    def before_write(self, array: object) -> None:
        if isinstance(array, np.ndarray):
            for level in self.levels():
                level.before_write(array)


def _must_be_followed(function: types.FunctionType) -> bool:
    """A user's generator outlives the call that starts it, and `gradients` works only in followed code."""
    return not is_library(function) and (inspect.isgeneratorfunction(function) or uses_gradients(function))
