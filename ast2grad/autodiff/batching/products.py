"""Batching rules for products. Where one factor is shared, the whole batch takes one call of BLAS."""

from __future__ import annotations

import operator
import string

import numpy as np

from ... import runtime
from ...ir.nodes import Op, is_numeric, ndim, type_of, values_in
from ...rules.einsum import tensordot_subscripts
from .batcher import WHOLE, Batcher, Nest, batches
from .operations import bound, flattened, on_columns

_DOTS = (np.dot, np.ndarray.dot)


@batches(operator.matmul, np.matmul, np.linalg.matmul, runtime.matrix_product, *_DOTS)
def _matmul(b: Batcher, op: Op) -> Nest:
    left, right = bound(op).values()
    if not ndim(left) or not ndim(right) or (op.target in _DOTS and ndim(right) > 2):
        return None
    product = op.target if op.target is runtime.matrix_product else operator.matmul
    if not b.has(left) and ndim(right) == 1:
        return b.pure(product, b[left], b[right])
    if not b.has(right) and ndim(right) <= 2:
        return b.pure(product, b.pure(np.transpose, b[right]) if ndim(right) == 2 else b[right], b[left])
    if not b.has(left) and ndim(right) == 2:
        terms, columns, _ = b.builder.shape(b[right])
        wide = b.pure(np.reshape, b[right], (terms, b.pure(operator.mul, columns, b.width)))
        return b.pure(np.reshape, b.pure(product, b[left], wide), (*b.builder.shape(b[left])[:-1], columns, b.width))
    rank = max(ndim(left), ndim(right), 2)
    stack = b.pure(product, _in_front(b, left, rank), _in_front(b, right, rank, is_column=ndim(right) == 1))
    if ndim(left) == 1 or ndim(right) == 1:
        stack = b.builder.item(stack, (..., *(0 if ndim(x) == 1 else WHOLE for x in (left, right))))
    return b.pure(np.moveaxis, stack, 0, -1)


def _in_front(b: Batcher, operand: Nest, rank: int, is_column: bool = False) -> Nest:
    """With the batch as the first axis, ahead of `rank` others, as NumPy's stacked functions take it."""
    array = b.pure(np.moveaxis, b[operand], -1, 0) if b.has(operand) else b[operand]
    array = b.builder.item(array, (..., None)) if is_column else array
    missing = rank + b.has(operand) - ndim(array)
    return b.builder.item(array, (WHOLE,) * b.has(operand) + (None,) * missing) if missing else array


@batches(np.linalg.solve)
def _solve(b: Batcher, op: Op) -> Nest:
    matrix, right = bound(op).values()
    if not b.has(matrix) and ndim(matrix) == 2 and ndim(right) <= 2:
        return on_columns(b, op)
    rank, is_vector = max(ndim(matrix), ndim(right)), ndim(right) == 1
    stack = b.pure(op.target, _in_front(b, matrix, rank), _in_front(b, right, rank, is_column=is_vector))
    return b.pure(np.moveaxis, b.builder.item(stack, (..., 0)) if is_vector else stack, 0, -1)


@batches(np.cross, runtime.cross_product)
def _cross(b: Batcher, op: Op) -> Nest:
    if not all(map(ndim, op.args)) or op.kwargs:
        return None
    rank = max(map(ndim, op.args))
    return b.pure(np.moveaxis, b.pure(op.target, *(_in_front(b, x, rank) for x in op.args)), 0, -1)


@batches(np.vdot, runtime.sum_of_products)
def _inner(b: Batcher, op: Op) -> Nest:
    if not all(is_numeric(x) and type_of(x).is_always("f") for x in op.args):
        return None
    shared, own = sorted(op.args, key=b.has)
    is_guarded = op.target is runtime.sum_of_products
    if b.has(shared):
        terms = b.pure(runtime.times if is_guarded else operator.mul, flattened(b, shared), flattened(b, own))
        return b.pure(np.sum, terms, axis=0)
    return b.pure(runtime.matrix_product if is_guarded else operator.matmul, flattened(b, shared), flattened(b, own))


def _unused_label(*used: str) -> str:
    return next(label for label in reversed(string.ascii_lowercase) if label not in "".join(used))


def _labelled(b: Batcher, subscripts: str, operands: Nest) -> str:
    label, (inputs, output) = _unused_label(subscripts), subscripts.split("->")
    return f"{','.join(own + label * b.has(x) for own, x in zip(inputs.split(','), operands))}->{output}{label}"


@batches(runtime.einsum_one)
def _einsum_one(b: Batcher, op: Op) -> Nest:
    array, subscripts = op.args
    return b.pure(op.target, b[array], _labelled(b, subscripts, [array])) if "->" in subscripts else None


@batches(runtime.einsum_two, runtime.contraction)
def _einsum_two(b: Batcher, op: Op) -> Nest:
    subscripts, *operands = op.args
    return b.pure(op.target, _labelled(b, subscripts, operands), *b[operands]) if "->" in subscripts else None


@batches(np.tensordot, np.linalg.tensordot)
def _tensordot(b: Batcher, op: Op) -> Nest:
    *operands, axes = bound(op).values()
    if values_in(axes) or not all(map(is_numeric, operands)):
        return None
    subscripts = tensordot_subscripts(ndim(operands[0]), ndim(operands[1]), axes)
    return b.pure(runtime.einsum_two, _labelled(b, subscripts, operands), *b[operands])


@batches(runtime.spread)
def _spread(b: Batcher, op: Op) -> Nest:
    d, own, labels, shape = op.args
    label = _unused_label(own, labels)
    return b.pure(op.target, b[d], own + label, labels + label, (*b[shape], b.width))
