"""Diagonals and triangles of matrices."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ...ir.nodes import Op, ndim
from ...loops.expressions import ZERO, Expr, const, select
from ...loops.ranges import greater, lesser
from ..signals import Unsupported
from .reductions import as_result, reduced
from .shapes import lengths
from .values import Deferred, Indices, Lowered, Stored, derived, filled
from .writer import Writer, dtype_of, translates


@translates(np.eye, np.identity, np.tri)
def _pattern(w: Writer, op: Op, n: object, m: object = None, k: object = 0, /, dtype: object = None) -> Deferred:
    shape, offset = w.possible(lengths(w, (n, n if m is None else m))), w.integer(k)

    def element(at: Indices) -> Expr:
        row = at[0] + offset
        return w.converted(row >= at[1] if op.target is np.tri else row.equals(at[1]), dtype_of(op))

    return derived(dtype_of(op), shape, element, [])


@translates(np.tril, np.triu)
def _triangle(w: Writer, op: Op, m: object, k: object = 0) -> Deferred:
    if ndim(m) < 2:
        raise Unsupported("the triangle of a vector")
    array, offset = w.array(m), w.integer(k)

    def element(at: Indices) -> Expr:
        row = at[-2] + offset
        return select(row >= at[-1] if op.target is np.tril else row <= at[-1], w.at(array, at), 0)

    return derived(array.dtype, array.shape, element, [array])


def _diagonal_of(matrix: Stored, offset: int) -> Stored:
    row, column = max(-offset, 0), max(offset, 0)
    length = greater(lesser(matrix.shape[0] - row, matrix.shape[1] - column), 0)
    return replace(matrix.part([const(row), const(column)], [length]), axes=(matrix.axes[0] + matrix.axes[1],))


@translates(np.diagonal, np.ndarray.diagonal)
def _diagonal(w: Writer, op: Op, a: object, offset: object = 0) -> Stored:
    if ndim(a) != 2 or type(offset) is not int:
        raise Unsupported("this diagonal")
    return _diagonal_of(w.stored(a), offset)


@translates(np.trace, np.ndarray.trace)
def _trace(w: Writer, op: Op, a: object, offset: object = 0) -> Lowered:
    return as_result(w, op, reduced(w, op, _diagonal(w, op, a, offset), [0]))


@translates(np.diag)
def _diag(w: Writer, op: Op, v: object, k: object = 0) -> Stored:
    if ndim(v) != 1 or type(k) is not int:
        return _diagonal(w, op, v, k)
    vector = w.array(v)
    result = w.copy(filled([vector.shape[0] + abs(k)] * 2, ZERO), op.result, vector.dtype)
    w.fill(replace(_diagonal_of(result, k), shape=vector.shape), vector)
    return result
