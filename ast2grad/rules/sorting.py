"""Sorting, order statistics and sets. Among equal values, the derivative follows a stable sort."""

import functools
from typing import Any

import numpy as np

from .axes import kept_shape, merged_in_front, reduced_axes
from .nans import GAPPY
from .outputs import is_weak
from .overwriting import overwriting
from .registry import composite, constant, define, followed
from .samples import at, complex_, real


@composite(
    np.sort, samples=[at(real(5)), at(real(3, 2), 0), at(real(2, 2), None), at(complex_(3), kind="stable")], costly=True
)
def _sort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    if axis is None:
        return np.ravel(a)[np.argsort(a, None, "stable")]
    return np.take_along_axis(np.asarray(a), np.argsort(a, axis, "stable"), axis)


def _unshuffle(a: Any, axis: Any, out: Any, dout: Any) -> Any:
    """`argpartition` need not arrange the elements as `partition` does, so they are matched by rank."""
    ranks = np.argsort(np.argsort(a, axis, "stable"), axis)
    by_rank = np.take_along_axis(dout, np.argsort(out, axis, "stable"), axis)
    return np.reshape(np.take_along_axis(by_rank, ranks, axis), np.shape(a))


define(
    np.partition,
    "a, kth, axis=-1, kind='introselect'",
    {"a": _unshuffle},
    samples=[at(real(6), 2), at(real(4, 2), [0, 2], 0), at(real(2, 2), 1, None)],
)
followed(np.sort_complex, samples=[at(real(3)), at(complex_(3))])

# Order statistics

_order_statistic = functools.partial(overwriting, writes=False, costly=True)

# The plotting positions, alpha and beta, of the methods that interpolate. The others are step functions of q.
_INTERPOLATING = {
    "linear": (1.0, 1.0),
    "interpolated_inverted_cdf": (0.0, 1.0),
    "hazen": (0.5, 0.5),
    "weibull": (0.0, 0.0),
    "median_unbiased": (1 / 3, 1 / 3),
    "normal_unbiased": (3 / 8, 3 / 8),
}


def _stepped_ranks(q: Any, counts: Any, method: str) -> Any:
    ranks = np.zeros(np.broadcast_shapes(np.shape(q), np.shape(counts)))
    for count in np.unique(counts):
        ranks = np.where(counts == count, np.quantile(np.arange(float(count)), q, method=method), ranks)  # type: ignore[call-overload]
    return ranks


constant(_stepped_ranks)


def _quantiles(a: Any, q: Any, axis: Any, method: Any, keepdims: Any, skip_nan: bool) -> Any:
    a = np.asarray(a)
    if not np.all((q >= 0) & (q <= 1)):
        raise ValueError("Quantiles must be in the range [0, 1]")
    axes = reduced_axes(a, axis)
    rows = np.sort(merged_in_front(a, axes), 0)
    counts = np.maximum(np.sum(~np.isnan(rows), 0), 1) if skip_nan else np.full(rows.shape[1:], len(rows))
    column = np.reshape(q, (-1,) + (1,) * (rows.ndim - 1))
    if method in _INTERPOLATING:
        alpha, beta = _INTERPOLATING[method]
        ranks = column * (counts + 1 - alpha - beta) + (alpha - 1)
        ranks = np.where(ranks < 0, 0, np.where(ranks > counts - 1, counts - 1, ranks))
    else:
        ranks = _stepped_ranks(column, counts, method)
    below = np.floor(ranks).astype(np.intp)
    low, high = np.take_along_axis(rows, below, 0), np.take_along_axis(rows, np.minimum(below + 1, counts - 1), 0)
    values = low + (ranks - below) * np.where(np.isinf(high) & (ranks == below), 0, high - low)
    if not skip_nan:
        values = np.where(np.isnan(rows[-1]), rows[-1], values)
    shape = np.shape(q) + (kept_shape(a, axes) if keepdims else rows.shape[1:])
    return np.reshape(np.asarray(values, np.result_type(a, q, 1.0)), shape)[()]


def _quantile_function(whole: int, skip_nan: bool) -> Any:
    def quantile(
        a: Any, q: Any, axis: Any = None, *, overwrite_input: Any = False, method: Any = "linear", keepdims: Any = False
    ) -> Any:
        fractions = q / whole if is_weak(q) else np.divide(q, whole)
        return _quantiles(a, fractions, axis, method, keepdims, skip_nan)

    return quantile


def _quantile_samples(a: Any, whole: int) -> Any:
    q = real(low=0.3 * whole, high=0.7 * whole)
    methods = [*_INTERPOLATING, "lower", "nearest", "midpoint", "inverted_cdf"]
    return [at(a, q), at(a, [q, 0, whole], -1, keepdims=True), *[at(a, q, 1, method=method) for method in methods]]


_order_statistic(np.quantile, samples=_quantile_samples(real(2, 4), 1))(_quantile_function(1, False))
_order_statistic(np.percentile, samples=_quantile_samples(real(2, 4), 100)[:2])(_quantile_function(100, False))
_order_statistic(np.nanquantile, samples=_quantile_samples(GAPPY, 1))(_quantile_function(1, True))
_order_statistic(np.nanpercentile, samples=_quantile_samples(GAPPY, 100)[:2])(_quantile_function(100, True))


@_order_statistic(np.median, samples=[at(real(5)), at(real(4, 2), 0), at(real(2, 2, 3), (0, 2), keepdims=True)])
def _median(a: Any, axis: Any = None, *, overwrite_input: Any = False, keepdims: Any = False) -> Any:
    axes = reduced_axes(a, axis)
    rows = np.sort(merged_in_front(a, axes), 0)
    middle = np.mean(rows[(len(rows) - 1) // 2 : len(rows) // 2 + 1], 0)
    # A NaN sorts last, and spoils the result.
    median = middle + np.sum(np.where(np.isnan(rows[-1:]), rows[-1:], 0), 0)
    return np.reshape(median, kept_shape(a, axes)) if keepdims else median


@_order_statistic(np.nanmedian, samples=[at(GAPPY), at(GAPPY, 1, keepdims=True)])
def _nanmedian(a: Any, axis: Any = None, *, overwrite_input: Any = False, keepdims: Any = False) -> Any:
    return _quantiles(a, 0.5, axis, "linear", keepdims, True)


# Sets


def _occurrences(ar: Any, axis: Any, equal_nan: Any) -> Any:
    return np.unique(ar, True, True, True, axis, equal_nan=equal_nan)[1:]


def _hashed_order(ar: Any, equal_nan: Any) -> Any:
    """The ranks of the values, in the order that NumPy leaves them when it need not sort."""
    return np.argsort(np.argsort(np.unique(ar, equal_nan=equal_nan, sorted=False), kind="stable"))


constant(_occurrences, _hashed_order)


@composite(np.unique, samples=[at(real(2, 2)), at(real(3), True, True, True), at(real(3, 2), axis=0)], costly=True)
def _unique(
    ar: Any,
    return_index: Any = False,
    return_inverse: Any = False,
    return_counts: Any = False,
    axis: Any = None,
    *,
    equal_nan: Any = True,
    sorted: Any = True,
) -> Any:
    found = _occurrences(ar, axis, equal_nan)
    values = np.take(ar, found[0], axis)
    extras = [part for part, wanted in zip(found, (return_index, return_inverse, return_counts)) if wanted]
    if extras:
        return (values, *extras)
    return values if sorted or axis is not None else values[_hashed_order(ar, equal_nan)]


followed(np.unique_all, np.unique_counts, np.unique_inverse, np.unique_values, samples=[at(real(2, 2))])

_SETS = [at([real(), 5.0, real()], [5.0, real()]), at(real(2, 2), real(3))]
_UNIQUE_SETS = [*_SETS, at([real(), 5.0], [5.0, real()], True)]


def _as_set(ar: Any, assume_unique: Any) -> Any:
    return np.ravel(ar) if assume_unique else np.unique(ar)


@composite(np.union1d, samples=_SETS, costly=True)
def _union1d(ar1: Any, ar2: Any) -> Any:
    return np.unique(np.concatenate((ar1, ar2), None))


@composite(np.setdiff1d, samples=_UNIQUE_SETS, costly=True)
def _setdiff1d(ar1: Any, ar2: Any, assume_unique: Any = False) -> Any:
    values = _as_set(ar1, assume_unique)
    return values[np.isin(values, ar2, invert=True)]


@composite(np.setxor1d, samples=_UNIQUE_SETS, costly=True)
def _setxor1d(ar1: Any, ar2: Any, assume_unique: Any = False) -> Any:
    first, second = _as_set(ar1, assume_unique), _as_set(ar2, assume_unique)
    return np.sort(np.concatenate((np.setdiff1d(first, second, True), np.setdiff1d(second, first, True))))


def _shared_places(ar1: Any, ar2: Any, assume_unique: Any) -> Any:
    return np.intersect1d(ar1, ar2, assume_unique, return_indices=True)[1:]


constant(_shared_places)


@composite(np.intersect1d, samples=[*_UNIQUE_SETS, at([real(), 5.0], [5.0], return_indices=True)], costly=True)
def _intersect1d(ar1: Any, ar2: Any, assume_unique: Any = False, return_indices: Any = False) -> Any:
    first, second = np.ravel(ar1), np.ravel(ar2)
    in_first, in_second = _shared_places(first, second, assume_unique)
    values = np.asarray(first[in_first], np.result_type(first, second))
    return (values, in_first, in_second) if return_indices else values
