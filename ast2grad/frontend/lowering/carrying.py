"""A loop in SSA: the variables that its body assigns are carried from pass to pass, in types that hold for all."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field

import gast

from ...errors import NotStatic
from ...ir import types
from ...ir.nodes import FOR, WHILE, Block, Op, Value, type_of
from ..merging import Unmergeable, is_portable, is_same, map_numbers, shapes_among, zip_merge
from ..scopes import last_reads
from ..values import RESULT, RETURNED, SKIP, STOP, UNSET, Choice, Maybe, Raised, Range, Term, Unusable, Widths
from . import joins
from .state import Lowering

_MOST_OPTIONS = 4


def loop(low: Lowering, site: gast.AST, over: Term, assigned: list[str], body: Callable[[Term], Term]) -> Op:
    """Lower a loop over a `Range`, or else one that starts if `over` is true.

    `body` takes the index, and returns whether to go on. It is lowered again whenever a type has had to be widened.
    """
    frame, position = low.frame, low.position
    before, assigned = low.variables | low.heap.cells, [*assigned, *low.heap.cells]
    widths = low.widths.setdefault((site, frame.path), Widths())
    while True:
        for name in assigned:
            if name in widths.kept and before.get(name, UNSET) is UNSET:
                before[name] = Maybe(low.placeholder(widths.kept[name]), False)
        attempt = _Attempt(low, _header(low, over), widths)
        op, frame.variables = attempt.op, {**before, SKIP: False, STOP: False}
        entries = {name: attempt.enter(name, before.get(name, UNSET)) for name in assigned}
        frame.variables.update(entries)
        with low.nested(op.blocks[0], is_loop=True) as block, low.heap.lent_by(frame):
            try:
                block.yields[-1] = body(block.params[0] if op.target is FOR else None)
            except Raised:
                raise NotStatic("a loop's body always raises") from None
        low.position = position
        if attempt.close(entries) and not _learn_kept(low, site, before, widths):
            break
    frame.variables = before | attempt.results(entries, before, frame.variables)
    low.heap.take_from(frame)
    return low.append(op)


def _header(low: Lowering, over: Term) -> Op:
    block = Block(yields=[True])
    if not isinstance(over, Range):
        return Op(WHILE, (over,), blocks=[block], position=low.position)
    block.add_param(types.INT)
    options = {"reverse": True} if over.reverse else {}
    return Op(FOR, (over.start, over.stop, over.step), options, blocks=[block], position=low.position)


def _learn_kept(low: Lowering, site: gast.AST, before: dict[str, Term], widths: Widths) -> bool:
    """A new variable that only some passes assign must be carried from the start, if it is read after the loop."""
    frame, count = low.frame, len(widths.kept)
    for name, last in frame.variables.items():
        if isinstance(last, Unusable) and last.kind and before.get(name, UNSET) is UNSET:
            if frame.node and last_reads(frame.node).get(name, 0) > site.end_lineno:
                widths.kept.setdefault(name, last.kind)
    return len(widths.kept) > count


@dataclass
class _Attempt:
    """One lowering of a loop's body. `slots` has the variable that each parameter is for, and which of its numbers."""

    low: Lowering
    op: Op
    widths: Widths
    slots: dict[Value, tuple[str, int]] = field(default_factory=dict)

    def enter(self, name: str, variable: Term) -> Term:
        """What a variable holds at the top of the body."""
        widths, count = self.widths, itertools.count()
        if variable is UNSET and joins.is_result(name):
            return UNSET
        if isinstance(variable, Unusable) or name in widths.unmergeable:
            return Unusable(f"{joins.hint(name)} changes its type in a loop, or is first assigned in an earlier pass")

        def carry(leaf: Term, hint: str = joins.hint(name)) -> Value:
            slot = name, next(count)
            param = self.op.carry(types.join(type_of(leaf), widths.types.get(slot)) or type_of(leaf), leaf, hint)
            self.slots[param] = slot
            return param

        value, is_set = joins.parts(variable)
        if name in widths.choices:
            shapes = widths.choices[name] = shapes_among([*widths.choices[name], value]) or []
            value = joins.as_choice(self.low, value, shapes) if shapes else value
        return joins.joined(map_numbers(carry, value), is_set is True or carry(is_set, f"has_{joins.hint(name)}"))

    def close(self, entries: dict[str, Term]) -> bool:
        """Feed each variable's last value back to the top. False if the types assumed there were too narrow."""
        low, body, widths = self.low, self.op.blocks[0], self.widths
        holds, places = True, {param: k for k, param in enumerate(self.op.carried)}

        def feed(param: Term, last: Term) -> Term:
            nonlocal holds
            if type(param) is not Value or param not in places:
                raise Unmergeable
            body.yields[places[param]] = last
            if (wider := types.join(param.type, type_of(last))) != param.type:
                widths.types[self.slots[param]], holds = wider, False
            return param

        for name, entry in entries.items():
            if isinstance(entry, Unusable):
                continue
            (first, was_set), (last, is_set) = joins.parts(entry), joins.parts(low.variables.get(name, UNSET))
            shapes = joins.shapes(low, first, last)
            if shapes and len(widths.choices.get(name, ())) < len(shapes) <= _MOST_OPTIONS:
                widths.types = {slot: kind for slot, kind in widths.types.items() if slot[0] != name}
                widths.choices[name], holds = shapes, False
                continue
            if shapes and isinstance(first, Choice):
                with low.inside(body):
                    last = joins.as_choice(low, last, shapes)
            try:
                zip_merge((first, was_set), (last, is_set), feed)
            except Unmergeable:
                widths.unmergeable.add(name)
                holds = False
        return holds

    def results(self, entries: dict[str, Term], before: dict[str, Term], ends: dict[str, Term]) -> dict[str, Term]:
        """What the variables that the loop assigns hold after it."""
        results, after = dict(zip(self.op.carried, self.op.results)), {}
        for name, entry in entries.items():
            if isinstance(entry, Unusable):
                after[name] = self._pass_out(name, before.get(name, UNSET), ends.get(name, UNSET))
            else:
                after[name] = joins.joined(*map_numbers(lambda leaf: results.get(leaf, leaf), joins.parts(entry)))
        for name in (RETURNED, RESULT):
            after[name] = self._pass_out(name, before.get(name, UNSET), ends.get(name, UNSET))
        return after | {STOP: self._pass_out(STOP, False, ends[STOP])}

    def _pass_out(self, name: str, first: Term, last: Term) -> Term:
        """The value after the loop of a variable that its body assigns, but never reads from an earlier pass."""
        low, op = self.low, self.op

        def carry(init: Term, end: Term, hint: str = joins.hint(name)) -> Value:
            kind = types.join(type_of(init), type_of(end))
            assert kind is not None
            op.carry(kind, init, hint)
            op.blocks[0].yields[len(op.results) - 1] = end
            return op.results[-1]

        if is_same(first, last):
            return first
        if isinstance(last, Unusable) or not is_portable(last):
            return last if isinstance(last, Unusable) else joins.mismatch(name)
        init, was_set = joins.parts(first)
        if init is UNSET:
            init = joins.blank(low, last)
        if shapes := joins.shapes(low, init, last):
            init = joins.as_choice(low, init, shapes)
            with low.inside(op.blocks[0]):
                last = joins.as_choice(low, last, shapes)
        try:
            value = zip_merge(init, last, carry)
        except Unmergeable:
            return joins.mismatch(name)
        if was_set is True or joins.is_result(name):
            return value
        return Maybe(value, carry(was_set, True, f"has_{joins.hint(name)}"))
