"""Products of vectors and matrices, and inverses."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.linalg import _umath_linalg as lapack

from ... import runtime
from ...ir.nodes import Op, ndim
from .code import constant, packed, product
from .elementwise import mapped
from .reductions import real_dtype, reduced
from .values import DOUBLE, TAGS, Deferred, Scalar, Stored, Unsupported, scattered
from .writer import Writer, translates

_MOST_LOOPED_TERMS = 256  # Beyond this BLAS is quicker than a loop.
_MOST_UNROLLED_STEPS = 36


@translates(np.cross, runtime.cross_product)
def _cross(w: Writer, op: Op, a: Any, b: Any) -> Stored:
    dtype = real_dtype(op)
    if (ndim(a), ndim(b)) != (1, 1):
        raise Unsupported("a cross product of arrays of vectors")
    first, second = w.stored(a), w.stored(b)
    w.code.require(f"({first.shape[0]} == 3) & ({second.shape[0]} == 3)")
    result, term = w.allocate(["3"], dtype, op.result), "{} * {}" if op.target is np.cross else "nk.times({}, {})"
    for i, j, k in map(tuple, ("012", "120", "201")):
        pairs = [(first.element([p]), second.element([q])) for p, q in ((j, k), (k, j))]
        terms = [term.format(x.cast(dtype), y.cast(dtype)) for x, y in pairs]
        w.store(result, [i], Scalar(f"({' - '.join(terms)})", dtype))
    return result


@translates(np.vdot, runtime.sum_of_products)
def _inner(w: Writer, op: Op, a: Any, b: Any) -> Any:
    first, second, dtype = w.array(a), w.array(b), real_dtype(op)
    if len(first.shape) != len(second.shape):
        raise Unsupported("an inner product of arrays of different ranks")
    for own, other in zip(first.shape, second.shape):
        w.require_equal(own, other)
    term = "nk.times({}, {})" if op.target in (runtime.sum_of_products, runtime.matrix_product) else "({} * {})"
    terms = mapped(
        dtype, first.shape, [first, second], lambda x, y: Scalar(term.format(x.cast(dtype), y.cast(dtype)), dtype)
    )
    return reduced(w, op, terms, range(len(first.shape)))


@translates(np.outer)
def _outer(w: Writer, op: Op, a: Any, b: Any) -> Deferred:
    first, second, dtype = w.stored(a), w.stored(b), real_dtype(op)
    if ndim(a) != 1 or ndim(b) != 1:
        raise Unsupported("an outer product of matrices")

    def element(at: Any) -> Scalar:
        return Scalar(f"({first.element(at[:1]).cast(dtype)} * {second.element(at[1:]).cast(dtype)})", dtype)

    return Deferred(dtype, first.shape + second.shape, element, scattered(first, second), False)


def _require_no_nan(w: Writer, array: Stored) -> None:
    with w.over(array.shape, array.is_dense) as indices:
        w.code.line(f"nk.require({array.place(indices)} == {array.place(indices)})")


def _multiply(w: Writer, arrays: Sequence[Stored], sizes: Sequence[str], strides: Sequence[str]) -> None:
    """The first array is the product of the others, whose strides are given. BLAS is called through NumPy's loop."""
    result, left, right = arrays
    pointers, terms, steps = ", ".join(x.pointer for x in arrays), product(*sizes), constant(product(*sizes[:2]))
    if (constant(terms) or _MOST_LOOPED_TERMS + 1) <= _MOST_LOOPED_TERMS and steps and steps <= _MOST_UNROLLED_STEPS:
        w.code.line(f"nk.small_product({pointers}, {', '.join(sizes)}, {packed(strides)})")
        return
    addresses = packed([f"nk.address({array.pointer})" for array in (left, right, result)])
    in_bytes = packed([product(stride, str(result.dtype.itemsize)) for stride in (*"000", *strides, sizes[2], "1")])
    loop = w.inner_loop(np.matmul, result.dtype)
    by_blas = f"nk.require(nk.run_loop({loop}, {addresses}, {packed(['1', *sizes])}, {in_bytes}) == 0)"
    if math.prod(constant(size) or 1 for size in sizes) > _MOST_UNROLLED_STEPS:
        w.code.line(by_blas)
        return
    with w.code.block(f"if {terms} > {_MOST_LOOPED_TERMS}"):
        w.code.line(by_blas)
    with w.code.block("else"):
        w.code.line(f"nk.looped_product({pointers}, {packed(sizes)}, {packed(strides)})")


@translates(operator.matmul, np.matmul, np.dot, np.ndarray.dot, runtime.matrix_product)
def _matmul(w: Writer, op: Op, a: Any, b: Any) -> Any:
    if max(ndim(a), ndim(b)) == 3 and min(ndim(a), ndim(b)) > 1 and op.target not in (np.dot, np.ndarray.dot):
        return _batch_of_products(w, op, a, b)
    if not {ndim(a), ndim(b)} <= {1, 2}:
        raise Unsupported("a product of arrays of these ranks")
    if not ndim(op.result):
        return _inner(w, op, a, b)
    dtype = real_dtype(op)
    left, right = (w.stored(x) if w.array(x).dtype == dtype else w.dense(x, dtype) for x in (a, b))
    return multiplied(w, op, left, right, is_guarded=op.target is runtime.matrix_product)


def _batch_of_products(w: Writer, op: Op, a: Any, b: Any) -> Stored:
    dtype = real_dtype(op)
    left, right = (w.stored(x) if w.array(x).dtype == dtype else w.dense(x, dtype) for x in (a, b))
    w.require_equal(left.shape[-1], right.shape[-2])
    (count,) = w.common_shape([replace(array, shape=array.shape[:-2]) for array in (left, right)])
    result = w.home(op.result, (count, left.shape[-2], right.shape[-1]))

    def matrix(array: Stored, k: str) -> Stored:
        start = product(k, steps[array], array.strides[0])
        return replace(array, pointer=w.code.let("matrix", f"nk.shift({array.pointer}, {start})"))

    steps = {array: w.step(array.shape[0], count) if len(array.shape) == 3 else "0" for array in (result, left, right)}
    with w.over([count]) as (k,):
        sizes, strides = (*left.shape[-2:], right.shape[-1]), left.strides[-2:] + right.strides[-2:]
        _multiply(w, [matrix(array, k) for array in (result, left, right)], sizes, strides)
    if op.target is runtime.matrix_product:
        _require_no_nan(w, result)
    return result


def multiplied(w: Writer, op: Op, left: Stored, right: Stored, is_guarded: bool) -> Stored:
    w.require_equal(left.shape[-1], right.shape[0])
    result = w.home(op.result, left.shape[:-1] + right.shape[1:])
    sizes = [*left.shape[:-1], "1"][0], right.shape[0], [*right.shape[1:], "1"][0]
    strides = (product(left.shape[-1], left.strides[-1]), *left.strides)[-2:] + (*right.strides, "1")[:2]
    _multiply(w, (result, left, right), sizes, strides)
    if is_guarded:
        _require_no_nan(w, result)
    return result


def _square(w: Writer, op: Op, a: Any) -> Stored:
    if ndim(a) != 2 or op.results[0].type.dtype != DOUBLE:
        raise Unsupported("linear algebra on anything but one matrix of float64")
    matrix = w.dense(a, DOUBLE)
    w.require_equal(*matrix.shape)
    w.code.require(f"{matrix.shape[0]} > 0")
    return matrix


def _inverted(w: Writer, op: Op, a: Any, *wanted: np.ufunc) -> tuple[Stored, str]:
    """The inverse and the determinant, of which only those wanted mean anything."""
    matrix = _square(w, op, a)
    inverse = w.allocate(matrix.shape, DOUBLE, op.result if ndim(op.result) else None)
    loops = ", ".join(w.inner_loop(ufunc, DOUBLE) if ufunc in wanted else "0" for ufunc in (lapack.inv, lapack.det))
    addresses = f"nk.address({inverse.pointer}), nk.address({matrix.pointer})"
    return inverse, w.code.assign("det", f"nk.invert({loops}, {addresses}, {matrix.shape[0]})")


@translates(np.linalg.inv)
def _inv(w: Writer, op: Op, a: Any) -> Stored:
    return _inverted(w, op, a, lapack.inv)[0]


@translates(np.linalg.det)
def _det(w: Writer, op: Op, a: Any) -> Scalar:
    return Scalar(_inverted(w, op, a, lapack.det)[1], DOUBLE, str(TAGS[np.float64]))


@translates(runtime.cofactors)
def _cofactors(w: Writer, op: Op, a: Any) -> Deferred:
    inverse, determinant = _inverted(w, op, a, lapack.inv, lapack.det)
    w.code.require(f"{determinant} != 0")

    def element(at: Any) -> Scalar:
        return Scalar(f"({determinant} * {inverse.place(at[::-1])})", DOUBLE)

    return Deferred(DOUBLE, inverse.shape, element, scattered(inverse), False)


def _by_lapack(w: Writer, ufunc: np.ufunc, arrays: Sequence[Stored], lengths: Sequence[str]) -> None:
    """The operands and then the results, all dense and of float64."""
    addresses = packed([f"nk.address({array.pointer})" for array in arrays])
    strides = packed([*"0" * len(arrays), *(product(stride, "8") for array in arrays for stride in array.strides)])
    loop = w.inner_loop(ufunc, DOUBLE)
    w.code.line(f"nk.require(nk.run_loop({loop}, {addresses}, {packed(['1', *lengths])}, {strides}) == 0)")


@translates(np.linalg.cholesky)
def _cholesky(w: Writer, op: Op, a: Any) -> Stored:
    matrix = _square(w, op, a)
    result = w.allocate(matrix.shape, DOUBLE, op.result)
    _by_lapack(w, lapack.cholesky_lo, (matrix, result), matrix.shape[:1])
    _require_no_nan(w, result)  # That is how a failure is marked.
    return result


@translates(np.linalg.slogdet)
def _slogdet(w: Writer, op: Op, a: Any) -> list[Scalar]:
    matrix, results = _square(w, op, a), [w.allocate((), DOUBLE) for _ in op.results]
    _by_lapack(w, lapack.slogdet, (matrix, *results), matrix.shape[:1])
    return [Scalar(w.code.assign("t", result.place(())), DOUBLE, str(TAGS[np.float64])) for result in results]


@translates(np.linalg.solve)
def _solve(w: Writer, op: Op, a: Any, b: Any) -> Stored:
    matrix, right = _square(w, op, a), w.dense(b, DOUBLE)
    if ndim(b) > 2:
        raise Unsupported("a batch of linear systems")
    w.require_equal(matrix.shape[0], right.shape[0])
    w.code.require(f"{right.shape[-1]} > 0")
    result = w.allocate(right.shape, DOUBLE, op.result)
    _by_lapack(w, lapack.solve if ndim(b) == 2 else lapack.solve1, (matrix, right, result), right.shape)
    _require_no_nan(w, result)  # That is how a singular matrix is marked.
    return result
