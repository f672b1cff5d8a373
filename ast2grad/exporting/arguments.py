"""An exported function's parameters, the checks on them, and where each input of its forward function comes from.

The program's guard is translated line by line, so no assumption is lost. What it reads from the arguments is read
and checked at each call. What it reads from the function (globals, cells, a bound `self`) is fixed as it is now.
"""

from __future__ import annotations

import ast
import copy
import inspect
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from ..compiler.program import Program
from ..errors import UnsupportedError
from ..frontend.externals import is_fixed
from ..ir import types as ir_types
from ..support import trees
from ..support.origin import is_library
from ..transforms.base import layers
from ..transforms.mapping import Map
from . import support
from .spelling import Standalone, is_name

_ABOUT_RULES = ("lookup(", ".__self__ is ", "'bprop')")  # There are no rules where the module runs.


class Signature:
    """The parameters that an example call uses, and those whose defaults are plain values."""

    def __init__(self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._declared = declared = inspect.signature(function).parameters
        names = [name for name, each in declared.items() if each.kind <= each.POSITIONAL_OR_KEYWORD]
        self.positional = [*names, *(f"arg_{i}" for i in range(len(names), len(args)))][: len(args)]
        defaults = {name: each.default for name, each in declared.items() if each.kind > each.POSITIONAL_ONLY}
        is_mapped = any(isinstance(layer, Map) for layer in layers(function))  # It would map a default that is passed.
        self._defaults = {name: value for name, value in defaults.items() if _is_plain(value) and not is_mapped}
        given = {**self._defaults, **kwargs}
        self.keywords = {name: given[name] for name in [*declared, *kwargs] if name in given.keys() - self.positional}
        if odd := [name for name in self.keywords if not is_name(name)]:
            raise UnsupportedError(f"the keyword {odd[0]!r} cannot be a parameter of an exported function")

    @property
    def names(self) -> list[str]:
        return [*self.positional, *self.keywords]

    def text(self, namespace: Standalone) -> str:
        in_order = [name for name, each in self._declared.items() if each.kind <= each.POSITIONAL_OR_KEYWORD]
        count = len(self.positional)
        while count < min(len(in_order), len(self.names)) and self.names[count] == in_order[count]:
            count += 1
        # A default is of use only if the parameters after it have theirs too.
        required = max((k for k, name in enumerate(self.names[:count]) if name not in self._defaults), default=-1)
        parts = [
            f"{name}={namespace.text(self._defaults[name])}" if k > required and name in self._defaults else name
            for k, name in enumerate(self.names)
        ]
        if count < len(parts):
            parts.insert(count, "*")
        return ", ".join(parts)


def _is_plain(value: object) -> bool:
    return value is None or type(value) in (bool, int, float, complex, str)


class Arguments(ast.NodeTransformer):
    def __init__(
        self, program: Program, call: dict[str, Any], names: dict[int | str, str], namespace: Standalone
    ) -> None:
        """`call` holds the guard's own arguments. `names` has a variable for each position and keyword."""
        self._namespace, self._names = namespace, names
        self._values = {**program.guard.__globals__, **call}
        self._live: dict[str, ast.expr] = {}
        self._frozen: dict[str, str] = {}
        self._hints = {name: value.name for name, value in zip(program.input_names, program.function.body.params)}
        self._covered: set[str] = set()
        self.checks: list[str] = []
        for line in program.guard_lines[1:]:  # The first counts the arguments, as the signature now does.
            statement: Any = ast.parse(line).body[0]
            if isinstance(statement, ast.Assign):
                self._read(ast.unparse(statement.targets[0]), statement.value)
            else:
                test = statement.test.operand
                for condition in test.values if isinstance(getattr(test, "op", None), ast.And) else [test]:
                    self._require(condition)
        self.inputs = list(map(self._input, program.input_names))
        self.live = [k for k, name in enumerate(program.input_names) if name in self._live]  # Not constants.
        for k in program.written:
            others = [j for j in program.arrays if j != k and (j < k or j not in program.written)]
            if k in program.arrays and {k, *others}.intersection(self.live):
                self._check(support.require_own_memory, self.inputs[k], *[self.inputs[j] for j in others])

    def _is_live(self, node: ast.AST) -> bool:
        names = {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}
        return bool(names & {"args", "kwargs", *self._live})

    def _read(self, name: str, node: ast.expr) -> None:
        value = self._values[name] = eval(ast.unparse(node), self._values)
        if not self._is_live(node):
            return
        is_code = isinstance(value, (types.FunctionType, types.MethodType, type, types.ModuleType))
        if is_code and self._comes_with_a_class(node):
            return
        self._live[name] = self.visit(copy.deepcopy(node))
        text, kind = ast.unparse(self._live[name]), ir_types.of(value)
        if is_code and not is_fixed(value):
            raise UnsupportedError(
                f"the callee {text} is an argument, so it is known only at run time",
                remedy="Fix it with functools.partial or a closure, and export that.",
            )
        if kind and type(value) is np.ndarray:
            self._check(support.require_array, text, self._namespace.text(value.dtype.type), str(value.ndim))
            self._covered |= {f"type({name})", f"{name}.ndim", f"{name}.dtype"}
        elif kind or type(value) in (list, tuple, dict, str):
            self._check(support.require_type, text, self._namespace.text(type(value)))
            self._covered.add(f"type({name})")

    def _comes_with_a_class(self, node: Any) -> bool:
        """Whether `node` reads a method of an argument, which that argument's class settles."""
        if isinstance(node, ast.Attribute):
            return node.attr in ("__func__", "fget", "__call__")
        is_getattr = isinstance(node, ast.Call) and ast.unparse(node.func) == "getattr"
        return is_getattr and node.args[1].value not in trees.attributes(eval(ast.unparse(node.args[0]), self._values))

    def _check(self, check: Callable[..., None], subject: str, *rest: str) -> None:
        self.checks.append(f"{self._namespace.text(check)}({', '.join([repr(subject), subject, *rest])})")

    def _require(self, condition: Any) -> None:
        left = ast.unparse(condition.left) if isinstance(condition, ast.Compare) else ""
        if not self._is_live(condition) or left in self._covered:
            return
        if any(mark in ast.unparse(condition) for mark in _ABOUT_RULES):
            return
        cls = self._values.get(ast.unparse(condition.comparators[0])) if left.startswith("type(") else None
        if isinstance(cls, type) and (not is_library(cls) or cls.__module__.startswith("ast2grad")):
            text = f"{ast.unparse(self.visit(condition.left))}.__name__ == {cls.__name__!r}"
        else:
            text = ast.unparse(self.visit(condition))
        self.checks.append(f"{self._namespace.text(support.require)}({text}, {text!r})")

    def _input(self, name: str) -> str:
        text = ast.unparse(self.visit(ast.Name(name)))
        is_widened = name in self._live and type(self._values[name]) in (float, np.float64)  # Either is accepted.
        return f"{self._namespace.text(type(self._values[name]))}({text})" if is_widened else text

    # The guard's expressions, in the exported function's terms

    def visit_Subscript(self, node: Any) -> ast.AST:
        if ast.unparse(node.value) in ("args", "kwargs"):
            return ast.Name(self._names[node.slice.value])
        return self.generic_visit(node)

    def visit_Call(self, node: Any) -> ast.AST:
        if ast.unparse(node.func) == "getattr" and len(node.args) == 2 and is_name(node.args[1].value):
            return ast.Attribute(self.visit(node.args[0]), node.args[1].value)
        return self.generic_visit(node)

    def visit_Name(self, node: ast.Name) -> ast.AST:
        name = node.id
        if name in self._live or name not in self._values:
            return self._live.get(name, node)
        if name not in self._frozen:
            value, namespace = self._values[name], self._namespace
            self._frozen[name] = (
                namespace.frozen(self._hints[name], value) if name in self._hints else namespace.text(value)
            )
        return ast.parse(self._frozen[name], mode="eval").body
