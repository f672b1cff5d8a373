"""Spelling everything that generated code refers to, without ast2grad and without the user's modules."""

from __future__ import annotations

import ast
import builtins
import inspect
import keyword
import symtable
import sys
import textwrap
import types
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from .. import runtime
from ..codegen.namespace import MODULES, Namespace
from ..codegen.text import to_text
from ..compiler.derivatives import Generating
from ..errors import Ast2GradError, Refusal, UnsupportedError
from ..frontend.logs import is_logger
from ..support.origin import is_library, public_name
from . import support

_LONGEST_LITERAL = 64  # A larger array is written as its bytes.


class Standalone(Namespace):
    """ast2grad's helpers are copied in, libraries' functions are imported, and other values become constants."""

    def __init__(self, taken: Iterable[str]) -> None:
        super().__init__()
        self.taken = set(taken)
        self.constants: list[str] = []
        self.helpers: list[str] = []
        self._frozen: dict[tuple[int, str], str] = {}

    def fresh(self, hint: str) -> str:
        taken = self.reserved | self.taken
        self.taken.add(name := next(new for n in range(1 << 30) if (new := f"{hint}_{n}" if n else hint) not in taken))
        return name

    def text(self, value: Any) -> str:
        """An expression for `value`, which makes a new one each time if it is mutable."""
        if type(value) is np.ndarray and value.dtype.kind in "biufc":
            return self._array(value)
        if type(value) is np.random.Generator:
            return f"{self.text(support.generator)}({self.text(value.bit_generator.state)})"
        if is_logger(value):
            return f"{self.text(sys.modules['logging'])}.getLogger({value.name!r})"
        if type(value) is dict:
            return "{" + ", ".join(f"{self.text(key)}: {self.text(item)}" for key, item in value.items()) + "}"
        if type(value) in (list, tuple, set):
            items = ", ".join((sorted if type(value) is set else list)(map(self.text, value)))
            forms: dict[type, str] = {
                list: f"[{items}]",
                tuple: f"({items}{',' * (len(value) == 1)})",
                set: f"{{{items}}}",
            }
            return forms[type(value)]
        return to_text(ast.Module([ast.Assign([ast.Name("_")], self.constant(value))], [])).strip().removeprefix("_ = ")

    def _array(self, array: np.ndarray) -> str:
        numpy, dtype = self.text(np), self.text(array.dtype.type)
        if 0 < array.size <= _LONGEST_LITERAL and array.dtype.char not in "gG":
            return f"{numpy}.array({self.text(array.tolist())}, {dtype})"
        digits = array.tobytes().hex()
        lines = "".join(f'    "{digits[k : k + 96]}"\n' for k in range(0, len(digits) or 1, 96))
        return f"{numpy}.frombuffer(bytearray.fromhex(\n{lines}), {array.dtype.str!r}).reshape({array.shape})"

    def frozen(self, hint: str, value: object) -> str:
        """The name of a constant of the module that holds what `value` is now."""
        is_mutable = isinstance(value, (np.ndarray, np.random.Generator, list))
        key = id(value), "" if is_mutable else hint  # One state, by whatever name it is reached.
        if key not in self._frozen:
            self._frozen[key] = self.named(hint, value)
        return self._frozen[key]

    def named(self, hint: str, value: object) -> str:
        """The name of a new constant."""
        name = self.fresh(hint.strip("_").upper() or "CONSTANT")
        self.constants.append(f"{name} = {self.text(value)}\n")
        return name

    def _member(self, alias: str, *names: str) -> ast.expr:
        return self.bind(names[0], getattr(runtime, names[0])) if alias == "rt" else super()._member(alias, *names)

    def bind(self, hint: str, value: object) -> ast.expr:
        if value is Refusal:  # Only the interpreter keeps track of these.
            return self.bind(Ast2GradError.__name__, Ast2GradError)
        if alias := next((alias for alias, (module, _) in MODULES.items() if module is value), None):
            return super()._member(alias)
        if vars(builtins).get(hint) is value and hint not in self.taken:
            self.globals[hint] = value
        name = next((key for key, known in self.globals.items() if known is value), None)
        if name is None:
            self.globals[name := self.fresh(f"_{hint.lstrip('_')}" if _is_own(value) else hint)] = value
            self._define(name, value)
        return ast.Name(name, ast.Load())

    def _define(self, name: str, value: object) -> None:
        if isinstance(value, Generating) or getattr(value, "__module__", "").startswith("ast2grad.solvers"):
            raise UnsupportedError(
                "the derivatives of a solver cannot be written into a standalone module",
                remedy="Keep it out of the exported function, or ship ast2grad with your code.",
            )
        plain = inspect.unwrap(value) if _is_own(value) and callable(value) else None
        if plain and not getattr(plain, "__closure__", None):
            self.helpers.append(self._copy_of(name, plain))
        elif statement := _import_of(value):
            if name != statement.rpartition(" ")[2]:
                statement += f" as {name}"
            self.imports[statement] = None
        elif isinstance(value, type) and hasattr(value, "_fields"):
            self.imports["import collections"] = None
            self.constants.append(f"{name} = collections.namedtuple({name!r}, {list(value._fields)})\n")
        elif isinstance(value, type) and issubclass(value, Exception) and "__init__" not in vars(value):
            self.helpers.append(f"class {name}({self.text(value.__mro__[1])}):\n    pass\n")
        else:
            raise UnsupportedError(
                f"{public_name(value)} cannot be written into a standalone module",
                remedy="Keep it out of the exported function, or ship ast2grad with your code.",
            )

    def _copy_of(self, name: str, helper: Callable[..., Any]) -> str:
        definition: Any = ast.parse(textwrap.dedent(inspect.getsource(helper))).body[0]
        definition.name, definition.decorator_list = name, []
        definition = _WithoutAnnotations().visit(definition)
        home = vars(sys.modules[helper.__module__])
        outside = _globals_of(symtable.symtable(ast.unparse(definition), name, "exec")) & home.keys()
        return ast.unparse(_Respelt(self, {key: home[key] for key in outside}).visit(definition)) + "\n"


def is_name(text: object) -> bool:
    return isinstance(text, str) and text.isidentifier() and not keyword.iskeyword(text)


def _is_own(value: object) -> bool:
    is_code = isinstance(inspect.unwrap(value) if callable(value) else value, (types.FunctionType, type))
    home = value.__name__ if isinstance(value, types.ModuleType) else value.__module__ if is_code else ""
    return (home or "").partition(".")[0] == "ast2grad"


def _import_of(value: object) -> str | None:
    """The statement that imports something of a library's, by its most public name."""
    if isinstance(value, types.ModuleType):
        return f"import {value.__name__}" if is_library(value) and not _is_own(value) else None
    name = getattr(value, "__name__", "")
    for home in (public_name(value).rpartition(".")[0], getattr(value, "__module__", None), "builtins"):
        module = sys.modules.get(home or "")
        if module and is_library(module) and not _is_own(module) and getattr(module, name, None) is value:
            return f"from {home} import {name}"
    return None


def _globals_of(table: symtable.SymbolTable) -> set[str]:
    own = {symbol.get_name() for symbol in table.get_symbols() if symbol.is_global() and symbol.is_referenced()}
    return own.union(*map(_globals_of, table.get_children()))


class _WithoutAnnotations(ast.NodeTransformer):
    def visit_arg(self, node: ast.arg) -> ast.arg:
        node.annotation = None
        return node

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        node.returns = None
        return self.generic_visit(node)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST | None:
        return ast.copy_location(ast.Assign([node.target], node.value), node) if node.value else None

    def visit_ImportFrom(self, node: ast.ImportFrom) -> ast.AST:
        if node.level:
            raise UnsupportedError(f"a derivative that needs ast2grad's {node.module} cannot be exported")
        return node


class _Respelt(ast.NodeTransformer):
    """A helper's globals, as the exported module knows them."""

    def __init__(self, namespace: Standalone, values: dict[str, Any]) -> None:
        self.namespace, self.values = namespace, values

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        owner = self.values.get(node.value.id) if isinstance(node.value, ast.Name) else None
        if isinstance(owner, types.ModuleType) and _is_own(owner):
            return self._spelt(getattr(owner, node.attr))
        return self.generic_visit(node)

    def visit_Name(self, node: ast.Name) -> ast.AST:
        return self._spelt(self.values[node.id]) if node.id in self.values else node

    def _spelt(self, value: object) -> ast.AST:
        return ast.parse(self.namespace.text(value), mode="eval").body
