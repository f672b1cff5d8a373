"""Checkpointing: a long loop saves its state now and then, and the backward pass runs each stretch again.

`segment` cuts the outermost loops into about √n stretches before differentiation. `replay` then moves the taping of
each stretch into the backward pass, so only one stretch's tape exists at a time.
"""

from __future__ import annotations

import math
import operator
from collections import defaultdict
from typing import Any

import numpy as np

from ..analysis import effects
from ..analysis.aliases import Aliases
from ..ir import types
from ..ir.builder import Builder
from ..ir.nodes import ADD_TO, FOR, TURN, WHILE, Block, Function, Op, Value, free_values, is_list, is_mutable, ndim
from ..runtime import Checkpoint
from .taping import split


def segment(body: Block) -> list[Op]:
    """Wrap each outermost loop that can be replayed in a loop over stretches. Returns the stretches."""
    aliases, stretches = Aliases(body), []
    for block in [block for block in body.all_blocks() if not any(op.is_loop for op in block.enclosing())]:
        ops, block.ops = block.ops, []
        builder = Builder(block)
        for op in ops:
            builder.position = op.position
            if op.is_loop and obstacle(op, aliases) is None:
                stretches.append(op)
                _wrap(builder, op)
            else:
                builder.append(op)
    return stretches


def obstacle(loop: Op, aliases: Aliases) -> str | None:
    """Why a loop cannot be checkpointed, if it cannot."""
    if loop.target is FOR and type(loop.header[2]) is Value:
        return "its step is known only at run time"
    outside = [value for value in free_values(loop.blocks) if is_list(value) and aliases.changes_after(value, loop)]
    if any(op.target is not list.append and set(op.operands()).intersection(outside) for op in loop.blocks[0].walk()):
        return "it reads a list that changes"
    return None


def _wrap(builder: Builder, loop: Op) -> None:
    """The outer loop takes over the results of `loop`, which carries its variables through one stretch."""
    body, results, inits, header = loop.blocks[0], loop.results, loop.inits, loop.header
    outer = Op(loop.target, header, loop.kwargs, blocks=[Block(yields=[True])], position=loop.position)
    block = outer.blocks[0]
    if loop.target is FOR:
        start, stop, step = header
        passes = builder.pure(abs, builder.pure(operator.floordiv, builder.pure(operator.sub, stop, start), step))
        stride = builder.pure(operator.mul, builder.pure(operator.add, builder.pure(math.isqrt, passes), 1), step)
        if type(stride) is Value:
            stride.name = "stride"
        outer.args, first = (start, stop, stride), block.add_param(types.INT, "first")
    params = [outer.carry(result.type, init, result.name) for result, init in zip(results, inits)]
    with builder.inside(block):
        if loop.target is FOR:
            header = (
                first,
                builder.pure(min if step > 0 else max, builder.pure(operator.add, first, stride), stop),
                step,
            )
        else:  # The number of passes is unknown. Stretches that grow by one each come to the same square root.
            length = outer.carry(types.INT, 1, "length")
            block.yields[-2] = builder.pure(operator.add, length, 1)
            header, loop.target = (0, length, 1), FOR
            body.add_param(types.INT)
            body.params.insert(0, body.params.pop())
        loop.args, loop.results = (*header, *params), [Value(result.type, result.name) for result in results]
        for k, (old, new) in enumerate(zip(results, loop.results)):
            old.op, new.op, outer.results[k], block.yields[k] = outer, loop, old, new
        if body.yields[-1] is not True or outer.target is WHILE:
            loop.carry(types.join(types.BOOL, types.scalar(bool)), True, "going")  # type: ignore[arg-type]
            body.yields[-2], block.yields[-1] = body.yields[-1], loop.results[-1]
        builder.append(loop)
    builder.append(outer)


def replay(joint: Function, stretches: list[Op]) -> None:
    for stretch in stretches:
        loops = [op for op in joint.body.walk() if op.is_loop and op.blocks[0].mirror is stretch.blocks[0]]
        read = set(free_values(loops[0].blocks)) - {stretch.blocks[0].params[0]} if loops else set()
        if any(stretch in value.block.enclosing() for value in read):  # Else it has no tape to begin with.
            _Replay(joint.body, stretch, loops[0]).build()


class _Replay:
    def __init__(self, body: Block, stretch: Op, reversal: Op) -> None:
        self.aliases, self.stretch, self.reversal = Aliases(body), stretch, reversal
        self.turn = next(self.aliases.start[op] for op in body.ops if op.target is TURN)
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
        self._drop_effects(again)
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
            if changes or value.type == types.Opaque(np.random.Generator):
                groups[self.aliases.class_of(value) if changes else None].append(value)  # Generators may be one.
        for values in groups.values():
            checkpoint = Value(types.Opaque(Checkpoint), f"{values[0].name}_checkpoint".lstrip("_"))
            save = Op(Checkpoint, tuple(values), results=[checkpoint], position=stretch.position, block=stretch.block)
            save.has_effect = True  # It must stay where it is, as a generator changes unseen.
            stretch.block.ops.insert(stretch.block.ops.index(stretch), save)
            restore = self.builder.emit(Checkpoint.restore, (checkpoint,), results=[value.type for value in values])
            restore.layout, restore.has_effect = tuple(restore.results) if len(values) > 1 else None, True
            for value, twin in zip(values, restore.results):
                twin.name, twin.shares, twins[value] = value.name, restore, twin
        return twins

    def _drop_effects(self, again: Op) -> None:
        """What the stretch printed or appended to a list outside has been done once, and that is enough."""
        own = set(blocks := again.blocks[0].all_blocks())
        for block in blocks:
            block.ops = [op for op in block.ops if not _is_seen_outside(op, own)]

    def _move_shadow(self, old: Value, new: Value) -> None:
        """A shadow made inside the stretch is made anew by the replay, and must take over what the first has got."""
        d = self.builder.pure(np.ndarray.copy, old)
        self.builder.emit(operator.setitem, (old, ..., 0.0))
        self.builder.emit(ADD_TO, (new, ..., d))


def _is_seen_outside(op: Op, own: set[Block]) -> bool:
    target: Any = effects.written(op)
    return op.target is print or (is_list(target) and target.block not in own)
