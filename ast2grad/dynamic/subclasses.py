"""Subclasses of `ndarray` and `float`. They are computed with as plain values, and the results are given their class.

A derivative belongs to memory, so the plain view of an array needs no rule.
"""

from __future__ import annotations

import types
from collections.abc import Callable
from typing import Any

import numpy as np

from ..rules.python import float_as
from ..rules.registry import Primitive, lookup
from ..support import trees
from .kinds import is_array_subclass, is_float_subclass, is_operand, python_method
from .level import Args, Kwargs
from .machine import Machine

# Overriding these changes nothing that NumPy computes.
_INCIDENTAL = frozenset(
    f"__{name}__"
    for name in "new init array_finalize array_priority repr str format reduce reduce_ex setstate doc module hash "  # noqa: SIM905
    "getattribute setattr dict".split()
)


def plain(value: Any) -> Any:
    return np.ndarray.view(value, np.ndarray) if is_array_subclass(value) else value


def retyped(run: Machine, number: object, cls: type = float) -> object:
    """A float as an instance of `cls`."""
    if run.level is None or (cls is float and not is_float_subclass(number)):
        return number if type(number) is cls or cls is float else float_as(number, cls)
    record = lookup(float_as)
    assert isinstance(record, Primitive)
    return run.level.primitive(record, float_as, ((number, cls), {}), {"x": number, "cls": cls})


def shaped_like(run: Machine, value: Any, like: Any) -> object:
    """`value`, with the shape and class of `like`."""
    if is_array_subclass(like):
        return np.ndarray.__array_wrap__(like, run.call(np.reshape, run.call(np.asarray, value), like.shape))
    return value if np.shape(value) == np.shape(like) else run.call(np.reshape, value, np.shape(like))


def computes_as_ndarray(cls: type) -> bool:
    """Whether NumPy's functions give the same numbers for a subclass as for a plain array, though maybe reshaped."""
    own = {name for base in cls.__mro__ if base not in np.ndarray.__mro__ for name in vars(base)}
    return cls is np.matrix or not any(hasattr(np.ndarray, name) for name in own - _INCIDENTAL)


def wrapped_ufunc(run: Machine, ufunc: np.ufunc, args: Args, kwargs: Kwargs) -> object:
    """What an element-wise ufunc does with subclasses: the one of highest priority wraps the plain result."""
    result = run.call(ufunc, *map(plain, args), **kwargs)
    if not kwargs.get("subok", True):
        return result
    owner = max(filter(is_array_subclass, args), key=lambda array: array.__array_priority__)
    result = run.call(np.asarray, result)
    if wrap := python_method(owner, "__array_wrap__"):
        return run.call(wrap, *(result, (ufunc, args, 0), not result.ndim)[: wrap.__code__.co_argcount - 1])
    return np.ndarray.__array_wrap__(owner, result)


def as_arrays(run: Machine, function: Callable[..., object], args: Args, kwargs: Kwargs) -> object:
    """Call a library function on plain arrays. A second call, on copies, shows which class each result is to have.

    Gives NotImplemented if the call cannot be made twice, or if the function takes the subclass to mean something else.
    """
    given = list(trees.leaves((args, kwargs)))
    is_stateless = isinstance(getattr(function, "__self__", None), types.NoneType | types.ModuleType | np.ufunc)
    if not is_stateless or not all(is_operand(plain(x)) or isinstance(x, (str, type, np.dtype, slice)) for x in given):
        return NotImplemented
    copied_args, copied_kwargs = trees.map_leaves(_copied, (args, kwargs))
    expected = function(*copied_args, **copied_kwargs)
    if expected is None:  # It writes to an argument.
        return NotImplemented
    plain_args, plain_kwargs = trees.map_leaves(plain, (args, kwargs))
    result = run.call(function, *plain_args, **plain_kwargs)
    values, likes = list(trees.leaves(result)), list(trees.leaves(expected))
    if len(values) != len(likes) or not all(map(_agree, values, likes)):
        return NotImplemented
    return trees.with_leaves(result, [shaped_like(run, value, like) for value, like in zip(values, likes)])


def _copied(value: object) -> object:
    return trees.copy_number(value) if isinstance(value, np.ndarray) else value


def _agree(value: Any, like: Any) -> bool:
    if not trees.is_floating(like):
        return np.size(value) == np.size(like)
    a, b = np.ravel(value), np.ravel(plain(like))
    precision = np.sqrt(np.finfo(b.dtype).eps) * np.max(np.abs(b), initial=0, where=np.isfinite(b))
    return a.size == b.size and np.allclose(a, b, 0, precision, equal_nan=True)
