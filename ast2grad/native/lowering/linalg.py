"""Inverses, determinants and systems of equations, by LAPACK through NumPy's loops."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence

import numpy as np
from numpy.linalg import _umath_linalg as lapack

from ... import runtime
from ...ir.nodes import Op, ndim
from ...loops.expressions import DOUBLE, Expr, apply, const, known, product
from ...loops.statements import Block, If, dense_strides
from ..signals import Unsupported
from ..tags import TAGS
from .products import require_no_nan
from .reductions import as_result
from .ufuncs import run_loop
from .values import Deferred, Lowered, Scalar, Stored, derived
from .writer import Writer, dtype_of, translates


def _square(w: Writer, op: Op, a: object, may_be_stack: bool = True) -> Stored:
    if ndim(a) < 2 or (ndim(a) > 2 and not may_be_stack) or dtype_of(op) != DOUBLE:
        raise Unsupported("linear algebra on anything but matrices of float64")
    w.code.require_equal(w.array(a).shape[-2], w.array(a).shape[-1])
    matrix = w.dense(w.stored(a), DOUBLE)
    w.code.require(matrix.shape[-1] > 0)
    return matrix


def _by_lapack(
    w: Writer, ufunc: np.ufunc, operands: Sequence[Stored], results: Sequence[Stored], lengths: Sequence[Expr]
) -> None:
    """All are dense and of float64, and stacked as the first is."""
    batch = len(operands[0].shape) - 2
    cores = [array.shape[batch:] for array in (*operands, *results)]
    strides = [*map(product, cores), *(stride for core in cores for stride in dense_strides(core))]
    run_loop(w, ufunc, operands, results, [product(operands[0].shape[:batch]), *lengths], strides)


def _invert(w: Writer, matrix: Stored, inverse: Stored | None, determinant: Stored | None) -> None:
    """Compute those that are given."""
    is_small = list(map(known, matrix.shape)) == [2, 2]
    with w.code.inside(_closed_form(w, matrix, inverse, determinant)) if is_small else contextlib.nullcontext():
        if determinant:
            _by_lapack(w, lapack.det, [matrix], [determinant], matrix.shape[-1:])
        if inverse:
            _by_lapack(w, lapack.inv, [matrix], [inverse], matrix.shape[-1:])
            require_no_nan(w, inverse)  # That is how a singular matrix is marked.


def _closed_form(w: Writer, matrix: Stored, inverse: Stored | None, determinant: Stored | None) -> Block:
    """Cramer's rule is as accurate as elimination at this size, unless a product cancels or leaves the range.

    Gives the block that runs in that case.
    """
    corners = [[const(i), const(j)] for i in (0, 1) for j in (0, 1)]
    a, b, c, d = (w.at(matrix, corner) for corner in corners)
    size = apply("abs", found := w.code.let("determinant", a * d - b * c))
    w.code.add(branch := If((size > 1e-200) & (size < 1e200) & (size > apply("abs", a * d) * 1e-4)))
    with w.code.inside(branch.then):
        if determinant:
            w.store(determinant, (), found)
        for corner, cofactor in zip(corners, (d, -b, -c, a)):
            if inverse:
                w.store(inverse, corner, cofactor / found)
    return branch.otherwise


@translates(np.linalg.inv)
def _inv(w: Writer, op: Op, a: object) -> Stored:
    matrix = _square(w, op, a)
    _invert(w, matrix, inverse := w.allocate(matrix.shape, DOUBLE, op.result), None)
    return inverse


@translates(np.linalg.det)
def _det(w: Writer, op: Op, a: object) -> Lowered:
    matrix = _square(w, op, a)
    _invert(w, matrix, None, determinant := w.allocate(matrix.shape[:-2], DOUBLE, op.result if ndim(a) > 2 else None))
    return as_result(w, op, determinant)


@translates(runtime.cofactors)
def _cofactors(w: Writer, op: Op, a: object) -> Deferred:
    matrix = _square(w, op, a, may_be_stack=False)
    _invert(w, matrix, inverse := w.allocate(matrix.shape, DOUBLE), determinant := w.allocate((), DOUBLE))
    w.code.require((scale := w.at(determinant, ())).differs(0))
    return derived(DOUBLE, inverse.shape, lambda at: scale * w.at(inverse, at[::-1]), [inverse])


@translates(np.linalg.cholesky)
def _cholesky(w: Writer, op: Op, a: object) -> Stored:
    matrix = _square(w, op, a)
    _by_lapack(
        w, lapack.cholesky_lo, [matrix], [result := w.allocate(matrix.shape, DOUBLE, op.result)], matrix.shape[-1:]
    )
    require_no_nan(w, result)  # That is how a failure is marked.
    return result


@translates(np.linalg.slogdet)
def _slogdet(w: Writer, op: Op, a: object) -> list[Scalar]:
    matrix, results = _square(w, op, a, may_be_stack=False), [w.allocate((), DOUBLE) for _ in op.results]
    _by_lapack(w, lapack.slogdet, [matrix], results, matrix.shape[:1])
    return [Scalar(w.at(result, ()), const(TAGS[np.float64])) for result in results]


@translates(np.linalg.solve)
def _solve(w: Writer, op: Op, a: object, b: object) -> Stored:
    matrix, right, batch = _square(w, op, a), w.dense(w.stored(b), DOUBLE), ndim(a) - 2
    if ndim(b) != ndim(a) and (ndim(a), ndim(b)) != (2, 1):
        raise Unsupported("linear systems that are broadcast")
    w.code.require_shape(matrix.shape[:-1], right.shape[: batch + 1])
    w.code.require(right.shape[-1] > 0)
    result = w.allocate(right.shape, DOUBLE, op.result)
    _by_lapack(w, lapack.solve if ndim(b) > 1 else lapack.solve1, [matrix, right], [result], right.shape[batch:])
    require_no_nan(w, result)
    return result
