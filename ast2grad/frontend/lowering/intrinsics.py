"""Built-in functions and methods that the front end evaluates or expands: conversions, containers and operators."""

from __future__ import annotations

import functools
import math
import operator

import numpy as np

from ... import marks, runtime
from ...errors import NotStatic
from ...ir import inference, types
from ...ir.nodes import ADD_AT, Value, is_array, is_list, is_numeric, ndim, type_of
from ...ir.types import Holder, ListOf
from ...rules.constants import decided, slice_bounds
from ...support import trees
from .. import sequences
from ..externals import is_plain_namedtuple
from ..merging import map_numbers
from ..operators import BINARY, Binary
from ..values import External, Items, Partial, Raises, Term, evaluated, is_constant
from . import arithmetic, arrays, classes, dicts, draws, iteration, lists, observers, subscripts
from .arrays import operand
from .handlers import Handler, handles, registered
from .inlining import inline
from .library import Function
from .state import Lowering

_ONLY_SCALARS_CONVERT = np.lib.NumpyVersion(np.__version__) >= "2.4.0"  # Earlier, so did arrays of one element.


def handler_for(function: object) -> Handler | None:
    if handler := registered(function):
        return handler
    if observers.is_logging_function(function):
        return observers.from_users_line
    if getattr(function, "__self__", None) is np.add and getattr(function, "__name__", "") == "at":
        return _add_at
    if isinstance(function, type) and issubclass(function, BaseException):
        return _exception
    if getattr(function, "__objclass__", None) in (str, frozenset):
        return _at_compile_time
    if isinstance(function, type) and issubclass(function, tuple) and is_plain_namedtuple(function):
        return make_namedtuple
    return draws.handler_for(function)


def _exception(low: Lowering, cls: type, /, *args: Term, **kwargs: Term) -> Value:
    return low.exception(cls, *low.concrete(args), **low.concrete(kwargs))


@handles(np.dtype, np.finfo, np.iinfo, ord, chr, tuple.index, tuple.count, list.index, list.count)
@handles(np.lib.array_utils.normalize_axis_index, np.lib.array_utils.normalize_axis_tuple)
def _at_compile_time(low: Lowering, function: Function, /, *args: Term, **kwargs: Term) -> Term:
    args = tuple(iteration.listed(low, arg) if isinstance(arg, Items) else arg for arg in args)
    return evaluated(function, *low.fixed(args), **low.fixed(kwargs))


# Questions about types and shapes

handles(len)(lambda low, _, value: arrays.length(low, value))
handles(np.shape)(lambda low, _, a: low.shape(operand(low, a)))
handles(slice)(lambda low, _, *parts: slice(*low.concrete(parts)))
handles(slice_bounds)(lambda low, _, part: slice_bounds(part) if type(part) is slice else NotImplemented)


@handles(np.ndim, np.isscalar, np.result_type, np.can_cast, np.issubdtype)
@handles(np.promote_types, np.common_type, runtime.adjoint_dtype)
def _about_types(low: Lowering, function: Function, *args: Term, **kwargs: Term) -> Term:
    return inference.agreed(function, *low.concrete(args), **low.concrete(kwargs))


@handles(np.iscomplexobj, np.isrealobj)
def _about_complex(low: Lowering, function: Function, x: Term) -> Term:
    """Roots and eigenvalues are real or complex as their values have it, so the answer may have to wait."""
    if is_numeric(x) and type_of(x).may_be("c") and not type_of(x).is_always("c"):
        return low.pure(function, x)
    return _about_types(low, function, x)


@handles(np.size)
def _size(low: Lowering, _: object, a: Term, axis: Term = None) -> Term:
    shape = low.shape(operand(low, a))
    if axis is not None:
        return subscripts.subscript(low, shape, low.fixed(axis))
    return functools.reduce(functools.partial(low.pure, operator.mul), shape) if shape else 1


handles(decided)(lambda low, _, condition: low.decided(condition))


# Conversions that may do nothing


@handles(np.array, np.asarray, np.asanyarray)
def _convert(low: Lowering, function: object, a: Term = None, dtype: Term = None, *rest: Term, **options: Term) -> Term:
    if rest or options or a is None:
        return NotImplemented
    array = operand(low, a)
    kind = type_of(array)
    is_already = kind == types.array(kind.dtype if dtype is None else evaluated(np.dtype, low.fixed(dtype)), kind.ndim)
    if is_already and (function is not np.array or array is not a):
        return array
    if function is not np.array and kind.held_by(Holder.ARRAY) and len(kind.kinds) > 1:
        return NotImplemented
    return low.pure(np.array, array) if dtype is None else low.pure(np.array, array, dtype)


@handles(float)
def _float(low: Lowering, _: object, x: Term = 0.0, /) -> Term:
    """Other text than "inf" and "nan" may spell a differentiated number, which the interpreter has to see."""
    if isinstance(x, str) and not math.isfinite(number := evaluated(float, x)):
        return number
    if classes.defines(x, "__float__"):
        if type_of(result := classes.special(low, x, "__float__")) is types.FLOAT:
            return result
        raise NotStatic("__float__ returns something other than a Python float")
    if x is None or isinstance(x, (tuple, list)) or lists.is_real(x) or (ndim(x) and _ONLY_SCALARS_CONVERT):
        raise Raises(TypeError("something other than one number is converted to a float"))
    return NotImplemented


@handles(np.bool_, np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64)
def _same_if_of_dtype(low: Lowering, dtype: type, a: Term = None) -> Term:
    if not is_array(a) or all(kind.dtype != dtype for kind in a.type.kinds):
        return NotImplemented
    return low.call(np.asarray, (a, dtype), {})


@handles(np.real, np.ndarray.conj, np.ndarray.conjugate)
def _same_if_real(low: Lowering, _: object, val: Term) -> Term:
    return val if is_numeric(val) and type_of(val).is_always("f") else NotImplemented


@handles(marks.stop_gradient)
def _stop_gradient(low: Lowering, function: Function, x: Term) -> Term:
    if not all(is_numeric(leaf) or is_constant(leaf) for leaf in trees.leaves(x)):
        raise NotStatic("stop_gradient is applied to more than numbers")
    return map_numbers(lambda leaf: low.pure(function, leaf), x)


# Lists, dicts and named tuples

handles(list.append)(lambda low, _, items, item: lists.append(low, items, item))
handles(list.pop)(lambda low, _, items, index=-1: lists.pop(low, items, index))
handles(dict.items, dict.keys, dict.values)(lambda low, function, table: Items(known=list(function(table))))
handles(sequences.replace_fields)(lambda low, _, like, /, **changes: evaluated(like._replace, **changes))


@handles(list.extend)
def _extend(low: Lowering, _: object, items: Term, more: Term) -> None:
    inline(low, sequences.extended, (items, tuple(more) if isinstance(more, list) else more), {})


@handles(list.insert, list.reverse, list.clear)
def _rearrange(low: Lowering, function: Function, items: lists.List, *args: Term) -> None:
    lists.require_changeable(low, items)
    if not isinstance(items, list):
        raise NotStatic(f"list.{function.__name__} is applied to a list whose length is known only at run time")
    evaluated(function, items, *low.fixed(args[:1]), *args[1:])


@handles(runtime.zeros_like_each)
def _zeros_like_each(low: Lowering, function: Function, items: Term, *dtype: Term) -> Term:
    if not is_list(items):
        return NotImplemented
    kind = low.lessons.lists.setdefault((low.site, low.frame.path), ListOf(types.adjoint(lists.element_type(items))))
    return low.emit(function, (items, *low.fixed(dtype)), results=[kind]).result


@handles(dict.get)
def _get(low: Lowering, _: object, table: Term, key: Term, default: Term = None) -> Term:
    return subscripts.subscript(low, table, key) if subscripts.contains(low, table, key) else default


@handles(dict, dict.copy)
def _dict(low: Lowering, _: object, source: Term = (), /, **entries: Term) -> Term:
    if isinstance(source, External):
        raise NotStatic("a dict is made from an object from outside the function")
    items = list(source.items()) if isinstance(source, dict) else iteration.listed(low, source)
    pairs = [iteration.unpacked(low, item, 2) for item in items]
    return dicts.new_dict(low, low.site, evaluated(dict, [(low.fixed(key), value) for key, value in pairs], **entries))


def make_namedtuple(low: Lowering, cls: type, /, *args: Term, **kwargs: Term) -> Term:
    fields, known = getattr(cls, "_fields", ()), getattr(cls, "_field_defaults", {})
    defaults = [known.get(name) for name in fields[len(args) :] if name not in kwargs]
    if not is_plain_namedtuple(cls) or not all(x is None or type(x) in (bool, int, float, str) for x in defaults):
        raise NotStatic(f"{cls.__name__} has code of its own, or an object as a default")
    return evaluated(cls, *args, **kwargs)


# Functions that stand for syntax

handles(functools.partial)(lambda low, _, function, /, *args, **kwargs: Partial(function, args, kwargs))
handles(str.format)(arithmetic.formatted)


@handles(*[each.function for each in BINARY.values()])
def _operator(low: Lowering, function: Binary, left: Term, right: Term) -> Term:
    return arithmetic.binary(low, function, left, right)


@handles(pow)
def _power(low: Lowering, _: object, *args: Term, **kwargs: Term) -> Term:
    return arithmetic.binary(low, operator.pow, *args) if len(args) == 2 and not kwargs else NotImplemented


def _add_at(low: Lowering, _: object, array: Term, index: Term, value: Term) -> None:
    if not ndim(array):
        raise NotStatic("np.add.at is applied to something other than an array")
    low.emit(ADD_AT, (array, arrays.index(low, index), operand(low, value)))
