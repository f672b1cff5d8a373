"""Deciding, call by call, whether to apply a rule, follow the source, or run the callee as it is."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import functools
import inspect
import operator
import sys
import time
import types
import warnings
from array import ArrayType
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from ..errors import SourceError, UnsupportedError
from ..frontend.operators import Operator
from ..frontend.sequences import is_numba_ufunc, on_elements, on_numbers
from ..optimize import Settings
from ..rules import outputs
from ..rules.registry import Composite, Constant, Custom, Primitive, Record, Unsupported, lookup
from ..support import trees
from ..support.codetable import CodeTable
from ..support.origin import is_library, public_name
from ..support.subscripts import assignment_order, is_basic
from . import digests, escapes, kinds, links, opaque, operands, pointers, records, rehearsal, remembered, standard
from .files import WrittenFiles
from .frames import current_position, is_of_the_solvers, library_entry
from .instrument import instrumented
from .kinds import python_method
from .level import Level
from .machine import ambient, current, undisturbed
from .memory import Call
from .protocols import Protocols
from .reach import keeps_no_state, reachable, reaches_only_data
from .regions import Regions
from .scalars import is_plainly_elementwise
from .singular import SingularPoints
from .subclasses import plain, retyped, shaped_like
from .tape import Tape
from .watched import uses_gradients

__all__ = ["Interpreter", "ambient"]

L = TypeVar("L", bound=Level)
Args = tuple[Any, ...]
Kwargs = dict[str, Any]

_SHALLOW = 16  # Calls nested deeper than this are taken to be a recursion.
_MAY_WRITE = ("overwrite", "copy", "inplace")  # Flags that let a function use its argument as scratch space.
_ITERATING = ("builtins", "math", "statistics")  # Their functions take any iterable, item by item.
_SCALARS = frozenset({float, int, np.float64})
_COST_OF_FOLLOWING = 30  # Relative to that of a plain call.

_light: CodeTable[bool] = CodeTable()


class Interpreter(Regions, Protocols):
    def __init__(self) -> None:
        super().__init__()
        self.level: Level | None = None
        self.files = WrittenFiles()
        self.singular = SingularPoints(self)
        self._depth = 0
        self.recordings: list[Tape] = []
        self.workers = escapes.workers()
        self.digests = digests.Digests()
        self.plain_branches: set[tuple[object, bool]] = set()  # Those that cannot be a cache's test.
        self.memos: dict[Any, Any] = {}
        self.fall_back: Callable[..., Any] | None = None  # Calls a user's function that has no source.
        self._shown: list[Any] = []  # The tracked values in the text that is being formatted.

    @contextlib.contextmanager
    def inside(self, level: L | None) -> Iterator[L | None]:
        token, previous = current.set(self), self.level
        self.level = level
        try:
            with self.following_implicit_methods():
                yield level
        finally:
            self.level = previous
            if current.get() is self:  # After a Ctrl-C this may run late, when the blocks around it have ended.
                current.reset(token)

    def caller(self, level: Level | None) -> Call:
        """A function that makes calls as `level` and those around it see them."""
        return operator.call if level is None else functools.partial(self._call_at, level)

    def _call_at(self, level: Level, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        previous, self.level = self.level, level
        try:
            return self.call(function, *args, **kwargs)
        finally:
            self.level = previous

    @property
    def is_following(self) -> bool:
        return self._depth > 0

    def levels(self) -> Iterator[Level]:
        level = self.level
        while level is not None:
            yield level
            level = level.outer

    def tracks(self, value: Any) -> bool:
        level = self.level
        while level is not None:
            if level.slot(value):
                return True
            level = level.outer
        return False

    def sees_tracked(self, thing: Any) -> bool:
        return self.tracks(thing) or pointers.holds_tracked(self, thing)

    # Calls

    def callee(self, function: Any) -> Any:
        """What rewritten code calls in place of `function`. Where it can, it puts no frame of its own in between."""
        if self._depth > _SHALLOW and (followed := self._rewritten_directly(function)):
            return followed
        if function is warnings.warn or function is collections.namedtuple or escapes.logs(self, function):
            return function  # They look up the stack for their caller.
        return functools.partial(self.call, function)

    def rewritten(self, function: types.FunctionType) -> types.FunctionType:
        with_sites = self.level is not None and Settings.compiling and links.are_possible(self.level)
        return instrumented(function, types.CellType(self), with_sites and not is_of_the_solvers(function.__globals__))

    def comprehension(self, function: types.FunctionType, source: Any) -> Any:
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
        """Note that compiled code with these inputs may print or log tracked values."""
        escapes.may_show(self, inputs)

    def _rewritten_directly(self, function: Any) -> Any:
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

    def call(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if (record := lookup(function)) is not None:
            return self._apply(record, function, args, kwargs)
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
            found = function(*args)
            inner = (on_elements, function.__wrapped__, found) if np.ndim(found) else (on_numbers, function.__wrapped__)
            return self.call(*inner, *args) if any(map(self.tracks, args)) else found
        if isinstance(function, functools.partial):
            return self.call(function.func, *function.args, *args, **{**function.keywords, **kwargs})
        if method := python_method(function, "__call__"):
            return self.call(method, *args, **kwargs)
        if isinstance(function, type) and kinds.is_python_class(function):
            return self.construct(function, args, kwargs)
        return self.opaque(function, args, kwargs)

    def has_rule(self, function: Any) -> bool:
        """Whether a call to `function` is differentiated without looking inside it."""
        return lookup(function) is not None or bool(python_method(function, "bprop"))

    def _python_function(self, function: types.FunctionType, args: Args, kwargs: Kwargs) -> Any:
        is_core = keeps_no_state(function.__globals__)
        if is_core and not is_of_the_solvers(function.__globals__) and self.may_run_as_it_is(function, args, kwargs):
            return function(*args, **kwargs)
        if self.level and (result := links.call(self.level, function, (args, kwargs))) is not NotImplemented:
            return result
        if not is_core and is_library(function) and not _light.get(function.__code__):
            if (result := self._unfollowed(function, args, kwargs)) is not NotImplemented:
                return result
        try:
            followed: Any = self.rewritten(function)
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

    def _unfollowed(self, function: types.FunctionType, args: Args, kwargs: Kwargs) -> Any:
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

    def unfollowed(self, function: Any, args: Args, kwargs: Kwargs) -> Any:
        """A call that runs as it is written, with all that it calls back."""
        call = functools.partial(_with_no_interpreter, functools.partial(function, *args, **kwargs))
        return opaque.run(self, call, (), {}, lambda: opaque.no_rule(function), passes_through=False)

    def _without_source(self, function: types.FunctionType, error: SourceError, /, *args: Any, **kwargs: Any) -> Any:
        if function.__name__ == "__init__" and args and dataclasses.is_dataclass(args[0]):
            return self.initialise_dataclass(function, args, kwargs)
        if function.__name__ == "__new__" and args and hasattr(args[0], "_fields"):
            return function(*args, **kwargs)
        is_generated = library_entry() or (function.__name__[:2] == "__" and args and dataclasses.is_dataclass(args[0]))
        if self.fall_back and not (is_generated or is_library(function) or inspect.isgeneratorfunction(function)):
            return self.fall_back(self, function, args, kwargs, error)
        error.position = current_position()
        return opaque.run(self, function, args, kwargs, lambda: error)

    def _wrapper(self, function: Any, inner: Any, args: Args, kwargs: Kwargs) -> Any:
        """A compiled wrapper is skipped for the Python function inside it."""
        if self.may_run_as_it_is(inner, args, kwargs):
            return function(*args, **kwargs)
        return self.call(inner, *args, **kwargs)

    def may_run_as_it_is(self, function: Any, args: Args, kwargs: Kwargs) -> bool:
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

    def taint(self, value: Any, what: str, sources: Sequence[Any] = ()) -> None:
        for level in self.levels():
            level.refuse([slot for x in sources if (slot := level.slot(x))], [value], opaque.no_rule(None, what))

    def release(self, arrays: list[np.ndarray]) -> None:
        for level in self.levels():
            for array in arrays:
                level.release(array)

    def _array_method(self, receiver: Any, method: Any, args: Args, kwargs: Kwargs) -> Any:
        function = getattr(np.ndarray, method.__name__, None)
        if kinds.is_object_array(receiver) and function in (np.ndarray.tolist, np.ndarray.item):
            return method(*args, **kwargs)
        if isinstance(receiver, np.ndarray):
            return self.call(function, receiver, *args, **kwargs)
        if function is None or not self.tracks(receiver):
            return escapes.number_method(self, method, *args, **kwargs)
        result = self.call(function, self.call(np.asarray, receiver), *args, **kwargs)
        return self.read(result, ()) if isinstance(result, np.ndarray) and not result.ndim else result

    def opaque(self, function: Any, args: Args, kwargs: Kwargs, name: str = "") -> Any:
        return opaque.run(self, function, args, kwargs, lambda: opaque.no_rule(function, name))

    # Functions that have a record

    def numeric(self, function: Any, *args: Any) -> Any:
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
            return self._apply(record, function, args, {})
        return self._apply_pure(record, function, args, {})

    def _apply(self, record: Record, function: Any, args: Args, kwargs: Kwargs) -> Any:
        is_simple = type(record) is Primitive and not kwargs and is_plainly_elementwise(record, len(args))
        if is_simple and self.level and all(map(kinds.is_operand, args)):
            return self.numeric(function, *args)
        if isinstance(record, Custom) and record.bprop and self.level:
            return self.level.custom(record, function, (args, kwargs))
        if isinstance(record, Custom):
            return opaque.run(self, function, args, kwargs, lambda: opaque.no_rule(function), passes_through=False)
        if isinstance(record, Unsupported):
            return opaque.run(self, function, args, kwargs, lambda: opaque.no_rule(function, reason=record.reason))
        if handler := standard.overload_for(function, args):
            return handler(self, function, *args, **kwargs)
        if isinstance(record, Composite) and record.writes:  # It does its own writing, even to an `out`.
            return self._apply_pure(record, function, args, kwargs)
        out, rest, options = outputs.split_out(function, args, kwargs)
        if out is None:
            return self._apply_pure(record, function, rest, options)
        if out is ...:
            return self.call(np.asarray, self._apply_pure(record, function, rest, options))
        if not isinstance(out, np.ndarray):
            return self.opaque(function, args, kwargs, f"{public_name(function)} with several outputs")
        if self.may_run_as_it_is(None, args, kwargs):
            self._before_write(out)
            return function(*args, **kwargs)
        return self.call(outputs.into, out, function, rest, options)

    def _apply_pure(self, record: Record, function: Any, args: Args, kwargs: Kwargs) -> Any:
        if isinstance(record, Constant):
            if record.for_complex and np.iscomplexobj(args[0]):
                return self.call(record.for_complex, *args, **kwargs)
            result = function(*args, **kwargs)
            if self.switch_watcher and len(args) == 1:
                self.switch_watcher(function, args, result)
            return self.compared(function, args[0], args[1], result) if len(args) > 1 else result
        given = (*args, *kwargs.values())
        is_active = (given and self.tracks(given[0])) or any(map(kinds.is_lazy, given))
        if not is_active and not any(map(self.tracks, reachable(*given))):
            if isinstance(record, Composite) and record.writes:
                self._before_write(given[0])
            elif bool not in map(type, args) and not any(name.startswith(_MAY_WRITE) for name in kwargs):
                return function(*args, **kwargs)
            return self.opaque(function, args, kwargs)
        if isinstance(record, Composite):
            return self._composite(record.implementation, function, args, kwargs)
        assert isinstance(record, Primitive)
        return self._primitive(record, function, args, kwargs)

    def compared(self, test: Any, left: Any, right: Any, result: Any) -> Any:
        if self.switch_watcher:
            self.switch_watcher(test, (left, right), result)
        if id(test) in remembered.SAME_IF:
            remembered.check_comparison(self, test, left, right, result)
        return digests.passed_on(self, left, right, result) if type(result) is int else result

    def tested(self, test: Any, site: tuple[int, int]) -> bool:
        remembered.check_branch(self, sys._getframe(1), site, outcome := bool(test))
        return outcome

    def _composite(self, implementation: Any, function: Any, args: Args, kwargs: Kwargs) -> Any:
        odd = [leaf for leaf in trees.leaves((args, kwargs)) if kinds.overrides_numpy(leaf)]
        if odd and getattr(function, "__module__", None) not in _ITERATING:
            return operands.call(self, function, args, kwargs, odd[0])
        if not kinds.accepts(implementation, args, kwargs):
            return self.opaque(function, args, kwargs, _with_arguments(function, kwargs))
        return self.rewritten(implementation)(*args, **kwargs)

    def _primitive(self, record: Primitive, function: Any, args: Args, kwargs: Kwargs) -> Any:
        if self.level is None:
            return function(*args, **kwargs)
        bound = record.bind(args, kwargs)
        if bound is None:
            if isinstance(function, np.ufunc) and (odd := list(filter(kinds.overrides_ufuncs, args))):
                return operands.call(self, function, args, kwargs, odd[0])
            if isinstance(function, np.ufunc) and kinds.accepts(outputs.ufunc_with_options, args, kwargs):
                return self.call(outputs.ufunc_with_options, function, *args, **kwargs)
            if record.otherwise:
                return self._composite(record.otherwise, function, args, kwargs)
            return self.opaque(function, args, kwargs, _with_arguments(function, kwargs))
        if np.dtype(dtype := bound.get("dtype") or float).kind not in "fciub":
            if (result := operands.converted(self, function, args, kwargs, dtype)) is not NotImplemented:
                return result
            if not any(map(kinds.is_object_array, args)) or np.dtype(dtype) != object:
                return self.opaque(function, args, kwargs, f"a conversion to {np.dtype(dtype)}")
        for name, value in bound.items():
            is_ruled = name in record.derivatives
            is_converted = is_ruled and getattr(function, "__module__", "") == "math" and not isinstance(value, float)
            if is_converted and (own := python_method(value, "__float__")):
                value = self.call(own)
            if is_ruled and name == record.sequence:
                value = bound[name] = [self.operand(item) for item in self.iterate(value)]
            elif (
                is_ruled and function is np.array and isinstance(value, (list, tuple)) and len(args) + len(kwargs) == 1
            ):
                return self.operand(value, or_else=functools.partial(self.opaque, function, args, kwargs))
            elif is_ruled:
                value = bound[name] = self.operand(value)
            elif value is None or type(value) is bool:
                continue
            elif name not in record.steps and any(trees.is_floating(x) and self.tracks(x) for x in reachable(value)):
                return self.opaque(function, args, kwargs, f"the argument {name} of {public_name(function)}")
            if is_ruled and (odd := [x for x in trees.leaves(value) if not kinds.is_operand(x)]):
                args, kwargs = record.parameters.replace(args, kwargs, bound)
                return operands.call(self, function, args, kwargs, odd[0])
        args, kwargs = record.parameters.replace(args, kwargs, bound)
        if self.singular.watches(self.level, function):
            return self.singular.apply(self.level, function, args, kwargs)
        return self.level.primitive(record, function, (args, kwargs), bound)

    def operand(self, value: Any, or_else: Any = None) -> Any:
        """A sequence of numbers as the array that NumPy would make of it. Anything else stays as it is."""
        if convert := kinds.array_conversion(value):
            return self.call(convert)
        if type(value) is ArrayType and not self.tracks(value):
            return np.array(value)
        if not kinds.is_sequence(value):
            return self._as_float(value)
        nest = self._as_lists(value)
        if not all(kinds.is_operand(leaf) and leaf is not None for leaf in trees.leaves(nest)):
            return or_else() if or_else else value
        if self.level and self.singular.watches(self.level, np.array):
            return self.singular.apply(self.level, np.array, (nest,), {})
        return self.level.assemble(nest) if self.level else np.array(nest)

    def _as_float(self, value: Any) -> Any:
        """A subclass of float with a conversion of its own stays: some of NumPy calls that, and some does not."""
        return (
            retyped(self, value) if kinds.is_float_subclass(value) and not python_method(value, "__float__") else value
        )

    def _as_lists(self, value: Any) -> Any:
        return (
            [self._as_lists(item) for item in self.iterate(value)]
            if kinds.is_sequence(value)
            else self._as_float(plain(value))
        )

    # Subscripts of arrays

    def read(self, array: np.ndarray, index: Any) -> Any:
        if type(array) is not np.ndarray and kinds.is_array_subclass(array):
            like = np.ndarray.__getitem__(array, index)
            is_view = isinstance(like, np.ndarray) and np.may_share_memory(like, array)
            return (
                like
                if is_view or isinstance(like, np.void)
                else shaped_like(self, self.read(plain(array), index), like)
            )
        if self.level is None or array.dtype.kind not in "fciuV":
            return array[index] if not self.tracks(array) else self.opaque(operator.getitem, (array, index), {})
        if array.dtype.kind == "V" and (is_basic(index) or isinstance(index, str)):
            return array[index]  # A view, even if it is a single record.
        if array.dtype.kind == "V":
            return records.read(self, array, index)
        if self.singular.watches(self.level, operator.getitem):
            return self.singular.apply(self.level, operator.getitem, (array, index), {})
        return self.level.read(array, index)

    def write(self, array: np.ndarray, index: Any, value: Any, adding: bool = False) -> None:
        store: Any = np.add.at if adding else np.ndarray.__setitem__
        array, value = plain(array), plain(value)
        if array.dtype.kind == "V" and isinstance(index, str):
            array, index = array[index], ...
        if self.level is None or (array.dtype == object and not adding and not kinds.is_copied_by_element(value)):
            store(array, index, value)
        elif array.dtype.kind in "fciub" and kinds.is_operand(value := self.operand(value)):
            if type(value) is np.ndarray and value.base is not None and not adding and is_basic(index):
                if (order := assignment_order(np.asarray(array[index]), value)) is not None:
                    value = self.read(value, (..., order))
            self.level.write(array, index, value, adding)
            self.singular.after_write(self.level, array, None if adding else index, value)
        elif array.dtype == object and type(value) is np.ndarray and not adding and _is_part(array, index):
            store(array, index, self.call(np.asarray, value, object))
        elif adding or not kinds.is_structured(array) or not records.write(self, array, index, value):
            name = f"storing {operands.describe(value)} in {operands.describe(array)}"
            self.opaque(store, (array, index, value), {}, name)

    def _before_write(self, array: Any) -> None:
        if isinstance(array, np.ndarray):
            for level in self.levels():
                level.before_write(array)

    def update_array(self, array: np.ndarray, how: Operator, value: Any) -> np.ndarray:
        assert how.in_place is not None
        if not self.tracks(array) and self.may_run_as_it_is(None, (array, value), {}):
            self._before_write(array)
        else:
            result = self.op(array, how.symbol, value)
            if np.shape(result) == array.shape and np.can_cast(np.result_type(result), array.dtype, "same_kind"):
                self.write(array, ..., result)
                return array
        updated: np.ndarray = how.in_place(array, value)  # With tracked operands, this raises NumPy's own error.
        return updated

    # Text made from numbers

    def shown(self, value: Any) -> Any:
        self._shown += self.tracked_in(value)
        return value

    def tracked_in(self, value: Any) -> list[Any]:
        """What is tracked in a value that is about to be printed, which calls its special methods."""
        things = list(reachable(value))
        for cls in set(map(type, things)):
            self.meet(cls)
        return list(filter(self.tracks, things))

    def text(self, text: str) -> str:
        if self._shown:
            sources, self._shown = self._shown, []
            self.taint(text, "a round trip through text", sources)
        return text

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

    def watch(self, value: Any) -> Any:
        return self.recordings[-1].watch(value)


def _with_no_interpreter(call: Callable[[], object]) -> object:
    with undisturbed():
        return call()


def _must_be_followed(function: types.FunctionType) -> bool:
    """A user's generator outlives the call that starts it, and `gradients` works only in followed code."""
    return not is_library(function) and (inspect.isgeneratorfunction(function) or uses_gradients(function))


def _is_part(array: np.ndarray, index: Any) -> bool:
    """Whether `index` chooses a subarray, and not one element, which could hold a whole array."""
    return isinstance(np.broadcast_to(0, array.shape)[index], np.ndarray)


def _with_arguments(function: Any, kwargs: Kwargs) -> str:
    return f"{public_name(function)} with {', '.join(f'{name}=' for name in kwargs) or 'these arguments'}"
