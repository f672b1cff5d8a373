"""Convolution and pooling, on images of shape (N, C, H, W) or (C, H, W)."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..errors import SettingError, ShapeError
from .dense import require_shape
from .kernels import Margins, Pair, first_maximum, span, unfold

PairLike = int | np.integer | Sequence[int]  # One number stands for both axes.


def _pair(value: Any) -> Pair:
    first, second = value if isinstance(value, (tuple, list)) else (value, value)
    return first, second


def margins(padding: PairLike | str, kernel: Pair, stride: Pair, dilation: Pair) -> Margins:
    if min(stride[0], stride[1], dilation[0], dilation[1]) < 1:
        raise SettingError(f"stride and dilation must be positive, not {stride} and {dilation}")
    if not isinstance(padding, str):
        rows, columns = _pair(padding)
        if min(rows, columns) < 0:
            raise SettingError(f"padding must not be negative, but is {padding}")
        return (rows, rows), (columns, columns)
    if padding == "valid":
        return (0, 0), (0, 0)
    if padding != "same":
        raise SettingError(f"padding must be a number, a pair, 'valid' or 'same', not {padding!r}")
    if stride != (1, 1):
        raise SettingError(f"padding='same' needs a stride of 1, not {stride}")
    rows, columns = dilation[0] * (kernel[0] - 1), dilation[1] * (kernel[1] - 1)
    return (rows // 2, rows - rows // 2), (columns // 2, columns - columns // 2)


def _checked_margins(
    layer: str, x: np.ndarray, kernel: Pair, stride: Pair, padding: PairLike | str, dilation: Pair
) -> Margins:
    rows, columns = margins(padding, kernel, stride, dilation)
    least = span(kernel[0], dilation[0]) - sum(rows), span(kernel[1], dilation[1]) - sum(columns)
    if x.shape[2] < least[0] or x.shape[3] < least[1]:
        raise ShapeError(f"{layer} expects images of shape {least} or larger, not input of shape {x.shape}")
    return rows, columns


def conv2d(
    x: np.ndarray,
    weight: np.ndarray,
    bias: np.ndarray | None = None,
    stride: PairLike = 1,
    padding: PairLike | str = 0,
    dilation: PairLike = 1,
    groups: int = 1,
) -> np.ndarray:
    """Cross-correlation with `weight`, of shape (C_out, C / groups, kH, kW), as one matrix product per group."""
    if weight.ndim != 4 or groups < 1 or len(weight) % groups:
        raise ShapeError(f"Conv2d expects a weight of shape ({groups} * k, C / {groups}, kH, kW), not {weight.shape}")
    outputs, channels = weight.shape[0], weight.shape[1] * groups
    if x.ndim not in (3, 4) or x.shape[-3] != channels:
        raise ShapeError(
            f"Conv2d with a weight of shape {weight.shape} expects input of shape (N, {channels}, H, W), not {x.shape}"
        )
    if x.ndim == 3:
        return conv2d(x[None], weight, bias, stride, padding, dilation, groups)[0]
    require_shape("Conv2d", "a bias", bias, (outputs,))
    kernel, stride, dilation = weight.shape[2:], _pair(stride), _pair(dilation)
    windows = unfold(x, kernel, stride, _checked_margins("Conv2d", x, kernel, stride, padding, dilation), dilation)
    height, width, batch = windows.shape[3:]
    terms = weight.size // outputs
    y = weight.reshape(groups, outputs // groups, terms) @ windows.reshape(groups, terms, height * width * batch)
    if bias is not None:
        y = y + bias.reshape(groups, outputs // groups, 1)
    return y.reshape(outputs, height, width, batch).transpose(3, 0, 1, 2)


def max_pool2d(
    x: np.ndarray, kernel_size: PairLike, stride: PairLike | None = None, padding: PairLike = 0, dilation: PairLike = 1
) -> np.ndarray:
    """The largest value in each window. If several tie, the first gets the gradient."""
    if x.ndim not in (3, 4):
        raise ShapeError(f"MaxPool2d expects input of shape (N, C, H, W), not {x.shape}")
    if x.ndim == 3:
        return max_pool2d(x[None], kernel_size, stride, padding, dilation)[0]
    kernel, padding = _pair(kernel_size), _pair(padding)
    if 2 * padding[0] > kernel[0] or 2 * padding[1] > kernel[1]:
        raise SettingError(f"MaxPool2d's padding {padding} must be at most half its kernel {kernel}")
    stride, dilation = kernel if stride is None else _pair(stride), _pair(dilation)
    around = _checked_margins("MaxPool2d", x, kernel, stride, padding, dilation)
    windows = unfold(x, kernel, stride, around, dilation)
    if padding != (0, 0):
        is_inside = unfold(np.ones((1, 1) + x.shape[2:], bool), kernel, stride, around, dilation)
        windows = np.where(is_inside, windows, -np.inf)
    windows = windows.reshape((x.shape[1], kernel[0] * kernel[1]) + windows.shape[3:])
    return first_maximum(windows).transpose(3, 0, 1, 2)
