"""Sums, extremes and differences."""

from __future__ import annotations

import contextlib
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from ... import runtime
from ...ir.nodes import Op, ndim
from .code import constant, product, total
from .elementwise import mapped
from .shapes import axes_of, axis_of, lengths
from .signals import Assumption
from .sweeps import Sweep
from .values import (
    BOOL,
    DOUBLE,
    INT,
    SINGLE,
    SMALL_BITS,
    TAGS,
    Array,
    Deferred,
    Indices,
    Scalar,
    Stored,
    Unsupported,
    classes,
    literal,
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


def running_totals(w: Writer, result: Stored, first: Any = 0.0) -> Stored:
    """Where to add up `result`. Added one by one, float32 terms would lose digits that NumPy's pairwise sums keep."""
    totals = w.allocate(result.shape, DOUBLE) if result.dtype == SINGLE else result
    w.fill(totals, Deferred(totals.dtype, totals.shape, lambda _: literal(first), (), True))
    return totals


def reduced(w: Writer, op: Op, array: Array, axes: Collection[int], name: str = "sum", finish: str = "{}") -> Any:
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
        totals = running_totals(w, result, first)
        with w.over(array.shape) as indices:
            at = [indices[k] for k in kept]
            text = fold.format(totals.element(at).cast(wide), array.element(indices).cast(wide))
            w.store(totals, at, Scalar(text, wide))
        if finish != "{}" or totals is not result:
            w.fill(result, mapped(wide, result.shape, [totals], lambda x: Scalar(finish.format(x.cast(wide)), wide)))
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
    return result or Scalar(w.code.assign(op.result.name, number.cast(dtype)), dtype, str(*classes(op.result.type)))


def _reshaped(w: Writer, op: Op, found: Any, shape: tuple[str, ...]) -> Array:
    if isinstance(found, Scalar):
        return Deferred(op.result.type.dtype, shape, lambda _: found, (), True)
    return replace(found, shape=shape, strides=w.dense_strides(shape))


def _along(w: Writer, op: Op, array: Array, axis: Any, keepdims: Any, name: str, finish: str = "{}") -> Any:
    rank = len(array.shape)
    if type(keepdims) is not bool:
        raise Unsupported("keepdims that is not a constant")
    axes = axes_of(axis, rank)
    count = product(*[array.shape[k] for k in axes])
    if name in ("max", "min", "mean"):
        w.code.require(f"{count} > 0")
    found = reduced(w, op, array, axes, *(("sum", f"({{}} / {count})") if name == "mean" else (name, finish)))
    shape = tuple("1" if k in axes else n for k, n in enumerate(array.shape))
    return _reshaped(w, op, found, shape) if keepdims and rank else found


@translates(*_NAMES)
def _reduction(w: Writer, op: Op, a: Any, axis: Any = None, *, dtype: Any = None, keepdims: Any = False) -> Any:
    if dtype is not None and w.array(a).dtype != op.result.type.dtype:
        raise Unsupported("a reduction in another dtype")
    return _along(w, op, w.array(a), axis, keepdims, _NAMES[op.target])


@translates(np.count_nonzero)
def _count_nonzero(w: Writer, op: Op, a: Any) -> Any:
    array = w.array(a)
    return _along(w, op, mapped(BOOL, array.shape, [array], lambda x: Scalar(x.cast(BOOL), BOOL)), None, False, "sum")


@translates(np.searchsorted, np.ndarray.searchsorted)
def _searchsorted(w: Writer, op: Op, a: Any, v: Any, side: Any = "left") -> Any:
    table, keys, assign = w.stored(a), w.array(v), w.code.assign
    if ndim(a) != 1 or side not in ("left", "right") or table.dtype != keys.dtype:
        raise Unsupported("this search")
    result = w.allocate(keys.shape, INT, op.result if keys.shape else None)
    with w.over(keys.shape) as at:
        key, low, high = assign("key", keys.element(at).text), assign("low", "0"), assign("high", table.shape[0])
        w.code.require(f"{key} == {key}")
        with w.code.block(f"while {low} < {high}"):
            middle = assign("middle", f"({low} + {high}) >> 1")
            is_after = assign("is_after", f"{table.element([middle]).text} {'<' if side == 'left' else '<='} {key}")
            w.code.line(f"{low} = nk.where({is_after}, {middle} + 1, {low})")
            w.code.line(f"{high} = nk.where({is_after}, {high}, {middle})")
        w.store(result, at, Scalar(low, INT))
    return result if keys.shape else Scalar(assign("place", result.place(())), INT, str(TAGS[np.int64]), SMALL_BITS)


@translates(np.var, np.std, np.ndarray.var, np.ndarray.std)
def _variance(w: Writer, op: Op, a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: Any = False) -> Any:
    array, dtype = w.stored(a), real_dtype(op)
    freedom = f"({product(*[array.shape[k] for k in axes_of(axis, ndim(a))])} - {w.integer(ddof)})"
    w.code.require(f"{freedom} > 0")
    mean = w.stretched(_along(w, op, array, axis, True, "mean"), array.shape)
    squares = mapped(
        dtype, array.shape, [array, mean], lambda x, m: Scalar(f"nk.square({x.cast(dtype)} - {m.cast(dtype)})", dtype)
    )
    finish = f"{'math.sqrt' * (op.target.__name__ == 'std')}({{}} / {freedom})"
    return _along(w, op, squares, axis, keepdims, "sum", finish)


@translates(np.linalg.norm)
def _norm(w: Writer, op: Op, x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Any:
    if ord is not None:
        raise Unsupported("a norm of this order")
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
        found = reduced(w, op, array, axes)
        return _reshaped(w, op, found, target) if target else found
    result = w.allocate(target, op.result.type.dtype, op.result)
    totals = running_totals(w, result)
    with w.over(array.shape) as indices:
        w.store(totals, list(map(product, indices, steps))[extra:], array.element(indices), "+")
    if totals is not result:
        w.fill(result, totals)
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


@translates(np.cumsum, np.ndarray.cumsum, np.cumprod, np.ndarray.cumprod)
def _running(w: Writer, op: Op, a: Any, axis: Any = None) -> Stored:
    axis = axis_of(0 if axis is None and ndim(a) == 1 else axis, ndim(a))
    is_sum = op.target.__name__ == "cumsum"
    result = w.copy(w.array(a), op.result, op.result.type.dtype if is_sum else real_dtype(op))
    with w.over([f"({n} - 1)" if k == axis else n for k, n in enumerate(result.shape)]) as at:
        w.store(result, _moved(at, axis, "1"), result.element(at), "+" if is_sum else "*")
    return result


@translates(np.diff)
def _diff(w: Writer, op: Op, a: Any, n: Any = 1, axis: Any = -1) -> Deferred:
    array, axis, dtype = w.stored(a), axis_of(axis, ndim(a)), real_dtype(op)
    if n != 1:
        raise Unsupported("a difference of higher order")
    shape = tuple(w.code.let("length", f"max({x} - 1, 0)") if k == axis else x for k, x in enumerate(array.shape))

    def element(at: Indices) -> Scalar:
        return Scalar(f"({array.place(_moved(at, axis, '1'))} - {array.place(at)})", dtype)

    return Deferred(dtype, shape, element, scattered(array), False)


def real_dtype(op: Op) -> np.dtype[Any]:
    dtype: np.dtype[Any] = op.result.type.dtype
    if dtype.kind != "f":
        raise Unsupported(f"this function of {dtype}")
    return dtype
