"""Sums, means and extremes along axes."""

from typing import Any

import numpy as np

from .. import runtime
from ..runtime import times
from .registry import Aliasing, define, linear
from .samples import at, complex_, real

ALONG_AXES = [
    at(real(4)),
    at(real(2, 3), 0),
    at(real(2, 3), axis=-1, keepdims=True),
    at(real(2, 3, 2), axis=(0, -1)),
]


def with_axes(reduced: Any, axis: Any, keepdims: Any) -> Any:
    """The result of a reduction, made to broadcast against its argument."""
    return reduced if axis is None or keepdims else np.expand_dims(reduced, axis)


def _sum(a: Any, axis: Any, keepdims: Any, dout: Any) -> Any:
    return dout if np.ndim(a) == 0 else np.broadcast_to(with_axes(dout, axis, keepdims), np.shape(a))


def _mean(a: Any, axis: Any, keepdims: Any, dout: Any) -> Any:
    return _sum(a, axis, keepdims, dout / max(np.size(a) // max(np.size(dout), 1), 1))


def _winners(a: Any, axis: Any, keepdims: Any, out: Any) -> Any:
    """The share of each element in a maximum or minimum. Ties share equally."""
    hits = np.equal(a, with_axes(out, axis, keepdims))
    return hits / np.sum(hits, axis=axis, keepdims=True)


_REDUCTION = "a, axis=None, dtype=None, *, keepdims=False"
linear((np.sum, np.ndarray.sum), _REDUCTION, {"a": _sum}, samples=[*ALONG_AXES, at(complex_(3)), at(real(0, 2), 0)])
linear((np.mean, np.ndarray.mean), _REDUCTION, {"a": _mean}, samples=ALONG_AXES)
define(
    (np.max, np.amax, np.ndarray.max, np.min, np.amin, np.ndarray.min),
    "a, axis=None, *, keepdims=False",
    {
        "a": lambda a, axis, keepdims, out, dout: times(
            with_axes(dout, axis, keepdims), _winners(a, axis, keepdims, out)
        )
    },
    tangents={
        "a": lambda a, axis, keepdims, out, tangent: np.sum(
            times(tangent, _winners(a, axis, keepdims, out)), axis=axis, keepdims=keepdims
        )
    },
    samples=ALONG_AXES,
)


def _unbroadcast(d: Any, shape: Any, dout: Any) -> Any:
    if len(shape) > np.ndim(d):
        dout = np.reshape(dout, shape[len(shape) - np.ndim(d) :])
    return np.broadcast_to(dout, np.shape(d))


linear(
    runtime.unbroadcast,
    "d, shape",
    {"d": _unbroadcast},
    aliasing=Aliasing.MAYBE,
    samples=[at(real(2, 3), (3,)), at(real(2, 3), (2, 1)), at(real(3), (1, 3)), at(real(3), ())],
)
