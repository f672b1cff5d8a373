"""Where each value's adjoint lives while the backward pass is being written.

A number's adjoint is an SSA value. So is an array's, until something must be added into a part of it; from then on it
is a buffer that the backward pass owns, called its shadow. A view's shadow is the same view of its base's shadow.
Where the path taken decides which buffer a written array is, the shadows are made in the forward pass and merged
alongside. The backward pass leaves those zero again, so that it can be repeated.
"""

from __future__ import annotations

import contextlib
import operator
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..analysis import effects, views
from ..analysis.activity import Activity
from ..analysis.aliases import Aliases
from ..errors import NotStatic
from ..ir import types
from ..ir.builder import Builder
from ..ir.nodes import ADD_TO, Block, Op, Value, is_list, is_mutable, made_by, ndim
from ..support import trees
from .inlining import converted, derived_name, zeros_like


class Adjoints:
    def __init__(self, builder: Builder, aliases: Aliases, activity: Activity) -> None:
        self.builder, self.aliases, self.activity = builder, aliases, activity
        self.current: dict[Value, Any] = {}  # Absent means zero.
        self.owned: set[Value] = set()
        self._forward_shadows: dict[Value, Value] = {}
        self._added: dict[tuple[Op | Block, bool], list[Op]] = defaultdict(list)
        results = [result for op in aliases.start for result in op.results if result in activity]
        self._windows = {value for value in results if views.shares_derivative(aliases, value)}
        self._row_major = {self.root(value) for value in self._windows if made_by(value, *views.RESHAPES)}

    # Additions to the forward pass

    @contextlib.contextmanager
    def forward(self, place: Op | Block, after: bool) -> Iterator[Builder]:
        """A builder for forward code just before or after an operation, or at the start or end of a block."""
        builder = Builder(Block())
        builder.position = self.builder.position
        yield builder
        for op in builder.block.ops:
            op.block = place.block if isinstance(place, Op) else place
        self._added[place, after] += builder.block.ops

    def finish_forward(self, body: Block) -> None:
        added = self._added
        for block in body.all_blocks():
            middle = [each for op in block.ops for each in (*added[op, False], op, *added[op, True])]
            block.set_ops(added[block, False] + middle + added[block, True])

    def snapshot(self, nest: object, op: Op, after: bool = False) -> Any:
        """`nest` as `op` saw it. An array is copied if it may change; the copy is dropped if nothing reads it."""

        def kept(leaf: Any) -> object:
            if not is_mutable(leaf) or not self.aliases.changes_after(leaf, op):
                return leaf
            if is_list(leaf):
                raise NotStatic("a list is changed after a library function has read it", op.position)
            turned = made_by(leaf, np.transpose)  # Copying in the order of memory is quicker, and may be shared.
            whole = kept(turned.args[0]) if turned else None
            with self.forward(op, after) as builder:
                if turned:
                    copy = builder.pure(np.transpose, whole, *turned.args[1:], **turned.kwargs)
                else:
                    copy = builder.pure(np.ndarray.copy, leaf)
            copy.name = leaf.name and f"{leaf.name}_then"
            return copy

        return trees.map_leaves(kept, nest)

    # Kinds of array

    def is_window(self, value: Value) -> bool:
        return value in self._windows

    def root(self, value: Value) -> Value:
        while value.op and value in self._windows:
            value = value.op.args[0]
        return value

    def is_anchored(self, value: Value) -> bool:
        """Whether the shadow is made in the forward pass."""
        root = self.root(value)
        is_stand_alone = effects.base_of(root) is not None and not self.aliases.escapes(root)
        return bool(ndim(value)) and self.aliases.is_merged(root) and not is_stand_alone

    def is_zero(self, value: Value) -> bool:
        return self.root(value) not in self.current and not self.is_anchored(value)

    # Reading and adding

    def shadow(self, value: Value) -> Value:
        """The adjoint of an array, as memory that may be written to."""
        if value.op and value in self._windows:
            return self._same_view(self.builder, value, self.shadow(value.op.args[0]))
        if self.is_anchored(value):
            return self._forward_shadow(value)
        if value not in self.owned:
            builder, earlier = self.builder, self.current.get(value)
            self.set(value, zeros_like(builder, value) if earlier is None else builder.pure(np.ndarray.copy, earlier))
            self.owned.add(value)
        shadow: Value = self.current[value]
        return shadow

    def _same_view(self, builder: Builder, view: Value, base: Value) -> Value:
        assert view.op is not None
        result: Value = builder.pure(view.op.target, base, *view.op.args[1:], **view.op.kwargs)
        result.name = derived_name("d", view)
        return result

    def _forward_shadow(self, value: Value) -> Value:
        if value in self._forward_shadows:
            return self._forward_shadows[value]
        owner = value.op or value.block.parent
        if owner is not None and owner.blocks:
            self._merge_shadows(owner, value)
            return self._forward_shadows[value]
        base = value.op and value in self._windows and self._forward_shadow(value.op.args[0])
        with self.forward(value.op or value.block, after=value.op is not None) as builder:
            shadow = self._same_view(builder, value, base) if base else zeros_like(builder, value)
        shadow.name = derived_name("d", value)
        return self._forward_shadows.setdefault(value, shadow)

    def _merge_shadows(self, op: Op, value: Value) -> None:
        own, sources = next(merge for merge in op.merges() if value in merge[0])
        if len(value.type.kinds) > 1:
            raise NotStatic("an array that is written to has a dtype that depends on the path taken", op.position)
        kind, name = types.adjoint(value.type), derived_name("d", value)
        if op.is_loop:
            param = op.carry(kind, None, name)
            place = len(op.results) - 1
            self._forward_shadows.update(zip(own, (param, op.results[place])))
            init, last = map(self._forward_shadow, sources)
            op.args = (*op.header, *op.inits[:place], init, *op.inits[place + 1 :])
            op.blocks[0].yields[place] = last
        else:
            result = self._forward_shadows[value] = Value(kind, name)
            result.op, place = op, len(op.results)
            op.results.append(result)
            for arm in op.blocks:
                arm.yields.append(None)
            for arm, source in zip(op.blocks, sources):
                arm.yields[place] = self._forward_shadow(source)

    def set(self, value: Value, adjoint: Value | complex | np.generic) -> None:
        if type(adjoint) is Value and not adjoint.name and adjoint.block.mirror is not None:
            adjoint.name = derived_name("d", value)
        self.current[value] = adjoint

    def add(self, value: Any, d: Any) -> None:
        """Add `d`, which has the shape of `value` and may be shared with others, to the adjoint of `value`."""
        if value not in self.activity:
            return
        d = converted(self.builder, d, value.type)
        in_memory = value in self._windows or value in self.owned or value in self._row_major or self.is_anchored(value)
        if in_memory:
            self.builder.emit(ADD_TO, (self.shadow(value), ..., d))
        elif value not in self.current:
            self.set(value, d)
        else:
            self.set(value, self.builder.pure(operator.add, self.current[value], d))
            if ndim(value):
                self.owned.add(value)

    def final(self, value: Value) -> Any:
        """The adjoint where `value` is defined, after which nothing adds to it. None if it is zero."""
        if value not in self.activity or not self.is_anchored(value):
            return self.current.get(value)
        shadow = self._forward_shadow(value)
        d = self.builder.pure(np.ndarray.copy, shadow)
        self.builder.emit(operator.setitem, (shadow, ..., 0.0))
        return d

    def or_zeros(self, value: Value) -> Any:
        d = self.final(value)
        return zeros_like(self.builder, value) if d is None else d
