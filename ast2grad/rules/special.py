"""The special functions of NumPy and `math`, and `np.emath`. None of their rules needs SciPy."""

import math
from typing import Any

import numpy as np

from ..runtime import times
from .constants import members
from .registry import elementwise, followed
from .samples import at, complex_, positive, real

_ERF_SCALE = 2.0 / math.sqrt(math.pi)
elementwise(math.erf, x=lambda x, dout: times(dout, _ERF_SCALE * math.exp(-x * x)), samples=[at(real())])
elementwise(math.erfc, x=lambda x, dout: -times(dout, _ERF_SCALE * math.exp(-x * x)), samples=[at(real())])


def _digamma(x: Any) -> Any:
    """Reflect to the right half-line, climb until the asymptotic series is exact to rounding, and sum it."""
    x, total = float(x), 0.0
    if x < 0.0:
        total = -math.pi / math.tan(math.pi * (x - round(x)))
        x = 1.0 - x
    while x < 16.0:
        total = total - 1.0 / x
        x = x + 1.0
    s = 1.0 / (x * x)
    series = s * (1 / 12 - s * (1 / 120 - s * (1 / 252 - s * (1 / 240 - s * (1 / 132 - s * 691 / 32760)))))
    return total + math.log(x) - 0.5 / x - series


_GAMMA = [at(positive()), at(real(low=-2.8, high=-2.2)), at(real(low=3, high=3.5))]
elementwise(math.lgamma, x=lambda x, dout: times(dout, _digamma(x)), samples=[*_GAMMA, at(real(low=20, high=30))])
elementwise(math.gamma, x=lambda x, out, dout: times(dout, out * _digamma(x)), samples=_GAMMA)


def _sinc_slope(x: Any) -> Any:
    """The closed form cancels near zero, where the Taylor series takes over."""
    is_small = np.abs(x) < 0.1
    far, near = np.where(is_small, 1.0, x), math.pi * np.where(is_small, x, 0.0)
    s = near * near
    series = 1 / 3 - s * (1 / 30 - s * (1 / 840 - s * (1 / 45360 - s * (1 / 3991680 - s / 518918400))))
    return np.where(is_small, -math.pi * near * series, (np.cos(math.pi * far) - np.sinc(far)) / far)


elementwise(
    np.sinc,
    x=lambda x, dout: times(dout, _sinc_slope(x)),
    samples=[at(real()), at(real(3)), at(real(3, low=-0.09, high=0.09)), at(complex_(2))],
)


def _bessel_i1(x: Any) -> Any:
    """By the power series, whose terms all have one sign. Beyond 720 the function has overflowed."""
    term = total = 0.5 * x
    reach = np.max(np.abs(x), initial=0.0, where=np.abs(x) < 720.0)
    for k in range(1, 15 + int(reach)):
        term = term * (x * x / (4.0 * k * (k + 1)))
        total = total + term
    return np.where(np.abs(x) < 720.0, total, x * np.inf)


elementwise(np.i0, x=lambda x, dout: times(dout, _bessel_i1(x)), samples=[at(real()), at(real(3, low=-3, high=3))])
followed(np.kaiser, samples=[at(5, positive())])

_BOTH_SIDES = [at(real(3, low=0.2, high=0.8)), at([real(low=-3, high=-2), real(low=2, high=3)]), at(complex_(2))]
followed(*members(np.emath, "sqrt log log2 log10 arccos arcsin arctanh"), samples=_BOTH_SIDES)
followed(
    np.emath.logn, np.emath.power, samples=[at(real(low=2, high=3), positive(2)), at(real(low=-3, high=-2), real(2))]
)
