"""Calls of functions that have a record: bringing the arguments to the form that the rule takes."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ..rules import outputs
from ..rules.registry import Composite, Constant, Custom, Primitive, Record, Unsupported
from ..support import trees
from ..support.origin import public_name
from . import kinds, opaque, operands, standard
from .frames import no_rule
from .kinds import python_method
from .level import Args, Kwargs
from .machine import Machine
from .reach import reachable
from .scalars import is_plainly_elementwise

_MAY_WRITE = ("overwrite", "copy", "inplace")  # Flags that let a function use its argument as scratch space.
_ITERATING = ("builtins", "math", "statistics")  # Their functions take any iterable, item by item.


def apply(run: Machine, record: Record, function: Callable[..., object], args: Args, kwargs: Kwargs) -> object:
    is_simple = type(record) is Primitive and not kwargs and is_plainly_elementwise(record, len(args))
    if is_simple and run.level and all(map(kinds.is_operand, args)):
        return run.numeric(function, *args)
    if isinstance(record, Custom) and record.bprop and run.level:
        return run.level.custom(record, function, (args, kwargs))
    if isinstance(record, Custom):
        return opaque.run(run, function, args, kwargs, lambda: no_rule(function), passes_through=False)
    if isinstance(record, Unsupported):
        return opaque.run(run, function, args, kwargs, lambda: no_rule(function, reason=record.reason))
    if handler := standard.overload_for(function, args):
        return handler(run, function, *args, **kwargs)
    if isinstance(record, Composite) and record.writes:  # It does its own writing, even to an `out`.
        return apply_pure(run, record, function, args, kwargs)
    out, rest, options = outputs.split_out(function, args, kwargs)
    if out is None:
        return apply_pure(run, record, function, rest, options)
    if out is ...:
        return run.call(np.asarray, apply_pure(run, record, function, rest, options))
    if not isinstance(out, np.ndarray):
        return run.opaque(function, args, kwargs, f"{public_name(function)} with several outputs")
    if run.may_run_as_it_is(None, args, kwargs):
        run.before_write(out)
        return function(*args, **kwargs)
    return run.call(outputs.into, out, function, rest, options)


def apply_pure(run: Machine, record: Record, function: Callable[..., object], args: Args, kwargs: Kwargs) -> object:
    if isinstance(record, Constant):
        if record.for_complex and np.iscomplexobj(args[0]):
            return run.call(record.for_complex, *args, **kwargs)
        result = function(*args, **kwargs)
        if run.switch_watcher and len(args) == 1:
            run.switch_watcher(function, args, result)
        return run.compared(function, args[0], args[1], result) if len(args) > 1 else result
    given = (*args, *kwargs.values())
    is_active = (given and run.tracks(given[0])) or any(map(kinds.is_lazy, given))
    if not is_active and not any(map(run.tracks, reachable(*given))):
        if isinstance(record, Composite) and record.writes:
            run.before_write(given[0])
        elif bool not in map(type, args) and not any(name.startswith(_MAY_WRITE) for name in kwargs):
            return function(*args, **kwargs)
        return run.opaque(function, args, kwargs)
    if isinstance(record, Composite):
        return _composite(run, record.implementation, function, args, kwargs)
    assert isinstance(record, Primitive)
    return _primitive(run, record, function, args, kwargs)


def _composite(
    run: Machine, implementation: Any, function: Callable[..., object], args: Args, kwargs: Kwargs
) -> object:
    odd = [leaf for leaf in trees.leaves((args, kwargs)) if kinds.overrides_numpy(leaf)]
    if odd and getattr(function, "__module__", None) not in _ITERATING:
        return operands.call(run, function, args, kwargs, odd[0])
    if not kinds.accepts(implementation, args, kwargs):
        return run.opaque(function, args, kwargs, _with_arguments(function, kwargs))
    return run.rewritten(implementation)(*args, **kwargs)


def _primitive(run: Machine, record: Primitive, function: Callable[..., object], args: Args, kwargs: Kwargs) -> object:
    if run.level is None:
        return function(*args, **kwargs)
    bound = record.bind(args, kwargs)
    if bound is None:
        if isinstance(function, np.ufunc) and (odd := list(filter(kinds.overrides_ufuncs, args))):
            return operands.call(run, function, args, kwargs, odd[0])
        if isinstance(function, np.ufunc) and kinds.accepts(outputs.ufunc_with_options, args, kwargs):
            return run.call(outputs.ufunc_with_options, function, *args, **kwargs)
        if record.otherwise:
            return _composite(run, record.otherwise, function, args, kwargs)
        return run.opaque(function, args, kwargs, _with_arguments(function, kwargs))
    if np.dtype(dtype := bound.get("dtype") or float).kind not in "fciub":
        if (result := operands.converted(run, function, args, kwargs, dtype)) is not NotImplemented:
            return result
        if not any(map(kinds.is_object_array, args)) or np.dtype(dtype) != object:
            return run.opaque(function, args, kwargs, f"a conversion to {np.dtype(dtype)}")
    for name, value in bound.items():
        is_ruled = name in record.derivatives
        is_converted = is_ruled and getattr(function, "__module__", "") == "math" and not isinstance(value, float)
        if is_converted and (own := python_method(value, "__float__")):
            value = run.call(own)
        if is_ruled and name == record.sequence:
            value = bound[name] = [operands.as_array(run, item) for item in run.iterate(value)]
        elif is_ruled and function is np.array and isinstance(value, (list, tuple)) and len(args) + len(kwargs) == 1:
            return operands.as_array(run, value, or_else=functools.partial(run.opaque, function, args, kwargs))
        elif is_ruled:
            value = bound[name] = operands.as_array(run, value)
        elif value is None or type(value) is bool:
            continue
        elif name not in record.steps and any(trees.is_floating(x) and run.tracks(x) for x in reachable(value)):
            return run.opaque(function, args, kwargs, f"the argument {name} of {public_name(function)}")
        if is_ruled and (odd := [x for x in trees.leaves(value) if not kinds.is_operand(x)]):
            args, kwargs = record.parameters.replace(args, kwargs, bound)
            return operands.call(run, function, args, kwargs, odd[0])
    args, kwargs = record.parameters.replace(args, kwargs, bound)
    if run.singular.watches(run.level, function):
        return run.singular.apply(run.level, function, args, kwargs)
    return run.level.primitive(record, function, (args, kwargs), bound)


def _with_arguments(function: object, kwargs: Kwargs) -> str:
    return f"{public_name(function)} with {', '.join(f'{name}=' for name in kwargs) or 'these arguments'}"
