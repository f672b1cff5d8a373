"""Algebraic identities. Floating-point arithmetic that the user wrote is left exactly as it is."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import runtime
from ..analysis import effects
from ..analysis.aliases import Aliases
from ..analysis.shapes import Shapes
from ..ir import inference, types
from ..ir.builder import Builder
from ..ir.nodes import ADD_TO, DIM, SUBTRACT_FROM, Block, Op, Value, is_mutable, made_by, ndim, type_of
from ..ir.types import Holder, Numeric
from ..rules.registry import Form
from .rewrite import rewrite

_PRODUCTS = (operator.mul, runtime.times)
_QUOTIENTS = (operator.truediv, runtime.over, runtime.over_pole)
_OF_EQUALS = {operator.eq: True, operator.ne: False}
_OPPOSITE = {ADD_TO: SUBTRACT_FROM, SUBTRACT_FROM: ADD_TO, operator.add: operator.sub, operator.sub: operator.add}


def simplify_algebra(body: Block) -> bool:
    return rewrite(body, _Algebra(body).visit)


def _is(operand: object, number: float) -> bool:
    return isinstance(operand, (int, float, np.number)) and bool(operand == number)


def _is_ordinary(operand: object) -> bool:
    """A constant that can neither cause a NaN nor cure one."""
    return isinstance(operand, (int, float, np.floating)) and operand != 0 and math.isfinite(operand)


def _writes_nothing(op: Op) -> bool:
    return not op.blocks and not effects.has_effect(op)


class _Algebra:
    def __init__(self, body: Block) -> None:
        self.aliases, self.shapes = Aliases(body), Shapes(body)
        self.builder = Builder(body)

    def visit(self, builder: Builder, op: Op) -> list[Any] | None:
        self.builder = builder
        if op.target in (ADD_TO, SUBTRACT_FROM):
            return self._update(op)
        if op.blocks or len(op.results) != 1 or not isinstance(op.result.type, Numeric):
            return None
        if op.target is DIM:
            source = self.shapes.of(op.args[0])[op.args[1]].source
            return None if source == op.args else [source if type(source) is int else builder.dim(*source)]
        if op.target in _OF_EQUALS and op.args[0] is op.args[1] and type_of(op.args[0]) == types.INT:
            return [_OF_EQUALS[op.target]]
        if op.is_users and not inference.is_index(op.result):
            return None
        new = self._simpler(op)
        if new is None or ndim(new) != ndim(op.result) or not type_of(new).kinds <= op.result.type.kinds:
            return None
        if is_mutable(new):
            is_fresh = new not in self.aliases.uses and new.op is not None and effects.allocates(new.op)
            is_seen = self.aliases.is_written(op.result) or (effects.allocates(op) and self.aliases.escapes(op.result))
            if not is_fresh and (is_seen or self.aliases.is_written(new)):
                return None
            if is_fresh:
                self.shapes.assume(new, op.result)
        return [new]

    def pure(self, target: object, *args: object, **kwargs: object) -> Any:
        result = self.builder.pure(target, *args, **kwargs)
        if type(result) is Value and result.op:
            self.shapes.learn(result.op)
        return result

    def _made_by(self, operand: object, *targets: Callable[..., Any]) -> Op | None:
        """The operation behind `operand`, if its own operands can still be read in its place."""
        op = made_by(operand, *targets)
        if op is None or op.kwargs or op.is_users or op not in self.aliases.start:
            return None
        if not any(map(self.aliases.is_written, [*op.results, *op.operands()])):
            return op
        return op if op in itertools.takewhile(_writes_nothing, reversed(self.builder.block.ops)) else None

    def _single(self, operand: Value, *targets: Callable[..., Any]) -> Op | None:
        """As `_made_by`, where nothing else uses the result."""
        op = self._made_by(operand, *targets)
        return op if op and len(self.aliases.uses[operand]) == 1 and op.block is self.builder.block else None

    def _update(self, op: Op) -> list[Any] | None:
        array, index, value = op.args
        target = op.target
        if index is ... and not ndim(array) and not op.is_users and effects.is_slice(array):  # It is one element.
            self.builder.emit(target, (*array.op.args, value))
            return []
        if inner := self._made_by(value, operator.neg):
            target = _OPPOSITE[target]
        elif not (inner := self._made_by(value, np.broadcast_to)):
            return None
        if op.is_users:
            return None
        self.builder.emit(target, (array, index, inner.args[0]))
        return []

    def _simpler(self, op: Op) -> Any:
        target, args = op.target, op.args
        if target in (np.sum, np.ndarray.sum) and len(args) == 1 and (new := self._factored_sum(op)) is not None:
            return new
        if op.kwargs:
            return None
        if (new := self._without_broadcast(op)) is not None:
            return new
        if target in (operator.add, operator.sub):
            return self._sum(target, *args)
        if target in _PRODUCTS + _QUOTIENTS:
            return self._product(target, *args)
        if target is runtime.power_slope and type(args[1]) in (int, float):
            return self._power_slope(*args)
        if target in (operator.neg, np.conj) and (inner := self._made_by(args[0], target)):
            return inner.args[0]
        if target in (np.reshape, np.broadcast_to, runtime.unbroadcast) and len(args) == 2 and ndim(op.result):
            if self.shapes.same(args[0], op.result):
                return args[0]
            return self._known_sum(args[0], op.result) if target is runtime.unbroadcast else None
        if target is np.transpose and len(args) == 1 and (inner := self._single(args[0], runtime.matrix_product)):
            # The gradient of `w` in `x @ w.T` then comes out in the memory order of `w`, and needs no copy.
            is_plain = all(ndim(factor) == 2 for factor in inner.args)
            return self.pure(inner.target, *[self.pure(target, x) for x in inner.args[::-1]]) if is_plain else None
        if target is np.transpose and len(args) == 1 and (inner := self._made_by(args[0], target)):
            return inner.args[0] if len(inner.args) == 1 else None
        if target is runtime.cofactors:
            return self._cofactors(args[0])
        if target is operator.floordiv and _is(args[1], 1) and inference.is_index(args[0]):
            return args[0]
        if target is np.sum and len(args) == 1 and (inner := self._single(args[0], *_PRODUCTS)):
            is_real = all(type_of(factor).is_always("f") for factor in inner.args)
            return (
                self.pure(runtime.sum_of_products, *inner.args)
                if is_real and ndim(args[0]) and self.shapes.same(*inner.args)
                else None
            )
        if target is max and _is(args[1], 0) and made_by(args[0], DIM, len):
            return args[0]
        return None

    def _cofactors(self, a: Value) -> object:
        """They follow from the inverse, if the forward pass has taken that beside the determinant."""
        forward = self.builder.block.mirror
        taken = {
            use.target: use
            for use in self.aliases.uses[a]
            if isinstance(use, Op) and use.is_users and use.block is forward
        }
        if ndim(a) != 2 or not {np.linalg.det, np.linalg.inv} <= taken.keys():
            return None
        determinant, inverse = taken[np.linalg.det].result, taken[np.linalg.inv].result
        if self.aliases.is_written(a) or self.aliases.is_written(inverse):
            return None
        return self.pure(runtime.times, determinant, self.pure(np.transpose, inverse))

    def _factored_sum(self, op: Op) -> object:
        """A sign, or a factor that is the same for every term, is applied after the sum."""
        (terms,) = op.args
        if inner := self._made_by(terms, operator.neg):
            return self.pure(operator.neg, self.pure(op.target, inner.args[0], **op.kwargs))
        if op.kwargs == {"axis": 0} and (inner := self._single(terms, *_PRODUCTS)):
            if self.shapes.same(inner.args[0], terms) and ndim(inner.args[1]) < ndim(terms):
                return self.pure(inner.target, self.pure(op.target, inner.args[0], axis=0), inner.args[1])
        return None

    def _known_sum(self, d: Value, result: Value) -> object:
        """An `unbroadcast` whose axes are known at compile time."""
        own, wanted = self.shapes.keys(d), self.shapes.keys(result)
        extra = len(own) - len(wanted)
        if extra < 0 or any(n != 1 and n != m for n, m in zip(wanted, own[extra:])):
            return None
        kept = tuple(extra + k for k, (n, m) in enumerate(zip(wanted, own[extra:])) if n != m)
        axes = kept or tuple(range(extra))
        options = {"axis": axes if len(axes) > 1 else axes[0]} | ({"keepdims": True} if kept else {})
        return None if kept and extra else self.pure(np.ndarray.sum, d, **options)

    def _sum(self, target: Callable[..., Any], a: Any, b: object) -> object:
        if _is(b, 0):
            return a
        if _is(a, 0):
            return b if target is operator.add else self.pure(operator.neg, b)
        if target is operator.add and a is b and ndim(a) and (inner := self._made_by(a, *_PRODUCTS)):
            if not ndim(inner.args[0]):  # The derivative of `x * x`.
                return self.pure(inner.target, self.pure(operator.mul, 2.0, inner.args[0]), inner.args[1])
        if inner := self._made_by(b, operator.neg):
            return self.pure(_OPPOSITE[target], a, inner.args[0])
        if target is operator.add and (inner := self._made_by(a, operator.neg)):
            return self.pure(operator.sub, b, inner.args[0])
        return None

    def _product(self, target: Callable[..., Any], a: Any, b: Any) -> object:
        if _is(b, 1):
            return a
        if target in _PRODUCTS and _is(a, 1):
            return b
        if target is runtime.times and (_is_ordinary(a) or _is_ordinary(b)):
            return self.pure(operator.mul, *((b, a) if _is_ordinary(b) else (a, b)))
        if target in _QUOTIENTS[1:] and _is_ordinary(b):
            return self.pure(operator.truediv, a, b)
        for k, factor in enumerate((a, b)):
            # A sign moves outward, where a sum can absorb it, unless that takes it from a scalar to an array.
            find = self._single if ndim(factor) else self._made_by
            if (inner := find(factor, operator.neg)) and (ndim(factor) or not ndim(a) + ndim(b)):
                unsigned = (inner.args[0], b) if k == 0 else (a, inner.args[0])
                return self.pure(operator.neg, self.pure(target, *unsigned))
        is_smaller = ndim(b) and (not ndim(a) or (1 in self.shapes.keys(a) and 1 not in self.shapes.keys(b)))
        if target in _PRODUCTS and is_smaller and (inner := self._single(b, operator.mul)):
            if _is_ordinary(inner.args[0]):  # The small factors multiply first, which saves a pass over the array.
                return self.pure(target, self.pure(operator.mul, inner.args[0], a), inner.args[1])
        return None

    def _power_slope(self, x: object, exponent: float) -> object:
        has_pole = exponent < 1 and not ndim(x) and type_of(x).held_by(Holder.PYTHON)
        if exponent == 0:
            return self.pure(runtime.times, 0.0, x)
        if has_pole:
            return None
        power = x if exponent == 2 else self.pure(operator.pow, x, exponent - 1 if exponent > 2 else exponent - 1.0)
        return self.pure(operator.mul, float(exponent), power)

    def _without_broadcast(self, op: Op) -> object:
        """An element-wise operation broadcasts by itself, so an explicit broadcast can go, or at least come last."""
        record = effects.primitive_of(op)
        if record is None or record.form is not Form.ELEMENTWISE:
            return None
        for k, arg in enumerate(op.args):
            if inner := self._made_by(arg, np.broadcast_to):
                new = self.pure(op.target, *op.args[:k], inner.args[0], *op.args[k + 1 :])
                if self.shapes.same(new, op.result):
                    return new
                return self.pure(np.broadcast_to, new, inner.args[1]) if self.shapes.same(arg, op.result) else None
        return None
