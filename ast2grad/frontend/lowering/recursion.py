"""A recursive function is lowered once, as a routine that calls itself.

An argument that changes from call to call becomes a parameter. The others stay what they are at the first call, so
strings and objects may be among them. Types are widened until they hold for every call.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Generic, TypeVar

import gast

from ...errors import NotStatic
from ...ir import types
from ...ir.nodes import Block, Callee, Function, Op, Routine, free_values, is_list, is_numeric, type_of
from ...ir.types import Numeric
from ...support import trees
from ..externals import identifier
from ..merging import is_same
from ..values import External, Raised, Recursive, Term, uncatchable
from . import dicts
from .state import Body, Kwargs, Lowering

T = TypeVar("T")

_MOST_ROUNDS = 12


def call_routine(low: Lowering, node: gast.AST, function: Term, arguments: Kwargs, body: Body) -> Term:
    if node in low.recursions:
        return low.recursions[node](function, arguments)
    low.routine_count += 1
    number = f"_{low.routine_count}" if low.routine_count > 1 else ""
    recursion = _Recursion(low, f"{identifier(getattr(node, 'name', ''))}{number}_call", function, arguments)
    low.recursions[node] = recursion.call_again
    try:
        return recursion.lower(body)
    finally:
        del low.recursions[node]


class _Varying(Generic[T]):
    """A nest, and the types of the leaves that are found to differ from one time to the next."""

    def __init__(self, first: T, always: bool) -> None:
        self.first, self.leaves = first, list(trees.leaves(first))
        self.kinds: dict[int, Numeric] = {k: type_of(x) for k, x in enumerate(self.leaves) if always and is_numeric(x)}

    def widen(self, other: Term) -> bool:
        if trees.map_leaves(_blank, other) != trees.map_leaves(_blank, self.first):
            raise Recursive("a recursive function's arguments or results change their structure")
        before = dict(self.kinds)
        for k, (old, new) in enumerate(zip(self.leaves, trees.leaves(other))):
            if k in self.kinds or not is_same(old, new):
                kind = types.join(self.kinds.get(k) or type_of(old), type_of(new))
                if not isinstance(kind, Numeric):
                    raise Recursive("a recursive function passes on more than numbers and arrays of fixed ranks")
                self.kinds[k] = kind
        self.kinds = dict(sorted(self.kinds.items()))
        return self.kinds != before

    def varying_in(self, nest: Term) -> list[Term]:
        return [leaf for k, leaf in enumerate(trees.leaves(nest)) if k in self.kinds]

    def filled(self, values: Sequence[Term]) -> T:
        given = dict(zip(self.kinds, values))
        return trees.with_leaves(self.first, [given.get(k, leaf) for k, leaf in enumerate(self.leaves)])


def _blank(_: object) -> None:
    return None


class _Recursion:
    """One call from outside to a recursive function, and the calls that it makes to itself."""

    def __init__(self, low: Lowering, name: str, function: Term, arguments: Kwargs) -> None:
        self._low, self._function, self._routine = low, function, Routine(name)
        self._arguments = _Varying(arguments, always=False)
        self._result: _Varying[Term] | None = None
        self._calls: list[Op] = []
        self._is_stable = False

    def call_again(self, function: Term, arguments: Kwargs) -> Term:
        if (
            isinstance(function, External)
            and isinstance(self._function, External)
            and function.value is self._function.value
        ):
            self._low.externals.require(f"{function.name} is {self._function.name}")
        elif function is not self._function:
            raise Recursive("a recursive function calls another closure of the same definition")
        self._is_stable &= not self._arguments.widen(arguments)
        if self._result is None:  # The first round finds the type that the other paths return.
            raise Raised
        self._calls.append(op := self._emit(arguments))
        return self._result.filled(op.results)

    def lower(self, body: Body) -> Term:
        """The result of the first call. `body` lowers the function for some arguments."""
        for _ in range(_MOST_ROUNDS):
            self._calls, self._is_stable = [], self._result is not None
            try:
                block, result = self._round(body)
            except (Raised, NotStatic):
                if self._result is not None or self._low.lessons.are_new:
                    raise
                result = 0.0  # Every path calls again, as from inside a loop.
            if self._result is None:
                self._result = _Varying(result, always=True)
            elif not self._result.widen(result) and self._is_stable:
                leaves = self._result.varying_in(result)
                block.yields = [leaves[0] if len(leaves) == 1 else tuple(leaves)]
                return self._result.filled(self._closed(block).results)
        raise Recursive("the types in a recursive function do not settle")

    def _round(self, body: Body) -> tuple[Block, Term]:
        low = self._low
        with low.inside(Block()) as block, low.heap.unchanged(), uncatchable():
            params = [block.add_param(kind) for kind in self._arguments.kinds.values()]
            result = low.concrete(dicts.finished(low, body(self._arguments.filled(params))))
        if any(isinstance(part, (list, dict)) for part in _containers(result)):
            raise Recursive("a recursive function returns a list or dict")
        return block, result

    def _emit(self, arguments: Kwargs) -> Op:
        assert self._result is not None
        kinds = list(self._result.kinds.values())
        op = self._low.emit(Callee(self._routine), self._arguments.varying_in(arguments), results=kinds)
        op.layout = (None,) * len(kinds) if len(kinds) > 1 else None
        op.is_users = True  # Whoever calls it, it may write or raise.
        return op

    def _closed(self, block: Block) -> Op:
        """Finish the routine, which takes what it uses from outside as further parameters, and call it."""
        captured = {value: block.add_param(value.type, value.name) for value in free_values([block])}
        if any(map(is_list, captured)):
            raise Recursive("a recursive function uses a list from outside")
        block.substitute(dict(captured))
        self._routine.function = Function(self._routine.name, block)
        has_effect = any(op.has_effect for op in block.walk())
        first = self._emit(self._arguments.first)
        self._routine.are_floating = [result.type.may_be("fc") for result in first.results]
        for op in (*self._calls, first):
            op.args, op.has_effect = (*op.args, *(captured if op is first else captured.values())), has_effect
        return first


def _containers(nest: Term) -> list[Term]:
    return [nest, *(part for item in nest for part in _containers(item))] if isinstance(nest, tuple) else [nest]
