"""Checkpointing: a long loop saves its state now and then, and the backward pass runs each stretch again.

`segment` cuts the outermost loops into stretches before differentiation. `replay` then moves the taping of each
stretch into the backward pass, so only one stretch's tape exists at a time.

A checkpoint must save more than it costs. So a loop counts the bytes that it would tape, and a stretch ends when they
reach a multiple of the size of the loop's state. The multiple grows by one each time, which comes to about the square
root of the passes. A long first stretch is taped as usual, so a loop that tapes little makes no checkpoint at all.
"""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..analysis import effects
from ..analysis.aliases import Aliases
from ..frontend.logs import FromLine
from ..ir import types
from ..ir.builder import Builder
from ..ir.nodes import (
    ADD_TO,
    FOR,
    TURN,
    WHILE,
    Block,
    Callee,
    Function,
    Op,
    Value,
    free_values,
    is_generator,
    is_list,
    is_mutable,
    made_by,
    ndim,
    type_of,
    values_in,
)
from ..rules.registry import Aliasing
from ..runtime import Checkpoint
from . import sizes
from .taping import split

FIRST_MULTIPLE = 24  # A replay takes two more states, and must add less than a tenth to the first stretch's tape.
COLLECTIVES: set[Any] = set()  # The functions that several processes call together.


class Stretch(NamedTuple):
    """`meter` stands for the bytes that one pass of `loop` tapes, which are known only after differentiation."""

    loop: Op
    meter: Op
    is_replayed: bool


def segment(body: Block, skips_ensembles: bool = False) -> list[Stretch]:
    """Cut each outermost loop that can be replayed into a first stretch and a loop over the others.

    If it `skips_ensembles`, the loops inside one are cut instead. That is for a kernel that undoes each pass at once.
    """
    aliases, stretches = Aliases(body), []
    skipped = set(ensembles(body, aliases) if skips_ensembles else ())
    blocks = [block for block in body.all_blocks() if skipped.issuperset(op for op in block.enclosing() if op.is_loop)]
    outermost = [op for block in blocks for op in block.ops if op.is_loop and op not in skipped]
    loops = [op for op in outermost if obstacle(op, aliases) is None]
    states = {loop: _state(loop, aliases) + _shadowed(loop, aliases) for loop in loops}
    for block in blocks:
        ops, block.ops = block.ops, []
        builder = Builder(block)
        for op in ops:
            builder.position = op.position
            if op in states:
                stretches += _cut(builder, op, states[op])
            else:
                builder.append(op)
    return stretches


def ensembles(body: Block, aliases: Aliases) -> list[Op]:
    """The loops with no array in their state, whose passes each run a loop that has one, as over a survey's shots."""
    has_state = {op: any(map(ndim, op.inits)) or bool(_state(op, aliases)) for op in body.walk() if op.is_loop}
    stateless = [loop for loop in has_state if not any(map(has_state.get, (loop, *loop.block.enclosing())))]
    return [loop for loop in stateless if any(map(has_state.get, loop.blocks[0].walk()))]


def obstacle(loop: Op, aliases: Aliases) -> str | None:
    """Why a loop cannot be checkpointed, if it cannot."""
    outside = [value for value in free_values(loop.blocks) if is_list(value) and aliases.changes_after(value, loop)]
    if any(op.target is not list.append and set(op.operands()).intersection(outside) for op in loop.blocks[0].walk()):
        return "it reads a list that changes"
    if any(op.has_effect and op.args == (None,) and is_generator(op.outcome) for op in loop.blocks[0].walk()):
        return "it makes a random generator without a seed"
    acting = [op for op in loop.blocks[0].walk() if op.has_effect]
    if any(getattr(op.target, "__module__", None) == "time" and not _is_only_shown(op, aliases) for op in acting):
        return "it depends on the clock"
    if any(type(op.target) is Callee for op in acting):
        return "it calls a recursive function that prints, logs or draws"
    if _is_its_own_history(loop, aliases):
        return "it reads back a history that it fills, which is about as large as its tape"
    return None


def _shows(op: Op) -> bool:
    return op.target is print or isinstance(op.target, FromLine)


def _is_only_shown(source: Op, aliases: Aliases) -> bool:
    """Whether nothing comes of an operation's results but text that is printed or logged."""
    uses = [use for result in source.results for use in aliases.uses[result]]
    for use in uses:
        if not isinstance(use, Op) or use.blocks or (effects.has_effect(use) and not _shows(use)):
            return False
        uses += [each for result in use.results for each in aliases.uses[result] if each not in uses]
    return True


def _is_its_own_history(loop: Op, aliases: Aliases) -> bool:
    """Whether each pass moves on to a new row of an array in the state, and any inner loop just fills that row."""
    body, state = loop.blocks[0], set(map(aliases.class_of, _state(loop, aliases)))
    counters = body.params[:1] if loop.target is FOR else []
    counters += [
        param for param, last in zip(loop.carried, body.yields) if last is not param and _offset_from(last) is param
    ]
    moving: dict[Value, list[bool]] = defaultdict(list)
    for op in body.walk():
        if (target := effects.written(op)) and aliases.class_of(target) in state:
            moving[aliases.class_of(target)].append(any(_offset_from(x) in counters for x in _subscripts(op)))
    histories = {group for group, writes in moving.items() if all(writes)}

    def fills_one(each: Op) -> bool:
        return any((v := effects.written(op)) and aliases.class_of(v) in histories for op in each.blocks[0].walk())

    return all(fills_one(op) for op in (loop, *body.walk()) if op.is_loop)


def _subscripts(write: Op) -> list[Value]:
    """The values that say where a write goes, also through views."""
    found, view = values_in(write.args[1]), write.args[0]
    while effects.is_slice(view):
        found, view = found + values_in(view.op.args[1]), view.op.args[0]
    return found


def _offset_from(operand: object) -> object:
    """`t`, for `t + 1` or `t - 1`."""
    while (op := made_by(operand, operator.add, operator.sub)) and len(op.operands()) == 1:
        operand = op.operands()[0]
    return operand


def _only_written(loop: Op, aliases: Aliases) -> set[Value]:
    """The classes of the arrays that a loop fills and never reads, such as a history. A replay does without them."""
    ops = list(loop.blocks[0].walk())
    read = [v for op in ops for v in (values_in(op.args[1:]) if effects.written(op) else effects.read(op))]
    outside = [value for value in free_values(loop.blocks) if ndim(value) and not aliases.is_merged(value)]
    return set(map(aliases.class_of, filter(aliases.is_written, outside))) - set(map(aliases.class_of, read))


def _state(loop: Op, aliases: Aliases) -> list[Value]:
    """The arrays from outside a loop that a checkpoint copies, less those that are part of another."""
    unread = _only_written(loop, aliases)
    changing = [value for value in free_values(loop.blocks) if ndim(value) and aliases.changes_after(value, loop)]
    return [v for v in changing if aliases.class_of(v) not in unread and effects.base_of(v) not in changing]


def _shadowed(loop: Op, aliases: Aliases) -> list[Value]:
    """A carried array that is written to has its shadow carried beside it, which a checkpoint copies too."""
    return [init for init, param in zip(loop.inits, loop.carried) if ndim(param) and aliases.is_written(param)]


def _is_in_step(loop: Op) -> bool:
    """Whether other processes must end their stretches at the same passes, whatever the sizes of their arrays."""
    return any(op.target in COLLECTIVES for op in loop.blocks[0].walk())


def _cut(builder: Builder, loop: Op, state: list[Value]) -> list[Stretch]:
    header = _forwards(builder, loop) if loop.target is FOR else loop.header
    first = _stretch(builder, loop, header, loop.inits, state, FIRST_MULTIPLE, is_replayed=False)
    *carried, has_more = _outcome(first.loop)
    outer = Op(WHILE, (has_more,), blocks=[Block(yields=[True])], position=loop.position)
    params = [outer.carry(value.type, value, value.name) for value in carried]
    multiple = outer.carry(types.INT, FIRST_MULTIPLE // 8 + 1, "multiple")
    with builder.inside(outer.blocks[0]) as block:
        header = (params.pop(), *header[1:]) if loop.target is FOR else (True,)
        later = _stretch(builder, loop, header, params, state, multiple, is_replayed=True)
        *carried, has_more = _outcome(later.loop)
        block.yields = [*carried, builder.pure(operator.add, multiple, 1), has_more]
    for k, result in enumerate(loop.results):
        result.op, outer.results[k] = outer, result
    builder.append(outer)
    return [first, later]


def _forwards(builder: Builder, loop: Op) -> tuple[Any, ...]:
    """The range of a `for`, in the order of its passes."""
    start, stop, step = loop.header
    if not loop.kwargs:
        return start, stop, step
    minus_count = builder.pure(min, builder.pure(operator.floordiv, builder.pure(operator.sub, start, stop), step), 0)
    before = builder.pure(operator.sub, start, step)
    last = builder.pure(operator.sub, before, builder.pure(operator.mul, minus_count, step))
    return last, before, builder.pure(operator.neg, step)


def _stretch(
    builder: Builder,
    loop: Op,
    header: Sequence[object],
    inits: Sequence[Any],
    state: list[Value],
    multiple: Value | int,
    is_replayed: bool,
) -> Stretch:
    """A copy of `loop` that also stops when its tape is full."""
    size = 1 if _is_in_step(loop) else sizes.total(builder, [*filter(ndim, inits), *state], sizes.OVERHEAD)
    room = builder.pure(operator.mul, multiple, size)
    copy = Block(ops=[loop]).clone({}).ops[0]
    copy.args, copy.kwargs = (*header, *inits), {}
    body = copy.blocks[0]
    with builder.inside(body):
        if copy.target is FOR:
            following = builder.pure(operator.add, body.params[0], header[2])
            kind = types.join(following.type, type_of(header[0]))
            assert kind is not None
            copy.carry(kind, header[0], "first")
            body.yields[-2] = following
        meter = builder.emit(sizes.metered, (), results=[types.INT])
        meter.has_effect = True
        left = builder.pure(operator.sub, copy.carry(types.INT, room, "room"), meter.result)
        body.yields[-2] = left
        has_more, has_room = builder.pure(operator.le, left, 0), builder.pure(operator.gt, left, 0)
        if body.yields[-1] is not True:
            goes_on = builder.pure(bool, body.yields[-1])
            has_more, has_room = (builder.pure(operator.and_, goes_on, test) for test in (has_more, has_room))
        copy.carry(types.BOOL, False, "has_more")
        body.yields[-2:] = has_more, has_room
    return Stretch(builder.append(copy), meter, is_replayed)


def _outcome(stretch: Op) -> list[Value]:
    """The user's variables, the index at which a `for` goes on, and whether the loop does."""
    *carried, _, has_more = stretch.results
    return [*carried, has_more]


def replay(joint: Function, stretches: list[Stretch]) -> None:
    for loop, meter, is_replayed in stretches:
        reversal = next((op for op in joint.body.walk() if op.is_loop and op.blocks[0].mirror is loop.blocks[0]), None)
        taped = sizes.taped(loop, reversal) if reversal else set()
        _set_meter(loop, meter, taped)
        if reversal and taped and is_replayed:  # With no tape, the first stretch never ends.
            _Replay(joint.body, loop, reversal).build()


def _set_meter(loop: Op, meter: Op, taped: set[Value]) -> None:
    body = loop.blocks[0]
    place = body.ops.index(meter)
    body.ops, rest = body.ops[:place], body.ops[place + 1 :]
    count = 1 if _is_in_step(loop) else sizes.metered(body, taped)
    body.ops += rest
    body.substitute({meter.result: count})


def _is_view(value: Value) -> bool:
    return value.op is not None and effects.aliasing(value.op) is Aliasing.VIEW


def _whole(view: Value) -> Value:
    while view.op and _is_view(view):
        view = view.op.args[0]
    return view


class _Replay:
    def __init__(self, body: Block, stretch: Op, reversal: Op) -> None:
        self.aliases, self.stretch, self.reversal = Aliases(body), stretch, reversal
        self.turn = next(self.aliases.start[op] for op in body.ops if op.target is TURN)
        self.unread = _only_written(stretch, self.aliases)
        self.builder = Builder(Block(equal_lengths=body.equal_lengths))
        self.builder.position = stretch.position

    def _is_written_forward(self, value: Value) -> bool:
        return any(
            self.aliases.start[op] < self.turn for op in self.aliases.writes.get(self.aliases.class_of(value), ())
        )

    def build(self) -> None:
        stretch, reversal, block = self.stretch, self.reversal, self.builder.block
        twins = self._restored()
        again = self.builder.append(Block(ops=[stretch]).clone(twins).ops[0])
        self._drop_effects(again, {new: old for old, new in twins.items()})
        for old, new in zip(stretch.results, again.results):
            if ndim(old) and self.aliases.is_written(old) and not self._is_written_forward(old):
                self._move_shadow(old, new)
        self.builder.emit(TURN, ())
        home, place = reversal.block, reversal.block.ops.index(reversal)
        self.builder.append(reversal)
        mirrors = dict(zip(stretch.blocks[0].all_blocks(), again.blocks[0].all_blocks()))
        inside = {old: new for old, new in twins.items() if old.block in mirrors}
        reversal.blocks[0].substitute(inside)
        for each in reversal.blocks[0].all_blocks():
            each.mirror = each.mirror and mirrors[each.mirror]

        changing = [value for value in free_values([block]) if is_mutable(value) and self.aliases.is_written(value)]
        forward, backward = split(Function("stretch", block), changing)
        backward.body.substitute(dict(zip(backward.body.params, forward.body.yields[0][-1])))
        home.set_ops([*home.ops[:place], *forward.body.ops, *backward.body.ops, *home.ops[place + 1 :]])

    def _restored(self) -> dict[Value, Value]:
        """Save what the stretch reads that will change, and return what stands for each when it runs again."""
        stretch, groups, twins = self.stretch, defaultdict(list), {}
        for value in dict.fromkeys([*stretch.operands(), *free_values(stretch.blocks)]):
            changes = ndim(value) and self._is_written_forward(value) and self.aliases.changes_after(value, stretch)
            changes = changes and self.aliases.class_of(value) not in self.unread
            if changes or is_generator(value):
                groups[self.aliases.class_of(value) if changes else None].append(value)  # Generators may be one.
        for members in groups.values():
            views = [value for value in members if len(members) > 1 and _is_view(value)]
            values = list(dict.fromkeys(_whole(value) if value in views else value for value in members))
            checkpoint = Value(types.Opaque(Checkpoint), f"{values[0].name}_checkpoint".lstrip("_"))
            save = Op(Checkpoint, tuple(values), results=[checkpoint], position=stretch.position, block=stretch.block)
            save.has_effect = True  # It must stay where it is, as a generator changes unseen.
            stretch.block.ops.insert(stretch.block.ops.index(stretch), save)
            restore = self.builder.emit(Checkpoint.restore, (checkpoint,), results=[value.type for value in values])
            restore.layout, restore.has_effect = tuple(restore.results) if len(values) > 1 else None, True
            for value, twin in zip(values, restore.results):
                twin.name, twin.shares, twins[value] = value.name, restore, twin
            for view in views:
                self._view_again(view, twins)
        return twins

    def _view_again(self, view: Value, twins: dict[Value, Value]) -> None:
        """Views of one array are taken anew from its copy, so that the compiler knows how they overlap."""
        if view not in twins and view.op:
            self._view_again(view.op.args[0], twins)
            self.builder.append(Block(ops=[view.op]).clone(twins).ops[0]).is_users = False

    def _drop_effects(self, again: Op, originals: dict[Value, Value]) -> None:
        """What the stretch showed, or put in a list or a history outside, has been done once, and that is enough."""
        own = set(blocks := again.blocks[0].all_blocks())

        def is_seen_outside(op: Op) -> bool:
            if (target := effects.written(op)) is None:
                return _shows(op)
            if is_list(target):
                return target.block not in own
            return self.aliases.class_of(originals.get(target, target)) in self.unread

        for block in blocks:
            block.ops = [op for op in block.ops if not is_seen_outside(op)]

    def _move_shadow(self, old: Value, new: Value) -> None:
        """A shadow made inside the stretch is made anew by the replay, and must take over what the first has got."""
        d = self.builder.pure(np.ndarray.copy, old)
        self.builder.emit(operator.setitem, (old, ..., 0.0))
        self.builder.emit(ADD_TO, (new, ..., d))
