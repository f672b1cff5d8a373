"""Converting operands to arrays, and library calls on what is neither a number nor a plain array of numbers."""

from __future__ import annotations

import operator
import types
from array import ArrayType
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..rules.registry import lookup, without_record
from ..support import trees
from ..support.origin import public_name
from . import boxes, kinds, records, subclasses
from .kinds import python_method
from .level import Args, Kwargs
from .machine import Machine

# The ufunc that an array's operator calls.
UFUNCS: dict[Any, np.ufunc] = {
    operator.add: np.add,
    operator.sub: np.subtract,
    operator.mul: np.multiply,
    operator.truediv: np.divide,
    operator.floordiv: np.floor_divide,
    operator.mod: np.remainder,
    operator.pow: np.power,
    operator.matmul: np.matmul,
    operator.neg: np.negative,
    operator.pos: np.positive,
    operator.abs: np.absolute,
    abs: np.absolute,
}


def as_array(run: Machine, value: object, or_else: Callable[[], object] | None = None) -> object:
    """A sequence of numbers as the array that NumPy would make of it. Anything else stays as it is."""
    if convert := kinds.array_conversion(value):
        return run.call(convert)
    if type(value) is ArrayType and not run.tracks(value):
        return np.array(value)
    if not kinds.is_sequence(value):
        return _as_float(run, value)
    nest = _as_lists(run, value)
    if not all(kinds.is_operand(leaf) and leaf is not None for leaf in trees.leaves(nest)):
        return or_else() if or_else else value
    if run.level and run.singular.watches(run.level, np.array):
        return run.singular.apply(run.level, np.array, (nest,), {})
    return run.level.assemble(nest) if run.level else np.array(nest)


def _as_float(run: Machine, value: object) -> object:
    """A subclass of float with a conversion of its own stays: some of NumPy calls that, and some does not."""
    if kinds.is_float_subclass(value) and not python_method(value, "__float__"):
        return subclasses.retyped(run, value)
    return value


def _as_lists(run: Machine, value: object) -> object:
    if kinds.is_sequence(value):
        return [_as_lists(run, item) for item in run.iterate(value)]
    return _as_float(run, subclasses.plain(value))


def call(run: Machine, function: Callable[..., object], args: Args, kwargs: Kwargs, odd: object) -> Any:
    """Apply a function that has a record. `odd` is one of the operands that its rule cannot take."""
    for attempt in (_overridden, _of_subclasses, _of_elements, _by_its_method, _by_its_source):
        if (result := attempt(run, function, args, kwargs)) is not NotImplemented:
            return result
    return run.opaque(function, args, kwargs, f"{public_name(function)} of {describe(odd)}")


def describe(value: object) -> str:
    if type(value) is np.ndarray:
        return f"an array of {value.dtype}"
    name = public_name(type(value))
    return f"an {name}" if name[0] in "aeiou" else f"a {name}"


def _as_ufunc(function: object, args: Args) -> Any:
    is_numpys = function in UFUNCS and any(isinstance(x, (np.ndarray, np.generic)) for x in args)
    return UFUNCS[function] if is_numpys else function


def _overridden(run: Machine, function: object, args: Args, kwargs: Kwargs) -> object:
    """Follow the `__array_ufunc__` or `__array_function__` to which NumPy would hand the call."""
    function = _as_ufunc(function, args)
    ufunc = function if isinstance(function, np.ufunc) else getattr(function, "__self__", None)
    if isinstance(ufunc, np.ufunc):
        hook, given = "__array_ufunc__", list(args)
    elif type(function) is type(np.sum):
        hook, given = "__array_function__", list(trees.leaves((args, kwargs)))
    else:
        return NotImplemented
    owners: list[Any] = []
    for x in given:
        if hasattr(type(x), hook) and type(x) not in map(type, owners):  # A subclass goes before its bases.
            owners.insert(next((k for k, other in enumerate(owners) if isinstance(x, type(other))), len(owners)), x)
    for method in filter(None, (python_method(owner, hook) for owner in owners)):
        if isinstance(ufunc, np.ufunc):
            result = run.call(method, ufunc, "__call__" if function is ufunc else function.__name__, *args, **kwargs)
        else:
            result = run.call(method, function, tuple(map(type, owners)), args, kwargs)
        if result is not NotImplemented:
            return result
    return NotImplemented


def _of_subclasses(run: Machine, function: Callable[..., object], args: Args, kwargs: Kwargs) -> object:
    given = list(trees.leaves((args, kwargs)))
    classes = {type(x) for x in given if kinds.is_array_subclass(x)}
    if not classes or any(map(kinds.is_unusual_array, given)):
        return NotImplemented
    ufunc = _as_ufunc(function, args)
    is_elementwise = isinstance(ufunc, np.ufunc) and ufunc.nout == 1 and not ufunc.signature
    if is_elementwise and any(map(kinds.is_array_subclass, args)):
        return subclasses.wrapped_ufunc(run, ufunc, args, kwargs)
    is_ordinary = all(map(subclasses.computes_as_ndarray, classes))
    if is_ordinary and np.matrix not in classes and getattr(lookup(function), "writes", False):
        args, kwargs = trees.map_leaves(subclasses.plain, (args, kwargs))
        return run.call(function, *args, **kwargs)
    if not is_ordinary and (original := kinds.python_original(function)):
        return run.call(original, *args, **kwargs)  # It calls the subclass's own methods.
    return subclasses.as_arrays(run, function, args, kwargs)


def _of_elements(run: Machine, function: object, args: Args, kwargs: Kwargs) -> object:
    given = list(trees.leaves((args, kwargs)))
    if any(map(kinds.is_structured, given)):
        return records.moved(run, function, args, kwargs)
    function = _as_ufunc(function, args)
    is_numpys = isinstance(getattr(function, "__self__", function), np.ufunc) or type(function) is type(np.sum)
    is_numpys |= getattr(function, "__objclass__", None) is np.ndarray or function in (np.array, np.asarray)
    if is_numpys and any(kinds.is_object_array(x) or boxes.is_element(x) for x in given):
        return boxes.on_objects(run, function, args, kwargs)
    return NotImplemented


def _by_its_method(run: Machine, function: object, args: Args, kwargs: Kwargs) -> object:
    """NumPy's Python hands a call such as `np.sum(x)` to the method of that name."""
    original = kinds.python_original(function)
    if original and args and not isinstance(args[0], np.ndarray) and python_method(args[0], original.__name__):
        return run.call(original, *args, **kwargs)
    return NotImplemented


def _by_its_source(run: Machine, function: object, args: Args, kwargs: Kwargs) -> object:
    """A library's Python function converts such an operand in its own way."""
    if type(function) is types.FunctionType and function.__module__.startswith("scipy."):
        return run.call(without_record(function), *args, **kwargs)
    return NotImplemented


def converted(run: Machine, function: object, args: Args, kwargs: Kwargs, dtype: DTypeLike) -> object:
    """A conversion to a `dtype` that is not a number's, or NotImplemented."""
    if function not in (np.array, np.asarray, np.asanyarray, np.ndarray.astype) or not args:
        return NotImplemented
    if np.dtype(dtype).names and isinstance(args[0], (list, tuple)):
        return records.made(run, args[0], dtype)
    if np.dtype(dtype) == object and type(args[0]) is np.ndarray and args[0].dtype.kind in "fc":
        return boxes.as_objects(run, args[0])
    return NotImplemented
