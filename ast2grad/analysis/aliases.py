"""Which arrays share memory in a way that a write could show, and when their contents may change.

Arrays fall into classes. A view is in its base's class. A merged variable joins the class of what flows into it only
if either side is written to afterwards; otherwise it might as well be a copy, and is treated as one. So is an array
in a list. A class that is never written needs no care at all. Imprecision here costs time, never correctness.
"""

from __future__ import annotations

import bisect
import operator
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from ..errors import NotStatic
from ..ir import inference
from ..ir.nodes import (
    ADD_TO,
    LIST,
    REPEAT,
    SUBTRACT_FROM,
    TURN,
    Block,
    Callee,
    Op,
    Value,
    is_list,
    is_mutable,
    ndim,
    values_in,
)
from . import effects


class Aliases:
    def __init__(self, body: Block) -> None:
        self.body = body
        self.start: dict[Op, int] = {}
        self.end: dict[Op | Block, int] = {}
        self.uses: dict[Value, list[Op | Block]] = defaultdict(list)  # A block uses what it yields.
        self._parents: dict[Value, Value] = {}
        self._escapes: dict[Value, bool] = {}
        self._number(body, 0)
        nesting = [op for op in self.start if op.blocks]
        blocks = [body, *(block for op in nesting for block in op.blocks)]
        self._values = [v for block in blocks for v in block.params if is_mutable(v)]
        self._values += [result for op in self.start for result in op.results if is_mutable(result)]
        writes = [op for op in self.start if op.target in effects.WRITES]
        sharing: dict[Any, Value] = {}
        for value in self._values:
            if base := effects.base_of(value) or (value.shares and sharing.setdefault(value.shares, value)):
                self._unite(value, base)
        merges = [(op, own, sources) for op in nesting for own, sources in op.merges() if is_mutable(own[0])]
        self.merged: set[Value] = set()
        self._summarise(writes)
        while joining := [merge for merge in merges if merge[1][0] not in self.merged and self._must_join(*merge)]:
            for _, own, sources in joining:
                self.merged.update(own)
                for value in own + values_in(sources):
                    self._unite(value, own[0])
            self._summarise(writes)

    def _number(self, block: Block, time: int) -> int:
        for op in block.ops:
            self.start[op] = time = time + 1
            for value in op.operands():
                self.uses[value].append(op)
            for inner in op.blocks:
                time = self._number(inner, time)
            self.end[op] = time
        for value in values_in(block.yields):
            self.uses[value].append(block)
        self.end[block] = time + 1
        return time + 1

    def class_of(self, value: Value) -> Value:
        root = value
        while root in self._parents:
            root = self._parents[root]
        if root is not value:
            self._parents[value] = root
        return root

    def _unite(self, a: Value, b: Value) -> None:
        if (first := self.class_of(a)) is not (second := self.class_of(b)):
            self._parents[first] = second

    def _summarise(self, writes: list[Op]) -> None:
        self.writes: dict[Value, list[Op]] = defaultdict(list)
        self.members: dict[Value, list[Value]] = defaultdict(list)
        self._loops: dict[Value, set[Op]] = {}
        self._merged_classes = set(map(self.class_of, self.merged))
        for value in self._values:
            self.members[self.class_of(value)].append(value)
        for op in writes:
            self.writes[self.class_of(op.args[0])].append(op)

    def _must_join(self, op: Op, own: list[Value], sources: list[Any]) -> bool:
        places: list[Op | Block] = [op, *op.blocks] if op.is_loop else [*op.blocks]
        flows = [(source, place) for source, place in zip(sources, places) if type(source) is Value]
        return any(map(self.is_written, own)) or any(self.changes_after(*flow) for flow in flows)

    def is_written(self, value: Value) -> bool:
        return bool(self.writes.get(self.class_of(value)))

    def node_of(self, value: Value) -> Value:
        """What stands for `value` in a graph of dependences, where all the values of a written class count as one."""
        return self.class_of(value) if self.is_written(value) else value

    def is_merged(self, value: Value) -> bool:
        """Whether which buffer a value of this class shows can depend on the path taken."""
        return self.is_written(value) and self.class_of(value) in self._merged_classes

    def changes_after(self, value: Value, place: Op | Block) -> bool:
        """Whether the contents of `value` may change during or after an operation, or after the end of a block."""
        group = self.class_of(value)
        if not (writes := self.writes.get(group)):
            return False
        time, block = (self.start[place], place.block) if isinstance(place, Op) else (self.end[place], place)
        return self.start[writes[-1]] >= time or not self._repeating(group).isdisjoint(block.enclosing())

    def _repeating(self, group: Value) -> set[Op]:
        """The loops in which one pass may write to memory that an earlier pass has seen."""
        if group not in self._loops:
            loops = {loop for write in self.writes[group] for loop in write.block.enclosing() if loop.is_loop}
            members = self.members[group]
            carrying = {v.owner.parent for v in members if v.owner}
            around_all = loops.intersection(*(block.enclosing() for block in {v.block for v in members}))
            self._loops[group] = loops - (around_all - carrying)
        return self._loops[group]

    def uses_through_views(self, value: Value) -> Iterator[tuple[Value, Op | Block]]:
        for use in self.uses[value]:
            yield value, use
            if isinstance(use, Op):
                for result in use.results:
                    if effects.base_of(result) is value:
                        yield from self.uses_through_views(result)

    def escapes(self, value: Value) -> bool:
        """Whether `value`, or a view of it, goes on under another name: merged, returned, or kept in a list."""
        if value not in self._escapes:
            self._escapes[value] = any(
                not isinstance(use, Op) or use.blocks or view in kept_by(use)
                for view, use in self.uses_through_views(value)
            )
        return self._escapes[value]

    def is_transient(self, value: Value, source: Value) -> bool:
        """Whether `value` is only read, and is dead before anything writes to `source`.

        It then makes no difference whether `value` is a view of `source` or a copy.
        """
        assert value.op is not None
        if self.escapes(value):
            return False
        born = last = self.start[value.op]
        for view, use in self.uses_through_views(value):
            if not isinstance(use, Op) or effects.written(use) is view:
                return False
            # An update reads its operand before it stores, even where that overlaps its target.
            time = self.start[use] - (use.target in (ADD_TO, SUBTRACT_FROM))
            loops = [op for op in use.block.enclosing() if op.is_loop and self.start[op] > born]
            last = max(last, self.end[loops[-1]] if loops else time)
        writes = self.writes.get(self.class_of(source), [])
        following = bisect.bisect(writes, born, key=self.start.__getitem__)
        return following == len(writes) or self.start[writes[following]] > last

    def require_supported_writes(self) -> None:
        """An array in a list is treated as a copy, and one of no dimensions as a number. So neither may change."""
        if any(not is_list(value) and not ndim(value) and self.is_written(value) for value in self._values):
            raise NotStatic("an array of no dimensions is written to through a view")
        for op in self.start:
            taken = op.results if op.args and is_list(op.args[0]) and op.target in effects.TAKES_FROM_LIST else []
            stale = any(is_mutable(item) and self.changes_after(item, op) for item in kept_by(op))
            if stale or any(is_mutable(item) and self.is_written(item) for item in taken):
                raise NotStatic("an array is written to while a list holds it", op.position)
            if type(op.target) is Callee:
                changes = any(self.changes_after(value, op) for value in op.operands() if is_mutable(value))
                if changes or any(map(self.is_written, op.results)):
                    raise NotStatic("an array that a recursive function takes or returns is written to", op.position)
            if op.target is operator.setitem and self._may_overrun(*op.args):
                raise NotStatic("a line of an array is assigned another that may cross it", op.position)

    def _may_overrun(self, array: Value, index: Any, source: Any) -> bool:
        """Whether an assignment may overwrite an element before reading it: see `subscripts.assignment_order`."""
        if not ndim(array) or not ndim(source) or not inference.is_basic(index):
            return False
        if self.class_of(array) is not self.class_of(source):
            return False
        own, other = _strides(array, index), _strides(source, ...)
        return len(own) == 1 and (own[0] != other[-1] or own[0] is None)


def _strides(array: Value, index: object) -> list[Any]:
    """For each axis of `array[index]`, the axis of the underlying array that it runs along and its step, or None."""
    base, op = effects.base_of(array), array.op
    axes: list[Any] = [(k, 1) if base is None else None for k in range(ndim(array))]
    if base and op and effects.is_slice(array):
        axes = _strides(base, op.args[1])
    remaining, result = iter(axes), []
    for part in inference.expanded(index, ndim(array)):
        axis = None if part is None else next(remaining)
        if part is None or type(part) is slice:
            step = (part.step or 1) if part else 1
            result.append((axis[0], axis[1] * abs(step)) if axis and type(step) is not Value else None)
    return result


def kept_by(op: Op) -> list[Value]:
    """The values that `op` stores a reference to."""
    if op.target in (LIST, REPEAT, TURN):
        return op.operands()
    return values_in(op.args[-1]) if effects.written(op) and is_list(op.args[0]) and len(op.args) > 1 else []
