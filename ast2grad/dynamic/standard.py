"""Finding the handler for a function, and the handlers of built-ins that stand for syntax or make copies."""

from __future__ import annotations

import collections
import copy
import functools
import heapq
import inspect
import itertools
import operator
import sys
import traceback
import types
import warnings
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .. import marks
from ..frontend.operators import BINARY, COMPARISONS, UNARY
from ..rules.constants import members
from ..support import trees
from ..support.origin import is_own_file
from . import callbacks, escapes, gradients, iterators, rehearsal  # noqa: F401
from .containers import HOLDERS, container_method, unbound_method
from .frames import refuse
from .handlers import Handler, as_written, handles, registered
from .kinds import NUMBERS, is_array_subclass, is_float_subclass, is_python_class, python_method
from .machine import Machine
from .operands import UFUNCS
from .reach import reachable
from .subclasses import retyped

_METHOD_TYPES = (types.BuiltinMethodType, types.MethodWrapperType)
_DESCRIPTOR_TYPES = (types.MethodDescriptorType, types.WrapperDescriptorType, types.ClassMethodDescriptorType)
# They ask for the ambient interpreter.
_SELF_RECORDING = tuple(
    f"ast2grad.{name}" for name in ("transforms", "support.interception", "dynamic.implicit", "dynamic.callbacks")
)
_VIEWS: tuple[type, ...] = (type({}.values()), type({}.items()), type({}.keys()))
_CACHE_TYPE = type(functools.cache(len))


def handler_for(function: Any) -> Handler | None:
    if found := registered(function):
        return found
    kind = type(function)
    if kind is types.FunctionType:
        module = function.__globals__.get("__name__", "")
        if module.startswith(_SELF_RECORDING):
            return as_written
        return escapes.handler_in(module.partition(".")[0], function)
    if kind in _METHOD_TYPES and not isinstance(function.__self__, (types.ModuleType, type(None))):
        return _bound_handler(function.__self__, function)
    if kind is types.WrapperDescriptorType and function.__objclass__ in NUMBERS and function.__name__ in _SPELT_OUT:
        return _special_method
    if kind in _DESCRIPTOR_TYPES and (function.__objclass__ is object or issubclass(function.__objclass__, HOLDERS)):
        return unbound_method
    if isinstance(function, type) and issubclass(function, BaseException) and not is_python_class(function):
        return as_written
    return _BY_TYPE.get(kind)


def _bound_handler(receiver: object, method: Any) -> Handler | None:
    name = method.__name__
    if receiver is np.add and name == "at":
        return lambda run, _, array, index, value: run.write(array, index, value, adding=True)
    if isinstance(receiver, np.ufunc) and name == "__call__":
        return lambda run, _, /, *args, **kwargs: run.call(receiver, *args, **kwargs)
    if receiver is itertools.chain and name == "from_iterable":
        return iterators.chained
    if type(receiver) in NUMBERS and name in _SPELT_OUT:
        return lambda run, _, *args: _SPELT_OUT[name](run, receiver, *args)
    if name in _SPELT_OUT and (is_array_subclass(receiver) or is_float_subclass(receiver)):
        return lambda run, _, *args: _special_method(run, getattr(method.__objclass__, name), receiver, *args)
    if isinstance(receiver, (float, complex)) and not isinstance(receiver, np.generic):
        return escapes.number_method
    if getattr(method, "__objclass__", None) in (object, type) or isinstance(receiver, HOLDERS):
        return container_method
    if isinstance(receiver, type) and (receiver is object or issubclass(receiver, HOLDERS)):
        return container_method
    return None


def overload_for(function: object, args: tuple[Any, ...]) -> Handler | None:
    """The handler for a numeric function whose operand is an object with a special method for it."""
    if all(type(arg) in NUMBERS for arg in args):
        return None
    if function in _OPERATORS and 0 < len(args) <= 2:
        return _operator
    name = _SPECIAL_METHODS.get(function)
    method = name and python_method(args[0], name)
    return (lambda run, _, __, *rest: run.call(method, *rest)) if method else None


# Functions that only look at their arguments or move them about

for _function in (
    *(id, callable, isinstance, issubclass, type, super, range, slice, object, delattr, vars, dir),
    *(property, classmethod, staticmethod, types.MethodType, functools.partial, functools.wraps),
    *(functools.update_wrapper, itertools.repeat, collections.namedtuple, warnings.warn, np.errstate, weakref.ref),
    *members(operator, "is_ is_not contains itemgetter attrgetter methodcaller delitem length_hint"),
    *members(heapq, "heappush heappop heapify heapreplace heappushpop _heapify_max _heapreplace_max _heappop_max"),
):
    handles(_function)(as_written)


@handles(len)
def _length(run: Machine, function: object, value: Any, /) -> object:
    method = python_method(value, "__len__")
    return run.call(method) if method else len(value)


# Functions that stand for syntax

_OPERATORS = {each.function: each.symbol for each in (*BINARY.values(), *COMPARISONS.values(), *UNARY.values())}
_OPERATORS |= {each.in_place: f"{each.symbol}=" for each in BINARY.values() if each.in_place}
_OPERATORS[pow] = _OPERATORS[operator.pow]
del _OPERATORS[operator.not_]
_SPECIAL_METHODS = {abs: "__abs__", operator.abs: "__abs__", float: "__float__", complex: "__complex__"}
_SPECIAL_METHODS |= {round: "__round__", divmod: "__divmod__"}


@handles(*[each.in_place for each in BINARY.values()])
def _operator(run: Machine, function: Callable[..., object], left: object, /, *right: object) -> object:
    symbol = _OPERATORS[function]
    return run.op(left, symbol, *right) if right else run.unary(symbol, left)


handles(operator.getitem)(lambda run, _, owner, index: run.item(owner, index))
handles(operator.setitem)(lambda run, _, owner, index, value: run.set_item(owner, index, value))
handles(np.ndarray.__getitem__)(lambda run, _, array, index: run.read(array, index))
handles(setattr)(lambda run, _, owner, name, value: run.set_attr(owner, name, value))
handles(operator.call)(lambda run, _, function, /, *args, **kwargs: run.call(function, *args, **kwargs))


def _spelt_out(symbol: str, swapped: bool = False) -> Handler:
    return lambda run, a, b: run.op(b, symbol, a) if swapped else run.op(a, symbol, b)


# The special methods of numbers and arrays, when they are called by name.
_SPELT_OUT: dict[str, Handler] = {
    **{each.method: _spelt_out(each.symbol) for each in BINARY.values()},
    **{each.reflected: _spelt_out(each.symbol, swapped=True) for each in BINARY.values()},
    **{f"__i{each.method[2:]}": _spelt_out(f"{each.symbol}=") for each in BINARY.values()},
    "__neg__": lambda run, a: run.unary("-", a),
    "__pos__": lambda run, a: run.unary("+", a),
    "__getitem__": lambda run, a, index: run.item(a, index),
    "__setitem__": lambda run, a, index, value: run.set_item(a, index, value),
    "__iter__": lambda run, a: iter(run.iterate(a)),
}


def _special_method(run: Machine, descriptor: types.WrapperDescriptorType, number: Any, /, *args: Any) -> object:
    """A method of `float` or `ndarray` called by name, as a subclass does to pass over its own."""
    name = descriptor.__name__
    if type(number) in NUMBERS:
        return _SPELT_OUT[name](run, number, *args)
    if is_float_subclass(number) and all(isinstance(x, (int, float)) for x in args):
        return _SPELT_OUT[name](run, *[retyped(run, x) for x in (number, *args)])
    if is_array_subclass(number) and name in ("__getitem__", "__setitem__"):
        return run.read(number, *args) if name == "__getitem__" else run.write(number, *args)
    if is_array_subclass(number) and name in _AS_UFUNC:
        ufunc, order = _AS_UFUNC[name]
        return run.call(ufunc, *(number, *args)[::order])
    return run.opaque(descriptor, (number, *args), {})


_AS_UFUNC = {
    name: (UFUNCS[each.function], order)
    for each in (*BINARY.values(), *UNARY.values())
    for name, order in [(each.method, 1), (each.reflected, -1)]
    if each.function in UFUNCS
}


@handles(float.__new__)
def _new_float(run: Machine, function: object, cls: type, /, *args: object) -> object:
    return retyped(run, run.call(float, *args), cls)


@handles(sys._getframe, inspect.currentframe)
def _frame(run: Machine, function: Callable[..., object], depth: int = 0, /) -> object:
    """The interpreter's own frames do not count."""
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()) if not is_own_file(frame.f_code.co_filename))
    return next(itertools.islice(frames, max(depth, 0), None), None) or function(sys.getrecursionlimit())


@handles(hasattr)
def _hasattr(run: Machine, function: object, owner: object, name: str, /) -> bool:
    if type(owner) in NUMBERS:
        return hasattr(owner, name)
    return _getattr(run, getattr, owner, name, missing := object()) is not missing


@handles(getattr)
def _getattr(run: Machine, function: object, owner: object, name: str, /, *default: object) -> object:
    try:
        return run.attr(owner, name)
    except AttributeError:
        if not default:
            raise
        return default[0]


def _item_getter(run: Machine, getter: operator.itemgetter[object], owner: object) -> object:
    items = tuple(run.item(owner, key) for key in getter.__reduce__()[1])
    return items if len(items) > 1 else items[0]


def _attribute_getter(run: Machine, getter: operator.attrgetter[object], owner: object) -> object:
    items = tuple(functools.reduce(run.attr, name.split("."), owner) for name in getter.__reduce__()[1])
    return items if len(items) > 1 else items[0]


def _method_caller(run: Machine, caller: Any, owner: object) -> object:
    maker, args = caller.__reduce__()
    name, *args = [*maker.args, *args] if isinstance(maker, functools.partial) else args
    return run.call(run.attr(owner, name), *args, **getattr(maker, "keywords", {}))


def _memoised(run: Machine, function: Any, /, *args: object, **kwargs: object) -> object:
    """An equal number is not the same variable, so an `lru_cache` is replaced by one that lasts for this run."""
    if run.may_run_as_it_is(function.__wrapped__, args, kwargs):
        return function(*args, **kwargs)
    given = (*args, *kwargs.values())
    parts = [[id(thing) for thing in reachable(arg) if run.tracks(thing)] for arg in given]
    key = (function, run.level, given, tuple(kwargs), tuple(map(tuple, parts)))
    if key not in run.memos:
        run.memos[key] = run.callee(function.__wrapped__)(*args, **kwargs)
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
def _copy(run: Machine, function: object, value: object) -> object:
    if isinstance(value, np.ndarray):
        return run.call(np.ndarray.copy, value, "K")
    if method := python_method(value, "__copy__"):
        return run.call(method)
    if _rebuilds_itself(run, value):
        return _rebuilt(run, value, None)
    return value if trees.is_number(value) else copy.copy(value)


def _rebuilds_itself(run: Machine, value: object) -> bool:
    """Whether a copy is made from a recipe, which may compute with tracked values."""
    hooks = ("__getstate__", "__reduce__", "__reduce_ex__", "__getnewargs__", "__getnewargs_ex__")
    return any(python_method(value, hook) for hook in hooks) and any(map(run.tracks, reachable(value)))


def _rebuilt(run: Machine, value: object, memo: dict[int, Any] | None) -> object:
    recipe = value.__reduce_ex__(4)
    return value if isinstance(recipe, str) else run.call(vars(copy)["_reconstruct"], value, memo, *recipe)


@handles(copy.deepcopy)
def _deepcopy(
    run: Machine, function: Callable[..., object], value: object, memo: dict[int, Any] | None = None
) -> object:
    """Tracked values, and objects that copy themselves, are copied first and handed over through the memo."""
    memo = {} if memo is None else memo
    things = [thing for thing in reachable(value) if id(thing) not in memo]
    for cls in set(map(type, things)):
        run.meet(cls)
    for thing in things:
        if run.tracks(thing):
            memo[id(thing)] = _copy(run, copy.copy, thing) if isinstance(thing, np.ndarray) else thing
    for thing in reversed(things):
        if id(thing) not in memo and (method := python_method(thing, "__deepcopy__")):
            memo[id(thing)] = run.call(method, memo)
        elif id(thing) not in memo and _rebuilds_itself(run, thing):
            memo[id(thing)] = _rebuilt(run, thing, memo)
    memo.setdefault(id(memo), []).extend(things)
    return function(value, memo)


@handles(marks.stop_gradient)
def _stop_gradient(run: Machine, function: Callable[..., object], x: object) -> object:
    for _, leaf in trees.walk(x):
        is_closed = isinstance(leaf, (set, frozenset, Iterator, np.void, types.MappingProxyType, *_VIEWS))
        is_closed |= isinstance(leaf, np.ndarray) and leaf.dtype.kind in "OV"
        if is_closed and any(map(run.tracks, reachable(leaf))):
            refuse(f"stop_gradient cannot copy the numbers in a {type(leaf).__name__}", "Give it a list of them.")
    return function(x)


@handles(marks.on_grad)
def _on_grad(run: Machine, function: Callable[..., object], x: object, hook: Callable[[Any], Any]) -> object:
    return run.level.hook(x, hook) if run.level else function(x, hook)


handles(marks.gradients)(lambda run, _, /, *args, **kwargs: gradients.recorded(run, *args, **kwargs))
