"""Following eigenvectors through the transposes, scalings and products that put a matrix together again."""

from __future__ import annotations

import operator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ... import runtime
from ..matrices import conjugated, transposed
from .engine import Call, Engine, Expression, Operand

_COPIES = (np.copy, np.ndarray.copy, np.array, np.asarray, np.ascontiguousarray, operator.pos)
_CONJUGATES = (np.conj, np.ndarray.conj, np.ndarray.conjugate)
_SCALINGS = (operator.mul, np.multiply, runtime.times)
_DIVISIONS = (operator.truediv, np.divide, runtime.over, runtime.over_pole)
_PRODUCTS = (operator.matmul, np.matmul, np.linalg.matmul, runtime.matrix_product)
_POWERS = (operator.pow, np.power)
_SUMS = (np.sum, np.ndarray.sum)
_DOTS = (np.dot, np.ndarray.dot)


@dataclass(frozen=True)
class Factor:
    """`(applied @ basis[..., columns]) * weights`, or its transpose. `weights` has no axis for the rows."""

    basis: str  # "left", "right", or "inverse" for the transposed inverse of the left one.
    columns: Expression
    rank: int
    is_conjugated: bool = False
    is_transposed: bool = False
    weights: Any = 1.0
    applied: Any = None
    partner: Factor | None = None  # Another that it has been multiplied by, element by element.

    @property
    def axis(self) -> int:
        """The one that counts eigenvalues."""
        return -2 if self.is_transposed else -1

    def flipped(self) -> Factor:
        return self if self.rank == 1 else replace(self, is_transposed=not self.is_transposed)


@dataclass(frozen=True)
class Product:
    """The sum over the eigenvalues of the products of two factors' columns. The first one's rows come first."""

    first: Factor
    second: Factor
    finish: Any = None  # For partners, whose rows go in pairs: what is applied to the sums for each pair.


def selection(engine: Engine, factor: Factor, index: Any) -> tuple[Any, bool] | None:
    """The part of a subscript that picks eigenvalues, and whether the rest of it takes everything."""
    parts = list(index) if type(index) is tuple else [index]
    if any(part is None or isinstance(part, bool) for part in parts):
        return None
    if any(type(part) is not slice and part is not ... and len(engine.lengths(part)) > 1 for part in parts):
        return None
    gap = next((k for k, part in enumerate(parts) if part is ...), len(parts))
    before, after = parts[:gap], parts[gap + 1 :]
    parts = before + [slice(None)] * (factor.rank - len(before) - len(after)) + after
    own = parts.pop(factor.axis)
    return own, all(type(part) is slice and part.start is part.stop is part.step is None for part in parts)


def _picked(weights: Any, columns: Any, index: Any) -> Any:
    return (weights + np.zeros(len(columns), bool))[..., index]


def _left_multiplied(matrix: Any, applied: Any) -> Any:
    return matrix if applied is None else matrix @ applied


def _conjugate(x: Any) -> Any:
    return None if x is None else Expression(conjugated, x)


class Follower:
    """What one operation makes of the factors among its operands. Each method gives None for anything else."""

    def __init__(self, engine: Engine, call: Call) -> None:
        self.engine, self.call = engine, call

    def factor(self, operand: Operand) -> Factor | None:
        fact = self.call.fact(operand)
        return fact.factor if fact and fact.factor and not fact.factor.partner else None

    def rank(self, operand: Operand) -> int:
        return len(self.engine.lengths(operand))

    def is_computable(self, operand: Operand) -> bool:
        """Whether it has nothing of the vectors, and depends on the values in a known way if at all."""
        fact = self.call.fact(operand)
        return fact is None or fact.formula is not None

    def follow(self) -> Factor | Product | None:
        function, args = self.call.function, self.call.args
        if any(fact.factor and fact.factor.partner for fact in self.call.facts):
            return self._with_partner()
        if self.call.kwargs or not any(map(self.factor, args)):
            return None
        if function is runtime.einsum_two:
            return self._einsum(*args)
        if function in _PRODUCTS or (function in _DOTS and all(self.rank(x) in (1, 2) for x in args)):
            return self._product(args[0], False, args[1], self.rank(args[1]) > 1)
        factor = self.factor(args[0])
        is_square = function is np.square or (function in _POWERS and type(args[1]) in (int, float) and args[1] == 2)
        if factor and (is_square or (function in _SCALINGS and self.factor(args[1]))):
            partner = self.factor(args[0 if is_square else 1])
            is_aligned = partner and (partner.axis, partner.rank) == (factor.axis, factor.rank)
            return replace(factor, partner=partner) if is_aligned else None
        if function in _SCALINGS:
            return self._scaled(factor or self.factor(args[1]), operator.mul, args[1] if factor else args[0])
        if factor is None:
            return None
        if function in _DIVISIONS:
            return self._scaled(factor, operator.truediv, args[1])
        if function is operator.getitem:
            return self._subscripted(factor, args[1])
        return self._unary(factor, function, args[1:])

    def _with_partner(self) -> Factor | Product | None:
        """Such a product becomes a quadratic form in a function of the matrix once it is summed over the values."""
        function, args, kwargs = self.call.function, self.call.args, self.call.kwargs
        place = 0 if (fact := self.call.fact(args[0])) and fact.factor else 1
        factor = self.call.fact(args[place]).factor if function in (*_SCALINGS, *_DIVISIONS, *_SUMS) else None
        if factor is None or factor.partner is None:
            return None
        if function in _SCALINGS:
            return self._scaled(factor, operator.mul, args[1 - place])
        if function in _DIVISIONS:
            return None if place else self._scaled(factor, operator.truediv, args[1])
        options = [*args[1:], *kwargs.values()]
        if len(options) > 1 or (kwargs and "axis" not in kwargs):
            return None
        if not options or options[0] is None:
            return Product(factor, factor.partner, np.sum)
        is_over_values = type(options[0]) is int and options[0] % factor.rank == factor.axis % factor.rank
        return Product(factor, factor.partner, operator.pos) if is_over_values else None

    def _unary(self, factor: Factor, function: Any, options: tuple[Any, ...]) -> Factor | None:
        if function in _COPIES and not options:
            return factor
        if function in (operator.neg, np.negative):
            return replace(factor, weights=Expression(operator.neg, factor.weights))
        if function in _CONJUGATES:
            weights, applied = _conjugate(factor.weights), _conjugate(factor.applied)
            return replace(factor, is_conjugated=not factor.is_conjugated, weights=weights, applied=applied)
        if function is np.linalg.inv and factor.basis == "left" and factor.applied is None:
            inverse = replace(factor, basis="inverse", weights=Expression(operator.truediv, 1.0, factor.weights))
            return inverse.flipped()
        return factor.flipped() if _swaps_last_axes(function, options, factor.rank) else None

    def _subscripted(self, factor: Factor, index: Any) -> Factor | None:
        found = selection(self.engine, factor, index)
        if found is None or not found[1] or (type(found[0]) is not slice and self.rank(found[0]) != 1):
            return None
        own = self.call.deferred(self.engine, found[0])
        columns = Expression(operator.getitem, factor.columns, own)
        return replace(factor, columns=columns, weights=Expression(_picked, factor.weights, factor.columns, own))

    def _scaled(self, factor: Factor | None, function: Any, scale: Operand) -> Factor | None:
        """By an array that broadcasts against the factor, and is the same for each of its rows."""
        lengths = self.engine.lengths(scale)
        if factor is None or not self.is_computable(scale):
            return None
        weights = self.call.deferred(self.engine, scale)
        if len(lengths) > 1:
            if factor.rank == 1 or lengths[-1 if factor.is_transposed else -2] != 1:
                return None
            weights = Expression(operator.getitem, weights, (..., 0) if factor.is_transposed else (..., 0, slice(None)))
        elif lengths and factor.is_transposed:
            return None
        rank = max(factor.rank, len(lengths))
        return replace(factor, rank=rank, weights=Expression(function, factor.weights, weights))

    def _product(self, a: Operand, flip_a: bool, b: Operand, flip_b: bool) -> Factor | Product | None:
        """The sum over the last axis of both operands, after those that are to be flipped have been transposed."""
        first, second = self.factor(a), self.factor(b)
        first = first.flipped() if first and flip_a else first
        second = second.flipped() if second and flip_b else second
        if first and second:
            return None if first.is_transposed or second.is_transposed else Product(first, second)
        if first:
            return self._multiplied(first, b, flip_b)
        swapped = self._multiplied(second, a, flip_a) if second else None
        return swapped and swapped.flipped()

    def _multiplied(self, factor: Factor, other: Operand, flip: bool) -> Factor | None:
        """`factor @ other.T`, or `factor @ other` with `flip`."""
        if not self.is_computable(other):
            return None
        matrix = self.call.deferred(self.engine, other)
        if not factor.is_transposed:
            if not self.engine.is_diagonal(other):
                return None
            return replace(factor, weights=Expression(operator.mul, factor.weights, Expression(np.diagonal, matrix)))
        if self.call.fact(other) or (self.rank(other) == 1 and factor.rank > 2):
            return None
        applied = Expression(_left_multiplied, Expression(transposed, matrix) if flip else matrix, factor.applied)
        if self.rank(other) == 1:
            return replace(factor, applied=applied, rank=1, is_transposed=False)
        return replace(factor, applied=applied, rank=max(factor.rank, self.rank(other)))

    def _einsum(self, subscripts: str, a: Operand, b: Operand) -> Factor | Product | None:
        inputs, output = subscripts.split("->")
        own, other = inputs.split(",")
        if any(len(set(labels)) < len(labels) for labels in (own, other)):
            return None
        if len(other) > len(own):
            own, other, a, b = other, own, b, a
        batch, factor = own[:-2], self.factor(a)
        if len(own) < 2 or output[:-2] != batch or other[: len(batch)] != batch:
            return None
        if factor and other == batch + own[factor.axis] and set(output) == set(own) and self.is_computable(b):
            weights = Expression(operator.mul, factor.weights, self.call.deferred(self.engine, b))
            scaled = replace(factor, weights=weights)
            return scaled if output == own else scaled.flipped()
        summed = [label for label in own[-2:] if label in other and label not in output]
        if len(summed) != 1 or len(other) != len(own) or len(output) != len(own) or len(set(own + other)) == len(own):
            return None
        if output[-2] not in own:
            own, other, a, b = other, own, b, a
        return self._product(a, own[-2] == summed[0], b, other[-2] == summed[0])


def _swaps_last_axes(function: Any, options: tuple[Any, ...], rank: int) -> bool:
    if function is np.transpose and (not options or options[0] is None):
        return rank <= 2
    axes = options[0] if function is np.transpose else options
    if not isinstance(axes, (tuple, list)) or not all(type(axis) is int for axis in axes):
        return False
    order = [axis % rank for axis in axes]
    if function is np.transpose:
        return order == [*range(rank - 2), rank - 1, rank - 2]
    return function in (np.swapaxes, np.ndarray.swapaxes, np.moveaxis) and sorted(order) == [rank - 2, rank - 1]
