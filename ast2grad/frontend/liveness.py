"""Which variables may still be read, before and after each statement of a function."""

from __future__ import annotations

import re
from collections.abc import Iterable

import gast

from .scopes import assigned_names, body_of, nonlocal_names

Names = frozenset[str]

_DEFERRED = (gast.FunctionDef, gast.AsyncFunctionDef, gast.Lambda, gast.ClassDef, gast.GeneratorExp)


class Liveness:
    def __init__(self, function: gast.AST) -> None:
        self.before: dict[gast.AST, Names] = {}
        self.after: dict[gast.AST, Names] = {}
        self._block(body_of(function), frozenset(), frozenset(), _read_at_any_time(function))

    def _block(self, statements: list[gast.AST], live: Names, at_loop: Names, always: Names) -> None:
        """`at_loop` is live where `break` and `continue` lead, and `always` wherever an exception may."""
        for node in reversed(statements):
            after = self.after[node] = live | always
            if isinstance(node, (gast.For, gast.While)):
                at_head = after | at_loop | _exposed([node])[0]
                self._block(node.body, at_head, at_head, always)
                self._block(node.orelse, after, at_loop, always)
            elif isinstance(node, gast.If):
                self._block(node.body, after, at_loop, always)
                self._block(node.orelse, after, at_loop, always)
            else:
                for block in blocks_of(node):
                    self._block(block, after, at_loop, after | at_loop | _reads([node]))
            reads, assigns = _exposed([node])
            may_leave = any(isinstance(part, (gast.Break, gast.Continue)) for part in gast.walk(node))
            live = self.before[node] = (after - assigns) | reads | always | (at_loop if may_leave else frozenset())


def blocks_of(node: gast.AST) -> list[list[gast.AST]]:
    """The lists of statements directly inside a statement, which run in its own scope."""
    if isinstance(node, _DEFERRED):
        return []
    owners = [node, *getattr(node, "handlers", ()), *getattr(node, "cases", ())]
    blocks = [getattr(owner, field, None) for owner in owners for field in ("body", "orelse", "finalbody")]
    return [block for block in blocks if isinstance(block, list)]


def _reads(roots: Iterable[gast.AST]) -> Names:
    nodes = [node for root in roots for node in gast.walk(root)]
    names = [node for node in nodes if isinstance(node, gast.Name) and not isinstance(node.ctx, gast.Store)]
    names += [node.target for node in nodes if isinstance(node, gast.AugAssign) and isinstance(node.target, gast.Name)]
    return frozenset(name.id for name in names)


def _exposed(statements: list[gast.AST]) -> tuple[Names, Names]:
    """What some statements may read before they assign it, and what they assign on every path to their end."""
    reads: Names = frozenset()
    assigns: Names = frozenset()
    for node in statements:
        assigned: Names = frozenset()
        if isinstance(node, gast.If):
            (first, left), (second, right) = _exposed(node.body), _exposed(node.orelse)
            read, assigned = _reads([node.test]) | first | second, left & right
        elif isinstance(node, gast.For):
            inside = _exposed(node.body)[0] - _targets([node.target])
            read = _reads([node.iter, node.target]) | inside | _exposed(node.orelse)[0]
        elif isinstance(node, gast.While):
            read = _reads([node.test]) | _exposed(node.body)[0] | _exposed(node.orelse)[0]
        else:
            read, assigned = _reads([node]), _targets(node.targets if isinstance(node, gast.Assign) else [])
        reads, assigns = reads | (read - assigns), assigns | assigned
    return reads, assigns


def _targets(targets: list[gast.AST]) -> Names:
    is_conditional = any(isinstance(node, gast.NamedExpr) for target in targets for node in gast.walk(target))
    return frozenset(() if is_conditional else assigned_names(targets))


def captured_names(function: gast.AST) -> Names:
    """The variables that other functions share with this one."""
    inner = [node for root in body_of(function) for node in gast.walk(root) if isinstance(node, _DEFERRED)]
    declared = [name for node in gast.walk(function) if isinstance(node, gast.Nonlocal) for name in node.names]
    free = [_reads([node]) - _own_names(node) for node in inner]
    return frozenset(declared).union(nonlocal_names(function), *free)


def _own_names(scope: gast.AST) -> Names:
    if isinstance(scope, gast.GeneratorExp):
        return _targets([each.target for each in scope.generators]) - _reads([scope.generators[0].iter])
    if isinstance(scope, gast.ClassDef):
        return frozenset()
    evaluated_outside = [*scope.args.defaults, *filter(None, scope.args.kw_defaults)]
    evaluated_outside += getattr(scope, "decorator_list", ())
    return _targets([scope.args]) - _reads(evaluated_outside)


def _read_at_any_time(function: gast.AST) -> Names:
    """A library may also look up a name that it is given as text, as `DataFrame.query("x > @limit")` does."""
    texts = [node.value for node in gast.walk(function) if isinstance(node, gast.Constant) and type(node.value) is str]
    return captured_names(function).union(*[re.findall(r"@(\w+)", text) for text in texts])
