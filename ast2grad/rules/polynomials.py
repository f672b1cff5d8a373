"""The `poly*` functions that need help. The others, and `numpy.polynomial`, are Python that can be followed."""

from typing import Any

import numpy as np

from .registry import composite
from .samples import at, complex_, real


@composite(np.polyval, samples=[at(real(3), real(2, 2)), at([real(), 2.0], complex_()), at(real(3, 2), real(2))])
def _polyval(p: Any, x: Any) -> Any:
    coefficients = np.asarray(p.coeffs if isinstance(p, np.poly1d) else p)
    x = x if isinstance(x, np.poly1d) else np.asarray(x)
    if len(coefficients) == 0:
        return np.zeros_like(x)
    y = np.zeros_like(x) * x + coefficients[0]
    for k in range(1, len(coefficients)):
        y = y * x + coefficients[k]
    return y
