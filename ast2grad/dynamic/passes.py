"""Counting the passes of a followed function's loops, so that an error can say which one it came from."""

from __future__ import annotations

import ast
import contextvars
import sys
import types
from typing import NamedTuple

_COUNTER = "pass:"  # No variable of the user's can start so.

counting: contextvars.ContextVar[bool] = contextvars.ContextVar("counting", default=False)


class Pass(NamedTuple):
    function: str
    line: int
    number: int
    variable: str  # Such as "i = 3", if the loop's variable is an integer or a string.

    def __str__(self) -> str:
        variable = f" ({self.variable})" if self.variable else ""
        return f"iteration {self.number}{variable} of the loop at line {self.line} of {self.function}"


def count_passes(definition: ast.FunctionDef) -> ast.FunctionDef:
    """Give each loop a local variable that holds the number of its current pass, and whose name says where it is."""
    _Counter().generic_visit(definition)
    return ast.fix_missing_locations(definition)


class _Counter(ast.NodeTransformer):
    def visit_For(self, node: ast.For | ast.While) -> list[ast.stmt]:
        self.generic_visit(node)
        variable = getattr(getattr(node, "target", None), "id", "")
        last = max(getattr(part, "end_lineno", None) or 0 for each in node.body for part in ast.walk(each))
        counter = ast.Name(f"{_COUNTER}{node.lineno}:{last}:{variable}", ast.Store())
        node.body.insert(0, ast.copy_location(ast.AugAssign(counter, ast.Add(), ast.Constant(1)), node))
        return [ast.copy_location(ast.Assign([counter], ast.Constant(-1)), node), node]

    def visit_FunctionDef(self, node: ast.stmt) -> ast.stmt:
        return node  # It is rewritten when it is called.

    visit_While = visit_For
    visit_AsyncFunctionDef = visit_ClassDef = visit_FunctionDef


def current_passes() -> list[Pass]:
    """The pass that each loop on the stack has reached, from the outside in."""
    passes: list[Pass] = []
    frame: types.FrameType | None = sys._getframe(1)
    while frame is not None:
        for name in reversed([name for name in frame.f_code.co_varnames if name.startswith(_COUNTER)]):
            _, first, last, variable = name.split(":")
            if int(first) <= frame.f_lineno <= int(last) and (number := frame.f_locals.get(name, -1)) >= 0:
                value = frame.f_locals.get(variable)
                shown = f"{variable} = {value!r}" if type(value) in (int, str) else ""
                passes.append(Pass(frame.f_code.co_name, int(first), number, shown))
        frame = frame.f_back
    return passes[::-1]
