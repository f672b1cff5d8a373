"""Arithmetic on arrays of objects. NumPy runs as it is, on elements that hand each operation to the interpreter."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..frontend.operators import BINARY, COMPARISONS
from ..support import trees
from .kinds import is_object_array, python_method
from .level import Args, Kwargs
from .machine import Machine


class _Box:
    """An element. It cannot be converted to a number, so NumPy has no other way to compute with it."""

    __slots__ = ("run", "value")

    def __init__(self, run: Machine, value: object) -> None:
        self.run, self.value = run, value

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        member = self.run.attr(self.value, name)
        if not callable(member):
            return _Box(self.run, member)
        return lambda *args: _Box(self.run, self.run.call(member, *map(_unboxed, args)))

    def __bool__(self) -> bool:
        return bool(self.value)

    def __neg__(self) -> _Box:
        return _Box(self.run, self.run.unary("-", self.value))

    def __abs__(self) -> _Box:
        return _Box(self.run, self.run.call(abs, self.value))


def _operator(symbol: str, swapped: bool = False, compares: bool = False) -> Callable[[_Box, Any], Any]:
    def method(self: _Box, other: object) -> object:
        if isinstance(other, np.ndarray):
            return NotImplemented
        left, right = (_unboxed(other), self.value) if swapped else (self.value, _unboxed(other))
        result = self.run.op(left, symbol, right)
        return result if compares else _Box(self.run, result)

    return method


for _each in BINARY.values():
    setattr(_Box, _each.method, _operator(_each.symbol))
    setattr(_Box, _each.reflected, _operator(_each.symbol, swapped=True))
for _each in COMPARISONS.values():
    setattr(_Box, _each.method, _operator(_each.symbol, compares=True))


def is_element(value: object) -> bool:
    """Whether `value` has arithmetic of its own, and NumPy would put it in an object array whole."""
    is_whole = not any(hasattr(type(value), name) for name in ("__len__", "__array__", "__array_ufunc__"))
    return is_whole and any(python_method(value, name) for name in ("__add__", "__mul__"))


def on_objects(run: Machine, function: Callable[..., object], args: Args, kwargs: Kwargs) -> object:
    """The result of a NumPy function that makes a new one, or NotImplemented."""

    def boxed(value: Any) -> object:
        if is_object_array(value) or (type(value) is np.ndarray and run.tracks(value)):
            return object_array([_Box(run, item) for item in _elements(run, value)], value)
        return _Box(run, value) if run.tracks(value) or is_element(value) else value

    given = trees.map_leaves(boxed, (args, kwargs))
    try:
        result = function(*given[0], **given[1])
    except (TypeError, AttributeError, ValueError):
        return _on_numbers(run, function, args, kwargs)
    arrays = [x for x in trees.leaves(given) if isinstance(x, np.ndarray)]
    made = [x for x in trees.leaves(result) if isinstance(x, np.ndarray)]
    if result is None or any(np.may_share_memory(a, b) for a in arrays for b in made):
        return NotImplemented
    return trees.map_leaves(_unboxed, result)


def _on_numbers(run: Machine, function: Callable[..., object], args: Args, kwargs: Kwargs) -> object:
    """A function that converts the elements to floats gets an array of them."""
    holders = [x for x in trees.leaves((args, kwargs)) if is_object_array(x) or is_element(x)]
    if not all(is_object_array(x) and all(map(trees.is_number, x.flat)) for x in holders):
        return NotImplemented
    if not holders or any(map(is_object_array, trees.leaves(function(*args, **kwargs)))):
        return NotImplemented
    args, kwargs = trees.map_leaves(
        lambda x: run.call(np.array, x.tolist()) if is_object_array(x) else x, (args, kwargs)
    )
    return run.call(function, *args, **kwargs)


def _elements(run: Machine, array: np.ndarray) -> list[Any]:
    """As a conversion to objects gives them."""
    return list(array.flat) if is_object_array(array) else run.call(np.ndarray.tolist, run.call(np.ravel, array))


def as_objects(run: Machine, array: np.ndarray) -> np.ndarray:
    return object_array(_elements(run, array), array)


def object_array(items: list[Any], like: np.ndarray) -> np.ndarray:
    array = np.empty_like(like, object, subok=False)
    for index, item in zip(np.ndindex(like.shape), items):
        array[index] = item
    return array


def _unboxed(value: Any) -> object:
    if is_object_array(value):
        return object_array([item.value if type(item) is _Box else item for item in value.flat], value)
    return value.value if type(value) is _Box else value
