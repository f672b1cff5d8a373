"""Which names a piece of syntax binds."""

import functools
from collections.abc import Iterator
from typing import Any

import gast

_NEW_SCOPES = (gast.FunctionDef, gast.AsyncFunctionDef, gast.Lambda, gast.ClassDef)
_COMPREHENSIONS = (gast.ListComp, gast.SetComp, gast.DictComp, gast.GeneratorExp)


def own_nodes(roots: list[Any]) -> Iterator[Any]:
    """Every node below `roots`, without entering nested scopes."""
    pending = list(reversed(roots))
    while pending:
        yield (node := pending.pop())
        if not isinstance(node, _NEW_SCOPES + _COMPREHENSIONS):
            pending += reversed(list(gast.iter_child_nodes(node)))


def assigned_names(roots: list[Any]) -> list[str]:
    names = []
    for node in own_nodes(roots):
        if isinstance(node, gast.Name) and not isinstance(node.ctx, gast.Load):
            names.append(node.id)
        elif isinstance(node, (gast.FunctionDef, gast.ClassDef)):
            names.append(node.name)
        elif isinstance(node, (gast.MatchAs, gast.MatchStar, gast.MatchMapping)):
            names += filter(None, [node.rest if isinstance(node, gast.MatchMapping) else node.name])
        elif isinstance(node, gast.alias):
            names.append(node.asname or node.name.partition(".")[0])
    return list(dict.fromkeys(names))


@functools.lru_cache(maxsize=4096)
def local_names(function: gast.AST) -> frozenset[str]:
    declared = [node for node in own_nodes(body_of(function)) if isinstance(node, (gast.Global, gast.Nonlocal))]
    return frozenset(assigned_names([function.args, *body_of(function)])).difference(*[node.names for node in declared])


def _declared_nonlocal(nodes: Iterator[Any]) -> frozenset[str]:
    return frozenset(name for node in nodes if isinstance(node, gast.Nonlocal) for name in node.names)


@functools.lru_cache(maxsize=4096)
def nonlocal_names(function: gast.AST) -> frozenset[str]:
    return _declared_nonlocal(own_nodes(body_of(function)))


@functools.lru_cache(maxsize=4096)
def shared_names(function: gast.AST) -> list[str]:
    """The locals that an inner function may assign."""
    return sorted(_declared_nonlocal(gast.walk(function)) & local_names(function))


@functools.lru_cache(maxsize=4096)
def is_generator(function: gast.AST) -> bool:
    is_async = isinstance(function, gast.AsyncFunctionDef)
    return is_async or any(isinstance(node, (gast.Yield, gast.YieldFrom)) for node in own_nodes(body_of(function)))


@functools.lru_cache(maxsize=4096)
def last_reads(function: gast.AST) -> dict[str, int]:
    """The last line on which each name is read."""
    names = [node for node in gast.walk(function) if isinstance(node, gast.Name) and isinstance(node.ctx, gast.Load)]
    return {node.id: node.lineno for node in sorted(names, key=lambda node: node.lineno)}


def body_of(function: gast.AST) -> list[Any]:
    return function.body if isinstance(function.body, list) else [function.body]


def always_exits(statements: list[Any]) -> bool:
    last = statements[-1] if statements else None
    if isinstance(last, gast.With):
        return always_exits(last.body)
    if isinstance(last, gast.If):
        return always_exits(last.body) and always_exits(last.orelse)
    return isinstance(last, (gast.Return, gast.Break, gast.Continue))


def breaks(statements: list[Any]) -> bool:
    """Whether a loop's body has a `break` of its own."""
    return any(
        isinstance(node, gast.Break)
        or breaks(getattr(node, "orelse", []) + (node.body if isinstance(node, (gast.If, gast.With)) else []))
        for node in statements
    )
