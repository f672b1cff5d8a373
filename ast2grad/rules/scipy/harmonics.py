"""The part of `scipy.special` that physics uses: elliptic functions, spherical harmonics, Struve and Kelvin."""

import math
from typing import Any

import numpy as np
from scipy import special as sc

from ...runtime import times, unbroadcast
from ..registry import composite, define, elementwise
from ..samples import at, positive, real, unit
from .distributions import partly
from .solves import as_it_is

_REAL, _POSITIVE = [at(real(3))], [at(positive(3))]
_DEGREE = math.pi / 180

elementwise(sc.sindg, x=lambda x, dout: times(dout, _DEGREE * sc.cosdg(x)), samples=_REAL)
elementwise(sc.cosdg, x=lambda x, dout: times(dout, -_DEGREE * sc.sindg(x)), samples=_REAL)
elementwise(sc.tandg, x=lambda out, dout: times(dout, _DEGREE * (1.0 + out * out)), samples=_REAL)
elementwise(
    sc.cotdg, x=lambda out, dout: times(dout, -_DEGREE * (1.0 + out * out)), samples=[at(real(low=20, high=70))]
)

# Elliptic integrals and functions. Their slopes in `m` are NaN at an `m` of zero or one.


def _delta(phi: Any, m: Any) -> Any:
    return np.sqrt(1.0 - m * np.sin(phi) ** 2)


def _first_kind_by_m(phi: Any, m: Any) -> Any:
    gap = sc.ellipeinc(phi, m) - (1.0 - m) * sc.ellipkinc(phi, m) - 0.5 * m * np.sin(2.0 * phi) / _delta(phi, m)
    return gap / (2.0 * m * (1.0 - m))


def _by_amplitude(m: Any, out: Any, dout: Any) -> Any:
    """The cotangent of `u`, through the amplitude that all four Jacobian functions depend on."""
    sn, cn, dn, _ = out
    return times(times(dout[0], cn) - times(dout[1], sn) + dout[3], dn) - times(dout[2], m * sn * cn)


def _jacobian_by_m(m: Any, out: Any, dout: Any) -> Any:
    through_u = times(_by_amplitude(m, out, dout), _first_kind_by_m(out[3], m))
    return unbroadcast(-through_u - times(dout[2], 0.5 * out[0] ** 2 / out[2]), np.shape(m))


_AMPLITUDES = [at(real(3), unit())]
elementwise(
    sc.ellipkinc,
    phi=lambda phi, m, dout: times(dout, 1.0 / _delta(phi, m)),
    m=lambda phi, m, dout: times(dout, _first_kind_by_m(phi, m)),
    samples=_AMPLITUDES,
)
elementwise(
    sc.ellipeinc,
    phi=lambda phi, m, dout: times(dout, _delta(phi, m)),
    m=lambda phi, m, out, dout: times(dout, (out - sc.ellipkinc(phi, m)) / (2.0 * m)),
    samples=_AMPLITUDES,
)
elementwise(
    sc.ellipkm1,
    p=lambda p, out, dout: times(dout, (p * out - sc.ellipe(1.0 - p)) / (2.0 * p * (1.0 - p))),
    samples=[at(unit(3))],
)
define(
    sc.ellipj,
    "u, m",
    {"u": lambda u, m, out, dout: unbroadcast(_by_amplitude(m, out, dout), np.shape(u)), "m": _jacobian_by_m},
    samples=_AMPLITUDES,
)

# Legendre functions of whole degree


def _ferrers(n: Any, m: Any, cosine: Any, sine: Any) -> Any:
    """The associated function, scaled so that a change of sign in `m` changes at most its sign."""
    k = np.abs(m)
    size = 0.5 * (sc.gammaln(np.maximum(n - k, 0) + 1) - sc.gammaln(n + k + 1)) + sc.gammaln(k + 0.5)
    scale = np.where(m > 0, -1.0, 1.0) ** k * 2.0**k * np.exp(size) / math.sqrt(math.pi) * (k <= n)
    return scale * sine**k * sc.eval_gegenbauer(np.maximum(n - k, 0), k + 0.5, cosine)


@composite(sc.lpmv, samples=[at(np.array([-2, 0, 1, 3]), 3, unit(4))])
def _lpmv(m: Any, v: Any, x: Any) -> Any:
    m, n, x = np.asarray(m), np.asarray(v), np.asarray(x)
    if m.dtype.kind not in "iu" or n.dtype.kind not in "iu" or np.any((n < 0) | (m < -n)):
        return as_it_is(sc.lpmv, m, v, x)
    scale = np.exp(0.5 * (sc.gammaln(n + m + 1) - sc.gammaln(np.maximum(n - m, 0) + 1)))
    return scale * _ferrers(n, m, x, np.sqrt(1.0 - x * x))


@composite(
    *[sc.sph_harm_y] if hasattr(sc, "sph_harm_y") else [], samples=[at(2, np.arange(-3, 3), positive(), real(6))]
)
def _spherical_harmonic(n: Any, m: Any, theta: Any, phi: Any) -> Any:
    n, m = np.asarray(n), np.asarray(m)
    sine = np.sin(theta) * np.where(np.sin(theta) < 0, -1.0, 1.0)
    return np.sqrt((2 * n + 1) / (4 * math.pi)) * _ferrers(n, m, np.cos(theta), sine) * np.exp(1j * m * np.asarray(phi))


partly(
    sc.eval_jacobi,
    "n, alpha, beta, x",
    [at(np.arange(4), 0.7, 1.0, real(4))],
    x=lambda n, alpha, beta, x, dout: times(
        dout, 0.5 * (n != 0) * (n + alpha + beta + 1) * sc.eval_jacobi(np.maximum(n - 1, 0), alpha + 1, beta + 1, x)
    ),
)

# Relatives of the Bessel functions, and integrals


def _struve(own: Any) -> None:
    partly(own, "v, x", [at(1.0, positive(3))], x=lambda v, x, out, dout: times(dout, own(v - 1.0, x) - v * out / x))


def _kelvin(own: Any, slope: Any, partner: Any, sign: float) -> None:
    elementwise(own, x=lambda x, dout: times(dout, slope(x)), samples=_POSITIVE)
    elementwise(slope, x=lambda x, out, dout: times(dout, sign * partner(x) - out / x), samples=_POSITIVE)


_struve(sc.struve)
_struve(sc.modstruve)
_kelvin(sc.ber, sc.berp, sc.bei, -1.0)
_kelvin(sc.bei, sc.beip, sc.ber, 1.0)
_kelvin(sc.ker, sc.kerp, sc.kei, -1.0)
_kelvin(sc.kei, sc.keip, sc.ker, 1.0)
partly(
    sc.hyperu,
    "a, b, x",
    [at(1.0, 2.0, positive(3))],
    x=lambda a, b, x, dout: times(dout, -a * sc.hyperu(a + 1.0, b + 1.0, x)),
)
elementwise(sc.spence, z=lambda z, dout: times(dout, -sc.hyp2f1(1.0, 1.0, 2.0, 1.0 - z)), samples=[at(unit(3))])
elementwise(
    sc.owens_t,
    h=lambda h, a, dout: times(dout, -np.exp(-0.5 * h * h) * sc.erf(a * h / math.sqrt(2.0)) / math.sqrt(8 * math.pi)),
    a=lambda h, a, dout: times(dout, np.exp(-0.5 * h * h * (1.0 + a * a)) / (2 * math.pi * (1.0 + a * a))),
    samples=[at(real(3), real())],
)
define(
    sc.shichi,
    "x",
    {"x": lambda x, dout: times(dout[0], np.sinh(x) / x) + times(dout[1], np.cosh(x) / x)},
    samples=_POSITIVE,
)
