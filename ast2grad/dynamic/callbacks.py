"""Closing a solver's callback at run time: it is compiled as a call of its own, whose inputs are what it captures."""

from __future__ import annotations

import contextlib
import types
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .. import runtime
from ..compiler.cache import code_of, program_for
from ..compiler.callbacks import Bound, Callback, may_vary, require_pure
from ..compiler.program import Program
from ..errors import NotStatic
from ..frontend.externals import is_empty
from ..rules import callbacks
from ..rules.jacobians import slope_of
from ..rules.scipy.implicit import as_followed
from ..support import trees
from ..support.origin import is_own_file
from .frames import current_position
from .handlers import handles
from .machine import Machine
from .nonfinite import is_detecting


class _Compiled(NamedTuple):
    callback: Callback
    captured: list[int]  # Places among the program's inputs.


def _compiled(program: Program, arity: int, backend: str) -> _Compiled:
    if program.is_speculative:
        raise NotStatic("it may catch an exception")
    function = program.function.clone()
    params, own = function.body.params, [program.origins.index((k,)) for k in range(arity)]
    captured = [k for k in range(len(params)) if k not in own]
    function.body.params = [params[k] for k in [*captured, *own]]
    require_pure(function)
    return _Compiled(Callback(function, arity, None, backend), captured)


def _users_code(function: object) -> types.CodeType | None:
    """Rules wrap callbacks. What is compiled counts against the user's function, and not the wrapper that all share."""
    pending = [function]
    for each in pending:
        if (code := code_of(each)) and not is_own_file(code.co_filename):
            return code
        cells = [cell for cell in getattr(each, "__closure__", None) or () if not is_empty(cell)]
        found = [leaf for cell in cells for leaf in trees.leaves(cell.cell_contents) if callable(leaf)]
        pending += [leaf for leaf in found if all(leaf is not known for known in pending)]
    return None


def _found(
    run: Machine, function: object, examples: tuple[object, ...]
) -> tuple[Program, _Compiled, list[object]] | None:
    found = None if is_detecting() else program_for(function, examples, {}, filed_under=_users_code(function))
    if found is None or found[0].refusal:
        return None
    program, inputs = found
    if program.texts and any(map(run.tracks, program.texts(function, examples, {}))):
        return None
    backend = run.level.backend if run.level else "numpy"
    compiled = program.product((Callback, backend), lambda: _compiled(program, len(examples), backend))
    return None if isinstance(compiled, NotStatic) else (program, compiled, [inputs[k] for k in compiled.captured])


@handles(callbacks.frozen)
def _frozen(run: Machine, _: object, function: Callable[..., object], *examples: object) -> Bound | None:
    found = _found(run, function, examples)
    return found and found[1].callback(found[2], ())


@handles(callbacks.closed)
def _closed(
    run: Machine, _: object, function: Callable[..., object], *examples: object
) -> tuple[Bound | None, np.ndarray | None]:
    if (found := _found(run, function, examples)) is None:
        return None, None
    if run.switch_watcher:  # The callback around this one may jump with it.
        with contextlib.suppress(ArithmeticError, ValueError):
            run.call(function, *examples)
    program, (callback, _), values = found
    numbers = [value for value, param in zip(values, callback.captured) if may_vary(param)]
    if any(run.sees_tracked(value) for value, param in zip(values, callback.captured) if not may_vary(param)):
        return None, None
    flags, variables = run.rewritten(callbacks.variables_among)(numbers)  # type: ignore[arg-type]
    bound = replace(callback(values, flags), position=current_position())
    if program.product((Callback, bound.chosen), lambda: callback.require_derivatives(bound.chosen)):
        return None, None
    return bound, variables


@handles(runtime.is_varied)
def _is_varied(run: Machine, _: object, value: object) -> bool:
    return any(map(run.tracks, trees.leaves(value)))


@handles(callbacks.nesting_depth)
def _nesting_depth(run: Machine, _: object) -> int:
    """What `gradients` gives can be differentiated again, so it is allowed two more."""
    return len(list(run.levels())) + 2 * len(run.recordings)


@handles(as_followed)
def _as_followed(run: Machine, _: object, function: Callable[..., object]) -> Callable[..., object]:
    call = run.caller(run.level)
    return lambda *args: call(function, *args)


# Its `gradients` needs a recording, even where nothing else is differentiated.
handles(slope_of)(lambda run, function, *args: run.rewritten(function)(*args))
