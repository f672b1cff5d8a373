"""The functions that skip NaN. What they skip gets a zero derivative."""

from typing import Any

import numpy as np

from .registry import composite
from .samples import at, real

# The gaps are constants, since a finite difference cannot move a NaN.
GAPPY = [[real(), np.nan, real(), real()], real(4), [np.nan, real(), real(), np.nan]]
_REDUCTIONS = [at(GAPPY), at(GAPPY, 1, keepdims=True), at(GAPPY, axis=1, where=[True, True, True, False])]


def _filled(a: Any, value: Any) -> Any:
    return np.where(np.isnan(a), value, a)


def _present(a: Any, where: Any) -> Any:
    return ~np.isnan(a) & np.asarray(where)


def _with_gaps_as(identity: int, function: Any) -> Any:
    def skipping(a: Any, *args: Any, **options: Any) -> Any:
        return function(_filled(a, identity), *args, **options)

    return skipping


composite(np.nansum, samples=_REDUCTIONS)(_with_gaps_as(0, np.sum))
composite(np.nanprod, samples=_REDUCTIONS)(_with_gaps_as(1, np.prod))
composite(np.nancumsum, samples=[at(GAPPY), at(GAPPY, 1)])(_with_gaps_as(0, np.cumsum))
composite(np.nancumprod, samples=[at(GAPPY), at(GAPPY, 1)])(_with_gaps_as(1, np.cumprod))


def _leaving_out_gaps(function: Any) -> Any:
    def skipping(a: Any, axis: Any = None, dtype: Any = None, *, where: Any = True, **options: Any) -> Any:
        return function(a, axis, dtype, where=_present(a, where), **options)

    return skipping


_SPREADS = [*_REDUCTIONS, at(GAPPY, 1, ddof=1)]
composite(np.nanmean, samples=_REDUCTIONS)(_leaving_out_gaps(np.mean))
composite(np.nanvar, samples=_SPREADS)(_leaving_out_gaps(np.var))
composite(np.nanstd, samples=_SPREADS)(_leaving_out_gaps(np.std))


def nan_extreme(largest: bool, a: Any, axis: Any, keepdims: Any = False, initial: Any = None, where: Any = True) -> Any:
    extreme: Any = np.max if largest else np.min
    if np.asarray(a).dtype.kind not in "fc":
        return extreme(a, axis, keepdims=keepdims, initial=initial, where=where)
    filled = _filled(a, -np.inf if largest else np.inf)
    if initial is not None or where is not True:
        return extreme(filled, axis, keepdims=keepdims, initial=initial, where=where)
    is_empty = np.all(np.isnan(a), axis, keepdims=keepdims)
    return np.where(is_empty, np.nan, extreme(filled, axis, keepdims=keepdims))[()]


_EXTREMES = [at(GAPPY), at(GAPPY, 0, keepdims=True), at(GAPPY, 1, initial=real(), where=[True, True, False, True])]


@composite(np.nanmax, samples=_EXTREMES)
def _nanmax(a: Any, axis: Any = None, *, keepdims: Any = False, initial: Any = None, where: Any = True) -> Any:
    return nan_extreme(True, a, axis, keepdims, initial, where)


@composite(np.nanmin, samples=_EXTREMES)
def _nanmin(a: Any, axis: Any = None, *, keepdims: Any = False, initial: Any = None, where: Any = True) -> Any:
    return nan_extreme(False, a, axis, keepdims, initial, where)


def _finite(x: Any, nan: Any, posinf: Any, neginf: Any) -> Any:
    largest = np.finfo(x.dtype).max
    x_or_top = np.where(x == np.inf, largest if posinf is None else posinf, x)
    x_or_ends = np.where(x == -np.inf, -largest if neginf is None else neginf, x_or_top)
    return np.where(np.isnan(x), nan, x_or_ends)


@composite(
    np.nan_to_num,
    writes=True,
    samples=[at(GAPPY), at([real(), np.inf, -np.inf, np.nan], True, real(), real(), real()), at(real(2), copy=False)],
)
def _nan_to_num(x: Any, copy: Any = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    x = np.array(x) if copy else np.asarray(x)
    if x.dtype.kind in "fc":
        for part in (x.real, x.imag) if np.iscomplexobj(x) else (x,):
            part[...] = _finite(part, nan, posinf, neginf)
    return x[()] if x.ndim == 0 else x
