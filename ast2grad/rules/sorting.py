"""Sorting, order statistics and sets. Among equal values, the derivative follows a stable sort."""

from typing import Any

import numpy as np

from .registry import composite, define
from .samples import at, complex_, real


@composite(np.sort, samples=[at(real(5)), at(real(3, 2), 0), at(real(2, 2), None), at(complex_(3), kind="stable")])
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
