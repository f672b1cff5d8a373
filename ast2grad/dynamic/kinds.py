"""Questions about a value or a callable that the interpreter asks before deciding what to do with it."""

from __future__ import annotations

import collections
import dis
import functools
import inspect
import itertools
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from ..support import trees
from .memory import Whole

NUMBERS = frozenset({float, int, bool, complex, Whole, np.ndarray, np.memmap, *np.sctypeDict.values()} - {np.void})
CONTAINERS = (list, tuple, dict, set, frozenset, collections.deque, range, types.MappingProxyType)

_HEAP_TYPE = 1 << 9
_IMMUTABLE_TYPE = 1 << 8


def class_attribute(cls: type, name: str) -> Any:
    for base in cls.__mro__:
        if name in base.__dict__:
            return base.__dict__[name]
    return None


def python_method(value: object, name: str) -> Any:
    """The special method `name` bound to `value`, unless it is missing or built in."""
    method = class_attribute(type(value), name)
    if method is None or isinstance(method, (types.WrapperDescriptorType, types.MethodDescriptorType)):
        return None
    return method.__get__(value, type(value)) if hasattr(method, "__get__") else method


def may_catch(manager: Any) -> bool:
    """Whether a context manager that is written in Python may keep an exception from going on."""
    generator = getattr(manager, "__dict__", {}).get("gen")
    code = generator.gi_code if inspect.isgenerator(generator) else getattr(manager.__exit__, "__code__", None)
    return code is None or _may_catch(code)


@functools.lru_cache(maxsize=256)
def _may_catch(code: types.CodeType) -> bool:
    steps = list(dis.get_instructions(code))
    if code.co_flags & inspect.CO_GENERATOR:  # It ends its handlers by raising again, as `finally` does.
        return any(a.opname == "POP_EXCEPT" and b.opname != "RERAISE" for a, b in itertools.pairwise(steps))
    results = [a for a, b in itertools.pairwise(steps) if b.opname == "RETURN_VALUE"]
    results += [step for step in steps if step.opname == "RETURN_CONST"]
    return any("CONST" not in step.opname or step.argval for step in results)


def python_original(function: object) -> types.FunctionType | None:
    """The Python function inside a NumPy dispatcher or a Numba one."""
    if type(function) is type(np.sum):
        inner = getattr(function, "__wrapped__", None)
        return inner if isinstance(inner, types.FunctionType) else None
    is_numbas = getattr(type(function), "__module__", "").startswith("numba.")
    return getattr(function, "py_func", None) if is_numbas else None


def is_python_class(cls: type) -> bool:
    if issubclass(cls, (np.ndarray, complex, str, bytes)) and not hasattr(cls.__new__, "__code__"):
        return False
    return not is_compiled_class(cls)


def is_sequence(value: object) -> bool:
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


def array_conversion(value: object) -> Callable[..., object] | None:
    """The `__array__` method of an object that NumPy would convert, and has no other say in the result."""
    cls = type(value)
    if cls in NUMBERS or any(hasattr(cls, f"__array_{hook}__") for hook in ("ufunc", "function", "wrap")):
        return None
    return python_method(value, "__array__")


def is_lazy(value: object) -> bool:
    """Whether `value` can compute more numbers while a function is using it."""
    return isinstance(value, (collections.abc.Iterator, types.FunctionType, types.MethodType))


def accepts(function: Callable[..., object], args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    if not kwargs and len(args) == function.__code__.co_argcount:
        return True
    try:
        _signature(function).bind(*args, **kwargs)
    except TypeError:
        return False
    return True


_signature = functools.cache(inspect.signature)


def is_compiled_class(cls: type) -> bool:
    return not cls.__flags__ & _HEAP_TYPE or bool(cls.__flags__ & _IMMUTABLE_TYPE)


def is_unusual_array(value: object) -> bool:
    return isinstance(value, (np.ndarray, np.generic)) and value.dtype.kind not in "fciub"


def is_operand(value: object) -> bool:
    if type(value) is np.ndarray:
        return value.dtype.kind in "fciub"
    if type(value) is float or isinstance(value, (int, complex)) or value is None:
        return True
    return type(value) in NUMBERS and not is_unusual_array(value)


def is_array_subclass(value: object) -> bool:
    return type(value) not in NUMBERS and issubclass(type(value), np.ndarray)


def is_float_subclass(value: object) -> bool:
    return type(value) not in NUMBERS and issubclass(type(value), float)


def is_object_array(value: object) -> bool:
    return type(value) is np.ndarray and value.dtype.kind == "O"


def is_structured(value: Any) -> bool:
    return issubclass(type(value), np.ndarray) and value.dtype.names is not None


def overrides_numpy(value: object) -> bool:
    return is_structured(value) or (type(value) not in NUMBERS and hasattr(type(value), "__array_function__"))


def overrides_ufuncs(value: object) -> bool:
    return type(value) not in NUMBERS and hasattr(type(value), "__array_ufunc__")


def is_copied_by_element(value: object) -> bool:
    """Whether storing `value` in an object array may make new Python numbers of an array's elements."""
    return any(isinstance(leaf, np.ndarray) and leaf.dtype != object for leaf in trees.leaves(value))
