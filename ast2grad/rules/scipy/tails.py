"""Slopes of special functions whose closed form is a difference of nearly equal terms.

They are computed in double precision, and by a series where even that would lose more than a few digits.
"""

import math
from typing import Any

import numpy as np
from scipy import special as sc

from ...runtime import over_pole

_FAR = 27.0  # From here on `exp(-x * x)` underflows, so the asymptotic series of the error function is all there is.


def wide(x: Any) -> Any:
    return x * np.float64(1.0)


def log_ratio(x: Any, y: Any) -> Any:
    """`log(x / y)`, also where the quotient is near 1 or out of range."""
    is_near = abs(x - y) < 0.5 * y
    return np.where(is_near, np.log1p(over_pole(np.where(is_near, x - y, 0.0), y)), np.log(x) - np.log(y))[()]


def digamma_rise(x: Any, step: Any) -> Any:
    """`psi(x + step) - psi(x)`. A short step takes the Taylor series about its middle."""
    x, step = wide(x), wide(step)
    rise = sc.psi(x + step) - sc.psi(x)
    is_short = np.abs(step) < 1e-3 * x
    if np.any(is_short):
        middle = np.where(is_short, x + 0.5 * step, 1.0)
        series = step * (sc.zeta(2.0, middle) + 0.25 * step * (step * sc.zeta(4.0, middle)))
        rise = np.where(is_short, series, rise)[()]
    return rise


def _error_series(s: Any) -> Any:
    """The sum over k of `(2k + 1)!! / 2**k * s**(k + 1)`."""
    return s * (1.0 + 1.5 * s * (1.0 + 2.5 * s * (1.0 + 3.5 * s * (1.0 + 4.5 * s * (1.0 + 5.5 * s * (1.0 + 6.5 * s))))))


def erfcx_slope(x: Any) -> Any:
    x = wide(x)
    slope = 2.0 * (x * sc.erfcx(x) - 1.0 / math.sqrt(math.pi))
    is_far = (np.abs(x) > _FAR) & (np.real(x) >= 0)
    if np.any(is_far):
        inverse = 1.0 / np.where(is_far, x, _FAR)
        slope = np.where(is_far, _error_series(-inverse * inverse) / math.sqrt(math.pi), slope)[()]
    return slope


def dawsn_slope(x: Any) -> Any:
    x = wide(x)
    slope = 1.0 - 2.0 * x * sc.dawsn(x)
    is_far = np.abs(np.real(x)) > _FAR + np.abs(np.imag(x))
    if np.any(is_far):
        inverse = 1.0 / np.where(is_far, x, _FAR)
        slope = np.where(is_far, -0.5 * _error_series(inverse * inverse), slope)[()]
    return slope


def scaled_bessel_slope(v: Any, x: Any, sign: float, value: Any, slope: Any) -> Any:
    """`slope`, or far out the slope of Hankel's expansion of `value`. `sign` is -1 for `ive`, and 1 for `kve`."""
    is_far = np.abs(x) > 200.0 + 4.0 * v * v
    if np.any(is_far):
        far = np.where(is_far, x, np.inf)
        term = total = np.ones_like(far)
        weighted = 0.5 * term
        for k in range(1, 12):
            term = term * (sign * (4.0 * v * v - (2 * k - 1) ** 2) / (8.0 * k)) / np.abs(far)
            total, weighted = total + term, weighted + (k + 0.5) * term
        slope = np.where(is_far, -value * (weighted / total) / far, slope)[()]
    return slope
