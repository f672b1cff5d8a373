"""What a pattern depends on besides shapes: subscripts, loop counts and the branches that it does not cover."""

from __future__ import annotations

import hashlib
import operator
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np

from ...analysis import effects
from ...analysis.activity import Activity, number_type, reached
from ...analysis.aliases import Aliases
from ...analysis.structure import deciding_shapes, options_of, read_operands
from ...ir import types
from ...ir.builder import Builder
from ...ir.nodes import IF, Callee, Function, Op, Value, is_numeric, ndim, type_of, values_in
from ...optimize import optimize


class Dependence:
    """Which values' contents depend on which, by data or by control. It takes shapes as given."""

    def __init__(self, aliases: Aliases, activity: Activity, variables: Sequence[Value]) -> None:
        self.aliases, self.activity, self._node = aliases, activity, aliases.node_of
        self._onward: dict[Value, list[Value]] = defaultdict(list)
        self._back: dict[Value, list[Value]] = defaultdict(list)
        for op in aliases.start:
            for sources, targets in self._flows(op):
                for source in map(self._node, sources):
                    for target in map(self._node, targets):
                        self._onward[source].append(target)
                        self._back[target].append(source)
        self._varied = reached(map(self._node, variables), self._onward)

    def _flows(self, op: Op) -> Iterator[tuple[list[Value], list[Value]]]:
        for own, sources in op.merges():
            yield [*own, *values_in(sources), *op.controls()], own
        if op.blocks:
            yield values_in(op.header), op.blocks[0].params
        elif (target := effects.written(op)) is not None:
            yield op.operands() + _controls_around(op), [target, *op.results]
        else:
            yield read_operands(op), op.results
        if op.has_effect and op.operands():  # A draw, which moves its generator on.
            yield op.operands() + _controls_around(op), op.operands()[:1]

    def is_varied(self, nest: object) -> bool:
        """Whether it may be otherwise at another point."""
        return any(self._node(value) in self._varied for value in values_in(nest))

    def is_choice(self, op: Op) -> bool:
        """Whether it is a branch, or a write of one number under a mask, of which a pattern covers every outcome."""
        if op.target is IF:
            return self.is_varied(op.header)
        is_masked = op.target is operator.setitem and is_numeric(op.args[1]) and type_of(op.args[1]).is_always("b")
        return is_masked and bool(ndim(op.args[0])) and not ndim(op.args[2]) and self.is_varied(op.args[1])

    def deciding(self, op: Op, uncovered: Collection[Op]) -> tuple[list[Value], list[Value]]:
        """The values of which the contents matter, and those of which the shapes do."""
        if self.is_choice(op) and op not in uncovered:
            return [], []
        if op.blocks:
            return op.controls(), []
        shaped = op.results if deciding_shapes(op) else []
        is_active = any(value in self.activity for value in (*op.results, effects.written(op)))
        if not is_active or type(op.target) is Callee or op.has_effect:
            return [], shaped
        return [value for value in options_of(op) if number_type(value)], []

    def inputs(self, uncovered: Collection[Op]) -> list[int]:
        """The places of those whose contents matter."""
        starts = []
        for op in self.aliases.start:
            contents, shaped = self.deciding(op, uncovered)
            starts += contents + (deciding_shapes(op) if shaped else [])
        found = reached(map(self._node, starts), self._back)
        return [k for k, param in enumerate(self.aliases.body.params) if self._node(param) in found]

    def tracing(self, function: Function, uncovered: Collection[Op], loose: Sequence[int]) -> Function:
        """A copy that takes a digest as well, and feeds that all that matters and depends on the inputs at `loose`."""
        unsteady = reached([self._node(function.body.params[k]) for k in loose], self._onward)
        twins: dict[Value, Value] = {}
        body = function.body.clone(twins)
        digest, builder = body.add_param(types.Opaque(hashlib.blake2b), "digest"), Builder(body)
        originals = dict(zip(body.walk(), function.body.walk()))

        def changing(values: list[Value]) -> list[Value]:
            return [x for x in values if self._node(x) in unsteady]

        # What an arm feeds says nothing unless it is also known when that arm ran.
        feeding = [op for op in self.aliases.start if any(map(changing, self.deciding(op, uncovered)))]
        watched = {outer for op in feeding for outer in op.block.enclosing() if outer.target is IF}

        def feed(op: Op, values: list[Value], are_shapes: bool = False) -> None:
            own = [builder.shape(twins[x]) if are_shapes else twins[x] for x in values]
            if own:
                builder.emit(note, (digest, self.aliases.start[op], *own)).has_effect = True

        for block in body.all_blocks():
            ops, block.ops = block.ops, []
            with builder.inside(block):
                for op in ops:
                    old = originals[op]
                    contents, shaped = self.deciding(old, uncovered)
                    header = values_in(old.header) if op.blocks and (contents or old in watched) else []
                    feed(old, header if old in watched else changing(header if op.blocks else contents))
                    builder.append(op).is_users = False
                    feed(old, changing(shaped), are_shapes=True)
                if block.parent and block.parent.is_loop:
                    loop = originals[block.parent]
                    feed(loop, changing(values_in(loop.blocks[0].yields[-1])))
        body.yields = [None]
        optimize(traced := replace(function, name=f"{function.name}_structure", body=body))
        return traced


def _controls_around(op: Op) -> list[Value]:
    return [value for outer in op.block.enclosing() for value in outer.controls()]


def note(digest: hashlib.blake2b, place: int, *values: object) -> None:
    for array in map(np.asarray, (place, *values)):
        digest.update(repr(array.shape).encode() + array.tobytes())
