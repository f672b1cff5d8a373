"""Finding the syntax tree of a code object, and proving that it is the text the code was compiled from."""

from __future__ import annotations

import ast
import contextlib
import copy
import dis
import functools
import importlib.util
import io
import linecache
import sys
import textwrap
import types
import warnings
import zipimport
from collections.abc import Iterator
from typing import Any

import gast

from ..errors import SourceError
from ..support.codetable import CodeTable
from ..support.locks import lock_that_survives_forks
from .bytecode import nested_code, same_code

POSITIONS = "__positions__"  # In generated code's globals: the user's position for each line.
_EXTRA_DEPTH = 20_000
HIGHEST_LIMIT = 2**31 - 1  # Python keeps the recursion limit in a C int.

_trees: CodeTable[Any] = CodeTable()
_limit_lock = lock_that_survives_forks()


@contextlib.contextmanager
def room_to_recurse() -> Iterator[None]:
    """A sum of a thousand terms is a tree as deep, and walking a tree takes several calls for each level."""
    with _limit_lock:
        limit = sys.getrecursionlimit()
        sys.setrecursionlimit(min(limit + _EXTRA_DEPTH, HIGHEST_LIMIT))
        try:
            yield
        finally:
            sys.setrecursionlimit(limit)


def syntax_tree(function: types.FunctionType) -> gast.AST:
    """The function's gast node, with private names mangled. It is shared, so callers must not change it."""
    code = function.__code__
    tree = _trees.get(code)
    if tree is None:
        with room_to_recurse():
            tree = _trees[code] = _find(code, function.__globals__)
    if isinstance(tree, str):
        raise SourceError(
            f"cannot read the source of {code.co_qualname} ({code.co_filename}, line {code.co_firstlineno}): {tree}",
            remedy="Define it in a file or a notebook cell, and reload its module if the file has been edited.",
        )
    return tree


def define(code: types.CodeType, tree: gast.AST) -> None:
    """Give the tree of code that was compiled from one, and not from text."""
    _trees[code] = tree


def definition_text(filename: str, name: str, line: int) -> str:
    """The text of the innermost function called `name` around a line, for showing. Empty if there is none."""
    lines = linecache.getlines(filename)
    with room_to_recurse():
        module = _parsed("".join(lines), filename)
    for first in sorted(module.nodes, reverse=True) if module else ():
        for node in module.nodes[first] if module else ():
            if first <= line <= node.end_lineno and getattr(node, "name", "<lambda>") == name:
                return textwrap.dedent("".join(lines[first - 1 : node.end_lineno]))
    return ""


def _find(code: types.CodeType, namespace: dict[str, Any]) -> gast.AST | str:
    """The tree, or the reason that there is none."""
    reason = "it has no file"
    for text in _texts(code.co_filename, namespace):
        module = _parsed(text, code.co_filename)
        if module is not None and (node := module.definition_of(code)) is not None:
            return _converted(node, module.class_of.get(node))
        if code.co_filename != "<string>":  # Everything that `exec` makes shares this name with `python -c`.
            reason = "the text has changed since it was imported"
    return reason


def register(filename: str, text: str) -> None:
    """Have tracebacks and debuggers show `text` for a file that is not on disk."""
    linecache.cache[filename] = len(text), None, io.StringIO(text).readlines(), filename


def _texts(filename: str, namespace: dict[str, Any]) -> Iterator[str]:
    if filename.startswith("<frozen "):  # Part of the standard library, such as the mixins of `collections.abc`.
        filename = namespace.get("__file__", filename)
    loader = namespace.get("__loader__")
    if isinstance(loader, zipimport.zipimporter):  # The text that it offers ignores a BOM and a coding line.
        with contextlib.suppress(OSError, ValueError):
            register(filename, importlib.util.decode_source(loader.get_data(filename)))
    if lines := linecache.getlines(filename, namespace):
        yield "".join(lines)
        linecache.checkcache(filename)
        yield "".join(linecache.getlines(filename, namespace))
    if filename == "<string>" and sys.argv[:1] == ["-c"]:
        command = sys.orig_argv[len(sys.orig_argv) - len(sys.argv)]
        yield command.partition("c")[2] if command.startswith("-") else command  # It may be joined to its flag.


@functools.lru_cache(maxsize=32)
def _parsed(text: str, filename: str) -> _Module | None:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return _Module(text, filename)
    except (SyntaxError, ValueError):
        return None


class _Module:
    """The functions of one file, as nodes and as freshly compiled code, by first line."""

    def __init__(self, text: str, filename: str) -> None:
        self.nodes: dict[int, list[Any]] = {}
        self.class_of: dict[Any, str | None] = {}
        self.codes: dict[int, list[types.CodeType]] = {}
        tree = ast.parse(text, filename)
        pending: list[tuple[Any, str | None]] = [(tree, None)]
        while pending:
            node, owner = pending.pop()
            if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)):
                first = min(part.lineno for part in [node, *getattr(node, "decorator_list", [])])
                self.nodes.setdefault(first, []).append(node)
                self.class_of[node] = owner
            owner = node.name if isinstance(node, ast.ClassDef) else owner
            pending += [(child, owner) for child in ast.iter_child_nodes(node)]
        flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        for code in nested_code(compile(text, filename, "exec", flags, dont_inherit=True)):
            self.codes.setdefault(code.co_firstlineno, []).append(code)

    def definition_of(self, code: types.CodeType) -> ast.AST | None:
        nodes = [n for n in self.nodes.get(code.co_firstlineno, []) if getattr(n, "name", "<lambda>") == code.co_name]
        if len(nodes) > 1:
            nodes = sorted((n for n in nodes if _spans(n, code)), key=lambda n: (n.lineno, n.col_offset))[-1:]
        if nodes and any(same_code(code, fresh, nodes[0]) for fresh in self.codes.get(code.co_firstlineno, [])):
            return nodes[0]
        return None


def _spans(node: ast.Lambda, code: types.CodeType) -> bool:
    """Whether a lambda's body covers every instruction of `code`."""
    start, end = (node.body.lineno, node.body.col_offset), (node.body.end_lineno, node.body.end_col_offset)
    places = [
        instruction.positions
        for instruction in dis.get_instructions(code)
        if instruction.opname != "RETURN_VALUE" and instruction.positions and instruction.positions.end_col_offset
    ]
    return bool(places) and all(
        start <= (p.lineno, p.col_offset) and (p.end_lineno, p.end_col_offset) <= end for p in places
    )


def _converted(node: ast.AST, owner: str | None) -> gast.AST:
    if owner and owner.strip("_"):
        node = copy.deepcopy(node)
        for part in ast.walk(node):
            for field in ("id", "attr") if not isinstance(part, ast.arg) else ("arg",):
                name = getattr(part, field, None)
                if isinstance(name, str) and name.startswith("__") and not name.endswith("__"):
                    setattr(part, field, f"_{owner.lstrip('_')}{name}")
    return gast.ast_to_gast(node)
