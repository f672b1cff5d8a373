"""Loops, unpacking and splats, with each item read where the interpreter can see it."""

from __future__ import annotations

import contextlib
import gc
import itertools
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

from .frames import is_followed, refuse
from .kinds import CONTAINERS, python_method
from .machine import Machine, Pattern

_SAMPLES: tuple[Any, ...] = ([0], range(1), {0: 0}, {0: 0}.values(), {0: 0}.items())
_OVER_CONTAINERS = frozenset(type(maker(sample)) for maker in (iter, reversed) for sample in _SAMPLES)
_OVER_SUBSCRIPTS = (type(iter(np.zeros(0))), reversed)


class Iteration(Machine):
    def iterate(self, source: Any) -> Any:
        """An iterable with the same items, which are read where the interpreter can see."""
        kind = type(source)
        if kind in CONTAINERS:
            return source
        if method := python_method(source, "__iter__"):
            source = self.call(method)
            if not python_method(source, "__next__"):
                return self.iterate(source)
        if method := python_method(source, "__next__"):
            return map(self.call, itertools.repeat(method))
        if isinstance(source, np.ndarray):
            return (self.item(source, i) for i in range(len(source))) if source.ndim else source
        if kind in (np.void, np.record) and source.dtype.names:
            return (self.item(source, name) for name in source.dtype.names)
        if kind is np.flatiter:
            return (self.item(source, i) for i in range(source.index, len(source)))
        if not hasattr(source, "__iter__") and python_method(source, "__getitem__"):
            return self._by_subscript(source)
        if kind is bytes and self.tracks(source):
            refuse("a differentiated number is taken apart into bytes", "Wrap it in ast2grad.stop_gradient.")
        is_hidden = kind in (memoryview, np.nditer, np.broadcast, np.void) or self.tracks(source)
        if is_hidden or (hasattr(kind, "__next__") and runs_unfollowed(self, source)):
            name = f"iteration over a {kind.__name__} that cannot be followed"
            return map(self._advance, itertools.repeat((iter(source), source, name)))
        return source

    def _advance(self, state: tuple[Any, Any, str]) -> object:
        iterator, source, name = state
        return self.opaque(_next_of, (iterator, source), {}, name)

    def _by_subscript(self, source: object) -> Iterator[Any]:
        with contextlib.suppress(IndexError):
            for i in itertools.count():
                yield self.item(source, i)

    def each(self, source: object, pattern: Pattern) -> Iterator[Any]:
        return map(self.unpack, self.iterate(source), itertools.repeat(pattern))

    def unpack(self, value: object, pattern: Pattern) -> object:
        """`value`, made safe to assign to a target of the given shape."""
        if not isinstance(pattern, tuple):
            return value
        items = self.iterate(value)
        if not any(type(part) is tuple for part in pattern):
            return items
        items = list(items if ... in pattern else itertools.islice(items, len(pattern) + 1))
        if ... in pattern:
            star = pattern.index(...)
            pattern = pattern[:star] + (None,) * (len(items) - len(pattern) + 1) + pattern[star + 1 :]
        return list(map(self.unpack, items, pattern)) if len(items) == len(pattern) else items


def _next_of(iterator: Iterator[object], source: object) -> object:
    """`source` is passed so that the call is seen to depend on it."""
    return next(iterator)


def runs_unfollowed(run: Machine, iterator: object) -> bool:
    """Whether advancing a compiled iterator runs Python or reads an array, unseen. One made outside a transform may."""
    if type(iterator) in _OVER_CONTAINERS:
        return False
    if type(iterator) is types.GeneratorType:
        if iterator.gi_frame is None or not is_followed(iterator.gi_code):
            return iterator.gi_frame is not None
        return iterator.gi_frame.f_locals.get("_run_", run) is not run  # An earlier transform may have made it.
    for part in gc.get_referents(iterator):
        if hasattr(part, "__code__") and not is_followed(part.__code__):
            return True
        if isinstance(part, np.ndarray) and type(iterator) in _OVER_SUBSCRIPTS:
            return True
        # `zip` and `map` hold their sources in a tuple.
        sources = [each for each in (part if type(part) is tuple else [part]) if hasattr(type(each), "__next__")]
        if type(iterator) is not itertools.repeat and any(runs_unfollowed(run, each) for each in sources):
            return True
    return bool(python_method(iterator, "__next__"))
