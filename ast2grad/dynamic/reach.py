"""Everything a call can get at: its arguments, their contents, closure cells and the globals it names."""

import contextlib
import contextvars
import dis
import functools
import gc
import importlib.machinery
import math
import sys
import types
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..frontend.bytecode import nested_code
from ..support.codetable import CodeTable
from ..support.origin import is_library, is_library_file


class Unreachable:
    """Base of the library's own bookkeeping, which holds every value but hands none to user code."""

    __slots__ = ()


_INERT = frozenset({int, bool, type(None), range, types.CodeType, types.FrameType, types.TracebackType, np.ufunc})
_STATELESS = ("ast2grad", "numpy", "scipy", "numba", "pandas", "matplotlib")
_DATA = frozenset({float, complex, str, bytes, tuple, list, dict, set, frozenset, np.ndarray, types.CellType})
_global_names: CodeTable[frozenset[str]] = CodeTable()


def reachable(*roots: object) -> Iterator[Any]:
    """Each object once, nearest first."""
    seen: set[int] = set()
    pending = list(roots)
    for thing in pending:
        kind = type(thing)
        if kind in weakref.ProxyTypes:
            with contextlib.suppress(ReferenceError):
                pending.append(referent(thing))
        elif kind not in _INERT and id(thing) not in seen and not issubclass(kind, Unreachable):
            seen.add(id(thing))
            yield thing
            pending += _referents(thing)


def reaches_only_data(function: types.FunctionType, *args: object) -> bool:
    """Whether a call has only built-in data, NumPy and `math` to work with. Other code could import what it likes."""
    return {"globals", "__import__"}.isdisjoint(function.__code__.co_names) and all(
        type(thing) in _DATA or isinstance(thing, np.generic) or any(thing is each for each in (function, np, math))
        for thing in reachable(*args, function)
    )


def referent(proxy: Any) -> Any:
    """What a weak proxy stands for."""
    return proxy.__repr__.__self__


def _referents(thing: Any) -> list[Any]:
    kind = type(thing)
    if issubclass(kind, np.ndarray):
        return [*(thing.flat if thing.dtype == object else ()), *getattr(thing, "__dict__", {}).values()]
    if kind is types.FunctionType:
        held = [thing.__closure__, thing.__defaults__, thing.__kwdefaults__, *vars(thing).values()]
        return [*held, *(_package_state(thing) if is_library(thing) else named_globals(thing).values())]
    if issubclass(kind, (types.ModuleType, type)):
        if is_library(thing):
            return []
        return [*(value for name, value in vars(thing).items() if name != "__builtins__"), *_bases(thing)]
    # A logger leads to every other, and to streams that it only writes to.
    if getattr(kind, "__module__", None) == "logging":
        return []
    if kind.__name__ == "BlockValuesRefs":  # pandas' list of whatever else shows the same memory.
        return []
    if kind is contextvars.Token:  # Its context holds every refusal that has been prepared.
        return [thing.old_value]
    if kind is dict and "__spec__" in thing and keeps_no_state(thing):  # The globals of a compiled function.
        return []
    if kind is np.flatiter or issubclass(kind, np.void):
        return [thing.base]
    if kind is weakref.ref:
        return [thing()]
    if kind is np.nditer:
        return list(thing.operands)
    if kind is np.broadcast:
        return list(thing.iters)
    return gc.get_referents(thing)


def keeps_no_state(namespace: dict[str, Any]) -> bool:
    """Whether a module's globals are those of a library that is known to keep no results from call to call."""
    return _keeps_no_state(namespace.get("__name__", ""), namespace.get("__file__") or "<frozen>")


@functools.lru_cache(maxsize=4096)
def _keeps_no_state(module: str, filename: str) -> bool:
    package = module.partition(".")[0]
    return (package in _STATELESS or package in sys.stdlib_module_names) and is_library_file(filename)


def _package_state(function: types.FunctionType) -> list[Any]:
    """The global data of an installed package, which may be the user's own and keep differentiated values there."""
    package = function.__globals__.get("__name__", "").partition(".")[0]
    if keeps_no_state(function.__globals__):
        return []
    own = function.__globals__.values()
    siblings = [x for x in own if type(x) is types.ModuleType and x.__name__.partition(".")[0] == package]
    values = [*own, *(value for module in siblings for value in vars(module).values())]
    return [x for x in values if not callable(x) and not _is_bookkeeping(x)]


def _is_bookkeeping(value: object) -> bool:
    is_namespace = type(value) is dict and "__name__" in value
    return is_namespace or isinstance(value, (str, types.ModuleType, importlib.machinery.ModuleSpec))


def _bases(thing: object) -> tuple[type, ...]:
    return thing.__bases__ if isinstance(thing, type) else ()


def named_globals(function: types.FunctionType) -> dict[str, Any]:
    code, namespace = function.__code__, function.__globals__
    names = _global_names.get(code)
    if names is None:
        instructions = (i for part in nested_code(code) for i in dis.get_instructions(part))
        names = _global_names[code] = frozenset(i.argval for i in instructions if i.opname == "LOAD_GLOBAL")
    return {name: namespace[name] for name in names if name in namespace}
