"""Spreads, weighted averages and counts."""

import warnings
from typing import Any

import numpy as np

from ..runtime import over_pole, times
from .axes import reduced_axes, with_axes
from .matrices import conjugated
from .reductions import ALONG_AXES, MASKED, count, masked
from .registry import composite, constant, define, followed, linear, without_record
from .samples import at, complex_, positive, real


def _var_slopes(a: Any, axis: Any, ddof: Any, out: Any) -> Any:
    centred = a - np.mean(a, axis, keepdims=True)
    size = np.size(a) // max(np.size(out), 1)
    # The spread of one number is a constant. This keeps the pole of a root from reaching its higher derivatives.
    divisor = 0.5 * max(size - ddof, 0) if size > 1 else np.inf
    return over_pole(np.conj(centred) if np.iscomplexobj(a) else centred, divisor)


def _std_slopes(a: Any, axis: Any, ddof: Any, keepdims: Any, out: Any) -> Any:
    return over_pole(_var_slopes(a, axis, ddof, out), 2.0 * with_axes(out, axis, keepdims))


def _var_in_general(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    ddof: Any = 0,
    keepdims: Any = False,
    where: Any = True,
    mean: Any = None,
    correction: Any = None,
) -> Any:
    if correction is not None and ddof != 0:
        raise ValueError("ddof and correction can't be provided simultaneously.")
    centre = np.mean(a, axis, dtype, keepdims=True, where=where) if mean is None else mean
    centred = masked(np.subtract(a, centre), where, 0)
    total = np.sum(np.real(centred * np.conj(centred)), axis, dtype, keepdims=keepdims)
    return total / np.maximum(count(a, axis, keepdims, where, total) - (ddof if correction is None else correction), 0)


_SPREAD = "a, axis=None, dtype=None, *, ddof=0, keepdims=False"
_SPREADS = [
    *ALONG_AXES[:-1],
    *MASKED,
    at(real(2, 3), 1, ddof=1),
    at(complex_(3)),
    at(real(2, 3), 1, mean=real(2, 1)),
    at(real(3), correction=1),
]
define(
    (np.var, np.ndarray.var),
    _SPREAD,
    {
        "a": lambda a, axis, ddof, keepdims, out, dout: times(
            with_axes(dout, axis, keepdims), _var_slopes(a, axis, ddof, out)
        )
    },
    tangents={
        "a": lambda a, axis, ddof, keepdims, out, tangent: np.real(
            np.sum(times(tangent, _var_slopes(a, axis, ddof, out)), axis, keepdims=keepdims)
        )
    },
    otherwise=_var_in_general,
    samples=_SPREADS,
)
define(
    (np.std, np.ndarray.std),
    _SPREAD,
    {
        "a": lambda a, axis, ddof, keepdims, out, dout: times(
            with_axes(dout, axis, keepdims), _std_slopes(a, axis, ddof, keepdims, out)
        )
    },
    tangents={
        "a": lambda a, axis, ddof, keepdims, out, tangent: np.real(
            np.sum(times(tangent, _std_slopes(a, axis, ddof, keepdims, out)), axis, keepdims=keepdims)
        )
    },
    otherwise=lambda a, axis=None, dtype=None, **options: np.sqrt(np.var(a, axis, dtype, **options)),
    samples=_SPREADS,
)


@composite(
    np.average,
    samples=[
        at(real(2, 3), 0, returned=True),
        at(real(3), weights=positive(3)),
        at(real(2, 3), 0, positive(2), True, keepdims=True),
        at(real(2, 3, 2), (1, 0), positive(3, 2)),
    ],
)
def _average(a: Any, axis: Any = None, weights: Any = None, returned: Any = False, *, keepdims: Any = False) -> Any:
    if weights is None:
        mean = np.mean(a, axis, keepdims=keepdims)
        return (mean, np.full_like(mean, np.size(a) / np.size(mean))[()]) if returned else mean
    a, weights = np.asarray(a), np.asarray(weights)
    if weights.ndim != a.ndim:
        weights = _spread_over(weights, a, axis)
    elif weights.shape != a.shape:
        raise TypeError("Axis must be specified when shapes of a and weights differ.")
    total = np.sum(weights, axis, keepdims=keepdims)
    if np.any(total == 0):
        raise ZeroDivisionError("Weights sum to zero, can't be normalized")
    mean = np.sum(a * weights, axis, keepdims=keepdims) / total
    return (mean, total + np.zeros_like(mean)) if returned else mean


def _spread_over(weights: Any, a: Any, axis: Any) -> Any:
    """Weights for some of the axes of `a`, made to broadcast against it."""
    axes = reduced_axes(a, axis)
    if weights.shape != tuple(a.shape[k] for k in axes):
        raise ValueError("Shape of weights must be consistent with shape of a along specified axis.")
    return np.moveaxis(weights[(...,) + (None,) * (a.ndim - len(axes))], tuple(range(len(axes))), axes)


def _is_one(length: Any) -> bool:
    """`length == 1`, in a form that the compiler decides ahead, so that a rank may depend on it."""
    return len(tuple(range(min(length, 2)))) == 1


def _one_over_freedom(freedom: int) -> Any:
    if freedom <= 0:
        warnings.warn("Degrees of freedom <= 0 for slice", RuntimeWarning, stacklevel=2)
    return np.true_divide(1, max(freedom, 0))


constant(_one_over_freedom)
_numpys_cov = without_record(np.cov.__wrapped__)  # type: ignore[attr-defined]
# Older versions take a matrix of one row for one variable, whatever `rowvar` says.
_ROW_IS_A_VARIABLE = np.cov([[0.0, 1.0]], rowvar=False, ddof=0).ndim == 0


def _variables(m: Any, rowvar: Any, row_is_a_variable: bool) -> Any:
    if m.ndim == 1:
        return m[None]
    return m if rowvar or (row_is_a_variable and _is_one(len(m))) else m.T


@composite(
    np.cov,
    samples=[
        at(real(1, 3)),
        at(real(4)),
        at(real(4), real(4), bias=True),
        at(real(4, 2), rowvar=False, ddof=0),
        at(complex_(2, 3), fweights=[1, 2, 1], aweights=positive(3)),
    ],
)
def _cov(
    m: Any,
    y: Any = None,
    rowvar: Any = True,
    bias: Any = False,
    ddof: Any = None,
    fweights: Any = None,
    aweights: Any = None,
    *,
    dtype: Any = None,
) -> Any:
    is_plain = fweights is None and aweights is None and dtype is None and (ddof is None or isinstance(ddof, int))
    if not is_plain or np.ndim(m) not in (1, 2) or (y is not None and np.ndim(y) not in (1, 2)):
        return _numpys_cov(m, y, rowvar, bias, ddof, fweights, aweights, dtype=dtype)
    rows = _variables(np.asarray(m), rowvar, _ROW_IS_A_VARIABLE)
    is_single = y is None and (np.ndim(m) == 1 or _is_one(len(rows)))
    if y is not None:
        rows = np.concatenate((rows, _variables(np.asarray(y), rowvar, True)))
    rows = rows.astype(np.result_type(rows, np.float64))
    if ddof is None:
        ddof = 0 if bias else 1
    centred = rows - np.mean(rows, 1, keepdims=True)
    products = np.dot(centred, conjugated(centred.T)) * _one_over_freedom(rows.shape[1] - ddof)
    return np.reshape(products, ()) if is_single else products


@composite(np.corrcoef, samples=[at(real(2, 4)), at(real(4), real(4)), at(complex_(4, 2), rowvar=False), at(real(3))])
def _corrcoef(x: Any, y: Any = None, rowvar: Any = True, *, dtype: Any = None) -> Any:
    covariances = np.cov(x, y, rowvar, dtype=dtype)
    if covariances.ndim == 0:
        return covariances / covariances
    deviations = np.sqrt(np.real(np.diag(covariances)))
    ratios = covariances / deviations[:, None] / deviations
    if np.iscomplexobj(ratios):
        return np.clip(ratios.real, -1, 1) + 1j * np.clip(ratios.imag, -1, 1)
    return np.clip(ratios, -1, 1)


# Counting

linear(
    np.bincount,
    "x, weights=None, minlength=0",
    {"weights": lambda x, dout: dout[np.asarray(x, np.intp)]},
    places={"weights": lambda x: (np.asarray(x, np.intp), np.arange(len(x)))},
    typed_as=lambda x, weights=None, minlength=0: np.bincount([0], None if weights is None else weights[:1]),
    samples=[at([0, 2, 0], real(3)), at([True, False], weights=real(2), minlength=4)],
)


def _bin_count(a: Any, bins: Any, limits: Any) -> int:
    return len(np.histogram_bin_edges(a, bins, limits)) - 1


def _counts(a: Any, edges: Any) -> Any:
    return np.histogram(a, edges)[0]


constant(_bin_count, _counts)


@composite(np.histogram_bin_edges, samples=[at(real(5), 3), at(real(9), "sturges"), at(real(4), 2, (real(), 3.0))])
def _bin_edges(a: Any, bins: Any = 10, range: Any = None, weights: Any = None) -> Any:
    if np.ndim(bins) == 1:
        return np.asarray(bins)
    low, high = range if range is not None else (np.min(a), np.max(a)) if np.size(a) else (0.0, 1.0)
    if low == high:
        low, high = low - 0.5, high + 0.5
    dtype = np.result_type(low, high, np.asarray(a), 1.0)
    return np.linspace(low, high, _bin_count(a, bins, range) + 1).astype(dtype)


@composite(
    np.histogram,
    samples=[
        at(real(6), 3),
        at(real(6), 2, density=True, weights=positive(6)),
        at(real(2, 3), [-1.0, real(low=-0.5, high=0.5), 1.0], weights=real(2, 3)),
    ],
)
def _histogram(a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None) -> Any:
    edges = _bin_edges(a, bins, range)
    totals = _counts(a if weights is None else np.zeros(0), edges)  # With no points, it still checks the edges.
    if weights is not None:
        if np.shape(weights) != np.shape(a):
            raise ValueError("weights should have the same shape as a.")
        a, weights = np.ravel(a), np.ravel(weights)
        inside = (a >= edges[0]) & (a <= edges[-1])
        totals = np.zeros(len(totals), weights.dtype)
        np.add.at(totals, np.searchsorted(edges[1:-1], a[inside], "right"), weights[inside])
    return (totals / np.diff(edges).astype(float) / np.sum(totals) if density else totals), edges


followed(np.histogram2d, samples=[at(real(5), real(5), 2, weights=positive(5), density=True)])
followed(np.histogramdd, samples=[at(real(5, 2), (2, 3), weights=positive(5))])
