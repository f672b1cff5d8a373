"""Running sums and products, and differences."""

from typing import Any

import numpy as np

from ..runtime import times
from .axes import along, reduced_axes
from .registry import composite, define, followed, linear
from .samples import at, complex_, positive, real

SCANS = [at(real(4)), at(real(2, 3)), at(real(3, 2), 0), at(complex_(2, 3), axis=-1), at(real(0, 2), 0), at(real())]


def _sum_from_end(a: Any, axis: Any) -> Any:
    return np.flip(np.cumsum(np.flip(a, axis), axis), axis)


def _cumsum(a: Any, axis: Any, dout: Any) -> Any:
    if np.ndim(dout) == 1:
        d = np.cumsum(dout[::-1])[::-1]
        return d if np.ndim(a) == 1 else np.reshape(d, np.shape(a))
    return _sum_from_end(dout, axis)


def products_before(a: Any) -> Any:
    """Along the first axis, the product of all earlier elements."""
    return np.concatenate((np.ones_like(a[:1]), np.cumprod(a[:-1], 0)))


def discounted_sums(terms: Any, factors: Any) -> Any:
    """Solve `s[i] = terms[i] + factors[i] * s[i + 1]` along the first axis, by doubling and with no division."""
    reach = 1
    while reach < len(terms):
        terms = np.concatenate((terms[:-reach] + times(factors, terms[reach:]), terms[-reach:]))
        factors = times(factors[:-reach], factors[reach:])
        reach = 2 * reach
    return terms


def _cumprod(a: Any, axis: Any, out: Any, dout: Any) -> Any:
    if np.ndim(out) == 1:
        return np.reshape(_cumprod_of_rows(np.ravel(a), out, dout), np.shape(a))
    d = _cumprod_of_rows(np.swapaxes(a, 0, axis), np.swapaxes(out, 0, axis), np.swapaxes(dout, 0, axis))
    return np.swapaxes(d, 0, axis)


def _cumprod_of_rows(a: Any, out: Any, dout: Any) -> Any:
    # Dividing a factor out again is quicker, but near zero it loses the higher derivatives to cancellation.
    if np.all((np.abs(a) > 1e-3) & (np.abs(out) > 1e-30) & np.isfinite(out)):
        return _sum_from_end(times(dout, out), 0) / a
    return times(discounted_sums(dout, a[1:]), products_before(a))


def _cumprod_tangent(a: Any, axis: Any, out: Any, tangent: Any) -> Any:
    if np.ndim(out) == 1:
        return _tangent_of_rows(np.ravel(a), np.ravel(tangent))
    return np.swapaxes(_tangent_of_rows(np.swapaxes(a, 0, axis), np.swapaxes(tangent, 0, axis)), 0, axis)


def _tangent_of_rows(a: Any, tangent: Any) -> Any:
    return discounted_sums(times(tangent, products_before(a))[::-1], a[:0:-1])[::-1]


linear((np.cumsum, np.ndarray.cumsum), "a, axis=None, dtype=None", {"a": _cumsum}, samples=SCANS)
define(
    (np.cumprod, np.ndarray.cumprod),
    "a, axis=None, dtype=None",
    {"a": _cumprod},
    tangents={"a": _cumprod_tangent},
    samples=[*SCANS, at([real(), 0.0, real(), real(), real()])],
)


def _cumulative(scan: Any, identity: int) -> Any:
    def cumulative(x: Any, /, *, axis: Any = None, dtype: Any = None, include_initial: Any = False) -> Any:
        if axis is None and np.ndim(x) > 1:
            raise ValueError("For arrays which have more than one dimension ``axis`` argument is required.")
        axis = 0 if axis is None else axis
        result = scan(x, axis, dtype)
        if not include_initial:
            return result
        return np.concatenate((np.full(_with_length(result, axis, 1), identity, result.dtype), result), axis)

    return cumulative


def _with_length(a: Any, axis: Any, length: int) -> Any:
    return tuple(length if k == axis % np.ndim(a) else np.shape(a)[k] for k in range(np.ndim(a)))


if hasattr(np, "cumulative_sum"):
    _CUMULATIVE = [at(real(3)), at(real(2, 3), axis=1, include_initial=True)]
    composite(np.cumulative_sum, samples=_CUMULATIVE)(_cumulative(np.cumsum, 0))
    composite(np.cumulative_prod, samples=_CUMULATIVE)(_cumulative(np.cumprod, 1))


# Differences


def _diff(a: Any, axis: Any, dout: Any) -> Any:
    d = np.zeros(np.shape(a), dout.dtype)
    d[along(a, axis, slice(1, None))] = dout
    d[along(a, axis, slice(None, -1))] -= dout
    return d


def _diff_in_general(a: Any, n: Any = 1, axis: Any = -1, prepend: Any = None, append: Any = None) -> Any:
    if n < 0:
        raise ValueError(f"order must be non-negative but got {n!r}")
    if n == 0:
        return a
    if prepend is not None:
        a = np.concatenate((_as_border(prepend, a, axis), a), axis)
    if append is not None:
        a = np.concatenate((a, _as_border(append, a, axis)), axis)
    for _ in range(n):
        a = np.diff(a, 1, axis)
    return a


def _as_border(value: Any, a: Any, axis: Any) -> Any:
    return np.broadcast_to(value, _with_length(a, axis, 1)) if np.ndim(value) == 0 else value


linear(
    np.diff,
    "a, n=1, axis=-1",
    {"a": _diff},
    choices={"n": (1,)},
    otherwise=_diff_in_general,
    samples=[
        at(real(4)),
        at(real(3, 2), axis=0),
        at(real(5), 2),
        at(real(3), 0),
        at(real(2, 3), prepend=real(), append=real(2, 2)),
    ],
)


@composite(np.ediff1d, samples=[at(real(2, 2)), at(real(3), real(2), to_begin=real())])
def _ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> Any:
    steps = np.diff(np.ravel(ary))
    if to_begin is not None:
        steps = np.concatenate((np.ravel(to_begin), steps), dtype=steps.dtype)
    return steps if to_end is None else np.concatenate((steps, np.ravel(to_end)), dtype=steps.dtype)


@composite(
    np.trapezoid,
    *[vars(np)[name] for name in ["trapz"] if name in vars(np)],
    samples=[at(real(4)), at(real(3, 2), real(3), axis=0), at(real(2, 3), real(2, 3)), at(real(3), dx=real())],
)
def _trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: Any = -1) -> Any:
    y = np.asarray(y)
    if x is None:
        widths = dx
    elif np.ndim(x) == 1:
        widths = np.diff(x)[(slice(None),) + (None,) * (y.ndim - 1 - axis % y.ndim)]
    else:
        widths = np.diff(x, 1, axis)
    return np.sum(widths * (y[along(y, axis, slice(1, None))] + y[along(y, axis, slice(None, -1))]) / 2.0, axis)


followed(np.unwrap, samples=[at(real(6, low=-9, high=9)), at(real(3, 2, low=-9, high=9), axis=0, period=positive())])


@composite(
    np.gradient,
    samples=[
        at(real(4)),
        at(real(3, 3), positive(), edge_order=2),
        at(real(2, 3), [real(), real(low=2, high=3), 4.0], axis=1, edge_order=2),
        at(real(2, 3), positive(), [0.0, positive(), 4.0]),
    ],
)
def _gradient(f: Any, *varargs: Any, axis: Any = None, edge_order: Any = 1) -> Any:
    """NumPy's own code reads only the first gap of evenly spaced coordinates, which would lose the other slopes."""
    f = np.asarray(f)
    axes = reduced_axes(f, axis)
    if len(varargs) == 0:
        varargs = (1.0,) * len(axes)
    elif len(varargs) == 1 and np.ndim(varargs[0]) == 0:
        varargs = varargs * len(axes)
    if len(varargs) != len(axes):
        raise TypeError("invalid number of arguments")
    f = f if f.dtype.kind in "fc" else f.astype(float)
    results = tuple(_slopes_along(f, axes[k], varargs[k], edge_order) for k in range(len(axes)))
    return results[0] if len(axes) == 1 else results


def _to_and_from_front(a: Any, axis: Any) -> Any:
    return a if axis == 0 else np.swapaxes(a, 0, axis)


def _slopes_along(f: Any, axis: Any, spacing: Any, edge_order: Any) -> Any:
    if edge_order > 2 or f.shape[axis] <= edge_order:
        raise ValueError("'edge_order' must be at most 2, and less than the length of the axis")
    rows = _to_and_from_front(f, axis)
    if np.ndim(spacing) == 0:
        slopes = (rows[1:] - rows[:-1]) / spacing
        inner = (rows[2:] - rows[:-2]) / (2.0 * spacing)
    else:
        gaps = np.reshape(np.diff(np.asarray(spacing, float)), (len(rows) - 1,) + (1,) * (f.ndim - 1))
        slopes = (rows[1:] - rows[:-1]) / gaps
        inner = (gaps[1:] * slopes[:-1] + gaps[:-1] * slopes[1:]) / (gaps[:-1] + gaps[1:])
    first = slopes[:1] if edge_order == 1 else 2.0 * slopes[:1] - inner[:1]
    last = slopes[-1:] if edge_order == 1 else 2.0 * slopes[-1:] - inner[-1:]
    return np.concatenate([_to_and_from_front(part, axis) for part in (first, inner, last)], axis, dtype=f.dtype)
