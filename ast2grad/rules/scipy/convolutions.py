"""Convolution in any number of dimensions, which those of `scipy.signal` reduce to."""

from typing import Any

import numpy as np
from scipy.signal import convolve

from ...runtime.multilinear import with_strong_zeros
from ..places import under_stencil
from ..registry import linear
from ..results import array_of
from ..samples import at, complex_, real


def convolved(a: Any, b: Any, mode: str, method: str) -> Any:
    dtype = np.result_type(a, b)
    return convolve(a.astype(dtype, copy=False), b.astype(dtype, copy=False), mode, method)


def _convolved_back(a: Any, b: Any, mode: str, method: str) -> Any:
    """As `convolved`, in which each term is a `times`."""
    return with_strong_zeros(lambda x, y: convolved(x, y, mode, method), a, b)


def middle(whole: Any, shape: Any) -> Any:
    """The subscript that picks `shape` from the middle of `whole`."""
    return tuple([slice((m - n) // 2, (m - n) // 2 + n) for m, n in zip(whole, shape)])


def _operand(a: Any, b: Any, method: Any, dout: Any) -> Any:
    full = np.zeros([m + n - 1 for m, n in zip(np.shape(a), np.shape(b))], dout.dtype)
    full[middle(full.shape, dout.shape)] = dout
    return _convolved_back(full, np.flip(b), "valid", method)


linear(
    (convolved, _convolved_back),
    "a, b, mode, method",
    {"a": _operand, "b": lambda a, b, method, dout: _operand(b, a, method, dout)},
    places={"a": lambda a, b, mode: under_stencil(lambda x, w: convolved(x, w, mode, "direct"), a, b)},
    typed_as=lambda a, b, mode, method: array_of(np.result_type(a, b), np.ndim(a)),
    samples=[at(real(2, 3), complex_(3, 2), "full", "direct"), at(real(2, 2), real(3, 4), "valid", "fft")],
)
