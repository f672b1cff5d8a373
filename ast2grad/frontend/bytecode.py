"""Whether two code objects were compiled from the same text, perhaps by different routes."""

from __future__ import annotations

import ast
import dis
import inspect
import re
import types
from collections.abc import Iterator
from typing import Any

_KIND_FLAGS = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS | inspect.CO_GENERATOR | inspect.CO_COROUTINE
# These come and go with the form of a call, and the numbers of constants and names.
_NOISE = ("PUSH_NULL", "PRECALL", "EXTENDED_ARG", "NOT_TAKEN")
# These, and the way that jumps are laid out, also depend on what the statements around them became.
_LAYOUT = ("JUMP", "NOP", "POP_", "RERAISE", "COPY", "SWAP", "END_")


def nested_code(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from nested_code(constant)


def same_code(code: types.CodeType, fresh: types.CodeType, node: ast.AST) -> bool:
    """A notebook compiles a cell statement by statement, and pytest rewrites assertions. Both change the bytecode."""
    if code == fresh:
        return True
    is_rewritten = any("@pytest_ar" in part.co_names for part in nested_code(code))
    asserts = [part for part in ast.walk(node) if isinstance(part, ast.Assert)] if is_rewritten else []
    skipped = {line for part in asserts for line in range(part.lineno, (part.end_lineno or 0) + 1)}
    return _header(code) == _header(fresh) and _fingerprint(code, skipped) == _fingerprint(fresh, skipped)


def _header(code: types.CodeType) -> tuple[Any, ...]:
    parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    return parameters, code.co_argcount, code.co_flags & _KIND_FLAGS


def _fingerprint(code: types.CodeType, skipped: set[int]) -> set[tuple[Any, ...]]:
    """What is done where in the text, outside some lines."""
    found: set[tuple[Any, ...]] = set()
    for part in nested_code(code):
        for instruction in dis.get_instructions(part):
            name, operand, place = instruction.opname, instruction.argval, instruction.positions
            if not place or not place.lineno or place.lineno in skipped or name in _NOISE:
                continue
            if skipped and (name.startswith(_LAYOUT) or operand is None):
                continue
            if name == "KW_NAMES":
                operand = part.co_consts[instruction.arg or 0]
            elif instruction.opcode in dis.hasjrel or isinstance(operand, types.CodeType):
                operand = None
            elif isinstance(operand, frozenset):
                operand = sorted(map(repr, operand))
            # A function of an imported module is called as an attribute, and any other as a method, which starts later.
            name = re.sub("_(CHECK|BORROW|FORWARD|BACKWARD)", "", name.replace("METHOD", "ATTR"))
            is_call = name.startswith(("LOAD_ATTR", "CALL", "KW_NAMES")) or isinstance(operand, tuple)
            found.add(((place.end_lineno, place.end_col_offset) if is_call else place, name, repr(operand)))
    return found
