"""Products of vectors and matrices: small ones in registers, narrow ones as loops, and the rest by BLAS."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ... import runtime
from ...ir.nodes import Op, ndim
from ...loops.expressions import COMPLEX, DOUBLE, ONE, ZERO, DType, Expr, apply, cast, const, known, product
from ...loops.sizes import SHORT
from ...loops.statements import Product
from ..signals import Unsupported
from .formulas import FORMULAS
from .reductions import as_result, inexact_dtype, reduced
from .ufuncs import run_loop
from .values import Deferred, Indices, Lowered, Stored, derived, filled
from .writer import Writer, translates

_GUARDED = (runtime.matrix_product, runtime.sum_of_products, runtime.cross_product, runtime.contraction)
_TILE_ROWS, _TILE_BYTES = 4, 64  # The totals of a tile take eight of AVX2's sixteen registers.
_LONGEST_TILED = 128  # With longer rows, or more terms, the right factor outgrows the cache and BLAS must pack it.
_SHORT_TERMS = 8


def term(op: Op, a: Expr, b: Expr) -> Expr:
    a, b = cast(a, inexact_dtype(op)), cast(b, inexact_dtype(op))
    return apply("times", a, b) if op.target in (*_GUARDED, runtime.convolution) else a * b


@translates(np.cross, runtime.cross_product)
def _cross(w: Writer, op: Op, a: object, b: object) -> Stored:
    if not ndim(a) or not ndim(b):
        raise Unsupported("a cross product of numbers")
    arrays, three = [w.stored(a), w.stored(b)], const(3)
    w.code.require_shape([array.shape[-1] for array in arrays], [three, three])
    shape = w.common_shape([array.shape for array in arrays])
    first, second = (w.stretched(array, shape) for array in arrays)
    result = w.allocate(shape, inexact_dtype(op), op.result)
    with w.code.over(shape[:-1]) as outer:
        x, y = ([w.at(array, [*outer, const(k)]) for k in range(3)] for array in (first, second))
        for i, j, k in (0, 1, 2), (1, 2, 0), (2, 0, 1):
            w.store(result, [*outer, const(i)], term(op, x[j], y[k]) - term(op, x[k], y[j]))
    return result


@translates(np.vdot, runtime.sum_of_products)
def _inner(w: Writer, op: Op, a: object, b: object) -> Lowered:
    first, second, conjugate = w.array(a), w.array(b), FORMULAS[np.conjugate].complex
    if len(first.shape) != len(second.shape):
        raise Unsupported("an inner product of arrays of different ranks")
    w.code.require_shape(first.shape, second.shape)
    if op.target is np.vdot and first.dtype == COMPLEX and conjugate:
        first = w.mapped(COMPLEX, [first], lambda z: conjugate(w.code, z))
    terms = w.mapped(inexact_dtype(op), [first, second], lambda x, y: term(op, x, y))
    return as_result(w, op, reduced(w, op, terms, range(len(first.shape))))


@translates(np.outer)
def _outer(w: Writer, op: Op, a: object, b: object) -> Deferred:
    first, second = w.stored(a), w.stored(b)
    if ndim(a) != 1 or ndim(b) != 1:
        raise Unsupported("an outer product of matrices")

    def element(at: Indices) -> Expr:
        return term(op, w.at(first, at[:1]), w.at(second, at[1:]))

    return replace(
        derived(inexact_dtype(op), first.shape + second.shape, element, [first, second]), streams=frozenset()
    )


def require_no_nan(w: Writer, array: Stored) -> None:
    found = w.code.cell("has_nan", np.dtype(bool), ZERO)
    with w.code.over(array.shape) as indices:
        w.code.store(found, (x := w.at(array, indices)).differs(x), "or", commutes=True)
    w.code.require(~w.code.load(found))


def _is_tiled(terms: Expr, columns: Expr, dtype: DType) -> bool:
    return dtype.kind == "f" and all(0 < (known(n) or 0) <= _LONGEST_TILED for n in (terms, columns))


def _pieces(w: Writer, length: Expr, size: int) -> Iterator[tuple[Expr, int]]:
    """The start and the size of each piece of an axis. Each is given inside the loop that repeats it."""
    count = known(length)
    whole = apply("floordiv", length, const(size))
    if whole is not ZERO:
        with w.code.over([whole]) as (k,):
            yield k * size, size
    if count is None:
        with w.code.loop(length - whole * size) as k:
            yield whole * size + k, 1
    elif count % size:
        yield whole * size, count % size


def _by_tiles(w: Writer, result: Stored, left: Stored, right: Stored) -> None:
    for row, rows in _pieces(w, result.shape[0], _TILE_ROWS):
        for column, columns in _pieces(w, result.shape[1], _TILE_BYTES // result.dtype.itemsize):
            args = (
                *(result.place([row, column]).address, result.strides[0]),
                *(left.place([row, ZERO]).address, *left.strides),
                *(right.place([ZERO, column]).address, *right.strides),
                left.shape[1],
            )
            w.code.add(Product(args, (), (left.buffer, right.buffer), (result.buffer,), rows, columns))


def _with_a_vector(w: Writer, result: Stored, matrix: Stored, vector: Stored) -> None:
    """The inner loop goes the way that the matrix lies."""
    code = w.code
    if code.are_equal(matrix.strides[0], ONE) and not code.are_equal(matrix.strides[1], ONE):
        w.fill(result, filled(result.shape, ZERO))
        with code.over(matrix.shape[::-1]) as (k, i):
            w.store(result, [i], w.at(matrix, [i, k]) * w.at(vector, [k]), "+", commutes=True)
        return
    with code.over(result.shape) as (i,):
        total = code.cell("total", result.dtype, ZERO)
        with code.over(vector.shape) as (k,):
            code.store(total, w.at(matrix, [i, k]) * w.at(vector, [k]), "add", commutes=True)
        w.store(result, [i], code.load(total))


def _multiply(w: Writer, result: Stored, left: Stored, right: Stored) -> None:
    """All three are matrices of one dtype, and the result's rows are dense."""
    rows, terms, columns = (w.code.canonical(n) for n in (*left.shape, right.shape[1]))
    is_looped = result.dtype == DOUBLE and min(known(n) or math.inf for n in (rows * columns, terms)) <= SHORT
    if is_looped and columns is ONE:
        _with_a_vector(w, result.with_axes([0]), left, right.with_axes([0]))
    elif is_looped and rows is ONE:
        _with_a_vector(w, result.with_axes([1]), right.with_axes([1, 0]), left.with_axes([1]))
    elif _is_tiled(terms, columns, result.dtype) and columns is not ONE:
        _by_tiles(w, result, left, right)
    else:
        strides = [ZERO] * 3 + [stride for array in (left, right, result) for stride in _as_blas_likes(array)]
        run_loop(w, np.matmul, [left, right], [result], [ONE, rows, terms, columns], strides)


def _as_blas_likes(matrix: Stored) -> tuple[Expr, Expr]:
    """The stride of an axis of length one is free, but NumPy looks at it before it chooses BLAS."""
    (rows, columns), (down, along) = matrix.shape, matrix.strides
    along = ONE if columns is ONE else along
    return columns * along if rows is ONE else down, along


def _factor(w: Writer, operand: object, dtype: DType, is_right: bool) -> Stored:
    is_converted = w.array(operand).dtype != dtype
    array = w.copy(w.array(operand), dtype=dtype) if is_converted else w.stored(operand)
    if len(array.shape) == 1:
        return array.with_axes([0, None] if is_right else [None, 0])
    if is_right and ndim(operand) == 2 and not is_converted and _is_worth_packing(w, array):
        with w.out_of_loops(operand):
            return w.copy(w.stored(operand))
    return array


def _is_worth_packing(w: Writer, right: Stored) -> bool:
    """Tiles load whole rows of the right factor at once, if those are dense."""
    terms, columns = right.shape
    is_large = _is_tiled(terms, columns, right.dtype) and (known(terms * columns) or 0) > _SHORT_TERMS**2
    return is_large and columns is not ONE and not w.code.are_equal(right.strides[1], ONE)


@translates(operator.matmul, np.matmul, np.dot, np.ndarray.dot, runtime.matrix_product)
def _matmul(w: Writer, op: Op, a: object, b: object) -> Lowered:
    if not ndim(a) or not ndim(b) or (op.target in (np.dot, np.ndarray.dot) and ndim(b) > 2):
        raise Unsupported("a product of arrays of these ranks")
    if not ndim(op.result):
        return _inner(w, op, a, b)
    dtype = inexact_dtype(op)
    return multiplied(w, op, _factor(w, a, dtype, False), _factor(w, b, dtype, True), (ndim(a) > 1, ndim(b) > 1))


def multiplied(w: Writer, op: Op, left: Stored, right: Stored, keeps: tuple[bool, bool] = (True, True)) -> Stored:
    """The product of matrices, or of stacks of them. `keeps` says whether it has axes for its rows and its columns."""
    w.code.require_equal(left.shape[-1], right.shape[-2])
    batch = w.common_shape([left.shape[:-2], right.shape[:-2]])
    ends = [n for n, is_kept in zip((left.shape[-2], right.shape[-1]), keeps) if is_kept]
    result = w.home(op.result, (*batch, *ends))
    axes = iter(range(len(result.shape)))
    stack = result.with_axes([next(axes) if is_kept else None for is_kept in (*[True] * len(batch), *keeps)])
    if batch and len(right.shape) == 2 and w.is_dense(left) and _is_large(left):  # One product does for the stack.
        rows = product(left.shape[:-1])
        _multiply(w, w.overlay(stack, [rows, stack.shape[-1]]), w.overlay(left, [rows, left.shape[-1]]), right)
    else:
        steps = [list(map(w.step, x.shape[:-2], batch[len(batch) + 2 - len(x.shape) :])) for x in (stack, left, right)]
        with w.code.over(batch) as at:
            _multiply(w, *[_matrix(x, at, own) for x, own in zip((stack, left, right), steps)])
    if op.target in _GUARDED:
        require_no_nan(w, result)
    return result


def _is_large(left: Stored) -> bool:
    return (known(left.shape[-1]) or _LONGEST_TILED + 1) > _SHORT_TERMS


def _matrix(stack: Stored, indices: Indices, steps: list[Expr]) -> Stored:
    starts = [at * step for at, step in zip(indices[len(indices) - len(steps) :], steps)]
    return stack.part([*starts, ZERO, ZERO], stack.shape).with_axes([len(steps), len(steps) + 1])
