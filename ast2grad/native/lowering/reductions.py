"""Sums, extremes and differences."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import replace

import numpy as np

from ... import runtime
from ...ir.nodes import Op, ndim
from ...loops.expressions import (
    BOOL,
    COMPLEX,
    DOUBLE,
    INT,
    ONE,
    SINGLE,
    ZERO,
    DType,
    Expr,
    apply,
    cast,
    const,
    product,
    select,
)
from ...loops.ranges import greater
from ...loops.statements import Place, combined, held_as, identity
from ..signals import Assumption, Unsupported
from .elementwise import scalar_result
from .shapes import axes_of, axis_of, lengths, with_new_axes
from .values import Array, Deferred, Indices, Lowered, Stored, derived, filled
from .writer import Writer, dtype_of, numeric, translates

Finish = Callable[[Expr], Expr]

# The operator of each reduction, and the kinds of dtype that it is lowered for.
_FOLDS = {
    "sum": ("add", "ifc"),
    "prod": ("mul", "fc"),
    "max": ("max", "if"),
    "min": ("min", "if"),
    "any": ("or", "b"),
    "all": ("and", "b"),
}
_NAMES = {getattr(owner, name): name for owner in (np, np.ndarray) for name in (*_FOLDS, "mean")}
_NAMES |= {np.amax: "max", np.amin: "min"}
REDUCTIONS = frozenset({*_NAMES, np.vdot, runtime.sum_of_products, runtime.unbroadcast})


def inexact_dtype(op: Op) -> DType:
    if (dtype := dtype_of(op)).kind not in "fc":
        raise Unsupported(f"this function of {dtype}")
    return dtype


def running_totals(w: Writer, result: Stored, first: float = 0.0) -> Stored:
    """Where to add up `result`. Added one by one, float32 terms would lose digits that NumPy's pairwise sums keep."""
    totals = w.allocate(result.shape, DOUBLE) if result.dtype == SINGLE else result
    w.fill(totals, filled(totals.shape, const(first, totals.dtype)))
    return totals


def _fold(w: Writer, place: Place, term: Expr, operator: str) -> None:
    """Like NumPy's, the terms of a sum may be taken in any order. Only a count cannot overflow."""
    code, dtype = w.code, place.buffer.element
    if dtype == INT and operator == "add" and term.dtype != BOOL:
        code.require(apply("sum_fits", old := code.load(place), term))
        code.store(place, old + term)
    elif operator == "mul":
        code.store(place, combined(operator, code.load(place), cast(term, dtype)))
    else:
        code.store(place, term, operator, commutes=True)


def reduced(
    w: Writer, op: Op, array: Array, axes: Collection[int], name: str = "sum", finish: Finish | None = None
) -> Array:
    """The reduction, without the axes that it removes."""
    dtype, (operator, letters), code = dtype_of(op), _FOLDS[name], w.code
    if dtype.kind not in letters or dtype != held_as(dtype) or len(numeric(op.result).kinds) > 1:
        raise Unsupported(f"the {name} of {array.dtype}")
    first = 0 if name == "sum" else identity(operator, dtype)
    kept = [k for k in range(len(array.shape)) if k not in axes]
    result = w.allocate([array.shape[k] for k in kept], dtype, op.result if kept else None, "total")
    if kept != list(range(len(kept))):  # The loops keep the order of memory, and the totals are an array.
        totals = running_totals(w, result, first)
        with code.over(array.shape) as indices:
            _fold(w, totals.place([indices[k] for k in kept]), w.at(array, indices), operator)
        if finish or totals is not result:
            w.fill(result, w.mapped(totals.dtype, [totals], finish or (lambda x: x)))
        return result
    wide = DOUBLE if dtype == SINGLE else dtype
    with code.over(result.shape) as outer:
        running = code.cell("total", wide, const(first, wide))
        with code.over(array.shape[len(kept) :]) as inner:
            _fold(w, running, w.at(array, [*outer, *inner]), operator)
        total = code.load(running, op.result.name or "total")
        w.store(result, outer, finish(total) if finish else total)
    return result


def as_result(w: Writer, op: Op, array: Array) -> Lowered:
    return array if array.shape else scalar_result(op, w.at(array, ()))


def _along(
    w: Writer, op: Op, array: Array, axis: object, keepdims: object, name: str, finish: Finish | None = None
) -> Array:
    if type(keepdims) is not bool:
        raise Unsupported("keepdims that is not a constant")
    axes = axes_of(axis, len(array.shape))
    count = product(array.shape[k] for k in axes)
    if name in ("max", "min", "mean"):
        w.code.require(count > 0)
    if name == "mean":
        name, finish = "sum", lambda total: total / cast(count, total.dtype)
    found = reduced(w, op, array, axes, name, finish)
    if keepdims and not found.shape:  # It has no memory that the result could go on in.
        found = filled((), w.at(found, ()))
    return with_new_axes(w, found, axes) if keepdims else found


@translates(*_NAMES)
def _reduction(
    w: Writer, op: Op, a: object, axis: object = None, *, dtype: object = None, keepdims: object = False
) -> Lowered:
    if dtype is not None and w.array(a).dtype != dtype_of(op):
        raise Unsupported("a reduction in another dtype")
    return as_result(w, op, _along(w, op, w.array(a), axis, keepdims, _NAMES[op.target]))


@translates(np.count_nonzero)
def _count_nonzero(w: Writer, op: Op, a: object) -> Lowered:
    return as_result(w, op, _along(w, op, w.mapped(BOOL, [w.array(a)], lambda x: cast(x, BOOL)), None, False, "sum"))


def _square(x: Expr, dtype: DType) -> Expr:
    if x.dtype == COMPLEX:
        return _square(apply("real", x), dtype) + _square(apply("imag", x), dtype)
    return cast(x, dtype) * cast(x, dtype)


@translates(np.var, np.std, np.ndarray.var, np.ndarray.std)
def _variance(
    w: Writer, op: Op, a: object, axis: object = None, *, ddof: object = 0, keepdims: object = False
) -> Lowered:
    array, dtype = w.stored(a), inexact_dtype(op)
    if array.dtype == COMPLEX:
        raise Unsupported("the variance of complex numbers")
    freedom = product(array.shape[k] for k in axes_of(axis, ndim(a))) - w.integer(ddof)
    w.code.require(freedom > 0)
    mean = w.stretched(_along(w, op, array, axis, True, "mean"), array.shape)
    squares = w.mapped(dtype, [array, mean], lambda x, m: _square(cast(x, dtype) - m, dtype))

    def finish(total: Expr) -> Expr:
        variance = total / cast(freedom, total.dtype)
        return apply("sqrt", variance) if op.target.__name__ == "std" else variance

    return as_result(w, op, _along(w, op, squares, axis, keepdims, "sum", finish))


@translates(np.linalg.norm)
def _norm(w: Writer, op: Op, x: object, ord: object = None, axis: object = None, keepdims: object = False) -> Lowered:
    if ord is not None:
        raise Unsupported("a norm of this order")
    squares = w.mapped(dtype_of(op), [w.array(x)], lambda each: _square(each, dtype_of(op)))
    return as_result(w, op, _along(w, op, squares, axis, keepdims, "sum", lambda total: apply("sqrt", total)))


@translates("scipy.special.logsumexp")
def _logsumexp(w: Writer, op: Op, a: object, axis: object = None, *, keepdims: object = False) -> Lowered:
    """As SciPy does, it takes the largest terms out of the sum, so that the others keep all their digits."""
    array = w.stored(a)
    if array.dtype != DOUBLE or type(keepdims) is not bool:
        raise Unsupported("this logsumexp")
    axes = axes_of(axis, ndim(a))
    top = _along(w, op, array, axis, True, "max")
    both = [array, w.stretched(top, array.shape)]
    ties = w.mapped(DOUBLE, both, lambda x, most: cast(x.equals(most), DOUBLE))
    terms = w.mapped(DOUBLE, both, lambda x, most: select(x.equals(most), x.like(0), apply("vector_exp", x - most)))
    sums = [_along(w, op, each, axis, True, "sum") for each in (ties, terms)]
    found = w.mapped(
        DOUBLE, [top, *sums], lambda most, count, rest: apply("log1p", rest / count) + apply("log", count) + most, 40
    )
    kept = [k for k in range(ndim(a)) if keepdims or k not in axes]

    def element(at: Indices) -> Expr:
        return w.at(found, [at[kept.index(k)] if k in kept else ZERO for k in range(ndim(a))])

    return as_result(w, op, derived(DOUBLE, [top.shape[k] for k in kept], element, [found]))


@translates(runtime.unbroadcast)
def _unbroadcast(w: Writer, op: Op, d: object, shape: object) -> Lowered:
    array, target = w.array(d), lengths(w, shape)
    extra = len(array.shape) - len(target)
    if extra < 0:
        raise Unsupported("a source with more axes than its target")
    if not array.shape:
        return w.get(d)
    steps = [*[ZERO] * extra, *map(w.step, target, array.shape[extra:])]
    if Assumption.BROADCASTS in w.assumed or set(steps) <= {ZERO, ONE}:
        if not (axes := [k for k, step in enumerate(steps) if step is ZERO]):
            return replace(array, shape=target)
        found = reduced(w, op, array, axes)
        found = found if found.shape else filled((), w.at(found, ()))
        return as_result(w, op, with_new_axes(w, found, [k - extra for k in axes if k >= extra]))
    result = w.allocate(target, dtype_of(op), op.result)
    totals = running_totals(w, result)
    with w.code.over(array.shape) as indices:
        w.store(totals, [at * step for at, step in zip(indices, steps)][extra:], w.at(array, indices), "+", True)
    if totals is not result:
        w.fill(result, totals)
    return result


@translates(np.cumsum, np.ndarray.cumsum, np.cumprod, np.ndarray.cumprod)
def _running(w: Writer, op: Op, a: object, axis: object = None) -> Stored:
    along, is_sum = axis_of(0 if axis is None and ndim(a) == 1 else axis, ndim(a)), op.target.__name__ == "cumsum"
    result = w.copy(w.array(a), op.result, dtype_of(op) if is_sum else inexact_dtype(op))
    earlier, later = (result.along(along, start, result.shape[along] - 1) for start in (ZERO, ONE))
    with w.code.over(later.shape) as at:
        if is_sum:
            w.store(later, at, w.at(earlier, at), "+")
        else:
            w.store(later, at, w.at(earlier, at) * w.at(later, at))
    return result


@translates(np.diff)
def _diff(w: Writer, op: Op, a: object, n: object = 1, axis: object = -1) -> Deferred:
    array, along, dtype = w.stored(a), axis_of(axis, ndim(a)), inexact_dtype(op)
    if n != 1:
        raise Unsupported("a difference of higher order")
    length = greater(array.shape[along] - 1, 0)
    return w.mapped(dtype, [array.along(along, start, length) for start in (ONE, ZERO)], lambda x, y: x - y)
