"""Finding places in arrays: extremes, and values in sorted tables."""

from __future__ import annotations

import numpy as np

from ...ir.nodes import Op, ndim
from ...loops.expressions import BOOL, DOUBLE, INT, ZERO, Expr, apply, cast, const, product, select
from ...loops.ranges import greater, lesser
from ...loops.sizes import SMALL_BITS
from ...loops.statements import While, dense_strides
from ..signals import Unsupported
from .elementwise import scalar_result
from .reductions import as_result
from .values import Lowered, Scalar, Stored
from .writer import Writer, dtype_of, translates


@translates(np.argmax, np.argmin, np.ndarray.argmax, np.ndarray.argmin)
def _place_of_extreme(w: Writer, op: Op, a: object) -> Scalar:
    """The first of equals wins, and so does the first NaN."""
    array, code = w.stored(a), w.code
    if array.dtype.kind not in "iuf":
        raise Unsupported(f"the place of an extreme of {array.dtype}")
    code.require(product(array.shape) > 0)
    first = w.at(array, [ZERO] * ndim(a))
    place, best = code.cell("place", INT, ZERO), code.cell("best", first.dtype, first)
    with code.over(array.shape) as indices:
        x, old = w.at(array, indices), code.load(best, "best")
        stays = code.let("stays", (x <= old if "max" in op.target.__name__ else x >= old) | old.differs(old))
        here = sum((at * stride for at, stride in zip(indices, dense_strides(array.shape))), ZERO)
        code.store(best, select(stays, old, x))
        code.store(place, select(stays, code.load(place, "place"), here))
    return scalar_result(op, code.load(place, op.result.name, 0), SMALL_BITS)


def _place_in(w: Writer, table: Stored, key: Expr, is_left: bool) -> Expr:
    """By bisection, after a first guess that is right if the table is evenly spaced."""
    code, (count,) = w.code, table.shape
    code.require(key.equals(key))

    def is_after(place: Expr) -> Expr:
        item = cast(w.at(table, [place]), key.dtype)
        return code.let("is_after", item < key if is_left else item <= key)

    low, high = code.cell("low", INT, ZERO), code.cell("high", INT, count)
    with code.when(count > 1):
        first, last = (cast(w.at(table, [place]), DOUBLE) for place in (ZERO, count - 1))
        share = (cast(key, DOUBLE) - first) * (cast(count - 1, DOUBLE) / (last - first))
        guess = code.let("guess", apply("min", apply("max", cast(share, INT), ZERO), count - 2))
        is_above, is_beyond = is_after(guess), is_after(guess + 1)
        code.store(low, select(is_beyond, guess + 2, select(is_above, guess + 1, ZERO)))
        code.store(high, select(is_beyond, count, select(is_above, guess + 1, guess)))
    going = code.cell("going", BOOL, code.load(low, "start") < code.load(high, "stop"))
    code.add(loop := While(going.buffer))
    with code.inside(loop.body):
        start, stop = code.load(low, "start"), code.load(high, "stop")
        goes_up = is_after(middle := code.let("middle", apply("shift_right", start + stop, const(1))))
        start, stop = select(goes_up, middle + 1, start), select(goes_up, stop, middle)
        for cell, value in (low, start), (high, stop), (going, start < stop):
            code.store(cell, value)
    return code.load(low, "place", 0)


@translates(np.searchsorted, np.ndarray.searchsorted)
def _searchsorted(w: Writer, op: Op, a: object, v: object, side: object = "left") -> Lowered:
    table, keys = w.stored(a), w.array(v)
    if ndim(a) != 1 or side not in ("left", "right") or table.dtype != keys.dtype or table.dtype.kind not in "if":
        raise Unsupported("this search")
    result = w.allocate(keys.shape, INT, op.result if keys.shape else None)
    with w.code.over(keys.shape) as at:
        w.store(result, at, _place_in(w, table, w.code.let("key", w.at(keys, at)), side == "left"))
    return as_result(w, op, result)


@translates(np.interp)
def _interp(
    w: Writer,
    op: Op,
    x: object,
    xp: object,
    fp: object,
    left: object = None,
    right: object = None,
    period: object = None,
) -> Lowered:
    """Where knots are out of order or a value is not finite, NumPy's answer depends on how it searches."""
    points, knots, values, code = w.array(x), w.stored(xp), w.stored(fp), w.code
    if (left, right, period) != (None,) * 3 or (ndim(xp), ndim(fp)) != (1, 1) or dtype_of(op) != DOUBLE:
        raise Unsupported("this interpolation")
    (count,) = knots.shape
    code.require_equal(count, values.shape[0])
    code.require(count > 1)
    with w.out_of_loops(xp), code.loop(w.stored(xp).shape[0] - 1) as k:
        code.require(w.at(knots, [k]) <= w.at(knots, [k + 1]))
    result = w.allocate(points.shape, DOUBLE, op.result if points.shape else None)
    with code.over(points.shape) as at:
        point = code.let("point", cast(w.at(points, at), DOUBLE))
        k = code.let("interval", lesser(greater(_place_in(w, knots, point, is_left=False) - 1, 0), count - 2))
        x0, x1, y0, y1 = (cast(w.at(array, [k + step]), DOUBLE) for array in (knots, values) for step in (0, 1))
        inside = (y1 - y0) / (x1 - x0) * (point - x0) + y0
        found = code.let("found", select(point >= x1, y1, select(point <= x0, y0, inside)))
        code.require(found.equals(found))
        w.store(result, at, found)
    return as_result(w, op, result)
