"""Diagonals and triangles of matrices."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from ...ir.nodes import Op, ndim
from .code import moved, product, total
from .reductions import reduced
from .shapes import lengths
from .values import INT, Deferred, Indices, Scalar, Stored, Unsupported, literal, storage
from .writer import Writer, translates


@translates(np.eye, np.identity, np.tri)
def _pattern(w: Writer, op: Op, n: Any, m: Any = None, k: Any = 0, /, dtype: Any = None) -> Deferred:
    shape, offset, symbol = lengths(w, (n, n if m is None else m)), w.integer(k), ">=" if op.target is np.tri else "=="
    wide = storage(op.result.type)

    def element(at: Indices) -> Scalar:
        return Scalar(Scalar(f"np.int64({total(at[0], offset)} {symbol} {at[1]})", INT).cast(wide), wide)

    return Deferred(op.result.type.dtype, shape, element, (), False)


@translates(np.tril, np.triu)
def _triangle(w: Writer, op: Op, m: Any, k: Any = 0) -> Deferred:
    if ndim(m) < 2:
        raise Unsupported("the triangle of a vector")
    array, offset, symbol = w.array(m), w.integer(k), ">=" if op.target is np.tril else "<="

    def element(at: Indices) -> Scalar:
        number = array.element(at)
        zero = literal(0).cast(number.dtype)
        return Scalar(f"nk.where({total(at[-2], offset)} {symbol} {at[-1]}, {number.text}, {zero})", number.dtype)

    return Deferred(array.dtype, array.shape, element, array.reads, False)


def _diagonal(w: Writer, op: Op, a: Any, offset: Any) -> Stored:
    if ndim(a) != 2 or type(offset) is not int:
        raise Unsupported("this diagonal")
    array, starts = w.stored(a), (max(-offset, 0), max(offset, 0))
    ends = ", ".join(moved(length, -start) for length, start in zip(array.shape, starts))
    first = total(*map(product, map(str, starts), array.strides))
    pointer = w.code.let(op.result.name, f"nk.shift({array.pointer}, {first})")
    shape, stride = w.code.let("length", f"max(min({ends}), 0)"), w.code.let("stride", total(*array.strides))
    return replace(array, pointer=pointer, shape=(shape,), strides=(stride,), is_dense=False)


@translates(np.diagonal, np.ndarray.diagonal)
def _diagonal_view(w: Writer, op: Op, a: Any, offset: Any = 0) -> Stored:
    return _diagonal(w, op, a, offset)


@translates(np.trace, np.ndarray.trace)
def _trace(w: Writer, op: Op, a: Any, offset: Any = 0) -> Any:
    return reduced(w, op, _diagonal(w, op, a, offset), [0])


@translates(np.diag)
def _diag(w: Writer, op: Op, v: Any, k: Any = 0) -> Stored:
    if ndim(v) != 1 or type(k) is not int:
        return _diagonal(w, op, v, k)
    vector = w.array(v)
    shape = (w.code.let("length", moved(vector.shape[0], abs(k))),) * 2
    result = w.allocate(shape, vector.dtype, op.result)
    w.fill(result, Deferred(vector.dtype, shape, lambda _: literal(0), (), True))
    with w.over(vector.shape) as (at,):
        w.store(result, [moved(at, max(-k, 0)), moved(at, max(k, 0))], vector.element([at]))
    return result
