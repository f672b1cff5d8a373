"""Forward mode. Each active operation is followed by one on tangents, and each write by the same write to a tangent."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .. import runtime
from ..analysis import effects, views
from ..analysis.activity import Activity, carries
from ..analysis.aliases import Aliases
from ..analysis.shapes import Shapes
from ..errors import NotStatic
from ..ir import types
from ..ir.builder import Builder
from ..ir.nodes import IF, LIST, REPEAT, TURN, Block, Callee, Function, Op, Value, is_list, is_numeric, ndim, type_of
from ..ir.types import Numeric
from ..rules.registry import Form, Primitive
from ..support import trees
from .calls import forward_call
from .inlining import conjugated, converted, derivative_type, derived_name, inline_rule, zeros_like
from .preparation import prepared
from .reverse import reverse


def forward(function: Function, inputs: Sequence[Value], outputs: Sequence[Any]) -> None:
    """Make `function` take a tangent for each of `inputs`, and yield `(result, tangents of outputs)`.

    The tangent of an input array is updated in place when the array is.
    """
    body = function.body
    aliases, activity, outputs = prepared(body, inputs, outputs, with_writes=True)
    pusher = _Pusher(Builder(body), aliases, activity, Shapes(body))
    for value in inputs:
        pusher.tangents[value] = body.add_param(
            derivative_type(value), derived_name("d", value), pusher.shapes.keys(value)
        )
    pusher.block(body)
    body.yields = [(body.yields[0], tuple(map(pusher.tangent, outputs)))]
    function.name += "_jvp"


class _Pusher:
    def __init__(self, builder: Builder, aliases: Aliases, activity: Activity, shapes: Shapes) -> None:
        self.builder, self.aliases, self.activity, self.shapes = builder, aliases, activity, shapes
        self.tangents: dict[Value, Any] = {}

    def tangent(self, operand: object, kind: Numeric | None = None) -> Any:
        if type(operand) is not Value or operand not in self.tangents:
            return zeros_like(self.builder, operand, kind)
        return converted(self.builder, self.tangents[operand], kind) if kind else self.tangents[operand]

    def _set(self, value: Value, tangent: object) -> None:
        if type(tangent) is Value and not tangent.name:
            tangent.name = derived_name("d", value)
        self.tangents[value] = tangent

    def block(self, block: Block) -> None:
        ops, block.ops = block.ops, []
        with self.builder.inside(block):
            for op in ops:
                self.builder.position = op.position
                if op.blocks:
                    self._merging(op)
                    continue
                self.builder.append(op)
                if (target := effects.written(op)) is not None:
                    if target in self.activity:
                        self._write(op, target)
                elif any(result in self.activity for result in op.results):
                    self._pure(op)

    def _merging(self, op: Op) -> None:
        merged = [(k, own) for k, (own, _) in enumerate(op.merges()) if own[0] in self.activity]
        first = len(op.results)
        for k, own in merged:
            kind, name = derivative_type(own[0]), derived_name("d", own[0])
            if self.aliases.is_written(own[0]) and len(own[0].type.kinds) > 1:
                raise NotStatic("an array that is written to has a dtype that depends on the path taken", op.position)
            if op.is_loop:
                self.tangents[own[0]] = op.carry(kind, self.tangent(op.inits[k], own[0].type), name)
            else:
                op.results.append(Value(kind, name))
                op.results[-1].op = op
            self.tangents[own[-1]] = op.results[-1]
        for block in op.blocks:
            self.block(block)
            with self.builder.inside(block):
                block.yields[first : len(op.results)] = [
                    self.tangent(block.yields[k], own[0].type) for k, own in merged
                ]
        self.builder.append(op)

    def _write(self, op: Op, target: Value) -> None:
        tangent = self.tangents[target]
        if op.target is list.pop:
            self._set(op.result, self.builder.emit(list.pop, (tangent,), results=[tangent.type.element]).result)
            return
        value = op.args[-1]
        if is_list(target):
            d = self.tangent(value, target.type.element)
        elif value in self.activity and carries(value, target):
            d = self.tangents[value]
            d = d if target.type.may_be("c") or not type_of(d).may_be("c") else self.builder.pure(np.real, d)
        elif op.target is operator.setitem:
            d = 0.0
        else:
            return
        self.builder.emit(op.target, (tangent, *op.args[1:-1], d))

    def _pure(self, op: Op) -> None:
        builder, first = self.builder, op.results[0]
        if type(op.target) is Callee:
            return self.tangents.update(forward_call(op, self.activity, self.tangent))
        if is_list(first):
            return self._set(first, self._new_list(op))
        if op.target is operator.getitem and is_list(op.args[0]):
            tangent = self.tangents[op.args[0]]
            return self._set(
                first, builder.emit(op.target, (tangent, op.args[1]), results=[tangent.type.element]).result
            )
        if views.shares_derivative(self.aliases, first):
            return self._set(first, builder.pure(op.target, self.tangents[op.args[0]], *op.args[1:], **op.kwargs))
        ds = self._contributions(op) if self.activity.flows_through(op) else []
        for k, result in enumerate(op.results):
            if result in self.activity:
                self._set(result, self._total(op, result, [d[k] for d in ds if d[k] is not None]))
        return None

    def _new_list(self, op: Op) -> Value:
        element = op.result.type.element
        if op.target is LIST:
            args = [self.tangent(item, element) for item in op.args]
        else:
            args = [self.tangent(op.args[0], element), op.args[1]] if op.target is REPEAT else list(op.args)
        return self.builder.emit(op.target, args, results=[derivative_type(op.result)]).result

    def _contributions(self, op: Op) -> list[list[Any]]:
        """For each active argument, what it adds to the tangent of each result."""
        builder = self.builder
        if op.target is operator.getitem:
            source = self.tangents[op.args[0]]
            return [[builder.pure(op.target, source if ndim(source) else builder.pure(np.array, source), op.args[1])]]
        if op.target is np.array and not is_numeric(op.args[0]):
            return [[builder.pure(np.array, trees.map_leaves(self.tangent, op.args[0]))]]
        record = effects.primitive_of(op)
        bound = record and record.parameters.bind(op.args, op.kwargs)
        if not record or not bound:
            return []
        active = [
            name for name in record.derivatives if any(leaf in self.activity for leaf in trees.leaves(bound[name]))
        ]
        return [list(trees.leaves(self._push(op, record, bound, name))) for name in active]

    def _push(self, op: Op, record: Primitive, bound: dict[str, Any], name: str) -> object:
        tangent = trees.map_leaves(self.tangent, bound[name])
        if record.form is Form.LINEAR:
            if (
                is_numeric(tangent)
                and ndim(tangent) == 0
                and type_of(tangent).held_by(types.Holder.PYTHON)
                and op.target is not float
            ):
                tangent = self.builder.pure(np.array, tangent)
            changes = {name: tangent}
            if bound.get("dtype") is not None:
                changes["dtype"] = runtime.adjoint_dtype(np.dtype(bound["dtype"]))
            args, kwargs = record.parameters.replace(op.args, op.kwargs, changes)
            return self.builder.pure(_GUARDED.get(op.target, op.target), *args, **kwargs)
        if record.form is not Form.ELEMENTWISE and name not in record.tangents:
            return self._transposed(op, record.derivatives[name], bound, tangent)
        known = {**bound, "out": op.outcome, "dout": tangent, "tangent": tangent}
        d = inline_rule(self.builder, op, record.tangents.get(name, record.derivatives[name]), known.__getitem__)
        if record.form is Form.ELEMENTWISE and not self.shapes.same(bound[name], op.results[0]):
            return self.builder.pure(np.broadcast_to, d, self.builder.shape(op.results[0]))
        return d

    def _transposed(self, op: Op, rule: Callable[..., Any], bound: dict[str, Any], tangent: object) -> list[Any]:
        """A reverse rule is linear in its cotangent, so its own reverse pass is the forward rule."""
        builder, block = self.builder, Block()
        douts = [block.add_param(types.adjoint(result.type)) for result in op.results]
        known = {**bound, "out": op.outcome, "dout": trees.with_leaves(op.layout, douts)}
        with builder.inside(block):
            block.yields = [ds := list(trees.leaves(inline_rule(builder, op, rule, known.__getitem__)))]
        tangents = list(trees.leaves(tangent))
        # Without branches, loops or writes, the two passes can simply run one after the other.
        is_straight = all(_is_a_check(inner) or not (inner.blocks or effects.has_effect(inner)) for inner in block.ops)
        if not is_straight or list(map(ndim, ds)) != list(map(ndim, tangents)):
            raise NotStatic("a tangent has to be found by transposing a rule at run time", op.position)
        reverse(Function("rule", block), douts, ds, into_shadows=False)
        turn = next(inner for inner in block.ops if inner.target is TURN)
        given = {dout: zeros_like(builder, result) for dout, result in zip(douts, op.results)}
        for seed, each in zip(turn.results, tangents):
            given[seed] = converted(builder, conjugated(builder, each), seed.type)
        block.substitute(given)
        for inner in block.ops:
            if inner is not turn:
                builder.append(inner)
        return [conjugated(builder, d) for d in block.yields[0]]

    def _total(self, op: Op, result: Value, parts: list[Any]) -> object:
        builder = self.builder
        if not parts:
            return zeros_like(builder, result)
        total = parts[0]
        for part in parts[1:]:
            total = builder.pure(operator.add, total, part)
        total = converted(builder, total, result.type)
        # A rule may hand back its argument's tangent itself, which must not change when only one of the two does.
        is_shared = any(map(self.aliases.is_written, [result, *op.operands()]))
        return builder.pure(np.ndarray.copy, total) if ndim(total) and is_shared else total


def _is_a_check(op: Op) -> bool:
    """Whether it is an `if` that can only raise."""
    return op.target is IF and not op.results and not any(map(effects.written, Block(ops=[op]).walk()))


_GUARDED = {operator.matmul: runtime.matrix_product, np.matmul: runtime.matrix_product}
