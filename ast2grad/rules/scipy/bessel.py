"""The Bessel and Airy functions of `scipy.special`. Their orders have no rule."""

from typing import Any

import numpy as np
from scipy import special as sc

from ...runtime import times, unbroadcast
from ..registry import define, elementwise
from ..samples import at, complex_, positive, real
from .distributions import partly
from .tails import scaled_bessel_slope, wide

_REAL = [at(real()), at(real(3))]
_POSITIVE = [at(positive()), at(positive(3))]
_ORDERED = [at(1.5, positive(3)), at(0, complex_(2))]


def _by_neighbours(function: Any, below: float, above: float) -> None:
    """Register a function whose slope mixes the orders on either side."""

    def rule(v: Any, z: Any, dout: Any) -> Any:
        return times(dout, below * function(v - 1.0, z) + above * function(v + 1.0, z))

    partly(function, "v, z", _ORDERED, z=rule)


def _ive_slope(v: Any, x: Any) -> Any:
    v, x = wide(v), wide(x)
    own = sc.ive(v, x)
    return scaled_bessel_slope(v, x, -1.0, own, 0.5 * (sc.ive(v - 1.0, x) + sc.ive(v + 1.0, x)) - np.sign(x) * own)


def _ive(v: Any, z: Any, out: Any, dout: Any) -> Any:
    if not np.iscomplexobj(z):
        return unbroadcast(times(dout, _ive_slope(v, z)), np.shape(z))
    # The scale is not analytic, so tangents and cotangents are mapped differently.
    unscaled = times(dout, 0.5 * (sc.ive(v - 1.0, z) + sc.ive(v + 1.0, z)))
    return unbroadcast(unscaled - times(np.real(times(dout, out)), np.sign(np.real(z))), np.shape(z))


def _kve_slope(v: Any, z: Any) -> Any:
    v, z = wide(v), wide(z)
    own = sc.kve(v, z)
    slope = own - 0.5 * (sc.kve(v - 1.0, z) + sc.kve(v + 1.0, z))
    return slope if np.iscomplexobj(z) else scaled_bessel_slope(v, z, 1.0, own, slope)


def _i0e_slope(x: Any) -> Any:
    own = sc.i0e(x)
    return scaled_bessel_slope(0.0, x, -1.0, own, sc.i1e(x) - np.sign(x) * own)


def _i1e_slope(x: Any) -> Any:
    own = sc.i1e(x)
    return scaled_bessel_slope(1.0, x, -1.0, own, 0.5 * (sc.i0e(x) + sc.ive(2.0, x)) - np.sign(x) * own)


def _k0e_slope(x: Any) -> Any:
    own = sc.k0e(x)
    return scaled_bessel_slope(0.0, x, 1.0, own, own - sc.k1e(x))


def _k1e_slope(x: Any) -> Any:
    own = sc.k1e(x)
    return scaled_bessel_slope(1.0, x, 1.0, own, own - sc.k0e(x) - own / x)


for _function in (sc.jv, sc.yv, sc.hankel1, sc.hankel2):
    _by_neighbours(_function, 0.5, -0.5)
_by_neighbours(sc.iv, 0.5, 0.5)
_by_neighbours(sc.kv, -0.5, -0.5)
partly(sc.kve, "v, z", _ORDERED, z=lambda v, z, dout: times(dout, _kve_slope(v, z)))
define(sc.ive, "v, z", {"z": _ive}, samples=_ORDERED)
partly(sc.yn, "n, x", [at(2, positive(3))], x=lambda n, x, dout: times(dout, 0.5 * (sc.yn(n - 1, x) - sc.yn(n + 1, x))))
partly(
    sc.kn, "n, x", [at(2, positive(3))], x=lambda n, x, dout: -times(dout, 0.5 * (sc.kn(n - 1, x) + sc.kn(n + 1, x)))
)
elementwise(sc.j0, x=lambda x, dout: -times(dout, sc.j1(x)), samples=_REAL)
elementwise(sc.j1, x=lambda x, dout: times(dout, 0.5 * (sc.j0(x) - sc.jv(2.0, x))), samples=_REAL)
elementwise(sc.y0, x=lambda x, dout: -times(dout, sc.y1(x)), samples=_POSITIVE)
elementwise(sc.y1, x=lambda x, out, dout: times(dout, sc.y0(x) - out / x), samples=_POSITIVE)
elementwise(sc.i0, x=lambda x, dout: times(dout, sc.i1(x)), samples=_REAL)
elementwise(sc.i1, x=lambda x, dout: times(dout, 0.5 * (sc.i0(x) + sc.iv(2.0, x))), samples=_REAL)
elementwise(sc.k0, x=lambda x, dout: -times(dout, sc.k1(x)), samples=_POSITIVE)
elementwise(sc.k1, x=lambda x, out, dout: -times(dout, sc.k0(x) + out / x), samples=_POSITIVE)
elementwise(sc.i0e, x=lambda x, dout: times(dout, _i0e_slope(wide(x))), samples=_REAL)
elementwise(sc.i1e, x=lambda x, dout: times(dout, _i1e_slope(wide(x))), samples=_REAL)
elementwise(sc.k0e, x=lambda x, dout: times(dout, _k0e_slope(wide(x))), samples=_POSITIVE)
elementwise(sc.k1e, x=lambda x, dout: times(dout, _k1e_slope(wide(x))), samples=_POSITIVE)


def _spherical(function: Any, below: float, above: float) -> None:
    def rule(n: Any, z: Any, derivative: Any, dout: Any) -> Any:
        n = np.asarray(n)
        lower, upper = function(np.maximum(n - 1, 0), z, derivative), function(n + 1, z, derivative)
        return times(dout, (below * times(n, lower) + above * (n + 1) * upper) / (2 * n + 1))

    partly(function, "n, z, derivative=False", [at([0, 2], positive(2)), at(1, complex_(), True)], z=rule)


_spherical(sc.spherical_jn, 1.0, -1.0)
_spherical(sc.spherical_yn, 1.0, -1.0)
_spherical(sc.spherical_in, 1.0, 1.0)
_spherical(sc.spherical_kn, -1.0, -1.0)


def _airy(z: Any, out: Any, dout: Any) -> Any:
    return times(dout[0], out[1]) + times(dout[2], out[3]) + times(times(dout[1], out[0]) + times(dout[3], out[2]), z)


define(sc.airy, "z", {"z": _airy}, samples=[*_REAL, at(complex_(2))])
