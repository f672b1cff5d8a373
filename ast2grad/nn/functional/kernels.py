"""The few operations with rules of their own, since their generated derivatives are several times slower."""

import itertools
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...rules import registry
from ...rules.samples import at, real
from ...runtime import times
from ...support.interception import intercepted

Pair = tuple[int, int]
Margins = tuple[Pair, Pair]  # The rows above and below an image, and the columns to its left and right.


@intercepted
def relu(x: ArrayLike) -> Any:
    """Its slope at zero is zero, where that of `np.maximum(x, 0)` is a half."""
    return np.maximum(x, 0)


registry.elementwise(relu, x=lambda out, dout: times(dout, out != 0), samples=[at(real(2, 3)), at(real())])


def span(count: int, step: int) -> int:
    return (count - 1) * step + 1


@intercepted
def unfold(x: np.ndarray, kernel: Pair, stride: Pair, margins: Margins, dilation: Pair) -> np.ndarray:
    """What each place in the kernel sees of `x` in margins of zeros, of shape (C, kH, kW, H_out, W_out, N).

    The batch goes last, so that each copy moves long runs of memory however small the images are.
    """
    (top, bottom), (left, right) = margins
    batch, channels, height, width = np.shape(x)
    images = np.transpose(x, (1, 2, 3, 0))
    if top or bottom or left or right or not images.flags.c_contiguous:
        bare, images = images, np.zeros((channels, top + height + bottom, left + width + right, batch), images.dtype)
        images[:, top : top + height, left : left + width] = bare
    counts = [max((n - span(k, d)) // s + 1, 0) for n, k, s, d in zip(images.shape[1:], kernel, stride, dilation)]
    channel, row, column, sample = images.strides
    strides = channel, row * dilation[0], column * dilation[1], row * stride[0], column * stride[1], sample
    return np.lib.stride_tricks.as_strided(images, (channels, *kernel, *counts, batch), strides).copy()


@intercepted
def fold(windows: np.ndarray, size: Pair, stride: Pair, margins: Margins, dilation: Pair) -> np.ndarray:
    """The transpose of `unfold`, for images of this `size`."""
    windows, ((top, _), (left, _)) = np.asarray(windows), margins
    channels, tall, wide, height, width, batch = windows.shape
    rows, columns = span(height, stride[0]), span(width, stride[1])
    covered = span(tall, dilation[0]) + rows - 1, span(wide, dilation[1]) + columns - 1
    images = np.zeros((channels, max(covered[0], top + size[0]), max(covered[1], left + size[1]), batch), windows.dtype)
    for i, j in itertools.product(range(tall), range(wide)):
        row, column = i * dilation[0], j * dilation[1]
        images[:, row : row + rows : stride[0], column : column + columns : stride[1]] += windows[:, i, j]
    return np.ascontiguousarray(images[:, top : top + size[0], left : left + size[1]]).transpose(3, 0, 1, 2)


_GEOMETRY = (2, 1), ((1, 0), (1, 2)), (1, 2)
registry.linear(
    unfold,
    "x, kernel, stride, margins, dilation",
    {"x": lambda x, stride, margins, dilation, dout: fold(dout, np.shape(x)[2:], stride, margins, dilation)},
    samples=[at(real(2, 2, 5, 2), (3, 2), *_GEOMETRY)],
)
registry.linear(
    fold,
    "windows, size, stride, margins, dilation",
    {
        "windows": lambda windows, stride, margins, dilation, dout: unfold(
            dout, np.shape(windows)[1:3], stride, margins, dilation
        )
    },
    samples=[at(real(1, 3, 2, 2, 3, 2), (5, 2), *_GEOMETRY)],
)


@intercepted
def first_maximum(windows: np.ndarray) -> np.ndarray:
    """The maximum along axis 1. If several elements tie, the first gets the gradient."""
    return np.max(windows, axis=1)


def is_first_maximum(windows: np.ndarray, maximum: np.ndarray) -> np.ndarray:
    hits = (windows == maximum[:, None]) | (windows != windows)
    is_open = ~hits[:, 0]
    for place in range(1, hits.shape[1]):
        hits[:, place] &= is_open
        is_open ^= hits[:, place]
    return hits


registry.constant(is_first_maximum)
registry.define(
    first_maximum,
    "windows",
    {"windows": lambda windows, out, dout: times(np.ascontiguousarray(dout)[:, None], is_first_maximum(windows, out))},
    tangents={"windows": lambda windows, out, tangent: np.sum(times(tangent, is_first_maximum(windows, out)), 1)},
    samples=[at(real(2, 3, 2))],
)
