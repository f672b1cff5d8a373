"""Helpers for a record's `places`."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[np.float64]


def under_stencil(
    convolve: Callable[[Array, Array], Array], source: ArrayLike, weights: ArrayLike
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """With one weight alone, each element of a convolution is one of the source's, or zero. Their numbers say which."""
    numbers = np.arange(1.0, np.size(source) + 1).reshape(np.shape(source))
    targets, sources = [np.zeros(0, np.intp)], [np.zeros(0, np.intp)]
    for place in np.ndindex(np.shape(weights)):
        one = np.zeros(np.shape(weights))
        one[place] = 1.0
        found = np.ravel(convolve(numbers, one)).astype(np.intp)
        targets.append(np.flatnonzero(found))
        sources.append(found[targets[-1]] - 1)
    return np.concatenate(targets), np.concatenate(sources)
