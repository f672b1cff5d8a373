"""Reverse mode. The backward pass is appended to the forward one, and reads its values freely; see `taping`."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import runtime
from ..analysis import effects
from ..analysis.activity import Activity, carries
from ..analysis.aliases import Aliases
from ..analysis.shapes import Shapes
from ..errors import NotStatic
from ..ir import inference, types
from ..ir.builder import Builder
from ..ir.nodes import (
    ADD_AT,
    ADD_TO,
    FOR,
    IF,
    LIST,
    REPEAT,
    SUBTRACT_FROM,
    TURN,
    Block,
    Callee,
    Function,
    Op,
    Value,
    free_values,
    is_list,
    is_mutable,
    is_numeric,
    ndim,
    type_of,
)
from ..ir.types import ListOf
from ..rules.registry import Form, Primitive
from ..support import trees
from .adjoints import Adjoints
from .calls import reverse_call
from .inlining import conjugated, converted, derivative_type, derived_name, inline_rule, zeros_like
from .preparation import prepared


def reverse(function: Function, inputs: Sequence[Value], outputs: Sequence[Any], into_shadows: bool) -> None:
    """Append a backward pass that takes a cotangent per output and yields one per input.

    With `into_shadows` it also takes the shadow of each input array, updates that in place, and yields only the rest.
    """
    body = function.body
    aliases, activity, outputs = prepared(body, inputs, outputs, with_writes=into_shadows)
    backward = Block(mirror=body)
    reverser = _Reverser(Builder(backward), aliases, activity, Shapes(body))
    given = [value for value in inputs if into_shadows and ndim(value)]
    seeds = [Value(derivative_type(x), "d_out" if len(outputs) == 1 else f"d_out_{k}") for k, x in enumerate(outputs)]
    shadows = [Value(types.adjoint(value.type), derived_name("d", value)) for value in given]
    for value, like in zip(seeds + shadows, (*outputs, *given)):
        value.known = reverser.shapes.keys(like)
    turn = Op(TURN, tuple(body.yields), results=seeds + shadows, block=body)
    gradients = reverser.function(body, inputs, list(zip(outputs, seeds)), dict(zip(given, shadows)))
    reverser.adjoints.finish_forward(body)
    body.set_ops([*body.ops, turn, *backward.ops])
    body.yields, body.mirror = [tuple(gradients)], body


class _Reverser:
    def __init__(self, builder: Builder, aliases: Aliases, activity: Activity, shapes: Shapes) -> None:
        self.builder, self.aliases, self.activity, self.shapes = builder, aliases, activity, shapes
        self.adjoints = Adjoints(builder, aliases, activity)

    def function(
        self, body: Block, inputs: Sequence[Value], seeds: list[tuple[Any, Value]], shadows: dict[Value, Value]
    ) -> list[Any]:
        builder, adjoints = self.builder, self.adjoints
        builder.position = next((op.position for op in reversed(body.ops) if op.position), None)
        moved = [value for value in shadows if value in self.activity and adjoints.is_anchored(value)]
        for value, shadow in shadows.items():
            if value in moved:
                adjoints.add(value, shadow)
                builder.emit(operator.setitem, (shadow, ..., 0.0))
            else:
                adjoints.current[value] = shadow
                adjoints.owned.add(value)
        self.block(body, seeds, lists=[value for value in inputs if is_list(value)])
        builder.position = None
        for value in moved:
            builder.emit(ADD_TO, (shadows[value], ..., adjoints.final(value)))
        for value in body.params:
            if value not in inputs:  # A shadow that the forward pass made is left at zero, for the next backward one.
                adjoints.final(value)
        return [self._gradient(value) for value in inputs if value not in shadows]

    def _gradient(self, value: Value) -> object:
        d = self.adjoints.or_zeros(value)
        if ndim(value) and value in self.adjoints.current and value not in self.adjoints.owned:
            d = self.builder.pure(np.ndarray.copy, d)  # It must share memory with nothing.
            d.name = derived_name("d", value)
        return d

    def block(self, block: Block, seeds: list[tuple[Any, Any]], lists: Sequence[Value] = ()) -> None:
        made = [result for op in block.ops for result in op.results if is_list(result) and result in self.activity]
        given = {value: d for value, d in seeds if is_list(value)}
        for items in (*lists, *made):
            if items in given:
                self.adjoints.set(items, given[items])
            else:
                self._shadow_list(items)
        for value, d in seeds:
            if not is_list(value):
                self.adjoints.add(value, d)
        for op in reversed(block.ops):
            self.builder.position = op.position
            if op.blocks:
                if self._touches_a_variable(op):
                    (self._if if op.target is IF else self._loop)(op)
            elif (target := effects.written(op)) is not None:
                if target in self.activity:
                    (self._list_write if is_list(target) else self._array_write)(op)
            elif any(result in self.activity for result in op.results):
                self._pure(op)

    def _touches_a_variable(self, op: Op) -> bool:
        inner = [each for block in op.blocks for each in block.walk()]
        return any(value in self.activity for value in (*op.results, *map(effects.written, inner)))

    # Control flow

    def _numbers_from_outside(self, op: Op) -> list[Value]:
        """The active numbers that the blocks use. The arrays get shadows now, so that they need no merging."""
        outside = [value for value in free_values(op.blocks) if value in self.activity and not is_list(value)]
        for value in outside:
            if ndim(value):
                self.adjoints.shadow(self.adjoints.root(value))
        return [value for value in outside if not ndim(value)]

    def _by_value(self, op: Op) -> list[int]:
        """The merged variables whose adjoints are values. The others' are in memory that their sources share."""
        return [k for k, v in enumerate(op.results) if v in self.activity and not self.adjoints.is_anchored(v)]

    def _if(self, op: Op) -> None:
        adjoints = self.adjoints
        numbers = self._numbers_from_outside(op)
        seeds = [(k, adjoints.current[op.results[k]]) for k in self._by_value(op) if op.results[k] in adjoints.current]
        before = {value: adjoints.or_zeros(value) for value in numbers}
        arms = [Block(mirror=arm) for arm in op.blocks]
        for arm, forward in zip(arms, op.blocks):
            adjoints.current.update(before)
            with self.builder.inside(arm):
                self.block(forward, [(forward.yields[k], d) for k, d in seeds])
            arm.yields = [adjoints.current[value] for value in numbers]
        self.builder.position = op.position
        merged = self.builder.emit(IF, op.args, results=[types.adjoint(value.type) for value in numbers], blocks=arms)
        for value, result in zip(numbers, merged.results):
            adjoints.set(value, result)

    def _loop(self, op: Op) -> None:
        adjoints, body = self.adjoints, op.blocks[0]
        numbers, merged = self._numbers_from_outside(op), self._by_value(op)
        loop = self._retraced(op)
        inits = [adjoints.or_zeros(value) for value in (*(op.results[k] for k in merged), *numbers)]
        values = [*(op.carried[k] for k in merged), *numbers]
        params = [loop.carry(types.adjoint(v.type), init, derived_name("d", v)) for v, init in zip(values, inits)]
        adjoints.current.update(zip(numbers, params[len(merged) :]))
        with self.builder.inside(loop.blocks[0]) as block:
            self.block(body, [(body.yields[k], param) for k, param in zip(merged, params)])
            block.yields[:-1] = map(adjoints.or_zeros, values)
        self.builder.position = op.position
        self.builder.append(loop)
        adjoints.current.update(zip(numbers, loop.results[len(merged) :]))
        for k, result in zip(merged, loop.results):
            adjoints.add(op.inits[k], result)

    def _retraced(self, op: Op) -> Op:
        """An empty loop that makes the passes `op` made, last first."""
        body = op.blocks[0]
        start, stop, step = op.header if op.target is FOR else (0, None, 1)
        if op.target is not FOR or body.yields[-1] is not True:
            counter = op.carry(types.INT, start, "passes" if op.target is not FOR else "reached")
            place, stop = len(op.results) - 1, op.results[-1]
            with self.adjoints.forward(body, after=True) as builder:
                body.yields[place] = builder.pure(operator.add, counter, step)
            stop.type = counter.type = types.join(type_of(start), type_of(body.yields[place]))
        block = Block(yields=[True], mirror=body)
        block.add_param(types.INT, body.params[0].name if op.target is FOR else "")
        options = {} if op.kwargs else {"reverse": True}
        return Op(FOR, (start, stop, step), options, blocks=[block], position=op.position)

    # Arrays

    def _summed_to(self, d: object, value: object, same_shape: bool) -> object:
        if same_shape or value not in self.activity or not ndim(d) + ndim(value):
            return d
        if not ndim(value):
            return self.builder.pure(np.sum, d)
        if not ndim(d):
            d = self.builder.pure(np.array, d)
        return self.builder.pure(runtime.unbroadcast, d, self.builder.shape(value))

    def _array_write(self, op: Op) -> None:
        builder, adjoints = self.builder, self.adjoints
        array, index, value = op.args
        if adjoints.is_zero(array):
            return
        shadow, index, d = adjoints.shadow(array), adjoints.snapshot(index, op), None
        if value in self.activity and carries(value, array):
            d = builder.item(shadow, index)
            same_shape = inference.is_basic(index) and self.shapes.same_as_part(value, array, index)
            if is_mutable(d) and inference.is_basic(index):  # With an ellipsis, even one element is a view.
                d = builder.pure(np.ndarray.copy, d)
        if op.target is operator.setitem:
            builder.emit(operator.setitem, (shadow, index, 0.0))
            if d is not None and inference.may_repeat(index):
                d = builder.pure(np.where, builder.pure(runtime.stored, builder.shape(array), index), d, 0.0)
        if d is not None:
            d = self._summed_to(d, value, same_shape)
            adjoints.add(value, builder.pure(operator.neg, d) if op.target is SUBTRACT_FROM else d)

    def _pure(self, op: Op) -> None:
        adjoints = self.adjoints
        if is_list(op.results[0]):
            return self._new_list(op)
        if adjoints.is_window(op.results[0]):
            return None
        ds = list(map(adjoints.final, op.results))
        if all(d is None for d in ds) or not self.activity.flows_through(op):
            return None
        if type(op.target) is Callee:
            return reverse_call(op, adjoints, ds)
        if op.target is operator.getitem:
            return self._read(op, ds[0])
        if op.target is np.array and not is_numeric(op.args[0]):
            return self._assembled(op.args[0], ds[0])
        if record := effects.primitive_of(op):
            self._primitive(op, record, ds)
        return None

    def _read(self, op: Op, d: object) -> None:
        source, index = op.args[0], self.adjoints.snapshot(op.args[1], op)
        if is_list(source):
            self._add_to_item(source, index, d)
        elif ndim(source):
            self.builder.emit(
                ADD_AT if inference.may_repeat(index) else ADD_TO, (self.adjoints.shadow(source), index, d)
            )
        else:
            self.adjoints.add(source, self.builder.pure(np.sum, d) if ndim(d) else d)

    def _assembled(self, nest: object, d: Value) -> None:
        if is_list(nest):
            self._add_to_items(nest, d)
            return
        for path, leaf in trees.paths(nest):
            if leaf in self.activity:
                self.adjoints.add(leaf, self.builder.item(d, path if len(path) > 1 else path[0]))

    def _primitive(self, op: Op, record: Primitive, ds: list[Any]) -> None:
        builder, adjoints = self.builder, self.adjoints
        bound = record.parameters.bind(op.args, op.kwargs)
        assert bound is not None
        ds = [conjugated(builder, zeros_like(builder, out) if d is None else d) for d, out in zip(ds, op.results)]
        known = {"dout": ds[0] if op.layout is None else trees.with_leaves(op.layout, ds)}

        def argument(name: str) -> object:
            if name not in known:
                known[name] = adjoints.snapshot(op.outcome if name == "out" else bound[name], op, after=name == "out")
            return known[name]

        for name, rule in record.derivatives.items():
            if is_list(bound[name]):
                if bound[name] in self.activity:
                    self._add_to_items(bound[name], inline_rule(builder, op, rule, argument), conjugate=True)
                continue
            operands = bound[name] if name == record.sequence else [bound[name]]
            if any(operand in self.activity for operand in operands):
                result = inline_rule(builder, op, rule, argument)
                if name == record.sequence and not isinstance(result, (tuple, list)):
                    raise NotStatic("a rule returns a list of unknown length", op.position)
                for operand, d in zip(operands, result if name == record.sequence else [result]):
                    if operand in self.activity:
                        is_same = (
                            self.shapes.same(operand, op.results[0])
                            if record.form is Form.ELEMENTWISE
                            else ndim(d) == ndim(operand)
                        )
                        d = self._summed_to(d, operand, is_same)
                        adjoints.add(operand, conjugated(builder, d) if operand.type.may_be("c") else d)

    # Lists. The shadow of a list is a list of its items' adjoints, which shrinks and grows as the list did, in reverse.

    def _shadow_list(self, items: Value) -> None:
        element = types.adjoint(items.type.element)
        if element.ndim:
            args = (items, element.dtype) if len(items.type.element.kinds) > 1 else (items,)
            op = self.builder.emit(runtime.zeros_like_each, args, results=[ListOf(element)])
        else:
            with self.adjoints.forward(items.block, after=True) as builder:
                length = builder.emit(len, (items,), results=[types.INT]).result
            op = self.builder.emit(REPEAT, (types.zero(element), length), results=[ListOf(element)])
        self.adjoints.set(items, op.result)

    def _item(self, shadow: Value, index: object) -> Value:
        return self.builder.emit(operator.getitem, (shadow, index), results=[shadow.type.element]).result

    def _add_to_item(self, items: Value, index: object, d: object) -> None:
        shadow = self.adjoints.current[items]
        total = self.builder.pure(
            operator.add, self._item(shadow, index), converted(self.builder, d, items.type.element)
        )
        self.builder.emit(operator.setitem, (shadow, index, total))

    def _add_to_items(self, items: Value, ds: Value, conjugate: bool = False) -> None:
        """`ds` is a list or an array, with a cotangent for each item."""
        builder = self.builder
        length = builder.emit(len, (ds,), results=[types.INT]).result if is_list(ds) else builder.dim(ds, 0)
        with builder.inside(Block(yields=[True])) as body:
            i = body.add_param(types.INT, "i")
            d = self._item(ds, i) if is_list(ds) else builder.item(ds, i)
            self._add_to_item(items, i, conjugated(builder, d) if conjugate else d)
        builder.emit(FOR, (0, length, 1), blocks=[body])

    def _new_list(self, op: Op) -> None:
        shadow = self.adjoints.current[op.result]
        if op.target is LIST:
            for k, item in enumerate(op.args):
                self.adjoints.add(item, self._item(shadow, k))
        elif op.target is REPEAT and op.args[0] in self.activity:
            if ndim(op.args[0]):
                raise NotStatic("a list repeats an array", op.position)
            self.adjoints.add(op.args[0], self.builder.pure(np.sum, self.builder.pure(np.array, shadow)))

    def _list_write(self, op: Op) -> None:
        builder, items = self.builder, op.args[0]
        shadow, element = self.adjoints.current[items], items.type.element
        if op.target is list.append:
            self.adjoints.add(op.args[1], builder.emit(list.pop, (shadow,), results=[shadow.type.element]).result)
        elif op.target is list.pop:
            builder.emit(list.append, (shadow, self.adjoints.or_zeros(op.result)))
        else:
            d = self._item(shadow, op.args[1])
            with self.adjoints.forward(op, after=False) as forward:
                old = forward.emit(operator.getitem, op.args[:2], results=[element]).result
            builder.emit(operator.setitem, (shadow, op.args[1], zeros_like(builder, old)))
            self.adjoints.add(op.args[2], d)
