"""Giving SSA values Python names: the user's wherever possible, shared by values that are never alive together."""

from __future__ import annotations

import itertools
import keyword
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from ..ir.nodes import FOR, IF, WHILE, Block, Op, Value, values_in

Reads = Callable[[Any], list[Value]]

_CROWD = 24  # With more values of one name alive than this, each gets its own, and no pairs are listed.


class Names:
    """`reads(nest)` gives the variables that the printed form of a nest mentions, through any inlined operations.

    A loop's carried parameter and its result are one variable. A `while` has another for its condition.
    """

    def __init__(
        self, body: Block, statements: Callable[[Block], list[Op]], reads: Reads, reserved: Iterable[str]
    ) -> None:
        self._statements, self._reads = statements, reads
        self._same: dict[Value, Value] = {}
        self._hints: dict[Value, str] = {}
        self.conditions: dict[Op, Value] = {}
        self._clashes: dict[Value, set[Value]] = defaultdict(set)
        self._collect(body)
        self._sharing: dict[str, set[Value]] = defaultdict(set)  # By hint, the values that may yet share a name.
        for value, hint in self._hints.items():
            self._sharing[hint].add(value)
        live = self._block(body, set(self._variables(body.yields)))
        self._define(body.params, live | set(body.params))
        self._names = self._assign(set(reserved))

    def __getitem__(self, value: Value) -> str:
        return self._names[self._same.get(value, value)]

    def _collect(self, body: Block) -> None:
        """Merged variables come first, so that they get the plain names."""
        self._hints.update({param: param.name or "t" for param in body.params})
        ops = [op for block in body.all_blocks() for op in self._statements(block)]
        used = {value for op in ops for value in self._reads((op.args, op.kwargs))}
        used.update(value for block in body.all_blocks() for value in self._reads(block.yields))
        for op in ops:
            merges = list(op.merges())
            if op.target is WHILE and not (op.args[0] is True and type(op.blocks[0].yields[-1]) is not Value):
                self.conditions[op] = Value(None, "going")
                merges.append(([self.conditions[op]], [op.args[0], op.blocks[0].yields[-1]]))
            for (first, *others), sources in merges:
                self._same.update(dict.fromkeys(others, first))
                self._hints[first] = first.name = first.name or "t"
                for source in values_in(sources):
                    source.name = source.name or first.name
            if op.target is list.append and op.args[0].type.is_single and _is_assigned_once(op.args[1], op.block):
                self._same.setdefault(
                    op.args[1], op.args[0]
                )  # It is computed straight into the variable that saves it.
            if op.target is FOR:
                index = op.blocks[0].params[0]
                self._hints[index] = (index.name or "i") if index in used else "_"
        for op in ops:
            self._hints.update(
                {result: result.name or "t" for result in op.results if not op.blocks and result not in self._same}
            )

    def _variables(self, nest: object) -> list[Value]:
        return [self._same.get(value, value) for value in self._reads(nest)]

    def _define(self, values: list[Value], live: set[Value], sources: Sequence[Any] | None = None) -> None:
        """Assigning `values` must not destroy another that is still alive, unless that is what is being assigned."""
        together = set(values)
        for k, value in enumerate(values):
            if value not in (sharing := self._sharing[self._hints[value]]):
                continue
            copied = sources and type(sources[k]) is Value and self._same.get(sources[k], sources[k])
            others = ((sharing & live) - {copied} | (sharing & together)) - {value}
            if len(others) > _CROWD:
                sharing -= others
                live -= others
                continue
            for other in others:
                self._clashes[value].add(other)
                self._clashes[other].add(value)
        live -= together

    def _assignment(self, targets: list[Value], sources: Sequence[object], live: set[Value]) -> set[Value]:
        """The variables alive before `targets = sources`."""
        live = set(live)
        self._define(targets, live, sources)
        return live | set(self._variables(sources))

    def _block(self, block: Block, live: set[Value]) -> set[Value]:
        for op in reversed(self._statements(block)):
            if op.target is IF:
                ends = [self._assignment(op.results, arm.yields, live) for arm in op.blocks]
                live = set().union(*map(self._block, op.blocks, ends), self._variables(op.args))
            elif op.is_loop:
                live = self._loop(op, live)
            else:
                self._define([result for result in op.results if result not in self._same], live)
                live.update(self._variables((op.args, op.kwargs)))
        return live

    def _loop(self, op: Op, after: set[Value]) -> set[Value]:
        body, condition = op.blocks[0], [self.conditions[op]] if op in self.conditions else []
        blocks = set(body.all_blocks())
        nests = [(each.args, each.kwargs) for block in blocks for each in self._statements(block)]
        mentioned = self._reads([nests, [block.yields for block in blocks]])
        outside = {self._same.get(value, value) for value in mentioned if value.block not in blocks}
        targets = op.carried + condition
        top = after | outside | set(targets)
        if condition:
            end = self._assignment(targets, body.yields, top)
        else:  # Whether to go on is tested after the carried variables are assigned.
            end = self._assignment(targets, body.yields[:-1], top | set(self._variables(body.yields[-1:])))
            for value in self._variables(body.yields[-1:]):
                for target in targets:
                    self._clashes[value].add(target)
                    self._clashes[target].add(value)
        start = self._block(body, end)
        if op.target is FOR:
            self._define(body.params[:1], start | (top - set(targets)))
        header = set(self._variables(op.header)) if op.target is FOR else set()
        return self._assignment(targets, (*op.inits, *op.header[: len(condition)]), top | header)

    def _assign(self, reserved: set[str]) -> dict[Value, str]:
        taken = reserved | set(self._hints.values())
        names: dict[Value, str] = {}
        spellings: dict[str, list[str]] = {}
        numbers: dict[str, Iterator[int]] = {}
        for value, hint in self._hints.items():
            options = spellings.setdefault(hint, [] if hint in reserved or keyword.iskeyword(hint) else [hint])
            blocked = {names.get(other) for other in self._clashes[value]}
            may_share = value in self._sharing[hint]
            name = next((option for option in options if option not in blocked), None) if may_share else None
            if name is None:
                suffixes = numbers.setdefault(hint, itertools.count(1))
                name = next(new for n in suffixes if (new := f"{hint}_{n}") not in taken)
                taken.add(name)
                if may_share:
                    options.append(name)
            names[value] = name
        return names


def _is_assigned_once(value: Value, block: Block) -> bool:
    return value.op is not None and not value.op.blocks and value.block is block
