"""Functions that select elements. Subscripts themselves are part of the language, and have no record."""

from typing import Any

import numpy as np

from .registry import composite
from .samples import at, real


@composite(np.take, np.ndarray.take, samples=[at(real(2, 3), [0, 5, 0]), at(real(2, 3), [4, -1], 1, mode="wrap")])
def _take(a: Any, indices: Any, axis: Any = None, *, mode: Any = "raise") -> Any:
    a = np.ravel(a) if axis is None else np.asarray(a)
    axis = 0 if axis is None else np.lib.array_utils.normalize_axis_index(axis, a.ndim)
    positions = np.take(np.arange(a.shape[axis]), indices, mode=mode)
    picked = a[(slice(None),) * axis + (positions,)]
    return picked.copy() if np.ndim(positions) == 0 else picked
