"""Doing without tapes, where a kernel holds both a loop and the loop that undoes it.

If the backward loop needs nothing that the forward one computes last, and only adds to its results, each pass is undone
as soon as it is made. Otherwise it may make each forward pass again, if that costs less than the tape. Either way, what
a pass saves is then used on the same pass.
"""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ..analysis import effects
from ..ir.nodes import (
    ADD_AT,
    ADD_TO,
    DIM,
    FOR,
    IF,
    LIST,
    SUBTRACT_FROM,
    Block,
    Op,
    Value,
    free_values,
    is_generator,
    is_list,
    ndim,
    values_in,
)
from ..optimize.dead import remove_dead
from ..runtime import Checkpoint
from .accumulators import accumulators
from .groups import Groups, inside, outermost

_ARITHMETIC = (operator.add, operator.sub, operator.mul, operator.neg, operator.floordiv, min, max, DIM)
_CHEAP = (*_ARITHMETIC, *effects.COMPARISONS, operator.truediv, operator.getitem, abs, np.sum, np.dot, np.sqrt)
_PASSES, _COSTLY = 8, 20  # Guesses: the length of a loop or an axis, and the cost of an operation that is not cheap.
_SAVING, _SAVING_WITH_THREADS = 4, 40  # The cost of a push and a pop. A tape may also keep a loop on one thread.


def shorten_tapes(body: Block, is_threaded: bool) -> None:
    if any(op.is_loop for op in body.walk()) and _Reverser(body, is_threaded).block(body):
        remove_dead(body)


@dataclass
class _Footprint:
    """Memory is given by its group, or its list. What is only added to, in an order that is free, is in `adds`."""

    uses: set[Value] = field(default_factory=set)
    reads: set[Value] = field(default_factory=set)
    writes: set[Value] = field(default_factory=set)
    adds: set[Value] = field(default_factory=set)
    has_effect: bool = False

    def update(self, other: _Footprint) -> None:
        self.uses |= other.uses
        self.reads |= other.reads
        self.writes |= other.writes
        self.adds |= other.adds

    def conflicts(self, other: _Footprint) -> set[Value]:
        return self._disturbs(other) | other._disturbs(self)

    def _disturbs(self, other: _Footprint) -> set[Value]:
        return (self.writes & (other.reads | other.writes | other.adds)) | (self.adds & other.reads)


def _is_checkpoint_of_arrays(op: Op) -> bool:
    return op.target in (Checkpoint, Checkpoint.restore) and not any(map(is_generator, (*op.args, *op.results)))


def _are_same(a: object, b: object) -> bool:
    if not isinstance(a, Value) or not isinstance(b, Value) or a is b:
        return type(a) is type(b) and a == b
    if not a.op or not b.op or a.op.target is not b.op.target or any(ndim(x) for x in a.op.results):
        return False
    is_pure = a.op.target in (*_ARITHMETIC, *effects.COMPARISONS, operator.not_)
    return is_pure and len(a.op.args) == len(b.op.args) and all(map(_are_same, a.op.args, b.op.args))


def _mirror_each_other(first: Op, second: Op) -> bool:
    if first.target is not second.target or first.target not in (IF, FOR):
        return False
    runs_through = first.target is IF or all(op.blocks[0].yields[-1] is True for op in (first, second))
    is_reversed = first.target is IF or bool(first.kwargs) != bool(second.kwargs)
    return runs_through and is_reversed and all(map(_are_same, first.header, second.header))


def _cost(block: Block, is_saving: bool) -> float:
    """That of its pushes, or else that of its other operations."""
    cost = 0.0
    for op in block.ops:
        cost += sum(_cost(inner, is_saving) for inner in op.blocks) * (_PASSES if op.is_loop else 1)
        if not op.blocks and (op.target is list.append) == is_saving:
            is_power = op.target is operator.pow and type(op.args[1]) is int
            weight = 1 if is_saving or is_power or op.target in _CHEAP or effects.written(op) else _COSTLY
            cost += weight * _PASSES ** max(map(ndim, (*effects.read(op), *op.results)), default=0)
    return cost


class _Reverser:
    def __init__(self, body: Block, is_threaded: bool) -> None:
        self.body, self.is_threaded, self.groups = body, is_threaded, Groups(body)
        self.groups.unite(param for param in body.params if ndim(param))
        self._footprints: dict[Op, _Footprint] = {}
        self._arrays_on: dict[Value, Value] = {}

    def block(self, block: Block) -> bool:
        """Whether anything has changed."""
        tried: set[tuple[Op, Op]] = set()
        is_changed = False
        while True:
            pairs = self._pairs(block)
            self._short_circuit(block, [pair for pair in pairs if not pair[0].blocks and not pair[1].blocks])
            untried = [pair for pair in pairs if pair not in tried and _mirror_each_other(*pair)]
            if not untried:
                break
            tried.add(pair := untried[0])
            if self._merge(*pair, set(pairs[pair])) or self._recompute(*pair, set(pairs[pair])):
                self._footprints.clear()
                is_changed = True
        self._sink(block, pairs)
        return any([self.block(inner) for op in block.ops for inner in op.blocks]) or is_changed

    def _pairs(self, block: Block) -> dict[tuple[Op, Op], list[Value]]:
        """The tapes, by the operation of this block that fills each and the one that empties it."""
        moves: dict[Value, list[Op]] = defaultdict(list)
        for op in block.walk():
            if op.target in (list.append, list.pop) and op.args[0].op and op.args[0].type.is_mirrored:
                moves[op.args[0]].append(op)
        pairs = defaultdict(list)
        for tape, ops in moves.items():
            if [op.target for op in ops] == [list.append, list.pop]:
                first, second = (outermost(op, block) for op in ops)
                if first and second and first is not second:
                    pairs[first, second].append(tape)
        return pairs

    def _short_circuit(self, block: Block, moves: Sequence[tuple[Op, Op]]) -> None:
        removed = {op for pair in moves for op in pair}
        block.ops = [op for op in block.ops if op not in removed]
        block.substitute({pop.result: push.args[1] for push, pop in moves})
        if moves:
            self._footprints.clear()

    def _sink(self, block: Block, pairs: dict[tuple[Op, Op], list[Value]]) -> None:
        """A tape that is filled and emptied on one pass belongs to that pass."""
        for (first, _), tapes in pairs.items():
            for made in [tape.op for tape in tapes if tape.op and tape.op.block is not block and first in block.ops]:
                assert made.target is LIST
                made.block.ops.remove(made)
                made.block = block
                block.ops.insert(block.ops.index(first), made)

    def _footprint(self, op: Op) -> _Footprint:
        if op not in self._footprints:
            found = self._footprints[op] = _Footprint({*op.operands(), *free_values(op.blocks)})
            for each in inside([op]):
                read = effects.read(each)
                if target := effects.written(each):
                    is_sum = each.target in (ADD_TO, SUBTRACT_FROM, ADD_AT) and not each.is_users
                    (found.adds if is_sum else found.writes).add(self._memory(target))
                    read = values_in(each.args[1:])
                found.reads.update(map(self._memory, read))
                found.has_effect |= each.has_effect and not _is_checkpoint_of_arrays(each)
        return self._footprints[op]

    def _memory(self, value: Value) -> Value:
        return value if is_list(value) else self._group(value)

    def _group(self, value: Value) -> Value:
        """A group may go by the name of a tape in it, but its arrays are other memory than that list."""
        group = self.groups(value)
        return self._arrays_on.setdefault(group, group.twin()) if is_list(group) else group

    def _private(self, first: Op, second: Op, tapes: set[Value]) -> set[Value]:
        """The tapes, and those of the arrays on them that one pass makes and no other pass can reach."""
        shared = [value for op in (first, second) for value in (*self._footprint(op).uses, *op.results)]
        return tapes | (set(map(self._group, tapes)) - {self._group(value) for value in shared if value not in tapes})

    def _outside(self, op: Op) -> set[Value]:
        """The memory that `op` does not make itself."""
        taken = [each.result for each in inside([op]) if each.target is list.pop and each.args[0].type.shares_items]
        return set(map(self._memory, (*self._footprint(op).uses, *taken)))

    def _merge(self, first: Op, second: Op, tapes: set[Value]) -> bool:
        block, early, late = first.block, self._footprint(first), self._footprint(second)
        private = self._private(first, second, tapes)
        if late.has_effect or (second.target is FOR and not self._runs_in_any_order(second, private)):
            return False
        start, stop = block.ops.index(first), block.ops.index(second)
        needs, needed = _Footprint(), list[Op]()
        needs.update(late)
        for op in reversed(block.ops[start + 1 : stop]):
            own = self._footprint(op)
            if needs.uses.intersection(op.results) or own.conflicts(needs):
                if own.has_effect:
                    return False
                needs.update(own)
                needed.insert(0, op)
        if needs.uses.intersection(first.results) or early.conflicts(needs) - private:
            return False
        _append_to(first, second)
        others = [op for op in block.ops[start:] if op is not second and op not in needed]
        block.set_ops([*block.ops[:start], *needed, *others])
        return True

    def _runs_in_any_order(self, loop: Op, private: set[Value]) -> bool:
        own, outside = self._footprint(loop), self._outside(loop) - private
        if (own.writes | (own.adds & own.reads)) & outside:
            return False
        return len(accumulators(loop, Groups(loop.blocks[0]))) == len(loop.carried)

    def _recompute(self, first: Op, second: Op, tapes: set[Value]) -> bool:
        if first.target is not FOR:
            return False
        private = self._private(first, second, tapes)
        again, outside = first.blocks[0].clone({}), self._outside(first) - private
        for block in again.all_blocks():
            block.ops = [op for op in block.ops if not self._is_seen(op, outside)]
        again.yields = []
        users = [op for op in again.walk() if op.is_users]
        for op in users:  # Whatever they could raise, the pass itself has raised.
            op.is_users = False
        remove_dead(again)
        for op in users:
            op.is_users = True
        redone, ops = self._footprint(Op(IF, (), blocks=[again])), first.block.ops
        used = {value for op in again.ops for value in self._footprint(op).uses}
        if redone.has_effect or used.intersection(again.params[1:]) or any(x.type.shares_items for x in tapes):
            return False
        read = set(map(self._memory, redone.uses)) - private
        for op in ops[ops.index(first) : ops.index(second) + 1]:
            if read & (self._footprint(op).writes | self._footprint(op).adds):
                return False
        is_large = any(op.is_loop for op in again.walk())
        if _cost(again, False) > _cost(again, True) * (
            _SAVING_WITH_THREADS if self.is_threaded and is_large else _SAVING
        ):
            return False
        for block in first.blocks[0].all_blocks():
            block.ops = [op for op in block.ops if not (op.target is list.append and op.args[0] in tapes)]
        body = second.blocks[0]
        body.set_ops(again.ops + body.ops)
        body.substitute({again.params[0]: body.params[0]})
        self.groups = Groups(self.body)
        self.groups.unite(param for param in self.body.params if ndim(param))
        return True

    def _is_seen(self, op: Op, outside: set[Value]) -> bool:
        """Whether an operation in the copy of a pass does something that the pass itself has done for good."""
        target = effects.written(op)
        while target and (base := effects.base_of(target)):
            target = base
        return not op.results and (op.has_effect or (target is not None and self._memory(target) in outside))


def _append_to(first: Op, second: Op) -> None:
    """Have each block of `first` go on with that of `second`, and give its results too."""
    count = len(first.results)
    for own, other in zip(first.blocks, second.blocks):
        own.yields[count:count] = other.yields[: len(second.results)]
        own.set_ops(own.ops + other.ops)
    if first.target is FOR:
        body = first.blocks[0]
        for param in second.carried:
            param.owner = body
        body.params += second.carried
        first.args = (*first.args, *second.inits)
        body.substitute({second.blocks[0].params[0]: body.params[0]})
    for result in second.results:
        result.op = first
    first.results += second.results
