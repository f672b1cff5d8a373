"""The state from which a stretch of a loop can be run again."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds


class Checkpoint:
    """Copies of some arrays, which overlap each other just as the originals do, or of random generators."""

    def __init__(self, *values: Any) -> None:
        self._values = _copies(values)

    def restore(self) -> Any:
        """Copies to work on, so that the checkpoint can be used again. A single one comes as it is."""
        values = _copies(self._values)
        return values if len(values) > 1 else values[0]


def _copies(values: Sequence[Any]) -> tuple[Any, ...]:
    if len(values) == 1 or not isinstance(values[0], np.ndarray):
        return copy.deepcopy(tuple(values))
    copies = {k: array.copy() for k, array in enumerate(values) if not array.size}
    spans: list[tuple[int, int, list[int]]] = []
    for (low, high), k in sorted((byte_bounds(array), k) for k, array in enumerate(values) if array.size):
        first, last, members = spans.pop() if spans and low < spans[-1][1] else (low, high, [])
        spans.append((first, max(last, high), [*members, k]))
    for low, high, members in spans:
        memory = np.empty(high - low, np.uint8)
        for k in members:
            array = values[k]
            offset = array.__array_interface__["data"][0] - low
            copies[k] = np.ndarray(array.shape, array.dtype, memory, offset, array.strides)
            copies[k][...] = array
    return tuple(copies[k] for k in range(len(values)))
