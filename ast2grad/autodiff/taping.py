"""Splitting a joint forward and backward pass into two functions.

Each forward value that the backward pass reads is recomputed if that is cheap, and saved otherwise: once if it is
defined at the top of the function, else on a stack of its own.
"""

from __future__ import annotations

import dataclasses
import math
import operator
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from ..analysis import effects
from ..analysis.aliases import Aliases
from ..analysis.shapes import Shapes
from ..ir import inference
from ..ir.nodes import (
    DIM,
    FOR,
    IF,
    LIST,
    TURN,
    Block,
    Function,
    Op,
    Value,
    is_list,
    is_mutable,
    is_numeric,
    ndim,
    values_in,
)
from ..ir.types import ListOf
from ..rules.registry import Aliasing
from ..support import trees

_ARITHMETIC = (operator.add, operator.sub, operator.mul, operator.neg, operator.not_, operator.floordiv, operator.mod)
_CHEAP = (*_ARITHMETIC, *effects.COMPARISONS, min, max, DIM)
_NOUNS: dict[Any, str] = {DIM: "length", operator.getitem: "item", operator.add: "total", operator.sub: "difference"}
_NOUNS |= {operator.mul: "product", operator.matmul: "product", operator.truediv: "ratio", operator.pow: "power"}
_MOST_STEPS = 2  # About what a push and a pop cost.


def split(joint: Function, volatile: Sequence[Value] = ()) -> tuple[Function, Function]:
    """The forward function, which yields `(result, saved)`, and the backward one.

    The `volatile` arrays may be written to in ways that do not show here, so nothing is recomputed from them.
    """
    return _Splitter(joint, volatile).split()


def drop_unread(forward: Function, backward: Function) -> None:
    """Stop saving what the backward function, once optimised, no longer reads."""
    params, uses = backward.body.params, Aliases(backward.body).uses
    *results, saved = forward.body.yields[0]
    kept = [k for k in range(len(saved)) if uses[params[k]]]
    forward.body.yields = [(*results, tuple(saved[k] for k in kept))]
    backward.body.params, backward.saved = [*(params[k] for k in kept), *params[len(saved) :]], len(kept)


def joined(forward: Function, backward: Function) -> Function:
    """It takes the parameters and then the cotangents, and gives the result and the gradients."""
    body, rest = forward.body.clone({}), backward.body.clone({})
    result, saved = body.yields[0]
    rest.substitute(dict(zip(rest.params, saved)))
    for cotangent in rest.params[len(saved) :]:
        cotangent.owner = body
        body.params.append(cotangent)
    body.set_ops(body.ops + rest.ops)
    body.yields = [(result, *rest.yields)]
    return Function(f"{forward.name.removesuffix('_forward')}_gradient", body)


class _Splitter:
    def __init__(self, joint: Function, volatile: Sequence[Value]) -> None:
        self.name, self.top = joint.name, joint.body
        self.aliases, self.shapes = Aliases(self.top), Shapes(self.top)
        place = next(k for k, op in enumerate(self.top.ops) if op.target is TURN)
        self.turn = self.top.ops[place]
        self.backward = Block(yields=self.top.yields, mirror=self.top, equal_lengths=self.top.equal_lengths)
        self.backward.set_ops(self.top.ops[place + 1 :])
        self.top.ops, self.top.yields, self.top.mirror = self.top.ops[:place], [], None
        self.forward_blocks = set(self.top.all_blocks())
        self.volatile = set(map(self.aliases.class_of, volatile))
        self.mirrors = {block.mirror: block for block in self.backward.all_blocks() if block.mirror}
        self.needed: dict[Value, None] = {}
        self.local: dict[Value, Value] = {}  # What stands for each forward value in the backward function.
        self.prologues: dict[Block, list[Op]] = defaultdict(list)
        self.additions: dict[Op | Block, list[Op]] = defaultdict(list)
        self.moved: set[Op] = set()
        self.readers: dict[Value, set[Block]] = defaultdict(set)  # The backward blocks that read a forward value.
        self.stacks: list[Op] = []
        self.saved: list[Value] = []

    def split(self) -> tuple[Function, Function]:
        blocks = self.backward.all_blocks()
        dims = [op for op in self.backward.walk() if op.target is DIM and self._is_forward(op.args[0])]
        for block in blocks:
            used = [v for op in block.ops if op.target is not DIM for v in op.operands()] + values_in(block.yields)
            self.needed.update(dict.fromkeys(filter(self._is_forward, used)))
        for op in dims:
            self._take_dim_forward(op)
        self._find_readers(blocks)
        self.local.update({result: result.twin() for result in self.turn.results})
        for value in list(self.needed):
            self._fetch(value)
        for result in self.turn.results:
            self.local[result].owner = self.backward
            self.backward.params.append(self.local[result])
        self.backward.substitute(dict(self.local))
        for block in blocks:
            block.set_ops(self.prologues[block] + block.ops)
            block.mirror = None
        for block in self.forward_blocks:
            block.set_ops(self.stacks * (block is self.top) + self._with_additions(self.additions[block] + block.ops))
        self.top.yields = [(*self.turn.args, tuple(self.saved))]
        backward = Function(f"{self.name}_backward", self.backward, len(self.saved), is_backward=True)
        return Function(f"{self.name}_forward", self.top), backward

    def _with_additions(self, ops: list[Op]) -> list[Op]:
        return [each for op in ops for each in (op, *self._with_additions(self.additions.get(op, [])))]

    def _is_forward(self, value: Value) -> bool:
        return value.op is not self.turn and value.block in self.forward_blocks

    def _take_dim_forward(self, op: Op) -> None:
        """An array is not saved for the sake of its shape alone."""
        array = op.args[0]
        is_at_hand = array in self.needed or array.block is self.top or self._is_recomputed(array)
        if is_at_hand and self.aliases.class_of(array) not in self.volatile:
            self.needed[array] = None
            return
        op.block.ops.remove(op)
        op.block = array.block
        self.additions[array.op or array.block].append(op)
        self.needed[op.result] = None
        self.moved.add(op)

    def _find_readers(self, blocks: list[Block]) -> None:
        for block in blocks:
            for value in [v for op in block.ops for v in op.operands()] + values_in(block.yields):
                self.readers[value].add(block)
        pending = list(self.needed)
        for value in pending:
            if value.op and value.block is not self.top and self._is_forward(value) and self._is_recomputed(value):
                for operand in value.op.operands():
                    if operand not in self.readers:
                        pending.append(operand)
                    self.readers[operand].add(self.mirrors[value.block])

    def _saving_block(self, value: Value) -> Block:
        """A value that only one arm of an `if` reads on the way back is saved only when that arm is taken."""
        block = value.block
        if self.aliases.is_written(value) or value.op in self.moved:
            return block
        paths = [[each, *(op.block for op in each.enclosing())][::-1] for each in self.readers[value]]
        shared = [first for first, *others in zip(*paths) if all(other is first for other in others)]
        for arm in shared[shared.index(self.mirrors[block]) + 1 :]:
            branch = arm.mirror.parent if arm.mirror in self.forward_blocks else None
            if not branch or branch.target is not IF or branch.block is not block:
                break
            if value.op and self.aliases.start[branch] <= self.aliases.end[value.op]:
                break
            block = arm.mirror
        return block

    def _is_recomputed(self, value: Value) -> bool:
        """Whether a value can be had in a step or two from others that the backward pass has anyway."""
        pending, steps = [value], 0.0
        for each in pending:
            steps += self._own_steps(each)
            if steps > _MOST_STEPS:
                return False
            operands = each.op.operands() if each.op else []
            pending += [v for v in operands if v.block is value.block and v not in self.needed]
        return True

    def _own_steps(self, value: Value) -> float:
        op, loop = value.op, value.block.parent
        if op is None:
            return 0 if loop and loop.target is FOR and value is value.block.params[0] else math.inf
        if op.blocks or len(op.results) != 1 or any(self.aliases.class_of(v) in self.volatile for v in op.operands()):
            return math.inf
        if op in self.moved or any(is_list(v) or self.aliases.changes_after(v, op) for v in effects.read(op)):
            return math.inf
        if effects.aliasing(op) is Aliasing.VIEW or (op.target in _CHEAP and inference.is_index(value)):
            return 0.125  # Next to nothing, but not so little that a long chain is followed.
        return 0.875 if not is_mutable(value) and op.target in (*_CHEAP, operator.getitem) else math.inf

    def _fetch(self, value: Value) -> Value:
        if not self._is_forward(value):  # From around a stretch that is being replayed.
            return value
        if value not in self.local:
            twin = self.local[value] = self._provide(value)
            if ndim(value) and self.aliases.is_written(value):  # Shadows made in the forward pass may share memory.
                twin.shares = self.aliases.class_of(value)
        return self.local[value]

    def _provide(self, value: Value) -> Value:
        if value.block is self.top:
            self.saved.append(value)
            value.name = value.name or _described(value)
            return self.backward.add_param(value.type, value.name, self.shapes.portable(value))
        mirror, twin = self.mirrors[value.block], Value(value.type, value.name)
        if not self._is_recomputed(value):
            shares_items = self.aliases.changes_after(value, value.block)
            kind = ListOf(value.type, is_tape=True, is_mirrored=True, shares_items=shares_items)
            # An array that is filled in after it is made is saved once it is complete.
            is_filled_in = self.aliases.is_written(value) and not kind.shares_items and value.block.ops
            stack = Op(LIST, (), results=[Value(kind, f"{value.name or _described(value)}_stack")], block=self.top)
            self.stacks.append(stack)
            block = self._saving_block(value)
            place = (value.block.ops[-1] if is_filled_in else value.op or block) if block is value.block else block
            self.additions[place].append(
                Op(list.append, (stack.result, value), position=value.op.position if value.op else None)
            )
            twin.name, twin.known = twin.name or _described(value), self.shapes.portable(value)
            self.prologues[self.mirrors[block]].append(Op(list.pop, (self._fetch(stack.result),), results=[twin]))
        elif value.op is None:
            return mirror.params[0]
        else:
            args, kwargs = trees.map_leaves(
                lambda x: self._fetch(x) if type(x) is Value else x, (value.op.args, value.op.kwargs)
            )
            self.prologues[mirror].append(
                dataclasses.replace(value.op, args=args, kwargs=kwargs, results=[twin], is_users=False, position=None)
            )
        return twin


def _described(value: Value) -> str:
    """A name for a value that the user gave none."""
    op: Any = value.op
    if is_numeric(value) and not is_mutable(value) and value.type.is_always("b"):
        return "taken"
    if op is None or op.blocks:
        return "value"
    what = _NOUNS.get(op.target) or getattr(op.target, "__name__", "value")
    named = [operand.name for operand in op.operands() if operand.name.isalnum()]
    return "_".join([*named[:1], what.strip("_")])
