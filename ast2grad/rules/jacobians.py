"""The Jacobian of a solver's callback."""

from collections.abc import Callable

import numpy as np

from ..marks import gradients, stop_gradient

VectorFunction = Callable[[np.ndarray], np.ndarray]


def slope_of(function: VectorFunction, point: np.ndarray) -> np.ndarray:
    """The Jacobian at `point`, as a constant."""
    x = point.copy()
    value = function(x.copy())
    rows = np.zeros((len(value), len(point)))
    for k, seed in enumerate(np.eye(len(value))):
        row = gradients(value, x, seed, allow_unused=True)
        rows[k] = 0.0 if row is None else stop_gradient(row)
    return rows
