"""Reading and binding names: locals, cells, globals and built-ins."""

from __future__ import annotations

import builtins

from ...errors import NotStatic
from ...support.origin import is_trusted
from ..externals import is_empty
from ..steps import is_temporary
from ..values import RESULT, RETURNED, SKIP, STOP, UNSET, External, Frame, Maybe, NotYetAssigned, Term, Unusable
from .state import Lowering


def local(low: Lowering, frame: Frame, name: str) -> Term:
    """What a local of `frame` holds, which may be nothing."""
    if name in frame.cells:
        return low.heap.cells.get(frame.cells[name], UNSET)
    if not frame.is_region or name in frame.variables:
        return frame.variables.get(name, UNSET)
    cell, expression = low.externals.cell(frame.real_function(), name)
    return low.externals.in_cell(cell, expression, "" if is_temporary(name) else name)


def assigned_value(low: Lowering, name: str, variable: Term) -> Term:
    """The value of a variable that is being read."""
    if isinstance(variable, Maybe):
        message = f"cannot access local variable {name!r} where it is not associated with a value"
        low.raise_if(low.negated(variable.is_set), UnboundLocalError, message)
        variable = variable.value
    if isinstance(variable, Unusable):
        raise NotYetAssigned(f"{name} is read before it is assigned" if variable is UNSET else variable.reason)
    return variable


def read(low: Lowering, name: str) -> Term:
    frame, externals = low.frame.home_of(name), low.externals
    if name in frame.locals:
        return assigned_value(low, name, local(low, frame, name))
    function, guarded = frame.real_function(), frame.function if isinstance(frame.function, External) else None
    if name in function.__code__.co_freevars:
        place = function.__code__.co_freevars.index(name)
        cell = (function.__closure__ or ())[place]
        if is_empty(cell):
            raise NotStatic(f"{name} is not yet assigned")
        value, source = cell.cell_contents, f".__closure__[{place}].cell_contents"
        if guarded:
            externals.cells_read.append((name, f"{guarded.name}.__closure__[{place}]", cell))
        if guarded and type(value) is tuple and is_trusted(function) and all(type(n) is int for n in value):
            return low.fixed(externals.read(guarded.name + source, value, name))  # Ranks or axes, from a decorator.
    elif name in function.__globals__:
        value, source = function.__globals__[name], f".__globals__[{name!r}]"
    elif hasattr(builtins, name):
        if guarded:
            externals.require(f"{name!r} not in {guarded.name}.__globals__")
        return externals.library(getattr(builtins, name))
    else:
        raise NotStatic(f"{name} is not defined")
    return externals.read(guarded.name + source, value, name) if guarded else externals.library(value, name)


def bind(low: Lowering, name: str, value: Term) -> None:
    home = low.frame.home_of(name) if name in low.frame.nonlocals else low.frame
    if name in home.cells:
        low.heap.cells[home.cells[name]] = value
    elif name in low.frame.locals:
        low.variables[name] = value
    else:
        raise NotStatic(f"{name}, a variable from outside the function, is assigned")


def leave(low: Lowering, result: Term) -> None:
    """Return from the current function."""
    low.variables.update({SKIP: True, STOP: True, RETURNED: True, RESULT: result})
