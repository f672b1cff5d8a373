"""A recursive function is lowered once, as a routine that calls itself.

An argument that changes from call to call becomes a parameter. The others stay what they are at the first call, so
strings and objects may be among them. Types are widened until they hold for every call.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ..errors import NotStatic
from ..ir import types
from ..ir.nodes import Block, Callee, Function, Op, Routine, free_values, is_list, is_numeric, type_of
from ..ir.types import Type
from ..support import trees
from .flow import Raised
from .merging import is_same
from .values import External, Recursive, uncatchable

if TYPE_CHECKING:
    from .heap import Heap

Arguments = dict[str, Any]

_MOST_ROUNDS = 12


class _Varying:
    """A nest, and the types of the leaves that are found to differ from one time to the next."""

    def __init__(self, first: Any, always: bool) -> None:
        self.first, self.leaves = first, list(trees.leaves(first))
        self.kinds: dict[int, Type] = {k: type_of(x) for k, x in enumerate(self.leaves) if always and is_numeric(x)}

    def widen(self, other: Any) -> bool:
        if trees.map_leaves(_blank, other) != trees.map_leaves(_blank, self.first):
            raise Recursive("a recursive function's arguments or results change their structure")
        before = dict(self.kinds)
        for k, (old, new) in enumerate(zip(self.leaves, trees.leaves(other))):
            if k in self.kinds or not is_same(old, new):
                if not is_numeric(new) or not (kind := types.join(self.kinds.get(k) or type_of(old), type_of(new))):
                    raise Recursive("a recursive function passes on more than numbers and arrays of fixed ranks")
                self.kinds[k] = kind
        self.kinds = dict(sorted(self.kinds.items()))
        return self.kinds != before

    def varying_in(self, nest: Any) -> list[Any]:
        return [leaf for k, leaf in enumerate(trees.leaves(nest)) if k in self.kinds]

    def filled(self, values: list[Any]) -> Any:
        given = dict(zip(self.kinds, values))
        return trees.with_leaves(self.first, [given.get(k, leaf) for k, leaf in enumerate(self.leaves)])


def _blank(_: object) -> None:
    return None


class Recursion:
    """One call from outside to a recursive function, and the calls that it makes to itself."""

    def __init__(self, low: Heap, name: str, function: Any, arguments: Arguments) -> None:
        self._low, self._function, self._routine = low, function, Routine(name)
        self._arguments = _Varying(arguments, always=False)
        self._result: _Varying | None = None
        self._calls: list[Op] = []
        self._is_stable = False

    def call_again(self, function: Any, arguments: Arguments) -> Any:
        if isinstance(function, External) and function.value is getattr(self._function, "value", None):
            self._low.externals.require(f"{function.name} is {self._function.name}")
        elif function is not self._function:
            raise Recursive("a recursive function calls another closure of the same definition")
        self._is_stable &= not self._arguments.widen(arguments)
        if self._result is None:  # The first round finds the type that the other paths return.
            raise Raised
        self._calls.append(op := self._emit(arguments))
        return self._result.filled(op.results)

    def lower(self, body: Callable[[Arguments], Any]) -> Any:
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
                block.yields = [tuple(self._result.varying_in(result))]
                return self._result.filled(self._closed(block).results)
        raise Recursive("the types in a recursive function do not settle")

    def _round(self, body: Callable[[Arguments], Any]) -> tuple[Block, Any]:
        low = self._low
        with low.inside(Block()) as block, low.keeping_attributes(), uncatchable():
            params = [block.add_param(kind) for kind in self._arguments.kinds.values()]
            result = low.concrete(low.finished(body(self._arguments.filled(params))))
        if any(isinstance(part, (list, dict)) for part in _containers(result)):
            raise Recursive("a recursive function returns a list or dict")
        return block, result

    def _emit(self, arguments: Arguments) -> Op:
        assert self._result is not None
        kinds = list(self._result.kinds.values())
        op = self._low.emit(Callee(self._routine), self._arguments.varying_in(arguments), results=kinds)
        op.layout = (None,) * len(kinds) or None
        op.is_users = True  # Whoever calls it, it may write or raise.
        return op

    def _closed(self, block: Block) -> Op:
        """Finish the routine, which takes what it uses from outside as further parameters, and call it."""
        captured = {value: block.add_param(value.type, value.name) for value in free_values([block])}
        if any(map(is_list, captured)):
            raise Recursive("a recursive function uses a list from outside")
        block.substitute(dict(captured))
        self._routine.function = Function(self._routine.name, block)
        self._routine.are_floating = [kind.may_be("fc") for kind in self._result.kinds.values()]
        has_effect = any(op.has_effect for op in block.walk())
        first = self._emit(self._arguments.first)
        for op in (*self._calls, first):
            op.args, op.has_effect = (*op.args, *(captured if op is first else captured.values())), has_effect
        return first


def _containers(nest: Any) -> list[Any]:
    return [nest, *(part for item in nest for part in _containers(item))] if isinstance(nest, tuple) else [nest]
