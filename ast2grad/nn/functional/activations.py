"""Functions whose result has the shape of their input."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...marks import stop_gradient
from ..errors import SettingError


def tanh(x: ArrayLike) -> Any:
    """The hyperbolic tangent of each element."""
    return np.tanh(x)


def sigmoid(x: np.ndarray | float) -> Any:
    """`1 / (1 + exp(-x))`, without overflow."""
    is_positive = x > 0
    small = np.exp(np.where(is_positive, -x, x))  # Not `-abs(x)`, which has no slope at zero.
    return np.where(is_positive, 1, small) / (1 + small)


def _below_maximum(x: ArrayLike, axis: int) -> np.ndarray:
    return x - stop_gradient(np.max(x, axis=axis, keepdims=True))


def softmax(x: ArrayLike, axis: int = -1) -> np.ndarray:
    """`exp(x)`, scaled to sum to one along `axis`."""
    weights = np.exp(_below_maximum(x, axis))
    return weights / np.sum(weights, axis=axis, keepdims=True)


def log_softmax(x: ArrayLike, axis: int = -1) -> np.ndarray:
    """The logarithm of `softmax`, without its underflow."""
    shifted = _below_maximum(x, axis)
    return shifted - np.log(np.sum(np.exp(shifted), axis=axis, keepdims=True))


def dropout(
    x: np.ndarray, p: float = 0.5, training: bool = True, *, rng: np.random.Generator | None = None
) -> np.ndarray:
    """In training, zeroes each element with probability `p` and scales the rest so that the mean stays."""
    if not 0 <= p <= 1:
        raise SettingError(f"the probability of dropout must be between 0 and 1, not {p}")
    if not training:
        return x
    if p == 0:
        return x * 1.0
    is_kept = (np.random.default_rng() if rng is None else rng).random(np.shape(x)) >= p
    return x * is_kept * (1 / (1 - p) if p < 1 else 0.0)
