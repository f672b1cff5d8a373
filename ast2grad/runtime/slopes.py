"""Parts of derivatives whose textbook form overflows or cancels. Each has an accurate rule of its own."""

from typing import Any

import numpy as np

from .products import _has_nan, over_pole, times


def gap(a: Any, b: Any) -> Any:
    """`a - b`, but zero between equal infinities."""
    difference = a - b
    if not isinstance(difference, np.ndarray):
        return type(difference)(0) if a == b else difference
    if _has_nan(difference):
        difference[a == b] = 0
    return difference


def logistic(x: Any) -> Any:
    return 1.0 / (1.0 + np.exp(-x))


def one_less_square(x: Any) -> Any:
    """`1 - x * x`, with all its digits near 1."""
    return (1.0 - x) * (1.0 + x)


def angle_slope(x: Any, y: Any) -> Any:
    """`x / (x * x + y * y)` without the squares, and zero at the origin."""
    if isinstance(x, np.ndarray) and not _has_nan(slope := 1.0 / (x + y * (y / x))):
        return slope
    return over_pole(x != 0, x + times(y, over_pole(y, x)))


def cosine(x: Any, y: Any, length: Any) -> Any:
    """`x / length` for `length = hypot(x, y)`. It is zero at the origin, and the sign of an infinite `x`."""
    quotient = x / length
    if _has_nan(quotient) if isinstance(quotient, np.ndarray) else quotient != quotient:
        return np.where(np.isinf(x), np.sign(x), over_pole(x, length)).astype(quotient.dtype)[()]
    return quotient
