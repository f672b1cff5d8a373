"""Running generated text, so that tracebacks, `pdb` and `inspect.getsource` show it."""

from __future__ import annotations

import ast
import hashlib
import linecache
import types
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

from ..errors import NotStatic, Position
from ..frontend.source import POSITIONS, register
from ..ir.nodes import Function
from .emit import emit
from .namespace import Namespace
from .text import Comment, to_text

Obstacles = Sequence[tuple[Position, str]]

_modules: weakref.WeakValueDictionary[str, Module] = weakref.WeakValueDictionary()


class Module:
    """The text of some functions, and the functions that it defines."""

    callees: Module | None = None  # Defines the routines that these functions call.

    def __init__(self, functions: Sequence[Function]) -> None:
        namespace = Namespace(function.name for function in functions)
        definitions = [emit(function, namespace, commented=function.is_backward) for function in functions]
        lines = sorted(namespace.imports, key=lambda line: (line[0] == "f", line))
        imports = "".join(f"{line}\n" for line in lines)
        self.text = "\n\n".join(filter(None, [imports, *map(to_text, definitions)]))
        self.filename = f"<ast2grad {functions[0].name} {hashlib.sha256(self.text.encode()).hexdigest()[:8]}>"
        try:
            tree = ast.parse(self.text)
            code = compile(tree, self.filename, "exec", dont_inherit=True)
        except (SyntaxError, MemoryError) as error:
            if "too many" not in str(error) and not isinstance(error, MemoryError):
                raise
            raise NotStatic("the generated code nests too deeply for Python") from None
        printed = _statements([node for node in tree.body if isinstance(node, ast.FunctionDef)])
        positions = {new.lineno: getattr(old, "position", None) for new, old in zip(printed, _statements(definitions))}
        self.globals = {**namespace.globals, "__name__": self.filename, "__module_object__": self}
        self.globals[POSITIONS] = {line: position for line, position in positions.items() if position}
        exec(code, self.globals)
        self.functions = [self.globals[function.name] for function in functions]
        register(self.filename, self.text)
        _modules[self.filename] = self
        weakref.finalize(self, _forget, self.filename)

    @property
    def shown(self) -> str:
        """The text, with that of any kernels that it calls."""
        return self.text

    @property
    def called_back(self) -> Obstacles:
        """The operations that those have Python make."""
        return ()

    @property
    def native(self) -> dict[Position | None, int]:
        """The user's expressions that run as machine code, each with how large an array must be for that."""
        return {}

    @property
    def obstacles(self) -> Obstacles:
        """Those that keep a loop from doing so, and why."""
        return ()


def _forget(filename: str) -> None:
    if filename not in _modules:
        linecache.cache.pop(filename, None)


def _statements(body: Sequence[Any]) -> Iterator[Any]:
    for node in body:
        if not isinstance(node, Comment):
            yield node
            yield from _statements([*getattr(node, "body", ()), *getattr(node, "orelse", ())])


def with_users_lines(error: BaseException) -> None:
    """Follow each generated frame of a traceback with frames for the user's lines that it came from."""
    entry = error.__traceback__
    while entry is not None:
        following = entry.tb_next
        position = entry.tb_frame.f_globals.get(POSITIONS, {}).get(entry.tb_lineno)
        if position and not (following and "__stand_in__" in following.tb_frame.f_globals):
            for each in position.chain():
                entry.tb_next = _frame_at(each, entry.tb_next)
        entry = following


def _frame_at(position: Position, following: types.TracebackType | None) -> types.TracebackType:
    tree, start = ast.parse("raise __stand_in__"), position.start or 0
    for node in ast.walk(tree.body[0]):
        node.lineno = node.end_lineno = position.line  # type: ignore[attr-defined]
        node.col_offset, node.end_col_offset = start, max(start, position.end or len(position.text.encode()))  # type: ignore[attr-defined]
    code = compile(tree, position.filename, "exec").replace(co_name=position.function)
    try:
        exec(code, {"__stand_in__": LookupError})
    except LookupError as raised:
        entry = raised.__traceback__ and raised.__traceback__.tb_next
    assert entry is not None
    entry.tb_next = following
    return entry
