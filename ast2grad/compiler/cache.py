"""The programs compiled so far. Closures of one `def` share them, since cells are read by the guards."""

from __future__ import annotations

import functools
import types
from typing import Any, NamedTuple

from ..rules import registry
from ..support.codetable import CodeTable
from .nesting import Nestable
from .program import Counts, Program, compiling

MOST_SIGNATURES = 64

_programs: CodeTable[list[Program]] = CodeTable()
_rules_version = registry.version()


class CacheInfo(NamedTuple):
    """`hits` counts the calls that found their signature, and `compiles` the times that code was generated."""

    hits: int
    compiles: int


def cache_info() -> CacheInfo:
    """How often generated code has been found in the cache, and how often it has been made."""
    return CacheInfo(Counts.hits, Counts.compiles)


def clear_cache() -> None:
    """Forget all generated code, free the memory that kernels keep between calls, and reset the counts."""
    from ..native.memory import pool

    pool.clear()
    _programs.clear()
    registry.outdate()
    Counts.hits = Counts.compiles = 0


def program_for(
    function: object,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    may_gather: bool = True,
    is_final: bool = False,
    filed_under: types.CodeType | None = None,
) -> tuple[Program, tuple[Any, ...]] | None:
    """The program for a call, with its inputs. None if there can be none, or this function has had its share.

    Unless it `may_gather`, each number and array in a list of objects is an input of its own. One that `is_final`
    must not be differentiated.
    """
    global _rules_version
    if _rules_version != registry.version():
        _rules_version = registry.version()
        _programs.clear()
    code = filed_under or (function.__code__ if type(function) is types.FunctionType else code_of(function))
    if code is None:
        return None
    for program in _programs.get(code) or ():
        is_usable = (may_gather or not program.gathered) and program.is_final == is_final
        if is_usable and (inputs := program.guard(function, args, kwargs)) is not None:
            Counts.hits += 1
            return program, inputs
    return _add_program(code, function, args, kwargs, may_gather, is_final)


def _add_program(
    code: types.CodeType,
    function: object,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    may_gather: bool,
    is_final: bool,
) -> tuple[Program, tuple[Any, ...]] | None:
    programs = _programs.get(code) or []
    if len(programs) >= MOST_SIGNATURES:
        return None
    with compiling:
        program = Program(function, args, kwargs, may_gather, is_final)
        # One that compiled goes first: the guard of one that did not is shorter, and may match its calls too.
        _programs[code] = [*programs, program] if program.obstacle else [program, *programs]
    inputs = program.guard(function, args, kwargs)
    return None if inputs is None else (program, inputs)


def known_program(function: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Program | None:
    """The program for a call, if there is one already. Asking does not count as a hit."""
    code = code_of(function)
    programs = (_programs.get(code) if code else None) or ()
    return next((program for program in programs if program.guard(function, args, kwargs) is not None), None)


def is_full(function: object) -> bool:
    """Whether `function` has had its share of signatures."""
    code = code_of(function)
    return code is not None and len(_programs.get(code) or ()) >= MOST_SIGNATURES


def code_of(function: object) -> types.CodeType | None:
    while type(function) is not types.FunctionType:
        if isinstance(function, Nestable):
            function = function.function
        elif isinstance(function, (types.MethodType, functools.partial)):
            function = function.func if isinstance(function, functools.partial) else function.__func__
        elif isinstance(method := getattr(type(function), "__call__", None), types.FunctionType):  # noqa: B004
            inner = getattr(function, "py_func", None) or getattr(type(function), "forward", None)
            function = inner if isinstance(inner, types.FunctionType) else method
        else:
            return None
    return function.__code__
