"""The compiler's side of `rules.singular`. It runs on a function that is about to be differentiated."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .. import runtime
from ..analysis import effects
from ..analysis.activity import Activity
from ..analysis.aliases import Aliases
from ..analysis.shapes import Shapes
from ..ir import types
from ..ir.builder import Builder
from ..ir.nodes import IF, LIST, Block, Function, Op, Value, is_mutable, is_numeric, made_by, ndim, type_of, values_in
from ..rules.singular.engine import Operand
from ..rules.singular.kinks import POWERS, SQUARES
from ..rules.singular.spectra import DECOMPOSITIONS
from ..rules.singular.watching import Watcher
from ..support import trees
from .forward import forward
from .inlining import converted, inline_rule
from .preparation import prepared
from .ties import TieGuard

_KEEP_VECTORS = (operator.getitem, operator.mul, operator.truediv, np.conj, np.copy, np.ndarray.copy)


def watch_singular_points(body: Block, inputs: Sequence[Value], kinks: bool = False) -> None:
    """Give `body` the right derivatives in `inputs` at repeated eigenvalues, and with `kinks` at zeros of roots."""
    sources = (*DECOMPOSITIONS, *SQUARES, *POWERS) if kinks else tuple(DECOMPOSITIONS)
    if any(op.target in sources for op in body.walk()):
        _Compiling(body, inputs, kinks).function(body)


def returns_vectors(body: Block) -> bool:
    """Whether it returns eigenvectors or singular vectors, from which its caller may go on to rebuild a matrix."""

    def is_vectors(value: Value) -> bool:
        op = value.op
        if op is None or ndim(value) < 2:
            return False
        if op.target in _KEEP_VECTORS or effects.base_of(value) is not None:
            return any(operand in vectors for operand in op.operands())
        return op.target in DECOMPOSITIONS

    vectors: set[Value] = set()
    if any(op.target in DECOMPOSITIONS for op in body.walk()):
        for op in body.walk():
            vectors.update(filter(is_vectors, op.results))
    return not vectors.isdisjoint(values_in(body.yields))


def _is_users_rule(op: Op) -> bool:
    record = effects.primitive_of(op)
    return record is not None and record.is_attachment


def _apply(function: Callable[..., Any], args: Sequence[object], kwargs: dict[str, object]) -> object:
    return function(*args, **kwargs)


class _Compiling:
    def __init__(self, body: Block, inputs: Sequence[Value], kinks: bool) -> None:
        self.aliases, self.activity, _ = prepared(body, inputs, values_in(body.yields), with_writes=True)
        self.shapes, self.builder = Shapes(body), Builder(body)
        self.watcher = Watcher(self, kinks)
        self.op = body.ops[0]
        self.nudges: list[Value] = []  # The `s` and `t` of `kinks`, once a root has been stored.
        self.ties = TieGuard(self.watcher, self.builder, self.aliases)
        is_ruled = any(map(_is_users_rule, body.walk()))
        self.can_push_forward = not is_ruled and not any(map(self.aliases.is_written, body.params))

    # Roots in lists, arrays and merged variables, where no formula reaches. Forward mode follows them instead.

    def _stored(self, value: Any) -> object:
        fact = self.watcher.facts_of(value).get(self.watcher.kinks)
        if not fact or not fact.is_multiple or not self.can_push_forward or self.aliases.is_written(value):
            return value
        self.nudges = self.nudges or [self.aliases.body.add_param(types.FLOAT) for _ in "st"]
        return self.watcher.kinks.nudged(value, fact, *self.nudges)

    def function(self, body: Block) -> None:
        self.block(body)
        self.ties.guard_results()
        if not self.nudges:
            return
        (s, t), (result,) = self.nudges, body.yields
        outputs = list(filter(self.is_variable, trees.leaves(result)))
        forward(Function("nudged", body), [t], outputs)
        forward(Function("nudged", body), [s], body.yields[0][1])
        corrected = {
            value: self.call(runtime.substitute, value, self.call(operator.add, value, term))
            for value, term in zip(outputs, body.yields[0][1])
        }
        body.yields = [trees.map_leaves(lambda leaf: corrected[leaf] if self.is_variable(leaf) else leaf, result)]
        body.substitute(dict(zip(body.params[-4:], (0.0, 0.0, 1.0, 1.0))))
        del body.params[-4:]

    # The walk

    def block(self, block: Block) -> None:
        ops, block.ops = block.ops, []
        with self.builder.inside(block):
            for op in ops:
                if op.blocks:
                    self._merging(op)
                self.op, self.builder.position = op, op.position
                is_whole = op.target is operator.setitem and op.args[1] is ...  # Then the formula holds for the array.
                if op.target is LIST or effects.written(op) is not None:
                    op.args = tuple(x if x is effects.written(op) else self.ties.leaving(x) for x in op.args)
                if op.target in (LIST, list.append, operator.setitem) and not is_whole:
                    op.args = tuple(map(self._stored, op.args))
                self.builder.append(op)
                if (target := effects.written(op)) is not None:
                    index = op.args[1] if op.target is operator.setitem else None
                    self.watcher.after_write(target, index, op.args[-1], self._sharing(target))
                    self.watcher.mix(op.results, [target])
                elif self._can_be_repeated(op):
                    self._pure(op)
                elif not op.blocks:
                    self.watcher.mix(filter(self.is_variable, op.results), op.operands())
            if block.parent:
                block.yields = [self._stored(self.ties.leaving(value)) for value in block.yields]

    def _sharing(self, array: Value) -> list[Value]:
        return self.aliases.members[self.aliases.class_of(array)]

    def _can_be_repeated(self, op: Op) -> bool:
        is_call = effects.primitive_of(op) is not None or op.target is operator.getitem
        return is_call and not _is_users_rule(op) and all(map(is_numeric, [*op.operands(), *op.results]))

    def _pure(self, op: Op) -> None:
        ops = self.builder.block.ops
        start = len(ops)
        new = self.watcher.after(op.target, op.args, op.kwargs, op.outcome)
        if op.layout is None and new is not op.result:
            # The stand-in takes over the result's identity, so that the uses and the analyses stay as they are.
            old, first = op.result, op.result.twin()
            added = Block(ops=ops[start:])
            added.substitute({old: first})
            op.results, first.op = [first], op
            assert new.op is not None
            new.op.results, old.op = [old], new.op
            self.watcher.note(old, self.watcher.facts_of(new))

    def _merging(self, op: Op) -> None:
        """What is known exactly of a value does not survive a merge, or a write that may or may not happen."""
        outside = self.watcher.spectra()
        targets = [target for block in op.blocks for inner in block.walk() if (target := effects.written(inner))]
        written = [value for target in targets for value in self._sharing(target)]
        if op.is_loop:
            self.watcher.mix(written, [])
            for carried, init in zip(op.carried, op.inits):
                self.watcher.mix([carried], [init])
        if self.builder.block is self.aliases.body:
            self.ties.lasting = outside
        for block in op.blocks:
            self.block(block)
            self.watcher.mix(written, [])
        for own, sources in op.merges():
            self.watcher.mix(own, sources)
        self.watcher.forget(self.watcher.spectra() - outside)

    # The engine

    def call(self, function: Callable[..., Any], /, *args: object, **kwargs: object) -> Operand:
        if function is operator.getitem:
            return self.builder.pure(function, *args)
        arguments = {"function": function, "args": args, "kwargs": kwargs}
        return inline_rule(self.builder, self.op, _apply, arguments.__getitem__)

    def jvp(self, function: Callable[[Operand], Operand], x: Operand, tangent: Operand) -> tuple[Operand, Operand]:
        block = Block()
        variable = block.add_param(type_of(x))
        with self.builder.inside(block):
            block.yields = [result := function(variable)]
        given, d = {variable: x}, None
        if result in Activity(Aliases(block), [variable], values_in(result)):
            forward(Function("slope", block), [variable], [result])
            given[block.params[1]] = converted(self.builder, tangent, variable.type)
            result, (d,) = block.yields[0]
        block.yields = [result, d]
        block.substitute(given)
        for op in block.ops:
            self.builder.append(op)
        return block.yields[0], block.yields[1]

    def when(self, condition: Operand, compute: Callable[[], Operand], otherwise: Operand) -> Operand:
        with self.builder.inside(Block()) as singular:
            singular.yields = [compute()]
        kind = types.join(type_of(singular.yields[0]), type_of(otherwise))
        assert kind is not None
        return self.builder.emit(IF, (condition,), results=[kind], blocks=[singular, Block(yields=[otherwise])]).result

    def may_hold(self, condition: Operand) -> bool:
        return True

    def keep(self, operand: Operand) -> Operand:
        is_written = is_mutable(operand) and self.aliases.is_written(operand)
        return self.builder.pure(np.copy, operand) if is_written else operand

    def next_users(self, result: Operand) -> list[Any] | None:
        uses = self.aliases.uses[result]
        calls = [use for use in uses if isinstance(use, Op) and not use.blocks and not effects.has_effect(use)]
        if len(calls) < len(uses) or self.aliases.is_written(result) or not uses:
            return None
        calls = [call for call in calls if any(map(self.is_variable, call.results))]
        if not all(self._can_be_repeated(call) and call.layout is None for call in calls):
            return None
        return [call.target for call in calls]

    def is_dealt_with(self, root: Operand) -> bool:
        return any(isinstance(use, Op) and use.target is runtime.is_kink for use in self.aliases.uses[root])

    def is_variable(self, result: Operand) -> bool:
        return result in self.activity and is_numeric(result) and bool(type_of(result).may_be("fc"))

    def is_complex(self, operand: Operand) -> bool:
        return bool(type_of(operand).may_be("c"))

    def is_diagonal(self, operand: Operand) -> bool:
        op = made_by(operand, np.diag)
        is_plain = op is not None and len(op.args) == 1 and not op.kwargs and ndim(op.args[0]) == 1
        return is_plain and not self.aliases.is_written(operand)

    def memory(self, operand: Operand) -> int:
        return id(self.aliases.class_of(operand))

    def lengths(self, operand: Operand) -> tuple[int | None, ...]:
        if isinstance(operand, (list, tuple)):
            return (len(operand), *self.lengths(operand[0] if operand else 0))
        return tuple(key if type(key) is int else None for key in self.shapes.keys(operand))
