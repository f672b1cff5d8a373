"""What a call becomes: an inlined body, a new object, the work of a handler, or an operation that has a record."""

from __future__ import annotations

import collections
import functools
import inspect
import types

import numpy as np

from ...errors import NotStatic
from ...ir.nodes import is_numeric, ndim
from ...rules.registry import lookup
from ...support.origin import public_name
from .. import limits, sequences
from ..logs import FromLine
from ..queues import Queue
from ..values import (
    Closure,
    External,
    Instance,
    Items,
    Partial,
    Raised,
    Table,
    Term,
    describe,
    real,
    uncatchable,
)
from . import classes, dicts, instances, iteration, library, lists, observers
from .conditionals import INDIRECT, resolved
from .inlining import call_closure, inline
from .intrinsics import handler_for, make_namedtuple
from .state import Args, Kwargs, Lowering

_THROUGH_A_METHOD = {id(len): "__len__", id(abs): "__abs__", id(reversed): "__reversed__"}
_READ_A_DICT = (dict.items, dict.keys, dict.values, dict.copy, dict, len, sorted)
_CHANGE_A_DICT = {id(dict.pop): sequences.popped, id(dict.setdefault): sequences.with_default}
_signature = functools.cache(inspect.signature)


def lower_call(low: Lowering, function: Term, args: Args, kwargs: Kwargs) -> Term:
    """A call that is lowered as a function of its own."""
    try:
        with limits.room_to_nest(), uncatchable():
            return low.call(function, args, kwargs)
    except limits.TooLarge as refusal:
        if not low.lessons.is_frugal:
            refusal.warn()
        raise NotStatic(refusal.reason, refusal.position) from None
    except Raised:
        raise NotStatic("the function always raises", low.position) from None


def call(low: Lowering, function: Term, args: Args, kwargs: Kwargs) -> Term:
    if isinstance(function, Partial):
        return low.call(function.function, (*function.args, *args), function.kwargs | kwargs)
    if isinstance(function, Closure):
        return call_closure(low, function, args, kwargs)
    if isinstance(function, Instance):
        return low.call(classes.bound(low, function, classes.bases_of(function), "__call__"), args, kwargs)
    if function is collections.deque:
        function = Queue
    if isinstance(function, type) and instances.is_of_the_rules(function) and instances.is_plain(function):
        function = External(function, low.externals.constant(function))
    if isinstance(function, External):
        return _call_external(low, function, args, kwargs)
    if not callable(function):
        raise NotStatic(f"{describe(function)} is called")
    if function is super and len(args) in (0, 2):
        return classes.super_of(real(args[0]), args[1]) if args else instances.implicit_super(low)
    if len(args) == 1 and function is iter and not low.is_users and low.externals.holds(args[0]):
        return iteration.items_of(low, args[0])
    if len(args) == 1 and id(function) in _THROUGH_A_METHOD and classes.class_of(args[0]):
        return classes.special(low, args[0], _THROUGH_A_METHOD[id(function)])
    if args and isinstance(args[0], (dict, Table)):
        return _call_on_dict(low, function, args[0], args[1:], kwargs)
    return _call_library(low, function, args, kwargs)


def _call_external(low: Lowering, function: External, args: Args, kwargs: Kwargs) -> Term:
    value, externals = function.value, low.externals
    if isinstance(value, types.FunctionType):
        return inline(low, function, args, kwargs)
    if isinstance(value, type) and instances.is_plain(value):
        return instances.construct(low, function, args, kwargs)
    if isinstance(value, FromLine):
        observers.call_from(low, value, *args, **kwargs)
        return None
    externals.require_no_rule(function)
    if handler_for(value):
        externals.require(f"{function.name} == {externals.constant(value)}")
        return low.call(value, args, kwargs)
    if isinstance(value, type) and hasattr(value, "_fields") and "__new__" in vars(value):
        return make_namedtuple(low, value, *args, **kwargs)
    if type(value).__module__.startswith("numba.") and hasattr(value, "py_func"):
        return low.call(externals.attribute(function, "py_func", value.py_func), args, kwargs)
    if sequences.is_numba_ufunc(value):
        if kwargs or len(args) != value.nin or not all(is_numeric(arg) and not ndim(arg) for arg in args):
            raise NotStatic("a function that Numba has vectorised is given arrays")
        original = externals.attribute(function, "__wrapped__", value.__wrapped__)
        return inline(low, sequences.on_numbers, (original, *args), {})
    method = getattr(type(value), "__call__", None)  # noqa: B004
    if not isinstance(method, types.FunctionType) or hasattr(value, "bprop"):
        raise NotStatic(f"{public_name(value)} is called")
    externals.require(f"not hasattr({function.name}, 'bprop')")
    return low.call(externals.read(f"type({function.name}).__call__", method), (function, *args), kwargs)


def _call_on_dict(low: Lowering, function: Term, table: dicts.Entries | Table, rest: Args, kwargs: Kwargs) -> Term:
    if function is dict.update:
        for key, value in dicts.unpacked(low, low.call(dict, rest, kwargs)).items():
            dicts.put(low, table, key, value)
        return None
    if id(function) in _CHANGE_A_DICT:
        return inline(low, _CHANGE_A_DICT[id(function)], (table, *rest), kwargs)
    if not isinstance(table, Table) or not any(function is each for each in _READ_A_DICT):
        return _call_library(low, function, (table, *rest), kwargs)
    result = _call_library(low, function, (dicts.contents(low, table), *rest), kwargs)
    if isinstance(result, Items):
        result.lists = (table.fields if function is dict.keys else table,)
    return result


def _call_library(low: Lowering, function: Term, args: Args, kwargs: Kwargs) -> Term:
    if any(isinstance(arg, INDIRECT) for arg in (*args, *kwargs.values())):

        def with_options(_: Lowering, *given: Term) -> Term:
            return low.call(function, given[: len(args)], dict(zip(kwargs, given[len(args) :])))

        return resolved(low, with_options, *args, *kwargs.values())
    owner = getattr(function, "__objclass__", None)
    if owner in (list, tuple, dict) and function is not dict.get:
        if not args or not (isinstance(args[0], owner) or (owner is list and lists.is_real(args[0]))):
            raise NotStatic(f"{public_name(function)} is applied to {describe(args[0] if args else None)}")
    if (handler := handler_for(function)) is not None:
        try:
            _signature(handler).bind(low, function, *args, **kwargs)
        except TypeError:
            raise NotStatic(f"{public_name(function)} is called with these arguments") from None
        if (result := handler(low, function, *args, **kwargs)) is not NotImplemented:
            return result
    if (record := lookup(function)) is not None and callable(function):
        return library.call_recorded(low, record, function, args, kwargs)
    is_dispatched = type(function) is type(np.sum)
    return inline(low, getattr(function, "__wrapped__", None) if is_dispatched else function, args, kwargs)
