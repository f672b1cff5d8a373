"""Deciding, call by call, whether to apply a rule, follow the source, or run the callee as it is."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import functools
import inspect
import operator
import time
import types
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..errors import SourceError, UnsupportedError
from ..frontend.sequences import is_numba_ufunc, on_elements, on_numbers
from ..rules.registry import Custom, Primitive, lookup
from ..support.codetable import CodeTable
from ..support.origin import is_library, public_name
from . import escapes, kinds, library, links, opaque, rehearsal, standard
from .frames import asks_what_is_varied, current_position, is_of_the_solvers, library_entry, no_rule
from .instrument import instrumented
from .kinds import python_method
from .level import Args, Kwargs, Level
from .machine import ambient, current, undisturbed
from .memory import Call
from .protocols import Protocols
from .reach import keeps_no_state, reachable, reaches_only_data
from .regions import Regions
from .singular import SingularPoints
from .tape import Tape

__all__ = ["Interpreter", "ambient"]


_SHALLOW = 16  # Calls nested deeper than this are taken to be a recursion.
_SCALARS = frozenset({float, int, np.float64})
_COST_OF_FOLLOWING = 30  # Relative to that of a plain call.

_light: CodeTable[bool] = CodeTable()


class Interpreter(Regions, Protocols):
    def __init__(self) -> None:
        super().__init__()
        self.singular = SingularPoints(self)
        self.recordings = []
        self.workers = escapes.workers()
        self.memos = {}
        self._depth = 0

    @contextlib.contextmanager
    def inside(self, level: Level | None) -> Iterator[None]:
        token, previous = current.set(self), self.level
        self.level = level
        try:
            with self.following_implicit_methods():
                yield
        finally:
            self.level = previous
            if current.get() is self:  # After a Ctrl-C this may run late, when the blocks around it have ended.
                current.reset(token)

    def caller(self, level: Level | None) -> Call:
        return operator.call if level is None else functools.partial(self._call_at, level)

    def _call_at(self, level: Level, function: Callable[..., object], /, *args: object, **kwargs: object) -> object:
        previous, self.level = self.level, level
        try:
            return self.call(function, *args, **kwargs)
        finally:
            self.level = previous

    @property
    def is_following(self) -> bool:
        return self._depth > 0

    # Calls

    def callee(self, function: Callable[..., object]) -> Call:
        """What rewritten code calls in place of `function`. Where it can, it puts no frame of its own in between."""
        if self._depth > _SHALLOW and (followed := self._rewritten_directly(function)):
            return followed
        if function is warnings.warn or function is collections.namedtuple or escapes.logs(self, function):
            return function  # They look up the stack for their caller.
        return functools.partial(self.call, function)

    def rewritten(self, function: types.FunctionType) -> types.FunctionType:
        with_sites = self.level is not None and links.are_possible(self.level)
        return instrumented(
            function, types.CellType(self), with_sites and not asks_what_is_varied(function.__globals__)
        )

    def comprehension(self, function: types.FunctionType, source: object) -> object:
        """A generator is always followed: what it will meet is not known yet."""
        if function.__code__.co_flags & inspect.CO_GENERATOR:
            return self.rewritten(function)(iter(self.iterate(source)))
        if not _light.get(function.__code__):
            is_confined = not self.files and reaches_only_data(function, source)
            if is_confined and (result := self._unfollowed(function, (source,), {})) is not NotImplemented:
                return result
            _light[function.__code__] = True
        return self.callee(function)(source)

    def may_show(self, inputs: list[Any]) -> None:
        escapes.may_show(self, inputs)

    def _rewritten_directly(self, function: Any) -> Call | None:
        """A user's function or method, rewritten, so that a recursion goes as deep as it does in plain Python."""
        if type(function) is types.MethodType:
            followed = None if lookup(function) else self._rewritten_directly(function.__func__)
            return followed and types.MethodType(followed, function.__self__)
        if type(function) is types.FunctionType:
            if is_library(function) or lookup(function) or inspect.iscoroutinefunction(function):
                return None
            with contextlib.suppress(SourceError):
                return self.rewritten(function)
        elif type(function) is functools.partial and not lookup(function):
            followed = self._rewritten_directly(function.func)
            return followed and functools.partial(followed, *function.args, **function.keywords)
        elif getattr(type(function), "is_differentiable", False):
            return None if self.level is None or lookup(function) else self._rewritten_directly(function.function)
        elif type(method := python_method(function, "__call__")) is types.MethodType and not self.has_rule(function):
            return self._rewritten_directly(method)
        return None

    def call(self, function: Any, /, *args: object, **kwargs: object) -> Any:
        if (record := lookup(function)) is not None:
            return library.apply(self, record, function, args, kwargs)
        if handler := standard.handler_for(function):
            return handler(self, function, *args, **kwargs)
        kind = type(function)
        if kind is types.FunctionType:
            return self._python_function(function, args, kwargs)
        if kind is types.MethodType:
            return self.call(function.__func__, function.__self__, *args, **kwargs)
        if kind is types.BuiltinMethodType and isinstance(function.__self__, (np.ndarray, np.number)):
            return self._array_method(function.__self__, function, args, kwargs)
        if kind is types.BuiltinMethodType and lookup(own := vars(type(function.__self__)).get(function.__name__)):
            return self.call(own, function.__self__, *args, **kwargs)
        if not isinstance(function, type) and (bprop := python_method(function, "bprop")) and self.level:
            return self.level.custom(Custom(bprop), function, (args, kwargs))
        if inner := kinds.python_original(function):
            return self._wrapper(function, inner, args, kwargs)
        if is_numba_ufunc(function) and len(args) == function.nin and not kwargs and all(map(kinds.is_operand, args)):
            return self._numba_ufunc(function, args)
        if isinstance(function, functools.partial):
            return self.call(function.func, *function.args, *args, **{**function.keywords, **kwargs})
        if method := python_method(function, "__call__"):
            return self.call(method, *args, **kwargs)
        if isinstance(function, type) and kinds.is_python_class(function):
            return self.construct(function, args, kwargs)
        return self.opaque(function, args, kwargs)

    def has_rule(self, function: object) -> bool:
        return lookup(function) is not None or bool(python_method(function, "bprop"))

    def _python_function(self, function: types.FunctionType, args: Args, kwargs: Kwargs) -> object:
        is_core = keeps_no_state(function.__globals__)
        if is_core and not is_of_the_solvers(function.__globals__) and self.may_run_as_it_is(function, args, kwargs):
            return function(*args, **kwargs)
        if self.level and (result := links.call(self.level, function, (args, kwargs))) is not NotImplemented:
            return result
        if not is_core and is_library(function) and not _light.get(function.__code__):
            if (result := self._unfollowed(function, args, kwargs)) is not NotImplemented:
                return result
        try:
            followed: Call = self.rewritten(function)
        except SourceError as error:
            followed = functools.partial(self._without_source, function, error)
        if function.__code__.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
            raise UnsupportedError(
                f"{public_name(function)} is an async function", current_position(), "Compute in a plain function."
            )
        self._depth += 1
        try:
            return followed(*args, **kwargs)
        finally:
            self._depth -= 1

    def _unfollowed(self, function: types.FunctionType, args: Args, kwargs: Kwargs) -> object:
        """The result of a comprehension or of a package's function, if it can reach nothing tracked, or NotImplemented.

        Finding that out takes a search of its data. It is not made again for a function that is quicker to follow,
        which is always right.
        """
        start = time.perf_counter()
        if any(map(self.tracks, reachable(args, kwargs))) or not self.may_run_as_it_is(function, args, kwargs):
            return NotImplemented
        searched = time.perf_counter()
        result = function(*args, **kwargs)
        _light[function.__code__] = searched - start > _COST_OF_FOLLOWING * (time.perf_counter() - searched)
        return result

    def unfollowed(self, function: Callable[..., object], args: Args, kwargs: Kwargs) -> object:
        """A call that runs as it is written, with all that it calls back."""
        call = functools.partial(_with_no_interpreter, functools.partial(function, *args, **kwargs))
        return opaque.run(self, call, (), {}, lambda: no_rule(function), passes_through=False)

    def _without_source(
        self, function: types.FunctionType, error: SourceError, /, *args: object, **kwargs: object
    ) -> object:
        if function.__name__ == "__init__" and args and dataclasses.is_dataclass(args[0]):
            self.initialise_dataclass(function, args, kwargs)
            return None
        if function.__name__ == "__new__" and args and hasattr(args[0], "_fields"):
            return function(*args, **kwargs)
        is_generated = library_entry() or (function.__name__[:2] == "__" and args and dataclasses.is_dataclass(args[0]))
        if self.fall_back and not (is_generated or is_library(function) or inspect.isgeneratorfunction(function)):
            return self.fall_back(self, function, args, kwargs, error)
        error.position = current_position()
        return opaque.run(self, function, args, kwargs, lambda: error)

    def _wrapper(
        self, function: Callable[..., object], inner: Callable[..., object], args: Args, kwargs: Kwargs
    ) -> object:
        """A compiled wrapper is skipped for the Python function inside it."""
        if self.may_run_as_it_is(inner, args, kwargs):
            return function(*args, **kwargs)
        return self.call(inner, *args, **kwargs)

    def _numba_ufunc(self, ufunc: Any, args: Args) -> object:
        found = ufunc(*args)
        if not any(map(self.tracks, args)):
            return found
        if np.ndim(found):
            return self.call(on_elements, ufunc.__wrapped__, found, *args)
        return self.call(on_numbers, ufunc.__wrapped__, *args)

    def _array_method(self, receiver: object, method: Any, args: Args, kwargs: Kwargs) -> object:
        function = getattr(np.ndarray, method.__name__, None)
        if kinds.is_object_array(receiver) and function in (np.ndarray.tolist, np.ndarray.item):
            return method(*args, **kwargs)
        if isinstance(receiver, np.ndarray):
            return self.call(function, receiver, *args, **kwargs)
        if function is None or not self.tracks(receiver):
            return escapes.number_method(self, method, *args, **kwargs)
        result = self.call(function, self.call(np.asarray, receiver), *args, **kwargs)
        return self.read(result, ()) if isinstance(result, np.ndarray) and not result.ndim else result

    def opaque(self, function: Callable[..., object], args: Args, kwargs: Kwargs, name: str = "") -> object:
        return opaque.run(self, function, args, kwargs, lambda: no_rule(function, name))

    def numeric(self, function: Callable[..., object], *args: object) -> object:
        record = lookup(function)
        if type(record) is Primitive and self.level:
            if self.switch_watcher and function in rehearsal.JUMPING:
                self.switch_watcher(function, args, None)
            if self.singular.watches(self.level, function) and all(map(kinds.is_operand, args)):
                return self.singular.apply(self.level, function, args, {})
            if _SCALARS.issuperset(map(type, args)):
                return self.level.scalar(record, function, args)
            if all(map(kinds.is_operand, args)):
                return self.level.primitive(record, function, (args, {}), dict(zip(record.parameters.positional, args)))
        assert record is not None
        if type(record) is Custom:
            return library.apply(self, record, function, args, {})
        return library.apply_pure(self, record, function, args, {})

    # Recording for `gradients`

    @contextlib.contextmanager
    def recording(self) -> Iterator[Tape]:
        tape = Tape(self)
        tape.derive = self.caller(tape)  # It follows its own sweeps, so that `gradients` can be taken twice.
        self.recordings.append(tape)
        try:
            with self.inside(tape):
                yield tape
        finally:
            self.recordings.pop()
            tape.close()

    def watch(self, value: object) -> object:
        return self.recordings[-1].watch(value)


def _with_no_interpreter(call: Callable[[], object]) -> object:
    with undisturbed():
        return call()
