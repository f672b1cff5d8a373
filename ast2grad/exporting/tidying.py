"""Making generated text pass a linter."""

from __future__ import annotations

import ast
import re
import sys
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from ..codegen.text import to_text

_AMBIGUOUS = ("l", "O", "I")
_OPPOSITES: dict[type, type[ast.cmpop]] = {ast.Eq: ast.NotEq, ast.NotEq: ast.Eq}


def tidied(definition: ast.FunctionDef) -> str:
    """The text of a generated function, with unused variables marked as such and none that looks like a digit."""
    names = [node for node in ast.walk(ast.parse(to_text(definition))) if isinstance(node, ast.Name)]
    taken = {name.id for name in names} | {arg.arg for arg in definition.args.args}
    unused = {name.id for name in names} - {name.id for name in names if isinstance(name.ctx, ast.Load)}
    renamed = {}
    for name in sorted((unused | taken.intersection(_AMBIGUOUS)) - {name for name in unused if name[0] == "_"}):
        new = f"_{name}" if name in unused else f"{name}_"
        while new in taken:
            new += "_"
        taken.add(new)
        renamed[name] = new
    for node in ast.walk(definition):
        if isinstance(node, ast.Name):
            node.id = renamed.get(node.id, node.id)
        elif isinstance(node, ast.arg):
            node.arg = renamed.get(node.arg, node.arg)
    return to_text(_Tests().visit(definition))


class _Tests(ast.NodeTransformer):
    def visit_If(self, node: Any) -> ast.AST:
        self.generic_visit(node)
        negated = node.test.operand if isinstance(getattr(node.test, "op", None), ast.Not) else None
        if isinstance(negated, ast.Compare) and (opposite := _OPPOSITES.get(type(negated.ops[0]))):
            node.test = ast.Compare(negated.left, [opposite()], negated.comparators)
        inner, other = node.body[0], node.orelse[0] if len(node.orelse) == 1 else None
        if isinstance(other, ast.If) and _statements(node.body) == _statements(other.body):
            return ast.If(ast.BoolOp(ast.Or(), [node.test, other.test]), node.body, other.orelse)
        if len(node.body) == 1 and isinstance(inner, ast.If) and not node.orelse + inner.orelse:
            return ast.If(ast.BoolOp(ast.And(), [node.test, inner.test]), inner.body, [])
        return node


def _statements(body: list[ast.stmt]) -> list[str]:
    return [ast.dump(statement) for statement in body]


def linted(code: str) -> str:
    """`code` without the brackets that `ast.unparse` doubles, and with a note on what only looks like a slip."""
    lines = [line.encode() for line in code.split("\n")]
    cuts, notes = [], defaultdict(set)
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Call) and len(node.args) == 1 and isinstance(only := node.args[0], ast.GeneratorExp):
            if not node.keywords and only.lineno == only.end_lineno and only.end_col_offset != node.end_col_offset:
                cuts += [(only.lineno - 1, only.col_offset), (only.lineno - 1, (only.end_col_offset or 0) - 1)]
        elif rule := _excuse(node):
            notes[getattr(node, "lineno", 0) - 1].add(rule)
    for line, column in sorted(cuts, reverse=True):
        lines[line] = lines[line][:column] + lines[line][column + 1 :]
    for line, rules in notes.items():
        lines[line] += f"  # noqa: {', '.join(sorted(rules))}".encode()
    return b"\n".join(lines).decode()


def _excuse(node: ast.AST) -> str | None:
    if isinstance(node, ast.Compare) and isinstance(node.left, ast.Name):  # A test for NaN.
        return "PLR0124" if node.left.id == getattr(node.comparators[0], "id", None) else None
    if isinstance(node, ast.If) and len(node.body) == 1 and not node.orelse and isinstance(node.body[0], ast.Assign):
        test, assign = node.test, node.body[0]  # A `max` or `min`, spelt out so that its derivative can follow it.
        if isinstance(test, ast.Compare) and isinstance(test.ops[0], (ast.Lt, ast.LtE, ast.Gt, ast.GtE)):
            compared, assigned = (test.left, *test.comparators), (*assign.targets, assign.value)
            return "PLR1730" if set(map(ast.unparse, compared)) == set(map(ast.unparse, assigned)) else None
    if isinstance(node, ast.For) and isinstance(node.target, ast.Name):  # A bound that is not needed again.
        return "B020" if node.target.id in {getattr(part, "id", None) for part in ast.walk(node.iter)} else None
    return None


def import_block(statements: Iterable[str], code: str) -> str:
    """Those of `statements` that `code` needs, in the usual order: the standard library first."""
    used = {node.id for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Name)}
    groups: dict[bool, dict[tuple[bool, str], list[str]]] = {True: {}, False: {}}
    for statement in sorted(statements):
        kind, home, *rest = statement.split()
        if re.split(r"[ .]", statement)[-1] in used or (kind == "import" and not rest and home.split(".")[0] in used):
            lines = groups[home.split(".")[0] in sys.stdlib_module_names].setdefault((kind == "from", home), [])
            if kind == "from" and "as" not in rest and lines and " as " not in lines[-1]:
                lines[-1] += f", {rest[-1]}"
            else:
                lines.append(statement)
    blocks = ["".join(f"{line}\n" for key in sorted(group) for line in group[key]) for group in groups.values()]
    return "\n".join(filter(None, blocks))
