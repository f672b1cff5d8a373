"""Loss functions."""

from typing import Any

import numpy as np

from ..errors import SettingError, ShapeError
from .activations import log_softmax
from .dense import from_sequence, is_integral, require_shape


def _reduced(losses: Any, reduction: str, count: int) -> Any:
    if reduction == "mean":
        return np.sum(losses) / count
    if reduction == "sum":
        return np.sum(losses)
    if reduction == "none":
        return losses
    raise SettingError(f"reduction must be 'mean', 'sum' or 'none', not {reduction!r}")


def mse_loss(x: np.ndarray | float, target: Any, reduction: str = "mean") -> Any:
    """The squared difference. `target` has the shape of `x`, or is a single number."""
    if np.ndim(target):
        require_shape("mse_loss", "a target", target, np.shape(x))
    return _reduced((x - target) ** 2, reduction, np.size(x))


def cross_entropy(logits: np.ndarray, target: Any, reduction: str = "mean", *, ignore_index: int = -100) -> Any:
    """Classes are on axis 1, or on the only axis. `target` holds class indices, or probabilities shaped as `logits`."""
    if np.ndim(logits) == 0:
        raise ShapeError("cross_entropy expects logits of shape (N, C, ...) or (C,), not ()")
    axis = 0 if logits.ndim == 1 else 1
    classes, others = logits.shape[axis], logits.shape[:axis] + logits.shape[axis + 1 :]
    target = from_sequence(target)
    if np.ndim(target) == logits.ndim:
        require_shape("cross_entropy", "probabilities", target, logits.shape)
        losses = -np.sum(target * log_softmax(logits, axis), axis=axis)
        return _reduced(losses, reduction, np.size(losses))
    if np.shape(target) != others or not is_integral(target):
        raise ShapeError(
            f"cross_entropy expects integer class indices of shape {others} or probabilities of shape {logits.shape}, "
            f"not {np.result_type(target)} of shape {np.shape(target)}"
        )
    is_counted = target != ignore_index
    if np.any(is_counted & ((target < 0) | (target >= classes))):
        raise ShapeError(
            f"cross_entropy with logits of shape {logits.shape} expects class indices from 0 to {classes - 1}, "
            f"not from {np.min(target)} to {np.max(target)}"
        )
    labels = np.arange(classes)[(slice(None),) + (None,) * (logits.ndim - axis - 1)]
    is_target = np.expand_dims(np.where(is_counted, target, classes), axis) == labels
    losses = -np.sum(np.where(is_target, log_softmax(logits, axis), 0), axis=axis)
    return _reduced(losses, reduction, int(np.count_nonzero(is_counted)))
