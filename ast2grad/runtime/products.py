"""Products in which zero beats infinity and NaN, so that a discarded value contributes nothing.

They are primitives with the ordinary product rule. Written with `np.where` they would lose second derivatives
wherever a cotangent happens to be zero.
"""

from typing import Any

import numpy as np


def times(a: Any, b: Any) -> Any:
    """`a * b`, but zero wherever either factor is."""
    product = a * b
    if not isinstance(product, np.ndarray):
        return product if product == product or (a != 0 and b != 0) else type(product)(0)
    if _has_nan(product):
        product[(a == 0) | (b == 0)] = 0
    return product


def over(a: Any, b: Any) -> Any:
    """`a / b`, but zero wherever `a` is zero or `b` infinite. For a `b` that the primal itself divides by."""
    quotient = a / b
    if not isinstance(quotient, np.ndarray):
        return quotient if quotient == quotient or (a != 0 and abs(b) != np.inf) else type(quotient)(0)
    if _has_nan(quotient):
        quotient[(a == 0) | np.isinf(b)] = 0
    return quotient


def over_pole(a: Any, b: Any) -> Any:
    """As `over`, for a `b` that may vanish where the primal is defined: Python floats give infinity too."""
    try:
        return over(a, b)
    except ZeroDivisionError:
        return over(a, np.float64(0.0)).item()


def power_slope(x: Any, y: Any) -> Any:
    """The derivative of `x ** y` in `x`: zero for a zeroth power, and infinite rather than an exception at a pole."""
    try:
        return times(y, x ** (y - 1.0))
    except (ZeroDivisionError, OverflowError):
        return times(y, np.power(x, y - 1.0)).item()


def matrix_product(a: Any, b: Any) -> Any:
    """`a @ b`, in which each term is a `times`."""
    product = a @ b
    if not _has_nan(product):
        return product
    finite_a, finite_b = np.isfinite(a), np.isfinite(b)
    spoilt = (~finite_a @ (b != 0)) | ((a != 0) @ ~finite_b)
    return np.where(spoilt, product, np.where(finite_a, a, 0) @ np.where(finite_b, b, 0))[()]


def sum_of_products(a: Any, b: Any) -> Any:
    """`np.sum(times(a, b))` for real arrays of one shape, without the temporary."""
    total = np.vdot(a, b)
    return total if total == total else np.sum(times(a, b))


def _has_nan(array: Any) -> bool:
    # One pass and no temporary. An overflow in the sum only costs a needless repair.
    total = np.vdot(array, array) if array.flags.c_contiguous else array.sum()
    return bool(total != total)
