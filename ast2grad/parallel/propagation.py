"""Choosing a layout for every array, and cuts for every operation.

A sweep forwards gives each operation the cuts that move least. A sweep backwards tells each array how its readers
would have it, so that the next sweep can make it that way to begin with. Any choice gives the right answer, since
the partitioner moves whatever is not where it is needed. The exception is memory that is written to, which must stay
where it is: if some use of it does not fit its layout, it is kept whole.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Container, Iterable, Iterator, Mapping
from typing import Any

from ..analysis import effects
from ..analysis.aliases import kept_by
from ..ir.nodes import DIM, LIST, RAISE, REPEAT, Block, Op, Value, is_list, ndim, values_in
from ..rules.registry import Aliasing
from .axes import Axes, Cuts, Label, Operand
from .errors import LayoutError
from .facts import Facts
from .layouts import Cut, Layout, Pieces, Way, free_way, grid, refinement, ways_of, whole
from .preparation import Strategies

_MOST_SWEEPS = 8
_WHOLE = "whole"  # A wish for an axis, which beats any cut. None is no wish at all.


def is_list_access(op: Op) -> bool:
    takes = op.target is operator.getitem and is_list(op.args[0])
    return takes or op.target in (LIST, REPEAT, len) or is_list(effects.written(op))


class Propagation:
    def __init__(
        self,
        body: Block,
        facts: Facts,
        strategies: Strategies,
        given: Mapping[Value, Layout],
        active: Container[Value],
        devices: int,
    ) -> None:
        self.facts, self.aliases, self.strategies = facts, facts.aliases, strategies
        self.given, self.active, self.devices = given, active, devices
        self.kept_whole: set[Value] = set()  # Alias classes.
        self._wishes: dict[Value, list[Any]] = {}
        while True:
            self._arriving: dict[Value, Layout] = {}  # What the last sweep put in each list and loop variable.
            self.layouts: dict[Value, Layout] = {}
            for _ in range(_MOST_SWEEPS):
                before = self.layouts, dict(self._arriving), self._wishes
                self._sweep(body)
                if before == (self.layouts, self._arriving, self._wishes):
                    break
            if not self._misfits - self.kept_whole:
                return
            self.kept_whole |= self._misfits

    def layout(self, value: object) -> Layout:
        return self.layouts.get(value) or whole(len(self.facts.shape(value))) if type(value) is Value else ()

    def _sweep(self, body: Block) -> None:
        self.layouts, self._misfits = {}, set[Value]()
        self.cuts: dict[Op, Cuts] = {}
        for param in filter(ndim, body.params):
            is_free = param not in self.given and not self.aliases.is_written(param)
            self._set(param, self._wished(param) if is_free else self.given.get(param, ()))
        self._forwards(body)
        self._wishes = {}
        self._want_whole(body.yields)
        self._backwards(body)

    # Forwards

    def _set(self, value: Value, layout: Layout) -> None:
        if any(layout) and self.aliases.class_of(value) not in self.kept_whole:
            self.layouts[value] = tuple(cut if n else None for cut, n in zip(layout, self.facts.shape(value)))

    def _wished(self, value: Value) -> Layout:
        layout: list[Cut | None] = []
        for wish in self._wishes.get(value, ()):
            layout.append(wish if type(wish) is Cut and all(map(wish.way.crosses, ways_of(layout))) else None)
        return tuple(layout)

    def _must_stay(self, value: Value, needed: Layout) -> None:
        if self.layout(value) != needed:
            self._misfits.add(self.aliases.class_of(value))

    def _forwards(self, block: Block) -> None:
        for op in block.ops:
            if op.blocks:
                self._merge(op)
            elif is_list_access(op):
                self._list_access(op)
            elif axes := self.facts.axes.get(op):
                self._operation(op, axes)
            elif op.target is not DIM:
                for value in op.operands():
                    if is_list(value) or (self._is_in_place(op) and value is op.args[0]):
                        self._must_stay(value, whole(len(self.layout(value))))

    def _is_in_place(self, op: Op) -> bool:
        """Whether `op` writes to its first argument, or gives a view of it that a write could show."""
        is_view = effects.aliasing(op) is not Aliasing.FRESH
        return effects.written(op) is not None or (is_view and self.aliases.is_written(op.args[0]))

    def _merge(self, op: Op) -> None:
        merges = [(k, own, sources) for k, (own, sources) in enumerate(op.merges()) if ndim(own[0])]
        for _, own, sources in merges if op.is_loop else ():
            layout = self._arriving.get(own[0]) or self.layout(sources[0])
            wishes = self._wishes.get(own[0]) or layout
            self._set(own[0], tuple(None if wish is _WHOLE else cut for cut, wish in zip(layout, wishes)))
        for block in op.blocks:
            self._forwards(block)
        for k, own, sources in merges:
            if op.is_loop and any(last := self.layout(sources[1])):
                self._arriving[own[0]] = last
            self._set(own[-1], self.layout(own[0]) if op.is_loop else max(map(self.layout, sources), key=any))
            if own[0] in self.aliases.merged:
                for source in sources[op.is_loop and self.facts.is_placeholder(op, k) :]:
                    self._must_stay(source, self.layout(own[-1]))

    def _list_access(self, op: Op) -> None:
        items = op.result if op.target in (LIST, REPEAT) else op.args[0]
        if op.target in (LIST, REPEAT):
            self._set(items, self._arriving.pop(items, ()))
        elif op.results and ndim(op.result):
            self._set(op.result, self.layout(items))
        for layout in filter(any, map(self.layout, kept_by(op))):
            self._arriving.setdefault(items, layout)

    def _operation(self, op: Op, axes: Axes) -> None:
        first = axes.operands[0] if axes.operands else None
        if first and (is_list(first.value) or self._is_in_place(op)):
            cuts = self._extended(axes, {}, zip(first.labels, self.layout(first.value)))
            self._must_stay(first.value, first.layout(cuts))
        elif op in self.strategies:
            cuts = self._obeying(op, axes)
        else:
            cuts = min(self._candidates(axes), key=lambda cuts: self._cost(axes, cuts))
            if self.aliases.class_of(op.result) not in self.kept_whole:
                cuts = self._extended(axes, cuts, self._behind_wishes(op, axes))
        self.cuts[op] = cuts
        if op.results and ndim(op.result):
            layout, summed = axes.result_layout(cuts), axes.summed(cuts)
            if summed and axes.combine in ("sum", "mean") and (wished := self._wished(op.result)):
                layout = tuple(old or (new if new and new.way in summed else None) for old, new in zip(layout, wished))
            self._set(op.result, layout)

    def _behind_wishes(self, op: Op, axes: Axes) -> list[tuple[Label, Cut]]:
        wishes = self._wishes.get(op.results[0], ()) if op.results else ()
        return [axes.behind(axis, wish) for axis, wish in enumerate(wishes) if type(wish) is Cut]

    def _extended(self, axes: Axes, cuts: Cuts, more: Iterable[tuple[Label, Cut | None]]) -> Cuts:
        cuts = dict(cuts)
        for label, cut in more:
            if cut and axes.accepts(cuts, label, cut):
                cuts[label] = cut
        return cuts

    def _held(self, axes: Axes, first: Operand | None = None) -> list[tuple[Label, Cut]]:
        """The cuts that the operands have, those of the larger ones first."""
        operands = sorted(axes.operands, key=lambda each: (each is not first, -_size(each.shape)))
        return [(label, cut) for x in operands for label, cut in zip(x.labels, self.layout(x.value)) if cut]

    def _candidates(self, axes: Axes) -> Iterator[Cuts]:
        """For each layout among the operands, the cuts that leave it as it is."""
        operands = {(x.labels, layout): x for x in axes.operands if any(layout := self.layout(x.value))}
        for first in [None, *operands.values()]:
            yield self._extended(axes, {}, self._held(axes, first))

    def _cost(self, axes: Axes, cuts: Cuts) -> float:
        """About how many elements reach a rank, forwards and backwards."""
        total = 2 * _size(axes.shape, axes.result_layout(cuts)) * bool(axes.summed(cuts))
        for operand in axes.operands:
            needed, is_active = operand.layout(cuts), operand.value in self.active
            is_moved = refinement(self.layout(operand.value), needed) is None
            is_shared = len(ways_of(needed)) < len(cuts)
            total += _size(operand.shape, needed) * (is_moved + is_active * (is_moved or is_shared))
        return total

    def _obeying(self, op: Op, axes: Axes) -> Cuts:
        """The cuts that a strategy asks for, along the ways that its operands are cut already where that can be."""
        counts = self._counts(op, axes)
        wanted = {label: n for label, n in counts.items() if n > 1}
        held = [(label, cut) for label, cut in self._held(axes) if label in wanted]
        cuts = self._extended(axes, {}, [(label, cut) for label, cut in held if cut.way.pieces == wanted[label]])

        def evenly(label: Label, way: Way | None) -> tuple[Label, Cut | None]:
            return label, way and Cut.evenly(way, axes.lengths[label] or 0)

        for label, (way, *_) in held:  # A finer or coarser cut along the same way moves less.
            stride, rest = divmod(way.stride * way.pieces, wanted[label])
            cuts = self._extended(axes, cuts, [evenly(label, None if rest else Way(stride, wanted[label]))])
        for label, n in wanted.items():
            cuts = self._extended(axes, cuts, [evenly(label, free_way(n, ways_of(cuts.values()), self.devices))])
        if len(cuts) < len(wanted):
            cuts = max(
                cuts, self._extended(axes, {}, map(evenly, wanted, grid([*wanted.values()], self.devices))), key=len
            )
        return self._extended(axes, cuts, [(label, cut) for label, cut in self._held(axes) if label not in counts])

    def _counts(self, op: Op, axes: Axes) -> dict[Label, int]:
        """The pieces per label. Where the entries contradict each other, the one with most pieces decides."""
        own, entries = self.strategies[op]
        said: list[tuple[Pieces, Any]] = [(pieces, x) for pieces, x in zip(entries, axes.operands) if pieces]
        counts: dict[Label, int] = {}
        is_consistent = True
        for pieces, operand in sorted(said, key=lambda each: -math.prod(each[0])):
            for label, n in zip(operand.labels, pieces):
                is_consistent &= label in axes.whole or counts.setdefault(label, n) == n
        while self.devices % (total := math.prod(counts.values())):
            if is_consistent:
                raise LayoutError(
                    f"{own.args[0]} splits the work in {total} pieces, which does not fit {self.devices} devices",
                    own.position,
                    f"The pieces of different axes multiply, and must divide the devices.{own.args[0].origin}",
                )
            counts.popitem()
        return counts

    # Backwards

    def _want(self, value: Value, wishes: Iterable[Any]) -> None:
        if ndim(value):
            old = self._wishes.get(value) or whole(ndim(value))
            self._wishes[value] = [new if new is _WHOLE else first or new for first, new in zip(old, wishes)]

    def _want_whole(self, nest: object) -> None:
        for value in values_in(nest):
            self._want(value, [_WHOLE] * ndim(value))

    def _want_as(self, source: Value, merged: Value) -> None:
        layout = self.layout(merged)
        wishes = layout if any(layout) or merged not in self._wishes else self._wishes[merged]
        self._want(source, [wish if n else _WHOLE for wish, n in zip(wishes, self.facts.shape(merged))])

    def _backwards(self, block: Block) -> None:
        for op in reversed(block.ops):
            if op.blocks:
                merges = [(own, sources) for own, sources in op.merges() if ndim(own[0])]
                for own, sources in merges:
                    for source in sources[op.is_loop :]:
                        self._want_as(source, own[-1])
                for inner in op.blocks:
                    self._backwards(inner)
                for own, sources in merges if op.is_loop else ():
                    self._want_as(sources[0], own[0])
            elif axes := self.facts.axes.get(op):
                self._pass_back(op, axes)
            elif op.target is not DIM and not is_list_access(op) and not only_raises(block):
                self._want_whole(op.operands())

    def _pass_back(self, op: Op, axes: Axes) -> None:
        is_settled = op in self.strategies and not self._is_in_place(op)
        cuts = self.cuts[op]
        if not is_settled:
            cuts = self._extended(axes, cuts, [*self._held(axes), *self._behind_wishes(op, axes)])
        wishes = self._wishes.get(op.results[0]) if op.results else None

        def wish(label: Label) -> object:
            if label in cuts:
                return cuts[label]
            axis = axes.result_axis(label)
            is_refused = label in axes.whole or (wishes and axis is not None and wishes[axis] is _WHOLE)
            return _WHOLE if is_settled or cuts or is_refused else None

        for operand in axes.operands:
            self._want(operand.value, map(wish, operand.labels))


def only_raises(block: Block) -> bool:
    """Whether a block is a way out with an error, whose cost is of no interest."""
    return bool(block.parent and block.ops) and block.ops[-1].target is RAISE


def _size(shape: Iterable[int | None], layout: Layout = ()) -> float:
    return math.prod(1 if n is None else n for n in shape) / math.prod(way.pieces for way in ways_of(layout))
