"""Finding the local variables that a function passes to `gradients`, which must be recorded from their assignment."""

import types
from typing import Any

import gast

from .. import marks
from ..errors import Position, UnsupportedError
from ..frontend.source import syntax_tree
from .reach import named_globals


def uses_gradients(function: types.FunctionType) -> bool:
    names = function.__code__.co_names
    return "gradients" in names or any(value is marks.gradients for value in _scope(function).values())


def watched_names(function: types.FunctionType) -> frozenset[str]:
    if not uses_gradients(function):
        return frozenset()
    scope, names = _scope(function), set()
    for call in gast.walk(syntax_tree(function)):
        if isinstance(call, gast.Call) and _resolve(call.func, scope) is marks.gradients:
            variables = [*call.args[1:2], *(keyword.value for keyword in call.keywords if keyword.arg == "x")]
            for node in [item for variable in variables for item in getattr(variable, "elts", [variable])]:
                if not isinstance(node, gast.Name):
                    code = function.__code__
                    raise UnsupportedError(
                        "the x of gradients(y, x) must be a local name, or a list of them",
                        Position(code.co_filename, code.co_name, node.lineno, node.col_offset, node.end_col_offset),
                        "Assign the value to a variable, and compute y from that variable.",
                    )
                names.add(node.id)
    return frozenset(names)


def _scope(function: types.FunctionType) -> dict[str, Any]:
    scope = named_globals(function)
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
        if cell != types.CellType():
            scope[name] = cell.cell_contents
    return scope


def _resolve(node: gast.AST, scope: dict[str, Any]) -> object:
    if isinstance(node, gast.Attribute):
        owner = _resolve(node.value, scope)
        return vars(owner).get(node.attr) if isinstance(owner, types.ModuleType) else None
    return scope.get(node.id) if isinstance(node, gast.Name) else None
