"""Which values have a derivative: those that depend on a chosen input, and that the result depends on."""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from .. import marks
from ..errors import NotStatic
from ..ir import inference
from ..ir.nodes import LIST, REPEAT, Callee, Op, Value, is_list, values_in
from ..ir.types import Numeric
from ..rules.registry import Constant, lookup
from ..runtime import substitute
from ..support import trees
from ..support.origin import public_name
from . import effects
from .aliases import Aliases


class Activity:
    """Dependence is tracked per value, except that all the values of a written class count as one."""

    def __init__(self, aliases: Aliases, inputs: Iterable[Value], outputs: Iterable[Value]) -> None:
        self._node = aliases.node_of
        self._obstacles: list[tuple[Op, Value, Value, str]] = []
        onward: dict[Value, list[Value]] = defaultdict(list)
        back: dict[Value, list[Value]] = defaultdict(list)
        for op in aliases.start:
            for source, target, is_known in _flows(op):
                if carries(source, target):
                    onward[self._node(source)].append(self._node(target))
                    back[self._node(target)].append(self._node(source))
                    if not is_known:
                        self._obstacles.append(
                            (op, source, target, f"a variable is passed to {public_name(op.target)}")
                        )
                    elif _may_truncate(op, source, target):
                        self._obstacles.append(
                            (op, source, target, "the path taken decides if a variable is truncated")
                        )
        self._varied = reached(map(self._node, inputs), onward)
        self._active = self._varied & reached(map(self._node, outputs), back)

    def require_derivatives(self) -> None:
        """Decline if a derivative has to pass through an operation that has none."""
        for op, source, target, reason in self._obstacles:
            if source in self and target in self:
                raise NotStatic(reason, op.position)

    def is_varied(self, operand: object) -> bool:
        """Whether an operand depends on a chosen input, whatever depends on it in turn."""
        return type(operand) is Value and self._node(operand) in self._varied

    def flows_through(self, op: Op) -> bool:
        """Whether a pure operation has a derivative. Its result may be active only because it is written to later."""
        return any(value in self and carries(value, result) for value in op.operands() for result in op.results)

    def __contains__(self, operand: object) -> bool:
        return type(operand) is Value and self._node(operand) in self._active


def reached(starts: Iterable[Value], edges: dict[Value, list[Value]]) -> set[Value]:
    found = set(pending := list(starts))
    while pending:
        new = [value for value in edges.get(pending.pop(), ()) if value not in found]
        found.update(new)
        pending += new
    return found


def number_type(value: Value) -> Numeric | None:
    kind = value.type.element if is_list(value) else value.type
    return kind if isinstance(kind, Numeric) else None


def carries(source: Value, target: Value) -> bool:
    """An integer has a derivative only if it is computed from a differentiated integer."""
    before, after = number_type(source), number_type(target)
    if before is None or after is None:
        return False
    return after.may_be("fc") or (after.may_be("iu") and before.is_always("iu"))


def _may_truncate(op: Op, source: Value, target: Value) -> bool:
    """Whether a float becomes an integer, or a complex number a real one, on some paths and not on others."""
    before, after = number_type(source), number_type(target)
    if op.blocks or is_list(source) or is_list(target) or before is None or after is None:
        return False
    if op.target is substitute:  # Both of its arguments are the same number.
        return False
    for letters in ("fc", "c"):
        if before.may_be(letters) and after.may_be(letters) and not after.is_always(letters):
            if effects.written(op) or not _narrowed(op, source, target, letters).is_always(letters):
                return True
    return False


def _narrowed(op: Op, source: Value, target: Value, letters: str) -> Numeric:
    """The type of `target` on those paths where `source` has one of the given kinds of dtype."""
    kinds = frozenset(kind for kind in source.type.kinds if kind.dtype.kind in letters)
    twin = Value(Numeric(source.type.ndim, kinds))
    args, kwargs = trees.map_leaves(lambda leaf: twin if leaf is source else leaf, (op.args, op.kwargs))
    return list(trees.leaves(inference.result_type(op.target, args, kwargs)))[op.results.index(target)]


def _flows(op: Op) -> Iterator[tuple[Value, Value, bool]]:
    """Each operand with a value that it contributes to, and whether that contribution has a known derivative."""
    for own, incoming in op.merges():
        yield from ((source, own[0], True) for source in values_in(incoming))
        yield from ((a, b, True) for a in own for b in own if a is not b)
    if op.blocks or op.target is marks.stop_gradient:
        return
    sources: Any = []
    targets, unknown = op.results, []
    if op.target in effects.TAKES_FROM_LIST or op.target is REPEAT:
        sources = op.args[:1]
    elif written := effects.written(op):
        sources, targets = op.args[-1:], [written]
    elif type(op.target) is Callee or op.target is LIST or (op.target is np.array and len(op.args) == 1):
        sources = op.args
    elif record := effects.primitive_of(op):
        bound = record.parameters.bind(op.args, op.kwargs) or {}
        sources = [bound[name] for name in record.derivatives]
        others = values_in([x for name, x in bound.items() if name not in (*record.derivatives, *record.steps)])
        unknown = [value for value in others if (kind := number_type(value)) and kind.may_be("fc")]
    elif (
        callable(op.target) and op.target not in (len, operator.getitem) and not isinstance(lookup(op.target), Constant)
    ):
        unknown = op.operands()
    for values, is_known in [(values_in(sources), True), (unknown, False)]:
        yield from ((source, target, is_known) for source in values for target in targets)
