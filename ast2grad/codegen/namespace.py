"""Spelling constants and functions in generated code, and the globals that this takes."""

from __future__ import annotations

import ast
import builtins
import cmath
import math
import operator
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from .. import marks, runtime

# Each module by the name that generated code knows it by, with the statement that would import it.
MODULES = {
    "np": (np, "import numpy as np"),
    "math": (math, "import math"),
    "cmath": (cmath, "import cmath"),
    "operator": (operator, "import operator"),
    "rt": (runtime, "from ast2grad import runtime as rt"),
    "marks": (marks, "from ast2grad import marks"),
}
_SUBMODULES = ("linalg", "fft", "random", "add")
_BUILTINS = [
    "abs",
    "bool",
    "complex",
    "float",
    "hasattr",
    "int",
    "isinstance",
    "len",
    "max",
    "min",
    "pow",
    "print",
    "range",
    "reversed",
    "round",
    "slice",
    "saved",
]


class Namespace:
    def __init__(self, defined: Iterable[str] = ()) -> None:
        self._defined = set(defined)
        self.globals: dict[str, Any] = {}
        self.imports: dict[str, None] = {}

    @property
    def reserved(self) -> set[str]:
        return {*MODULES, *_BUILTINS, *self._defined, *self.globals}

    def constant(self, value: Any) -> ast.expr:
        if isinstance(value, np.dtype) and value.isnative and value.kind in "biufc":
            return ast.Call(self._member("np", "dtype"), [self.constant(value.type)], [])
        if isinstance(value, np.generic) and value.dtype.kind in "biufc" and type(value.item()) is not type(value):
            return ast.Call(self.constant(type(value)), [self.constant(value.item())], [])
        if type(value) is float and not math.isfinite(value):
            size = self._member("np", "nan" if value != value else "inf")
            return ast.UnaryOp(ast.USub(), size) if value < 0 else size
        if type(value) is complex and (value.real or not cmath.isfinite(value) or repr(value).startswith(("(", "-"))):
            return ast.Call(ast.Name("complex", ast.Load()), [self.constant(value.real), self.constant(value.imag)], [])
        if value is None or value is ... or type(value) in (bool, int, float, complex, str, bytes):
            return ast.Constant(value)
        return self._named(value)

    def _member(self, alias: str, *names: str) -> ast.expr:
        self.globals[alias], statement = MODULES[alias]
        self.imports[statement] = None
        node: ast.expr = ast.Name(alias, ast.Load())
        for name in names:
            node = ast.Attribute(node, name, ast.Load())
        return node

    def _named(self, value: object) -> ast.expr:
        name = getattr(value, "__name__", "")
        if getattr(builtins, name, None) is value and (name in _BUILTINS or name[0].isupper()):
            return ast.Name(name, ast.Load())
        for alias, (module, _) in MODULES.items():
            if vars(module).get(name) is value:
                return self._member(alias, name)
        for submodule in _SUBMODULES:
            if (found := getattr(vars(np).get(submodule), name, None)) is not None and found == value:
                return self._member("np", submodule, name)
        if isinstance(owner := getattr(value, "__self__", None), np.ufunc):
            return ast.Attribute(self._named(owner), name, ast.Load())
        return self.bind(name.strip("<>") if name.strip("<>").isidentifier() else "constant", value)

    def bind(self, hint: str, value: object) -> ast.expr:
        """A global of the generated code for an object that has no spelling."""
        name = next((key for key, known in self.globals.items() if known is value), None)
        if name is None:
            name = next(new for n in range(1 << 30) if (new := f"{hint}_{n}" if n else hint) not in self.reserved)
            self.globals[name] = value
            for home in ("scipy.special", getattr(value, "__module__", None)):
                if home in sys.modules and vars(sys.modules[home]).get(hint) is value:
                    alias = "" if name == hint else f" as {name}"
                    self.imports[f"from {home} import {hint}{alias}"] = None
                    break
        return ast.Name(name, ast.Load())
