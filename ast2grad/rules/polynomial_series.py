"""`numpy.polynomial`. Most of it is followed as it stands."""

from typing import Any

import numpy as np
from numpy.polynomial import chebyshev, hermite, hermite_e, laguerre, legendre, polynomial, polyutils

from .constants import members
from .polynomials import trimmed
from .registry import composite, constant, followed
from .samples import at, complex_, positive, real


@composite(polyutils.trimseq, samples=[at(real(3))])
def _trimseq(seq: Any) -> Any:
    if len(seq) < 2 or seq[-1] != 0:
        return seq
    return trimmed(seq, slice(np.max(np.flatnonzero(seq), initial=0) + 1))


@composite(polyutils.mapdomain, samples=[at(real(3), [-1.0, positive()], real(2))])
def _mapdomain(x: Any, old: Any, new: Any) -> Any:
    # NumPy would wrap a series in an array of objects.
    offset, scale = polyutils.mapparms(old, new)
    return (np.asarray(x) if isinstance(x, (list, tuple, range)) else x) * scale + offset


def _by_clenshaw(factor: Any, weight: Any) -> Any:
    """For the basis in which `P[k + 1] = factor(k, x) * P[k] - weight(k) * P[k - 1]`.

    NumPy's own code has cases for short series, in which its variables have other types.
    """

    def value(x: Any, c: Any, tensor: Any = True) -> Any:
        c = np.atleast_1d(c)
        c = c if c.dtype.kind in "fcO" else c.astype(float)
        x = np.asarray(x) if isinstance(x, (tuple, list)) else x
        if tensor and c.ndim > 1 and isinstance(x, np.ndarray):
            c = c[(...,) + (None,) * x.ndim]
        total = c[-1] + x * 0
        earlier = total * 0
        for k in range(len(c) - 2, -1, -1):
            total, earlier = c[k] + factor(k, x) * total - weight(k + 1) * earlier, total
        return total

    return value


def _in_the_plane(value: Any) -> Any:
    def value_2d(x: Any, y: Any, c: Any) -> Any:
        if np.shape(x) != np.shape(y):
            raise ValueError("x, y are incompatible")
        return value(np.asarray(y), value(np.asarray(x), c), False)

    return value_2d


_VALUES = [at(real(3), real(4)), at(real(), [real()]), at(complex_(2), real(3, 2)), at(real(2), real(3, 2), False)]
followed(polynomial.polyval, samples=_VALUES)
composite(chebyshev.chebval, samples=_VALUES)(_by_clenshaw(lambda k, x: min(k + 1, 2) * x, lambda k: 1))
composite(legendre.legval, samples=_VALUES)(_by_clenshaw(lambda k, x: (2 * k + 1) / (k + 1) * x, lambda k: k / (k + 1)))
composite(laguerre.lagval, samples=_VALUES)(_by_clenshaw(lambda k, x: (2 * k + 1 - x) / (k + 1), lambda k: k / (k + 1)))
composite(hermite.hermval, samples=_VALUES)(_by_clenshaw(lambda k, x: 2 * x, lambda k: 2 * k))
composite(hermite_e.hermeval, samples=_VALUES)(_by_clenshaw(lambda k, x: x, lambda k: k))

_FAMILIES = {
    "poly": polynomial,
    "cheb": chebyshev,
    "leg": legendre,
    "lag": laguerre,
    "herm": hermite,
    "herme": hermite_e,
}
for _prefix, _module in _FAMILIES.items():
    _value, _value_2d = members(_module, f"{_prefix}val {_prefix}val2d")
    composite(_value_2d, samples=[at(real(2), real(2), real(3, 2))])(_in_the_plane(_value))
    constant(*members(_module, f"{_prefix}gauss {_prefix}pts1 {_prefix}pts2"))
constant(*members(polyutils, "_as_int"))
