"""Arguments that a function might well be called with, judged by how it uses them. They serve only to show its text."""

import types
from collections.abc import Iterator
from typing import Any

import gast
import numpy as np

from .source import syntax_tree


def plausible_arguments(function: types.FunctionType, bound: bool) -> Iterator[dict[str, Any]]:
    """For the parameters without defaults. Where the uses say nothing: a vector first, then floats, then matrices."""
    tree = syntax_tree(function)
    names = [arg.id for arg in tree.args.posonlyargs + tree.args.args]
    names = names[bound : len(names) - len(tree.args.defaults)]
    ranks: dict[str, int | None] = {}  # None for an integer.
    for node in gast.walk(tree):
        for name, rank in _evidence(node):
            ranks[name] = rank if rank is None else max(rank, ranks.get(name) or 0)
    for first, others in [(1, 0), (0, 0), (1, 1), (2, 1), (2, 2)]:
        guessed = {name: ranks.get(name, others if k else first) for k, name in enumerate(names)}
        yield {name: 1 if rank is None else np.ones((2,) * rank) if rank else 1.0 for name, rank in guessed.items()}


def _evidence(node: gast.AST) -> Iterator[tuple[str, int | None]]:
    def named(part: gast.AST, rank: int | None) -> list[tuple[str, int | None]]:
        return [(part.id, rank)] if isinstance(part, gast.Name) else []

    if isinstance(node, gast.Subscript):
        parts = getattr(node.slice, "elts", [node.slice])
        yield from named(node.value, sum(getattr(part, "value", 0) not in (None, ...) for part in parts))
    elif isinstance(node, gast.Call) and getattr(node.func, "id", "") in ("range", "len"):
        for arg in node.args:
            yield from named(arg, None if node.func.id == "range" else 1)
    elif isinstance(node, gast.BinOp) and isinstance(node.op, gast.MatMult):
        yield from named(node.left, 2) + named(node.right, 1)
    elif isinstance(node, (gast.For, gast.comprehension)):
        yield from named(node.iter, 1)
    elif isinstance(node, gast.Attribute):
        yield from named(node.value, 2 if node.attr == "T" else 1)
