"""`scipy.special`. A parameter with no rule here is refused."""

import math
from typing import Any

import numpy as np
from scipy import special as sc

from ...runtime import cosine, gap, over, over_pole, times, unbroadcast
from ..reductions import with_axes
from ..registry import composite, constant, define, elementwise
from ..samples import at, complex_, positive, real, unit
from . import bessel, harmonics  # noqa: F401
from .distributions import in_terms, partly
from .tails import dawsn_slope, digamma_rise, erfcx_slope, log_ratio, wide

_REAL = [at(real()), at(real(3))]
_ANY = [*_REAL, at(complex_(2))]
_POSITIVE = [at(positive()), at(positive(3))]
_UNIT = [at(unit()), at(unit(3))]
_PAIRS = [at(positive(), positive()), at(positive(2, 1), positive(3))]
_ROOT_PI = math.sqrt(math.pi)


# Gamma and beta


def _trigamma(x: Any) -> Any:
    if not np.iscomplexobj(x):
        return sc.zeta(2.0, x)
    # SciPy's zeta takes no complex offset. Reflect, climb, and sum the asymptotic series.
    reflect = np.real(x) < 0
    z = np.where(reflect, 1.0 - x, x)
    w = 1.0 / (z + 16)
    s = w * w
    total = w + s / 2 + w * s * (1 / 6 - s * (1 / 30 - s * (1 / 42 - s * (1 / 30 - s * 5 / 66))))
    total = total + sum([1.0 / (z + k) ** 2 for k in range(16)])
    return np.where(reflect, (math.pi / np.sin(math.pi * np.where(reflect, x, 0.5))) ** 2 - total, total)[()]


constant(sc.gammasgn, sc.round)
elementwise(sc.gamma, x=lambda x, out, dout: times(dout, out * sc.psi(x)), samples=_REAL)
elementwise((sc.gammaln, sc.loggamma), x=lambda x, dout: times(dout, sc.psi(x)), samples=_POSITIVE)
elementwise(sc.psi, x=lambda x, dout: times(dout, _trigamma(x)), samples=_REAL)
partly(sc.zeta, "x, q=None", [at(2.5, positive(3))], q=lambda x, q, dout: -times(dout, x * sc.zeta(x + 1.0, q)))
partly(sc.polygamma, "n, x", [at([0, 2], positive(2))], x=lambda n, x, dout: times(dout, sc.polygamma(np.add(n, 1), x)))


def _rgamma(x: Any, dout: Any) -> Any:
    # Reflection keeps the slope finite at the poles of gamma.
    reflect = np.real(x) < 0.25
    right, left = np.where(reflect, 1.0, x), 1.0 - np.where(reflect, x, 0.0)
    reflected = sc.gamma(left) * (np.cos(math.pi * x) - np.sin(math.pi * x) * sc.psi(left) / math.pi)
    return times(dout, np.where(reflect, reflected, -sc.rgamma(right) * sc.psi(right))[()])


elementwise(sc.rgamma, x=_rgamma, samples=_REAL)
elementwise(
    sc.betaln,
    a=lambda a, b, dout: times(dout, -digamma_rise(a, b)),
    b=lambda a, b, dout: times(dout, -digamma_rise(b, a)),
    samples=_PAIRS,
)
elementwise(
    sc.beta,
    a=lambda a, b, out, dout: times(dout, -out * digamma_rise(a, b)),
    b=lambda a, b, out, dout: times(dout, -out * digamma_rise(b, a)),
    samples=_PAIRS,
)
elementwise(
    sc.poch,
    z=lambda z, m, out, dout: times(dout, out * digamma_rise(z, m)),
    m=lambda z, m, out, dout: times(dout, out * sc.psi(z + m)),
    samples=_PAIRS,
)
elementwise(
    sc.binom,
    n=lambda n, k, out, dout: times(dout, out * digamma_rise(wide(n) - k + 1.0, k)),
    k=lambda n, k, out, dout: times(dout, out * digamma_rise(wide(k) + 1.0, wide(n) - 2.0 * k)),
    samples=[at(real(3, low=3, high=5), positive())],
)

_SHAPED, _TWICE_SHAPED = [at(2.5, unit(3))], [at(2.5, 1.5, unit(3))]

# Error functions

elementwise(sc.erf, x=lambda x, dout: times(dout, 2.0 / _ROOT_PI * np.exp(-x * x)), samples=_ANY)
elementwise(sc.erfc, x=lambda x, dout: times(dout, -2.0 / _ROOT_PI * np.exp(-x * x)), samples=_ANY)
elementwise(sc.erfi, x=lambda x, dout: times(dout, 2.0 / _ROOT_PI * np.exp(x * x)), samples=_ANY)
elementwise(sc.erfcx, x=lambda x, dout: times(dout, erfcx_slope(x)), samples=_ANY)
elementwise(sc.erfinv, y=lambda out, dout: times(dout, 0.5 * _ROOT_PI * np.exp(out * out)), samples=_UNIT)
elementwise(sc.erfcinv, y=lambda out, dout: times(dout, -0.5 * _ROOT_PI * np.exp(out * out)), samples=_UNIT)
elementwise(sc.dawsn, x=lambda x, dout: times(dout, dawsn_slope(x)), samples=_ANY)
elementwise(sc.wofz, z=lambda z, dout: times(dout, -1j * erfcx_slope(-1j * z)), samples=_ANY)
define(
    sc.fresnel,
    "z",
    {
        "z": lambda z, dout: (
            times(dout[0], np.sin(0.5 * math.pi * z * z)) + times(dout[1], np.cos(0.5 * math.pi * z * z))
        )
    },
    samples=_ANY,
)


def _voigt_values(x: Any, sigma: Any, gamma: Any) -> Any:
    """For their type: SciPy's versions promote Python's floats differently."""
    return sc.voigt_profile(x, sigma, gamma)


constant(_voigt_values)


@composite(sc.voigt_profile, samples=[at(real(3), positive(), positive())])
def _voigt_profile(x: Any, sigma: Any, gamma: Any) -> Any:
    dtype = np.result_type(_voigt_values(x, sigma, gamma))
    x, sigma, gamma = np.asarray(x), np.asarray(sigma), np.asarray(gamma)
    width = math.sqrt(2.0) * np.where(sigma == 0, 1.0, sigma)
    lorentzian = over_pole(gamma, math.pi * (x * x + gamma * gamma)) if np.any(sigma == 0) else 0.0
    profile = np.where(sigma == 0, lorentzian, np.real(sc.wofz((x + 1j * gamma) / width)) / (width * _ROOT_PI))
    return profile.astype(dtype)[()]


# Logistic functions, logarithms and entropies

elementwise(sc.expit, x=lambda x, out, dout: times(dout, out * sc.expit(-x)), samples=_REAL)
elementwise(sc.log_expit, x=lambda x, dout: times(dout, sc.expit(-x)), samples=_REAL)
elementwise(sc.logit, x=lambda x, dout: over_pole(dout, x * (1.0 - x)), samples=_UNIT)
elementwise(sc.log1p, x=lambda x, dout: over_pole(dout, 1.0 + x), samples=_POSITIVE)
elementwise(sc.expm1, x=lambda x, dout: times(dout, np.exp(x)), samples=_ANY)
elementwise(sc.exp2, x=lambda out, dout: times(dout, math.log(2.0) * out), samples=_REAL)
elementwise(sc.exp10, x=lambda out, dout: times(dout, math.log(10.0) * out), samples=_REAL)
elementwise(sc.cosm1, x=lambda x, dout: -times(dout, np.sin(x)), samples=_REAL)
elementwise(sc.cbrt, x=lambda out, dout: over_pole(dout, 3.0 * out * out), samples=_REAL)
elementwise(sc.exprel, x=lambda x, dout: times(dout, 0.5 * sc.hyp1f1(2.0, 3.0, x)), samples=_REAL)
elementwise(
    sc.xlogy,
    x=lambda y, dout: times(dout, np.log(y)),
    y=lambda x, y, dout: times(dout, over_pole(x, y)),
    samples=_PAIRS,
)
elementwise(
    sc.xlog1py,
    x=lambda y, dout: times(dout, np.log1p(y)),
    y=lambda x, y, dout: times(dout, over_pole(x, 1.0 + y)),
    samples=_PAIRS,
)
elementwise(sc.entr, x=lambda x, dout: -times(dout, np.log(x) + 1.0), samples=_POSITIVE)
elementwise(
    sc.rel_entr,
    x=lambda x, y, dout: times(dout, log_ratio(x, y) + 1.0),
    y=lambda x, y, dout: -times(dout, over_pole(x, y)),
    samples=_PAIRS,
)
elementwise(
    sc.kl_div,
    x=lambda x, y, dout: times(dout, log_ratio(x, y)),
    y=lambda x, y, dout: times(dout, np.where(abs(x - y) < 0.5 * y, over_pole(y - x, y), 1.0 - over_pole(x, y))),
    samples=_PAIRS,
)
elementwise(
    sc.huber,
    delta=lambda delta, r, dout: times(dout, np.maximum(np.abs(r) - delta, 0.0)),
    r=lambda delta, r, dout: times(dout, np.clip(r, -delta, delta)),
    samples=[at(unit(), real(6))],
)


def _pseudo_huber_width(delta: Any, r: Any, dout: Any) -> Any:
    length = np.hypot(delta, r)
    excess = r * over_pole(r, length + delta)
    return times(dout, excess * over_pole(excess, length))


def _pseudo_huber_residual(delta: Any, r: Any, dout: Any) -> Any:
    length = np.hypot(delta, r)
    return times(dout, np.where(abs(r) < delta, r * cosine(delta, r, length), delta * cosine(r, delta, length))[()])


elementwise(
    sc.pseudo_huber,
    delta=_pseudo_huber_width,
    r=_pseudo_huber_residual,
    samples=_PAIRS,
)


def _box_cox_power(log: Any, lmbda: Any) -> Any:
    is_small = np.abs(lmbda * log) < 1.0
    near = 0.5 * log * log * sc.hyp1f1(2.0, 3.0, np.where(is_small, lmbda * log, 0.0))
    divisor = np.where(is_small, 1.0, lmbda)
    far = (times(log, np.exp(lmbda * log)) - np.expm1(lmbda * log) / divisor) / divisor
    return np.where(is_small, near, far)[()]


elementwise(
    sc.boxcox,
    x=lambda x, lmbda, dout: times(dout, np.power(x, lmbda - 1.0)),
    lmbda=lambda x, lmbda, dout: times(dout, _box_cox_power(np.log(x), lmbda)),
    samples=_PAIRS,
)
elementwise(
    sc.boxcox1p,
    x=lambda x, lmbda, dout: times(dout, np.exp(times(lmbda - 1.0, np.log1p(x)))),
    lmbda=lambda x, lmbda, dout: times(dout, _box_cox_power(np.log1p(x), lmbda)),
    samples=_PAIRS,
)


def _box_cox_log(y: Any, lmbda: Any) -> Any:
    """`log1p(lmbda * y) / lmbda`, with its derivatives at a `lmbda` of zero too."""
    small = np.abs(lmbda * y) < 0.1
    series = y * sc.hyp2f1(1.0, 1.0, 2.0, np.where(small, -lmbda * y, 0.0))
    return np.where(small, series, np.log1p(lmbda * y) / np.where(small, 1.0, lmbda))


in_terms("inv_boxcox", lambda y, lmbda: np.exp(_box_cox_log(y, lmbda)), positive(3), real(low=0, high=0))
in_terms("inv_boxcox1p", lambda y, lmbda: np.expm1(_box_cox_log(y, lmbda)), positive(3), unit())


def _shares(a: Any, axis: Any, b: Any, keepdims: Any, return_sign: Any, out: Any, dout: Any) -> Any:
    """The cotangent of the weights of a `logsumexp`."""
    if return_sign:
        dout = dout[0] + 1j * np.imag(times(dout[1], out[1])) if np.iscomplexobj(out[1]) else dout[0]
        out = out[0]
    terms = np.exp(gap(a, with_axes(out, axis, keepdims)))
    # Their sum is 1 in size, unless the result is so large that rounding has eaten into the logarithm.
    total = np.sum(terms if b is None else times(terms, b), axis, keepdims=True)
    return times(over_pole(with_axes(dout, axis, keepdims), total), terms)


def _logsumexp(a: Any, axis: Any, b: Any, keepdims: Any, return_sign: Any, out: Any, dout: Any) -> Any:
    shares = _shares(a, axis, b, keepdims, return_sign, out, dout)
    # An entry of minus infinity has no share, even in a sum of nothing else.
    return times(shares, a != -np.inf) if b is None else unbroadcast(times(shares, b), np.shape(a))


def _logsumexp_weights(a: Any, axis: Any, b: Any, keepdims: Any, return_sign: Any, out: Any, dout: Any) -> Any:
    return unbroadcast(_shares(a + np.zeros_like(b), axis, b, keepdims, return_sign, out, dout), np.shape(b))


_ALONG = [at(real(3)), at(real(2, 3), 0), at(real(2, 2, 3), axis=(0, -1))]
define(
    sc.logsumexp,
    "a, axis=None, b=None, keepdims=False, return_sign=False",
    {"a": _logsumexp, "b": _logsumexp_weights},
    samples=[
        *_ALONG,
        at(real(2, 3), 1, positive(3), True),
        at(real(2, 3), 1, real(2, 3), return_sign=True),
        at(real(3), b=positive(2, 1)),
    ],
)
define(
    sc.softmax,
    "x, axis=None",
    {"x": lambda axis, out, dout: times(out, dout - np.sum(times(dout, out), axis, keepdims=True))},
    samples=_ALONG,
)
define(
    sc.log_softmax,
    "x, axis=None",
    {"x": lambda axis, out, dout: dout - times(np.sum(dout, axis, keepdims=True), np.exp(out))},
    samples=_ALONG,
)

# Integrals, hypergeometric functions and orthogonal polynomials

elementwise(sc.exp1, x=lambda x, dout: -times(dout, np.exp(-x) / x), samples=_POSITIVE)
elementwise(sc.expi, x=lambda x, dout: times(dout, np.exp(x) / x), samples=_POSITIVE)
partly(sc.expn, "n, x", [at(2, positive(3))], x=lambda n, x, out, dout: times(dout, _expn_slope(n, x, out)))
define(
    sc.sici,
    "x",
    {"x": lambda x, dout: times(dout[0], np.sinc(x / math.pi)) + times(dout[1], np.cos(x) / x)},
    samples=_POSITIVE,
)
elementwise(sc.ellipk, m=lambda m, dout: times(dout, math.pi / 8 * sc.hyp2f1(1.5, 1.5, 2.0, m)), samples=_UNIT)
elementwise(sc.ellipe, m=lambda m, dout: times(dout, -math.pi / 8 * sc.hyp2f1(0.5, 1.5, 2.0, m)), samples=_UNIT)
partly(
    sc.lambertw,
    "z, k=0, tol=1e-8",
    [at(positive(2), tol=1e-15), at(complex_(), 1, 1e-15)],
    z=lambda out, dout: over(dout, np.exp(out) * (1.0 + out)),
)
partly(sc.hyp0f1, "v, z", _SHAPED, z=lambda v, z, dout: times(dout, sc.hyp0f1(v + 1.0, z) / v))
partly(sc.hyp1f1, "a, b, x", _TWICE_SHAPED, x=lambda a, b, x, dout: times(dout, a / b * sc.hyp1f1(a + 1.0, b + 1.0, x)))
partly(
    sc.hyp2f1,
    "a, b, c, z",
    [at(0.5, 1.5, 3.25, unit(3))],
    z=lambda a, b, c, z, dout: times(dout, times(a * b / c, sc.hyp2f1(a + 1.0, b + 1.0, c + 1.0, z))),
)


def _expn_slope(n: Any, x: Any, out: Any) -> Any:
    return np.where(n == 0, -out * (1.0 + 1.0 / x), -sc.expn(np.maximum(n - 1, 0), x))[()]


def _lowered(function: Any, n: Any, *rest: Any) -> Any:
    """The polynomial of the next lower degree, or zero below a constant."""
    return times(n != 0, function(np.where(n == 0, 0, n - 1), *rest))


_DEGREES = [at(np.arange(4), real(4))]
for _function, _rule in [
    (sc.eval_legendre, lambda n, x, dout: times(dout, _lowered(sc.eval_gegenbauer, n, 1.5, x))),
    (sc.eval_chebyt, lambda n, x, dout: times(dout, n * _lowered(sc.eval_gegenbauer, n, 1.0, x))),
    (sc.eval_chebyu, lambda n, x, dout: times(dout, 2.0 * _lowered(sc.eval_gegenbauer, n, 2.0, x))),
    (sc.eval_hermite, lambda n, x, dout: times(dout, 2.0 * n * _lowered(sc.eval_hermite, n, x))),
    (sc.eval_hermitenorm, lambda n, x, dout: times(dout, n * _lowered(sc.eval_hermitenorm, n, x))),
    (sc.eval_laguerre, lambda n, x, dout: -times(dout, _lowered(sc.eval_genlaguerre, n, 1.0, x))),
]:
    partly(_function, "n, x", _DEGREES, x=_rule)
partly(
    sc.eval_gegenbauer,
    "n, alpha, x",
    [at(np.arange(4), 0.7, real(4))],
    x=lambda n, alpha, x, dout: times(dout, 2.0 * alpha * _lowered(sc.eval_gegenbauer, n, alpha + 1.0, x)),
)
partly(
    sc.eval_genlaguerre,
    "n, alpha, x",
    [at(np.arange(4), 0.7, real(4))],
    x=lambda n, alpha, x, dout: -times(dout, _lowered(sc.eval_genlaguerre, n, alpha + 1.0, x)),
)
