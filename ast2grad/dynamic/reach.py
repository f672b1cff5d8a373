"""Everything a call can get at: its arguments, their contents, closure cells and the globals it names."""

import dis
import gc
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..codetable import CodeTable
from ..frontend.source import nested_code
from ..origin import is_library


class Unreachable:
    """Base of the library's own bookkeeping, which holds every value but hands none to user code."""

    __slots__ = ()


_INERT = frozenset({int, bool, type(None), range, types.CodeType, types.FrameType, types.TracebackType, np.ufunc})
_global_names: CodeTable[frozenset[str]] = CodeTable()


def reachable(*roots: Any) -> Iterator[Any]:
    """Each object once, nearest first."""
    seen: set[int] = set()
    pending = list(roots)
    for thing in pending:
        if type(thing) not in _INERT and id(thing) not in seen and not isinstance(thing, Unreachable):
            seen.add(id(thing))
            yield thing
            pending += _referents(thing)


def _referents(thing: Any) -> list[Any]:
    kind = type(thing)
    if issubclass(kind, np.ndarray):
        return [*(thing.flat if thing.dtype == object else ()), *getattr(thing, "__dict__", {}).values()]
    if kind is types.FunctionType:
        held = [thing.__closure__, thing.__defaults__, thing.__kwdefaults__, *vars(thing).values()]
        return held if is_library(thing) else [*held, *named_globals(thing).values()]
    if issubclass(kind, (types.ModuleType, type)):
        if is_library(thing):
            return []
        return [*(value for name, value in vars(thing).items() if name != "__builtins__"), *_bases(thing)]
    if kind is np.flatiter or issubclass(kind, np.void):
        return [thing.base]
    if kind is np.nditer:
        return list(thing.operands)
    if kind is np.broadcast:
        return list(thing.iters)
    return gc.get_referents(thing)


def _bases(thing: Any) -> tuple[type, ...]:
    return thing.__bases__ if isinstance(thing, type) else ()


def named_globals(function: types.FunctionType) -> dict[str, Any]:
    code, namespace = function.__code__, function.__globals__
    names = _global_names.get(code)
    if names is None:
        instructions = (i for part in nested_code(code) for i in dis.get_instructions(part))
        names = _global_names[code] = frozenset(i.argval for i in instructions if i.opname == "LOAD_GLOBAL")
    return {name: namespace[name] for name in names if name in namespace}
