"""One eager call. Inside it every tracked value is behind a proxy; the interpreter only ever sees plain values."""

from __future__ import annotations

import re
import threading
import types
import warnings
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from ..dynamic.frames import current_position
from ..dynamic.level import Args, Kwargs
from ..dynamic.machine import Machine
from ..dynamic.memory import root_of
from ..dynamic.reach import Unreachable, reachable
from ..dynamic.tape import Tape
from ..dynamic.watched import uses_gradients
from ..errors import SourceError, UnsupportedError
from ..support import trees
from ..support.codetable import CodeTable
from ..support.interception import interceptor
from ..support.origin import is_library
from ..support.subscripts import overlap
from .holders import exchange
from .proxy import Proxy

_warned: CodeTable[bool] = CodeTable()


def run_eagerly(run: Machine, function: object, args: Args, kwargs: Kwargs) -> object:
    if run.has_rule(function):
        return run.call(function, *args, **kwargs)
    functions = (thing for thing in reachable(function, args, kwargs) if type(thing) is types.FunctionType)
    if not any(not is_library(thing) and uses_gradients(thing) for thing in functions):
        return Session(run).enter(function, args, kwargs)
    with run.recording() as tape:
        args, kwargs = tuple(_watched(tape, x) for x in args), {name: _watched(tape, x) for name, x in kwargs.items()}
        return Session(run, tape).enter(function, args, kwargs)


def _watched(tape: Tape, argument: object) -> object:
    """Any floating argument may turn out to be the x of `gradients`."""
    may_be_asked_for = trees.is_floating(argument) or tape.run.tracks(argument)
    return tape.watch(argument) if may_be_asked_for else argument


def fall_back(run: Machine, function: types.FunctionType, args: Args, kwargs: Kwargs, why: SourceError) -> object:
    """Call a function that has no source, with one warning."""
    if not _warned.get(function.__code__):
        _warned[function.__code__] = True
        code = function.__code__
        message = f"ast2grad {why.reason}, so it runs in eager mode"
        warnings.warn_explicit(message, UserWarning, code.co_filename, code.co_firstlineno)
    return run_eagerly(run, function, args, kwargs)


class Session(Unreachable):
    def __init__(self, run: Machine, recording: Tape | None = None) -> None:
        self.run, self.recording = run, recording
        self.thread: int | None = threading.get_ident()  # None once the call has returned.
        self._refusal: UnsupportedError | None = None
        self._shared: list[tuple[np.ndarray, bytes]] = []

    def refuse(self, where: str) -> NoReturn:
        self._fail(
            f"eager mode cannot follow a differentiated value into {where}",
            'Source mode can: use mode="source", on a function defined in a file or a notebook cell.',
        )

    def _fail(self, reason: str, remedy: str) -> NoReturn:
        self._refusal = UnsupportedError(reason, current_position(), remedy)
        raise self._refusal

    def enter(self, function: object, args: Args, kwargs: Kwargs) -> object:
        """Run the user's code."""
        roots: list[Any] = [function, args, kwargs]
        try:
            exchange(roots, self._proxy_if_tracked)
            self._inspect_surroundings(roots)
            roots.append(_intercepting(self.leave, *roots))
            self._require_shared_memory_unchanged()
        except Exception as error:
            if self._refusal is None and isinstance(error, TypeError) and re.search(r"\bProxy\b", str(error)):
                self.refuse("a compiled function")
            if self._refusal is None:
                raise
        finally:
            self.thread = None
            exchange(roots, lambda thing: thing._value if type(thing) is Proxy else thing)
        if self._refusal:  # NumPy or the function may have caught it, or raised another error in its place.
            raise self._refusal
        return roots[-1]

    def _inspect_surroundings(self, roots: list[Any]) -> None:
        things = list(reachable(roots))
        if any(map(self.run.tracks, things)):
            self.refuse("a set, a generator, a bound method or a compiled object")
        plain = [thing for thing in things if isinstance(thing, np.ndarray)]
        self.run.release(plain)
        variables = [variable for level in self.run.levels() for variable in level.variables]
        self._shared = [(x, x.tobytes()) for x in plain if any(overlap(x, variable) for variable in variables)]

    def _require_shared_memory_unchanged(self) -> None:
        if any(array.tobytes() != contents for array, contents in self._shared):
            self._fail(
                "the function writes to memory that a differentiated argument shares with another argument or a global",
                "Pass a copy, so that each variable has memory of its own.",
            )

    def _proxy_if_tracked(self, value: object) -> object:
        return self._proxy(value) if type(value) is not Proxy and self.run.tracks(value) else value

    def _proxy(self, value: object) -> Proxy:
        if not trees.is_number(value):
            self.refuse(f"a {type(value).__name__}")
        if self.recording:
            self.recording.note_birth(value)
        return Proxy(value, self)

    def leave(self, function: object, /, *args: object, **kwargs: object) -> object:
        """Have the interpreter make a call for the user's code."""
        self._require_shared_memory_unchanged()
        roots: list[Any] = [function, args, kwargs]
        proxies = {}
        plain = [thing for thing in reachable(roots) if isinstance(thing, np.ndarray)]

        def unwrap(thing: object) -> object:
            if type(thing) is not Proxy:
                return thing
            proxies[id(thing._value)] = thing
            return thing._value

        def wrap(thing: object) -> object:
            if id(thing) in proxies:
                return proxies[id(thing)]
            # A new array is given a proxy even if it is constant, so that it can be written to.
            is_new = type(thing) is np.ndarray and trees.is_floating(thing) and id(root_of(thing)) not in outside
            if is_new and (proxies or self.run.tracks(thing)):
                return self._proxy(thing)
            return self._proxy_if_tracked(thing)

        outside = {id(root_of(array)) for array in plain}
        exchange(roots, unwrap)
        try:
            roots.append(_intercepting(None, self.run.call, (roots[0], *roots[1]), roots[2]))
        finally:
            exchange(roots, wrap)
        if any(map(self.run.tracks, plain)):
            self.refuse("a plain array")
        self.run.release(plain)  # Nothing will see the function write to them.
        return roots[-1]


def _intercepting(
    intercept: Callable[..., object] | None, function: Callable[..., object], args: Args, kwargs: Kwargs
) -> object:
    """A `with` block would not do: Ctrl-C can stop its exit from running."""
    previous = interceptor.get()
    try:
        interceptor.set(intercept)
        return function(*args, **kwargs)
    finally:
        interceptor.set(previous)
