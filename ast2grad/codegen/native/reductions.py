"""Sums, extremes, products of matrices and their inverses."""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.linalg import _umath_linalg as lapack

from ... import runtime
from ...ir.nodes import Op, ndim
from .code import constant, packed, product, total
from .elementwise import mapped
from .shapes import axes_of, axis_of, lengths
from .signals import Assumption
from .sweeps import Sweep
from .values import (
    BOOL,
    DOUBLE,
    INT,
    MOST_LOOPED_TERMS,
    SMALL_BITS,
    TAGS,
    Array,
    Deferred,
    Indices,
    Scalar,
    Stored,
    Unsupported,
    literal,
    memory_name,
    scattered,
    widened,
)
from .writer import Writer, translates

# By dtype kind: the first value, and how the next joins it.
_SUM = {"f": (0.0, "nk.accumulate({}, {})"), "i": (0, "nk.checked_add({}, {})")}
_FOLDS: dict[str, dict[str, tuple[Any, str]]] = {
    "sum": _SUM,
    "prod": {"f": (1.0, "({} * {})")},
    "max": {"f": (-np.inf, "nk.maximum({}, {})"), "i": (1 - 2**63, "max({}, {})")},
    "min": {"f": (np.inf, "nk.minimum({}, {})"), "i": (2**63 - 1, "min({}, {})")},
    "any": {"b": (False, "({} | {})")},
    "all": {"b": (True, "({} & {})")},
}
_NAMES = {getattr(owner, name): name for owner in (np, np.ndarray) for name in (*_FOLDS, "mean")}
_NAMES |= {np.amax: "max", np.amin: "min"}
REDUCTIONS = frozenset({*_NAMES, np.vdot, runtime.sum_of_products, runtime.unbroadcast})


def _reduced(w: Writer, op: Op, array: Array, axes: Collection[int], name: str = "sum", finish: str = "{}") -> Any:
    """The reduction, without the axes that it removes."""
    dtype = op.result.type.dtype
    if dtype.kind not in _FOLDS[name] or dtype != widened(dtype) or len(op.result.type.kinds) > 1:
        raise Unsupported(f"the {name} of {array.dtype}")
    (first, fold), wide = _FOLDS[name][dtype.kind], DOUBLE if dtype.kind == "f" else dtype
    if name == "sum" and array.dtype == BOOL and dtype.kind == "i":  # A count cannot overflow.
        fold = "({} + {})"
    kept = [k for k in range(len(array.shape)) if k not in axes]
    result = w.allocate([array.shape[k] for k in kept], dtype, op.result) if kept else None
    if result and kept != list(range(len(kept))):  # The loops keep the order of memory, and the totals are an array.
        w.fill(result, Deferred(dtype, result.shape, lambda _: literal(first), (), True))
        with w.over(array.shape) as indices:
            at = [indices[k] for k in kept]
            text = fold.format(result.element(at).cast(wide), array.element(indices).cast(wide))
            w.store(result, at, Scalar(text, wide))
        if finish != "{}":
            w.fill(result, mapped(dtype, result.shape, [result], lambda x: Scalar(finish.format(x.cast(wide)), wide)))
        return result
    is_shared = constant(product(*array.shape[: len(kept)])) != 1  # Otherwise the only loop is the inner one.
    with (
        w.in_any_order(array.shape) if is_shared else contextlib.nullcontext(),
        w.over(array.shape[: len(kept)]) as outer,
    ):
        running = w.code.assign("total", literal(first).text)

        def statement(inner: Indices) -> None:
            w.code.line(f"{running} = {fold.format(running, array.element([*outer, *inner]).cast(wide))}")

        reads = scattered(array) if kept else array.reads
        w.sweep(Sweep(array.shape[len(kept) :], array.is_dense, [statement], reads, (), (running,)))
        number = Scalar(finish.format(running), wide)
        if result:
            w.store(result, outer, number)
    return result or Scalar(w.code.assign(op.result.name, number.cast(dtype)), dtype, str(TAGS[dtype.type]))


def _reshaped(w: Writer, op: Op, reduced: Any, shape: tuple[str, ...]) -> Array:
    if isinstance(reduced, Scalar):
        return Deferred(op.result.type.dtype, shape, lambda _: reduced, (), True)
    return replace(reduced, shape=shape, strides=w.dense_strides(shape))


def _along(w: Writer, op: Op, array: Array, axis: Any, keepdims: Any, name: str, finish: str = "{}") -> Any:
    rank = len(array.shape)
    if type(keepdims) is not bool:
        raise Unsupported("keepdims that is not a constant")
    axes = axes_of(axis, rank)
    count = product(*[array.shape[k] for k in axes])
    if name in ("max", "min", "mean"):
        w.code.require(f"{count} > 0")
    reduced = _reduced(w, op, array, axes, *(("sum", f"({{}} / {count})") if name == "mean" else (name, finish)))
    shape = tuple("1" if k in axes else n for k, n in enumerate(array.shape))
    return _reshaped(w, op, reduced, shape) if keepdims and rank else reduced


@translates(*_NAMES)
def _reduction(w: Writer, op: Op, a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return _along(w, op, w.array(a), axis, keepdims, _NAMES[op.target])


@translates(np.linalg.norm)
def _norm(w: Writer, op: Op, x: Any, *, axis: Any = None, keepdims: Any = False) -> Any:
    array, dtype = w.array(x), op.result.type.dtype
    squares = mapped(dtype, array.shape, [array], lambda a: Scalar(f"nk.square({a.cast(dtype)})", dtype))
    return _along(w, op, squares, axis, keepdims, "sum", "math.sqrt({})")


@translates(runtime.unbroadcast)
def _unbroadcast(w: Writer, op: Op, d: Any, shape: Any) -> Any:
    array, target = w.array(d), lengths(w, shape)
    extra = len(array.shape) - len(target)
    if extra < 0:
        raise Unsupported("a source with more axes than its target")
    if not array.shape:
        return w.get(d)
    steps = [*"0" * extra, *map(w.step, target, array.shape[extra:])]
    if Assumption.LENGTHS in w.assumed or set(steps) <= {"0", "1"}:
        if not (axes := [k for k, step in enumerate(steps) if step == "0"]):
            return replace(array, shape=target)
        reduced = _reduced(w, op, array, axes)
        return _reshaped(w, op, reduced, target) if target else reduced
    result = w.allocate(target, op.result.type.dtype, op.result)
    w.fill(result, Deferred(DOUBLE, target, lambda _: literal(0.0), (), True))
    with w.over(array.shape) as indices:
        w.store(result, list(map(product, indices, steps))[extra:], array.element(indices), "+")
    return result


@translates(np.argmax, np.argmin, np.ndarray.argmax, np.ndarray.argmin)
def _place_of_extreme(w: Writer, op: Op, a: Any) -> Scalar:
    """The first of equals wins, and so does the first NaN."""
    array = w.dense(a, w.array(a).dtype)
    w.code.require(f"{w.size(array.shape)} > 0")
    place, symbol = w.code.assign("place", "0"), "<=" if "max" in op.target.__name__ else ">="
    with w.over(array.shape, True) as at:
        best = w.code.assign("best", array.element([*at[:-1], place]).text)
        stays = f"({array.element(at).text} {symbol} {best}) | ({best} != {best})"
        w.code.line(f"{place} = nk.where({stays}, {place}, {at[-1]})")
    return Scalar(w.code.assign(op.result.name, place), INT, str(TAGS[np.int64]), SMALL_BITS)


def _moved(indices: Indices, axis: int, step: str) -> list[str]:
    return [total(at, step) if k == axis else at for k, at in enumerate(indices)]


@translates(np.cumsum, np.ndarray.cumsum)
def _cumsum(w: Writer, op: Op, a: Any, axis: Any = None) -> Stored:
    axis = axis_of(0 if axis is None and ndim(a) == 1 else axis, ndim(a))
    result = w.copy(w.array(a), op.result, op.result.type.dtype)
    with w.over([f"({n} - 1)" if k == axis else n for k, n in enumerate(result.shape)]) as at:
        w.store(result, _moved(at, axis, "1"), result.element(at), "+")
    return result


@translates(np.diff)
def _diff(w: Writer, op: Op, a: Any, n: Any = 1, axis: Any = -1) -> Deferred:
    array, axis, dtype = w.stored(a), axis_of(axis, ndim(a)), _real(op)
    if n != 1:
        raise Unsupported("a difference of higher order")
    shape = tuple(w.code.let("length", f"max({x} - 1, 0)") if k == axis else x for k, x in enumerate(array.shape))

    def element(at: Indices) -> Scalar:
        return Scalar(f"({array.place(_moved(at, axis, '1'))} - {array.place(at)})", dtype)

    return Deferred(dtype, shape, element, scattered(array), False)


@translates(np.cross, runtime.cross_product)
def _cross(w: Writer, op: Op, a: Any, b: Any) -> Stored:
    dtype = _real(op)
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


def _real(op: Op) -> np.dtype[Any]:
    dtype: np.dtype[Any] = op.result.type.dtype
    if dtype.kind != "f":
        raise Unsupported(f"this function of {dtype}")
    return dtype


@translates(np.vdot, runtime.sum_of_products)
def _inner(w: Writer, op: Op, a: Any, b: Any) -> Any:
    first, second, dtype = w.array(a), w.array(b), _real(op)
    if len(first.shape) != len(second.shape):
        raise Unsupported("an inner product of arrays of different ranks")
    for own, other in zip(first.shape, second.shape):
        w.require_equal(own, other)
    term = "nk.times({}, {})" if op.target in (runtime.sum_of_products, runtime.matrix_product) else "({} * {})"
    terms = mapped(
        dtype, first.shape, [first, second], lambda x, y: Scalar(term.format(x.cast(dtype), y.cast(dtype)), dtype)
    )
    return _reduced(w, op, terms, range(len(first.shape)))


@translates(np.outer)
def _outer(w: Writer, op: Op, a: Any, b: Any) -> Deferred:
    first, second, dtype = w.stored(a), w.stored(b), _real(op)
    if ndim(a) != 1 or ndim(b) != 1:
        raise Unsupported("an outer product of matrices")

    def element(at: Any) -> Scalar:
        return Scalar(f"({first.element(at[:1]).cast(dtype)} * {second.element(at[1:]).cast(dtype)})", dtype)

    return Deferred(dtype, first.shape + second.shape, element, scattered(first, second), False)


def _require_no_nan(w: Writer, array: Stored) -> None:
    with w.over(array.shape, array.is_dense) as indices:
        w.code.line(f"nk.require({array.place(indices)} == {array.place(indices)})")


@translates(operator.matmul, np.matmul, np.dot, np.ndarray.dot, runtime.matrix_product)
def _matmul(w: Writer, op: Op, a: Any, b: Any) -> Any:
    if not {ndim(a), ndim(b)} <= {1, 2}:
        raise Unsupported("a product of anything but vectors and matrices")
    if not ndim(op.result):
        return _inner(w, op, a, b)
    dtype = _real(op)
    left, right = (w.stored(x) if w.array(x).dtype == dtype else w.dense(x, dtype) for x in (a, b))
    w.require_equal(left.shape[-1], right.shape[0])
    result = w.home(op.result, left.shape[:-1] + right.shape[1:])
    sizes = [*left.shape[:-1], "1"][0], right.shape[0], [*right.shape[1:], "1"][0]
    strides = (product(left.shape[-1], left.strides[-1]), *left.strides)[-2:] + (*right.strides, "1")[:2]
    arrays, terms = (result, left, right), constant(product(*sizes))
    if terms and terms <= MOST_LOOPED_TERMS:
        w.code.line(f"nk.small_product({', '.join([*(x.pointer for x in arrays), *sizes, packed(strides)])})")
    else:
        addresses = [f"nk.address({array.pointer})" for array in arrays]
        arguments = [w.inner_loop(np.matmul, dtype), memory_name(dtype), str(dtype.itemsize), *addresses]
        w.code.line(f"nk.matmul({', '.join([*arguments, *sizes, *strides])})")
    if op.target is runtime.matrix_product:
        _require_no_nan(w, result)
    return result


def _square(w: Writer, op: Op, a: Any) -> Stored:
    if ndim(a) != 2 or _real(op) != DOUBLE:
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


@translates(np.linalg.solve)
def _solve(w: Writer, op: Op, a: Any, b: Any) -> Stored:
    matrix, right = _square(w, op, a), w.dense(b, DOUBLE)
    if ndim(b) > 2:
        raise Unsupported("a batch of linear systems")
    w.require_equal(matrix.shape[0], right.shape[0])
    w.code.require(f"{right.shape[-1]} > 0")
    result = w.allocate(right.shape, DOUBLE, op.result)
    loop, arrays = w.inner_loop(lapack.solve if ndim(b) == 2 else lapack.solve1, DOUBLE), (matrix, right, result)
    addresses = packed([f"nk.address({array.pointer})" for array in arrays])
    strides = packed([*"000", *(product(stride, "8") for array in arrays for stride in array.strides)])
    w.code.line(f"nk.require(nk.run_loop({loop}, {addresses}, {packed(['1', *right.shape])}, {strides}) == 0)")
    _require_no_nan(w, result)  # That is how a singular matrix is marked.
    return result
