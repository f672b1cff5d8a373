"""The numbers that a loop carries only to add to them. No pass needs what the passes before it have added."""

from __future__ import annotations

import operator

import numpy as np

from ..ir.nodes import IF, Block, Op, Value, ndim, type_of
from ..ir.types import Numeric
from .groups import Groups, outermost


def accumulators(loop: Op, groups: Groups) -> dict[int, list[Value]]:
    """By their places among the carried variables: the values that each takes in the loop."""
    found = {k: _Chain(groups).through(param, loop.blocks[0], k) for k, param in enumerate(loop.carried)}
    return {k: chain for k, chain in found.items() if chain}


def _is_double(operand: object, letters: str = "f") -> bool:
    kind = type_of(operand)
    is_number = isinstance(kind, Numeric) and not ndim(operand) and kind.is_always(letters)
    return is_number and all(each.dtype in (np.float64, np.int64) for each in kind.kinds)


def _holder(use: Op | Block, block: Block) -> Op | Block | None:
    """The operation of `block` that a use is in, the block itself if that yields it, or None if it is elsewhere."""
    return block if use is block else outermost(use, block)


class _Chain:
    def __init__(self, groups: Groups) -> None:
        self._users = groups.users
        self._values: list[Value] = []

    def through(self, value: Value, block: Block, place: int) -> list[Value] | None:
        return self._values if self._end(value, block) == place else None

    def _end(self, value: Value, block: Block) -> int | None:
        """Where among its yields a block puts `value` plus some terms, if it uses the value in no other way."""
        while _is_double(value):
            self._values.append(value)
            uses = [use for use in self._users[value] if _holder(use, block)]
            holders = {_holder(use, block) for use in uses}
            if len(holders) != 1:
                return None
            holder = holders.pop()
            if not isinstance(holder, Op):
                return _only_place(value, block.yields)
            place = self._passed_on(value, holder, len(uses))
            if place is None:
                return None
            value = holder.results[place]
        return None

    def _passed_on(self, value: Value, op: Op, uses: int) -> int | None:
        if op.target is IF:
            first, second = (self._end(value, arm) for arm in op.blocks)
            return first if first == second and op.args[0] is not value else None
        if uses > 1 or op.operands().count(value) != 1:
            return None
        if op.is_loop:
            place = _only_place(value, list(op.inits))
            return place if place is not None and self._end(op.carried[place], op.blocks[0]) == place else None
        is_sum = op.target is operator.add or (op.target is operator.sub and op.args[0] is value)
        return 0 if is_sum and all(_is_double(operand, "fi") for operand in op.args) else None


def _only_place(value: Value, operands: list[object]) -> int | None:
    places = [k for k, operand in enumerate(operands) if operand is value]
    return places[0] if len(places) == 1 else None
