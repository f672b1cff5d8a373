"""Copies of a value that differ from it only in their derivatives, and the tests for the points that need them."""

import operator
from typing import Any

import numpy as np


def substitute(value: Any, model: Any) -> Any:
    """A copy of `value`, with the derivatives of `model`."""
    return value.copy("K") if isinstance(value, np.ndarray) else value


def undefined_if(value: Any, condition: Any) -> Any:
    """A copy of `value` whose derivative is NaN where `condition` holds, even if it is multiplied by zero."""
    return value.copy("K") if isinstance(value, np.ndarray) else value


def is_kink(root: Any) -> Any:
    """`root == 0`, under a name by which a later order of derivative sees that this root has been dealt with."""
    return root == 0


def has_close_values(values: Any) -> bool:
    """Whether dividing by the gap between two eigenvalues of a matrix would lose half of the digits."""
    tolerance = 2.0**-11.5 if values.dtype.char in "fF" else 2.0**-26
    if values.ndim == 1 and values.dtype.kind == "f" and len(values) > 1:  # For a few, Python is quicker than NumPy.
        ordered = sorted(values.tolist())
        return bool(min(map(operator.sub, ordered[1:], ordered)) <= tolerance * max(-ordered[0], ordered[-1]))
    gaps = np.abs(values[..., None] - values[..., None, :])
    largest = np.max(np.abs(values), axis=-1, initial=0)[..., None, None]
    return bool(np.any(np.sum(gaps <= tolerance * largest, axis=-1) > 1))


def tied(values: Any) -> Any:
    """Which eigenvalues are so near another that rounding decides their vectors."""
    eps = np.finfo(values.dtype).eps
    sizes = np.abs(values)[..., None]
    least = np.maximum(32 * eps * sizes.max(axis=-2, keepdims=True), 1e-10 * sizes)
    return np.sum(np.abs(values[..., None] - values[..., None, :]) <= least, axis=-1) > 1


def repeated(values: Any) -> Any:
    """Which eigenvalues are exactly equal to another."""
    return np.sum(values[..., None] == values[..., None, :], axis=-1) > 1
