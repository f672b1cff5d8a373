"""How the interpreter treats the standard library's compiled functions.

Most only move references about, so they run as they are once the iterables and callbacks they are given have been
put where the interpreter can see them. Those that do arithmetic have records in `rules.python` instead.
"""

from __future__ import annotations

import bisect
import collections
import copy
import functools
import heapq
import inspect
import itertools
import operator
import types
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import marks, trees
from ..errors import UnsupportedError
from ..frontend.operators import BINARY, COMPARISONS, UNARY
from ..origin import public_name
from ..rules.constants import members
from . import gradients
from .frames import current_position
from .protocols import CONTAINERS, NUMBERS, python_method
from .reach import reachable

if TYPE_CHECKING:
    from .interpreter import Interpreter

Handler = Callable[..., Any]

_handlers: dict[int, tuple[Any, Handler]] = {}
_HEAP_TYPE = 1 << 9
_IMMUTABLE_TYPE = 1 << 8
_METHOD_TYPES = (types.BuiltinMethodType, types.MethodWrapperType)
_DESCRIPTOR_TYPES = (types.MethodDescriptorType, types.WrapperDescriptorType, types.ClassMethodDescriptorType)
_HOLDERS = (*CONTAINERS, types.GeneratorType, BaseException, property, super, type(dict().keys()))
_CONCURRENT = ("threading", "_thread", "concurrent", "multiprocessing", "asyncio", "joblib")
_SELF_RECORDING = ("ast2grad.transforms", "ast2grad.interception")  # They ask for the ambient interpreter.
_CACHE_TYPE = type(functools.cache(len))


def handles(*functions: Any) -> Callable[[Handler], Handler]:
    def decorate(handler: Handler) -> Handler:
        _handlers.update({id(function): (function, handler) for function in functions})
        return handler

    return decorate


def handler_for(function: Any) -> Handler | None:
    """A handler is called with the interpreter, the function and then the function's arguments."""
    if found := _handlers.get(id(function)):
        return found[1]
    kind = type(function)
    if kind is types.FunctionType:
        module = function.__globals__.get("__name__", "")
        package = module.partition(".")[0]
        if package == "logging" or module.startswith(_SELF_RECORDING):
            return as_written
        return _concurrent if package in _CONCURRENT and function.__name__ in _STARTERS else None
    if kind in _METHOD_TYPES and not isinstance(function.__self__, (types.ModuleType, type(None))):
        return _bound_handler(function.__self__, function)
    if kind in _DESCRIPTOR_TYPES and (function.__objclass__ is object or issubclass(function.__objclass__, _HOLDERS)):
        return _unbound_method
    if isinstance(function, type) and issubclass(function, BaseException) and not is_python_class(function):
        return as_written
    return _BY_TYPE.get(kind)


def _bound_handler(receiver: Any, method: Any) -> Handler | None:
    name = method.__name__
    if receiver is np.add and name == "at":
        return lambda run, _, array, index, value: run.write(array, index, value, adding=True)
    if isinstance(receiver, (float, complex)) and not isinstance(receiver, np.generic):
        return number_method
    if getattr(method, "__objclass__", None) in (object, type) or isinstance(receiver, _HOLDERS):
        return _container_method
    if isinstance(receiver, type) and (receiver is object or issubclass(receiver, _HOLDERS)):
        return _container_method
    return None


def overload_for(function: Any, args: tuple[Any, ...]) -> Handler | None:
    """The handler for a numeric function whose operand is an object with a special method for it."""
    if all(type(arg) in NUMBERS for arg in args):
        return None
    if function in _OPERATORS:
        return _operator
    name = _SPECIAL_METHODS.get(function)
    method = name and python_method(args[0], name)
    return (lambda run, _, __, *rest: run.call(method, *rest)) if method else None


def python_original(function: Any) -> Any:
    """The Python function inside a NumPy dispatcher or a Numba one."""
    if type(function) is type(np.sum):
        inner = function.__wrapped__
        return inner if isinstance(inner, types.FunctionType) else None
    return function.py_func if type(function).__module__.startswith("numba.") and hasattr(function, "py_func") else None


def is_python_class(cls: type) -> bool:
    if issubclass(cls, (np.ndarray, float, complex, str, bytes)) and not hasattr(cls.__new__, "__code__"):
        return False
    return bool(cls.__flags__ & _HEAP_TYPE and not cls.__flags__ & _IMMUTABLE_TYPE)


def is_sequence(value: Any) -> bool:
    """Whether NumPy would read `value` item by item to make an array."""
    if isinstance(value, (list, tuple, collections.deque, range)):
        return True
    has_items = type(value) not in NUMBERS and python_method(value, "__getitem__") and hasattr(value, "__len__")
    return bool(has_items) and not hasattr(value, "__array__") and not hasattr(value, "keys") and _has_length(value)


def _has_length(value: Any) -> bool:
    try:
        return len(value) >= 0
    except TypeError:  # As for a sparse matrix, which NumPy then takes for a single object.
        return False


def is_lazy(value: Any) -> bool:
    """Whether `value` can compute more numbers while a function is using it."""
    return isinstance(value, (collections.abc.Iterator, types.FunctionType, types.MethodType))


def accepts(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    if not kwargs and len(args) == function.__code__.co_argcount:
        return True
    try:
        _signature(function).bind(*args, **kwargs)
    except TypeError:
        return False
    return True


_signature = functools.cache(inspect.signature)


# Functions that only look at their arguments or move them about


@handles(print, id, hash, callable, isinstance, issubclass, type, super, range, slice, object, property, classmethod)
@handles(staticmethod, hasattr, delattr, vars, dir, warnings.warn, functools.partial, functools.wraps)
@handles(functools.update_wrapper, types.MethodType, itertools.repeat, collections.namedtuple, np.errstate)
@handles(*members(operator, "is_ is_not contains itemgetter attrgetter methodcaller delitem length_hint"))
@handles(heapq.heappush, heapq.heappop, heapq.heapify, heapq.heapreplace, heapq.heappushpop)
@handles(bisect.bisect_left, bisect.bisect_right, bisect.insort_left, bisect.insort_right, functools.cmp_to_key)
def as_written(run: Interpreter, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    return function(*args, **kwargs)


@handles(len)
def _length(run: Interpreter, function: Any, value: Any, /) -> Any:
    method = python_method(value, "__len__")
    return run.call(method) if method else len(value)


def _moves(*functions: Any, iterables: slice = slice(0, 1), callback: int | None = None) -> None:
    @handles(*functions)
    def handler(run: Interpreter, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        seen = list(args)
        seen[iterables] = map(run.iterate, args[iterables])
        if callback is not None and callback < len(args):
            seen[callback] = run.callback(args[callback])
        options = {name: run.callback(x) if name == "key" else x for name, x in kwargs.items()}
        if "iterable" in options:
            options["iterable"] = run.iterate(options["iterable"])
        return function(*seen, **options)


_moves(list, tuple, set, frozenset, sorted, enumerate, any, all, collections.deque)
_moves(*members(itertools, "cycle islice tee pairwise batched combinations combinations_with_replacement permutations"))
_moves(zip, itertools.chain, itertools.product, itertools.zip_longest, itertools.compress, iterables=slice(None))
_moves(
    map, filter, itertools.filterfalse, itertools.takewhile, itertools.dropwhile, iterables=slice(1, None), callback=0
)
_moves(functools.reduce, iterables=slice(1, 2), callback=0)
_moves(itertools.groupby, callback=1)


@handles(min, max)
def _extreme(run: Interpreter, function: Any, /, *args: Any, key: Any = None, **kwargs: Any) -> Any:
    return function(run.iterate(args[0]) if len(args) == 1 else args, key=run.callback(key), **kwargs)


@handles(iter)
def _iter(run: Interpreter, function: Any, source: Any, /, *sentinel: Any) -> Any:
    if not sentinel and (method := python_method(source, "__iter__")):
        return run.call(method)
    return iter(run.callback(source), *sentinel) if sentinel else iter(run.iterate(source))


@handles(next)
def _next(run: Interpreter, function: Any, source: Any, /, *default: Any) -> Any:
    method = python_method(source, "__next__")
    if method is None and type(source) is np.flatiter:
        return run.item(source, (source.index, next(source))[0])
    items = iter(functools.partial(run.call, method), default) if method else iter(run.iterate(source))
    return next(items, *default) if hasattr(source, "__next__") else next(source)


@handles(reversed)
def _reversed(run: Interpreter, function: Any, source: Any, /) -> Any:
    if method := python_method(source, "__reversed__"):
        return run.call(method)
    if hasattr(source, "__reversed__") or not hasattr(source, "__getitem__"):
        return reversed(source)
    return (run.item(source, i) for i in range(len(source) - 1, -1, -1))


def _pairs(run: Interpreter, source: Any) -> Any:
    return run.mapping(source) if hasattr(source, "keys") else run.each(source, (None, None))


@handles(dict, collections.OrderedDict, types.SimpleNamespace)
def _dict(run: Interpreter, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    return function(*[_pairs(run, arg) for arg in args], **kwargs)


@handles(collections.defaultdict)
def _defaultdict(run: Interpreter, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    return function(*args[:1], *[_pairs(run, arg) for arg in args[1:]], **kwargs)


def _unbound_method(run: Interpreter, descriptor: Any, receiver: Any, /, *args: Any, **kwargs: Any) -> Any:
    return _container_method(run, descriptor.__get__(receiver), *args, **kwargs)


def _container_method(run: Interpreter, method: Any, /, *args: Any, **kwargs: Any) -> Any:
    receiver, name = method.__self__, method.__name__
    if name == "__getattribute__":
        return run.plain_attribute(receiver, *args)
    if name == "__setattr__":
        return run.plain_set_attr(receiver, *args, lambda _, *rest: method(*rest))  # type: ignore[call-arg]
    if name == "__call__" and isinstance(receiver, type):
        return run.construct(receiver, args, kwargs)
    if name == "__new__" and receiver in (tuple, frozenset):
        args = (args[0], *map(run.iterate, args[1:]))
    elif name in ("update", "__init__") and isinstance(receiver, dict):
        args = tuple(arg if callable(arg) or arg is None else _pairs(run, arg) for arg in args)
    elif name in _ITERATING and isinstance(receiver, (*CONTAINERS, type)):
        args = (*map(run.iterate, args[:1]), *args[1:])
    elif name == "sort":
        kwargs["key"] = run.callback(kwargs.get("key"))
    return method(*args, **kwargs)


_ITERATING = frozenset(["extend", "extendleft", "__init__", "__iadd__", "update", "union", "fromkeys"])


# Functions that stand for syntax

_OPERATORS = {each.function: each.symbol for each in (*BINARY.values(), *COMPARISONS.values(), *UNARY.values())}
_OPERATORS |= {each.in_place: f"{each.symbol}=" for each in BINARY.values() if each.in_place}
_OPERATORS[pow] = _OPERATORS[operator.pow]
del _OPERATORS[operator.not_]
_SPECIAL_METHODS = {abs: "__abs__", operator.abs: "__abs__", float: "__float__", complex: "__complex__"}
_SPECIAL_METHODS |= {round: "__round__", divmod: "__divmod__"}


@handles(*[each.in_place for each in BINARY.values()])
def _operator(run: Interpreter, function: Any, left: Any, /, *right: Any) -> Any:
    symbol = _OPERATORS[function]
    return run.op(left, symbol, *right) if right else run.unary(symbol, left)


handles(operator.getitem)(lambda run, _, owner, index: run.item(owner, index))
handles(operator.setitem)(lambda run, _, owner, index, value: run.set_item(owner, index, value))
handles(np.ndarray.__getitem__)(lambda run, _, array, index: run.read(array, index))
handles(setattr)(lambda run, _, owner, name, value: run.set_attr(owner, name, value))
handles(operator.call)(lambda run, _, function, /, *args, **kwargs: run.call(function, *args, **kwargs))


@handles(getattr)
def _getattr(run: Interpreter, function: Any, owner: Any, name: str, /, *default: Any) -> Any:
    try:
        return run.attr(owner, name)
    except AttributeError:
        if not default:
            raise
        return default[0]


def _item_getter(run: Interpreter, getter: Any, owner: Any) -> Any:
    items = tuple(run.item(owner, key) for key in getter.__reduce__()[1])
    return items if len(items) > 1 else items[0]


def _attribute_getter(run: Interpreter, getter: Any, owner: Any) -> Any:
    items = tuple(functools.reduce(run.attr, name.split("."), owner) for name in getter.__reduce__()[1])
    return items if len(items) > 1 else items[0]


def _method_caller(run: Interpreter, caller: Any, owner: Any) -> Any:
    maker, args = caller.__reduce__()
    name, *args = (*getattr(maker, "args", ()), *args)
    return run.call(run.attr(owner, name), *args, **getattr(maker, "keywords", {}))


def _memoised(run: Interpreter, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """An equal number is not the same variable, so an `lru_cache` is replaced by one that lasts for this run."""
    if not any(map(run.tracks, reachable(args, kwargs, function.__wrapped__))):
        return function(*args, **kwargs)
    given = (*args, *kwargs.values())
    parts = [[id(thing) for thing in reachable(arg) if run.tracks(thing)] for arg in given]
    key = (function, run.level, given, tuple(kwargs), tuple(map(tuple, parts)))
    if key not in run.memos:
        run.memos[key] = run.call(function.__wrapped__, *args, **kwargs)
    return run.memos[key]


_BY_TYPE: dict[type, Handler] = {
    operator.itemgetter: _item_getter,
    operator.attrgetter: _attribute_getter,
    operator.methodcaller: _method_caller,
    staticmethod: lambda run, method, /, *args, **kwargs: run.call(method.__func__, *args, **kwargs),
    _CACHE_TYPE: _memoised,
}


# Copies and marks


@handles(copy.copy)
def _copy(run: Interpreter, function: Any, value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return run.call(np.copy, value) if type(value) is np.ndarray else run.opaque(function, (value,), {})
    method = python_method(value, "__copy__")
    return run.call(method) if method else value if trees.is_number(value) else copy.copy(value)


@handles(copy.deepcopy)
def _deepcopy(run: Interpreter, function: Any, value: Any, memo: Any = None) -> Any:
    """Tracked values, and objects that copy themselves, are copied first and handed over through the memo."""
    memo = {} if memo is None else memo
    things = [thing for thing in reachable(value) if id(thing) not in memo]
    for thing in things:
        if run.tracks(thing):
            memo[id(thing)] = _copy(run, copy.copy, thing) if isinstance(thing, np.ndarray) else thing
    for thing in reversed(things):
        if id(thing) not in memo and (method := python_method(thing, "__deepcopy__")):
            memo[id(thing)] = run.call(method, memo)
    memo.setdefault(id(memo), []).extend(things)
    return function(value, memo)


@handles(marks.stop_gradient)
def _stop_gradient(run: Interpreter, function: Any, x: Any) -> Any:
    return function(x)


@handles(marks.on_grad)
def _on_grad(run: Interpreter, function: Any, x: Any, hook: Any) -> Any:
    return run.level.hook(x, hook) if run.level else function(x, hook)


handles(marks.gradients)(lambda run, _, /, *args, **kwargs: gradients.recorded(run, *args, **kwargs))


# What would lose a derivative without a trace


def _refuse(what: str, remedy: str) -> None:
    raise UnsupportedError(f"{what}, where its derivative cannot be followed", current_position(), remedy)


def number_method(run: Interpreter, method: Any, /, *args: Any, **kwargs: Any) -> Any:
    if method.__name__ == "conjugate":
        return run.call(np.conj, method.__self__) if isinstance(method.__self__, complex) else method.__self__
    if method.__name__ == "as_integer_ratio" and run.tracks(method.__self__):
        _refuse("a differentiated number is turned into a ratio of integers", "Compute with floats.")
    return run.opaque(method, args, kwargs)


@handles(eval, exec)
def _evaluate_text(run: Interpreter, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    if len(args) < 2 and "globals" not in kwargs:
        _refuse(
            f"{function.__name__} can reach every variable", "Write the expression as code, or pass it a namespace."
        )
    return run.opaque(function, args, kwargs)


_STARTERS = frozenset(
    [
        "start",
        "submit",
        "map",
        "map_async",
        "imap",
        "imap_unordered",
        "starmap",
        "apply",
        "apply_async",
        "run",
        "__call__",
    ]
)


def _concurrent(run: Interpreter, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    if any(map(run.tracks, reachable(args, kwargs))):
        _refuse(
            f"{public_name(function)} hands a differentiated value to another thread or process",
            "Use a plain loop here, or take the gradient inside each worker.",
        )
    return run.opaque(function, args, kwargs)
