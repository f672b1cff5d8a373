"""Batch and layer normalisation."""

from collections.abc import Sequence

import numpy as np

from ...marks import stop_gradient
from ..errors import SettingError, ShapeError
from .dense import require_shape


def batch_norm(
    x: np.ndarray,
    running_mean: np.ndarray | None,
    running_var: np.ndarray | None,
    weight: np.ndarray | None = None,
    bias: np.ndarray | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> np.ndarray:
    """Normalises each channel, on axis 1. Training uses the batch's statistics, and updates the running ones."""
    if x.ndim < 2:
        raise ShapeError(f"BatchNorm expects input of shape (N, C, ...), not {x.shape}")
    for array in (running_mean, running_var, weight, bias):
        if array is not None and np.shape(array) != (x.shape[1],):
            raise ShapeError(f"BatchNorm with arrays of shape {np.shape(array)} cannot take input of shape {x.shape}")
    axes, by_channel = (0, *range(2, x.ndim)), (slice(None),) + (None,) * (x.ndim - 2)
    if training:
        count = x.size // x.shape[1]
        if count < 2:
            raise ShapeError(f"BatchNorm expects several values per channel in training, not input of shape {x.shape}")
        mean = np.mean(x, axis=axes)
        centred = x - mean[by_channel]
        variance = np.mean(centred * centred, axis=axes)
        _move_towards(running_mean, mean, momentum)
        _move_towards(running_var, variance * (count / (count - 1)), momentum)
    elif running_mean is None or running_var is None:
        raise SettingError("BatchNorm needs running_mean and running_var, except in training")
    else:
        centred, variance = x - running_mean[by_channel], running_var
    scale = (1 if weight is None else weight) / np.sqrt(variance + eps)
    y = centred * scale[by_channel]
    return y if bias is None else y + bias[by_channel]


def _move_towards(running: np.ndarray | None, value: np.ndarray, momentum: float) -> None:
    if running is not None:
        running *= 1 - momentum
        running += momentum * stop_gradient(value)


def layer_norm(
    x: np.ndarray,
    normalized_shape: int | Sequence[int],
    weight: np.ndarray | None = None,
    bias: np.ndarray | None = None,
    eps: float = 1e-5,
) -> np.ndarray:
    """Normalises over the last axes, which have the shape `normalized_shape`."""
    shape = tuple(normalized_shape) if isinstance(normalized_shape, (tuple, list)) else (normalized_shape,)
    if x.shape[-len(shape) :] != shape:
        raise ShapeError(f"LayerNorm expects input whose shape ends with {shape}, not {x.shape}")
    require_shape("LayerNorm", "a weight", weight, shape)
    require_shape("LayerNorm", "a bias", bias, shape)
    axes = tuple(range(-len(shape), 0))
    centred = x - np.mean(x, axis=axes, keepdims=True)
    y = centred * (np.mean(centred * centred, axis=axes, keepdims=True) + eps) ** -0.5
    y = y if weight is None else y * weight
    return y if bias is None else y + bias
