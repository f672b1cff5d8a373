"""Spreads, weighted averages and counts."""

from typing import Any

import numpy as np

from ..runtime import over_pole, times
from .axes import with_axes
from .reductions import ALONG_AXES, MASKED, count, masked
from .registry import define, linear
from .samples import at, complex_, real


def _var_slopes(a: Any, axis: Any, ddof: Any, out: Any) -> Any:
    centred = a - np.mean(a, axis, keepdims=True)
    freedom = np.size(a) // max(np.size(out), 1) - ddof
    return over_pole(np.conj(centred) if np.iscomplexobj(a) else centred, 0.5 * max(freedom, 0))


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

# Counting

linear(
    np.bincount,
    "x, weights=None, minlength=0",
    {"weights": lambda x, dout: dout[np.asarray(x, np.intp)]},
    samples=[at([0, 2, 0], real(3)), at([True, False], weights=real(2), minlength=4)],
)
