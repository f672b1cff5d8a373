"""Bringing a function to the form that is partitioned: lengths as constants, and strategies on operations."""

from __future__ import annotations

from collections.abc import Container, Mapping
from typing import Any

import numpy as np

from ..autodiff.inlining import inline_rule
from ..autodiff.preparation import choose_forms
from ..ir import types
from ..ir.builder import Builder
from ..ir.nodes import DIM, Block, Function, Op, Value, ndim, type_of
from ..optimize import simplify
from ..optimize.rewrite import rewrite
from ..support import trees
from .axes import Mismatch
from .facts import Facts
from .inference import infer_facts
from .layouts import Pieces, Shape
from .operations import REDUCTION, bound_arguments
from .strategies import mark, marked, within

PLACED = np.asarray  # Stands for an input of a sharded call, in the layout that its strategy gives it.

Strategies = dict[Op, tuple[Op, list[Pieces | None]]]  # The mark, and an entry for each of the operation's operands.


def prepare(
    function: Function,
    shapes: Mapping[Value, Shape],
    integers: Mapping[Value, int],
    variables: Container[Value],
    devices: int,
) -> tuple[Facts, Strategies]:
    """The integer inputs that decide a shape become constants, unless they are among the `variables`."""
    body, used = function.body, set[Value]()
    if choose_forms(body, is_spelt=True):  # Only the parts of a composite can be split.
        simplify(function)
    rewrite(body, _expanded)
    while True:  # A length may decide a branch, which may decide a length.
        facts = infer_facts(body, shapes, integers)
        is_changed = rewrite(body, lambda _, op: _constant_length(facts, op))  # noqa: B023
        fixed = {
            param: integers[param] for param in facts.used - used if param not in variables and param.type == types.INT
        }
        body.substitute(fixed)
        used |= facts.used
        if not is_changed and not fixed:
            break
        simplify(function)
    strategies: Strategies = {}
    for block in body.all_blocks():
        _apply_marks(block, facts, strategies, devices)
    facts = infer_facts(body, shapes, integers)
    facts.used |= used
    return facts, strategies


def _constant_length(facts: Facts, op: Op) -> list[Any] | None:
    length = facts.integer(op.result) if op.target is DIM else None
    return None if length is None else [length]


# Reductions that are not split themselves, in terms of those that are


def _var(a: np.ndarray, axis: int | tuple[int, ...] | None, ddof: int, keepdims: bool) -> np.ndarray | np.generic:
    centred = a - np.mean(a, axis, keepdims=True)
    total = np.sum(centred * centred, axis, keepdims=keepdims)
    return total / max(np.size(a) // max(np.size(total), 1) - ddof, 0)


def _std(a: np.ndarray, axis: int | tuple[int, ...] | None, ddof: int, keepdims: bool) -> np.ndarray | np.generic:
    return np.sqrt(_var(a, axis, ddof, keepdims))


def _norm(x: np.ndarray, axis: int | tuple[int, ...] | None, keepdims: bool) -> np.ndarray | np.generic:
    return np.sqrt(np.sum(x * x, axis, keepdims=keepdims))


def _all(a: np.ndarray, axis: int | tuple[int, ...] | None, keepdims: bool) -> np.ndarray | np.generic:
    return np.logical_not(np.any(np.logical_not(a), axis, keepdims=keepdims))


_EXPANSIONS: dict[Any, Any] = {np.var: _var, np.ndarray.var: _var, np.std: _std, np.ndarray.std: _std}
_EXPANSIONS |= {np.linalg.norm: _norm, np.all: _all, np.ndarray.all: _all}


def _expanded(builder: Builder, op: Op) -> list[Any] | None:
    if (expansion := _EXPANSIONS.get(op.target)) is None or not op.args or not ndim(array := op.args[0]):
        return None
    try:
        bound = bound_arguments(op, REDUCTION)
    except Mismatch:
        return None
    reduced = ndim(array) if bound["axis"] is None else len(list(trees.leaves(bound["axis"])))
    is_euclidean = bound.get("ord") in (None, 2 if reduced == 1 else "fro")
    is_plain = array.type.is_always("f") and bound.get("dtype") is None and type(bound.get("ddof", 0)) is int
    if expansion is not _all and not (is_plain and is_euclidean):
        return None
    result = inline_rule(builder, op, expansion, bound.__getitem__)
    return [result] if type_of(result) == op.result.type else None


# Marks


def _apply_marks(block: Block, facts: Facts, strategies: Strategies, devices: int) -> None:
    """A call that is one operation takes its strategy itself. Any other starts with its inputs so placed."""
    while (place := next((k for k, op in enumerate(block.ops) if op.target is mark), None)) is not None:
        own, rest = block.ops[place], block.ops[place + 1 :]
        arrays = marked(own, devices)
        inside = Block(ops=[op for op in rest if within(op.position, own.position)])
        readers = [op for op in inside.walk() if any(value in op.operands() for value, _ in arrays)]
        builder, placed = Builder(Block()), {}
        builder.position = own.position
        if len(readers) == 1 and readers[0] in facts.axes and (entries := _matched(facts, readers[0], arrays)):
            strategies[readers[0]] = own, entries
        else:
            for value, pieces in arrays:
                if pieces is not None and not facts.aliases.is_written(value) and value not in placed:
                    op = builder.emit(PLACED, (value,), results=[value.type])
                    op.result.name, placed[value], strategies[op] = value.name, op.result, (own, [pieces])
                    facts.shapes[op.result] = facts.shape(value)
        block.set_ops(block.ops[:place] + builder.block.ops + rest)
        if placed:
            inside.substitute(placed)


def _matched(facts: Facts, op: Op, arrays: list[tuple[Value, Pieces | None]]) -> list[Pieces | None] | None:
    """The entries in the order of an operation's operands, if those are just the marked arrays."""
    left, entries = list(arrays), []
    for operand in facts.axes[op].operands:
        if (k := next((k for k, (value, _) in enumerate(left) if value is operand.value), None)) is None:
            return None
        entries.append(left.pop(k)[1])
    return None if left else entries
