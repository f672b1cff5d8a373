"""Formulas for the common distributions of `scipy.stats`, under SciPy's names, at location zero and scale one.

A formula takes the point and then the shapes. It is given only points in the support and valid shapes, or else NaN.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special as sc

from ...runtime import times
from .distributions import binomial_mass, f_quantile

Formula = Callable[..., Any]

_LOG_2, _LOG_PI, _LOG_ROOT_2PI = math.log(2.0), math.log(math.pi), 0.5 * math.log(2.0 * math.pi)
_ROOT_HALF = math.sqrt(0.5)


def _all_positive(*shapes: Any) -> Any:
    is_valid = shapes[0] > 0.0
    for shape in shapes[1:]:
        is_valid = is_valid & (shape > 0.0)
    return is_valid


@dataclass(frozen=True)
class Family:
    """A function without a formula is derived from the others if it can be. Otherwise SciPy's own is followed."""

    logpdf: Formula  # Or the logarithm of the mass, for a family of counts.
    pdf: Formula | None = None
    cdf: Formula | None = None
    sf: Formula | None = None
    logcdf: Formula | None = None
    logsf: Formula | None = None
    ppf: Formula | None = None
    isf: Formula | None = None
    # The ends, given the shapes, with None for an infinite one. Without it, the formulas must hold at infinity too.
    support: Formula | None = None
    is_open: bool = False  # The density is zero at the ends, whatever its formula says.
    admits: Formula = _all_positive


def _half_line(*shapes: Any) -> tuple[float, None]:
    return 0.0, None


def _unit_interval(*shapes: Any) -> tuple[float, float]:
    return 0.0, 1.0


# Normal, and those made from it

norm = Family(
    lambda z: -0.5 * z**2 - _LOG_ROOT_2PI,
    cdf=sc.ndtr,
    sf=lambda z: sc.ndtr(-z),
    logcdf=sc.log_ndtr,
    logsf=lambda z: sc.log_ndtr(-z),
    ppf=sc.ndtri,
    isf=lambda q: -sc.ndtri(q),
)
halfnorm = Family(
    lambda z: -0.5 * z**2 + (_LOG_2 - _LOG_ROOT_2PI),
    cdf=lambda z: sc.erf(_ROOT_HALF * z),
    sf=lambda z: 2.0 * sc.ndtr(-z),
    ppf=lambda q: sc.erfinv(q) / _ROOT_HALF,
    isf=lambda q: -sc.ndtri(0.5 * q),
    support=_half_line,
)
lognorm = Family(
    lambda z, s: -0.5 * (np.log(z) / s) ** 2 - np.log(z) - (np.log(s) + _LOG_ROOT_2PI),
    cdf=lambda z, s: sc.ndtr(np.log(z) / s),
    sf=lambda z, s: sc.ndtr(-np.log(z) / s),
    logcdf=lambda z, s: sc.log_ndtr(np.log(z) / s),
    logsf=lambda z, s: sc.log_ndtr(-np.log(z) / s),
    ppf=lambda q, s: np.exp(s * sc.ndtri(q)),
    isf=lambda q, s: np.exp(-s * sc.ndtri(q)),
    support=_half_line,
    is_open=True,
)
skewnorm = Family(lambda z, a: -0.5 * z**2 + (_LOG_2 - _LOG_ROOT_2PI) + sc.log_ndtr(times(a, z)), admits=np.isfinite)


def _log_normal_mass(low: Any, high: Any) -> Any:
    """Between two points. An interval on the right is mirrored, since the left tail keeps its digits."""
    is_right = low > 0.0
    near, far = sc.log_ndtr(np.where(is_right, -low, high)), sc.log_ndtr(np.where(is_right, -high, low))
    return near + np.log(-np.expm1(far - near))


truncnorm = Family(
    lambda z, a, b: -0.5 * z**2 - (_LOG_ROOT_2PI + _log_normal_mass(a, b)),
    cdf=lambda z, a, b: np.exp(_log_normal_mass(a, z) - _log_normal_mass(a, b)),
    sf=lambda z, a, b: np.exp(_log_normal_mass(z, b) - _log_normal_mass(a, b)),
    logcdf=lambda z, a, b: _log_normal_mass(a, z) - _log_normal_mass(a, b),
    logsf=lambda z, a, b: _log_normal_mass(z, b) - _log_normal_mass(a, b),
    support=lambda a, b: (a, b),
    admits=lambda a, b: a < b,
)

# Heavy tails


def _student(z: Any, df: Any) -> Any:
    df = np.minimum(df, 1e30)  # An infinite one stands for the normal distribution.
    return -0.5 * (df + 1.0) * np.log1p(z**2 / df) - (0.5 * np.log(df) + sc.betaln(0.5 * df, 0.5))


def _cauchy_quantile(q: Any) -> Any:
    """From the nearer tail, whose digits `q - 0.5` would lose."""
    angle = np.pi * np.where(q < 0.5, q, q - 1.0)
    return -np.cos(angle) / np.sin(angle)


t = Family(
    _student,
    cdf=lambda z, df: sc.stdtr(df, z),
    sf=lambda z, df: sc.stdtr(df, -z),
    ppf=lambda q, df: sc.stdtrit(df, q),
    isf=lambda q, df: -sc.stdtrit(df, q),
    support=lambda df: (None, None),
)
cauchy = Family(
    lambda z: -2.0 * np.log(np.hypot(1.0, z)) - _LOG_PI,
    cdf=lambda z: np.arctan2(1.0, -z) / np.pi,
    sf=lambda z: np.arctan2(1.0, z) / np.pi,
    ppf=_cauchy_quantile,
    isf=lambda q: -_cauchy_quantile(q),
    support=lambda: (None, None),
)
halfcauchy = Family(
    lambda z: (_LOG_2 - _LOG_PI) - np.log1p(z**2),
    cdf=lambda z: 2.0 / np.pi * np.arctan(z),
    sf=lambda z: 2.0 / np.pi * np.arctan2(1.0, z),
    ppf=lambda q: np.tan(0.5 * np.pi * q),
    isf=lambda q: 1.0 / np.tan(0.5 * np.pi * q),
    support=_half_line,
)
pareto = Family(
    lambda z, b: np.log(b) - (b + 1.0) * np.log(z),
    logsf=lambda z, b: -b * np.log(z),
    ppf=lambda q, b: np.exp(-np.log1p(-q) / b),
    isf=lambda q, b: np.exp(-np.log(q) / b),
    support=lambda b: (1.0, None),
)
lomax = Family(
    lambda z, c: np.log(c) - (c + 1.0) * np.log1p(z),
    logsf=lambda z, c: -c * np.log1p(z),
    ppf=lambda q, c: np.expm1(-np.log1p(-q) / c),
    isf=lambda q, c: np.expm1(-np.log(q) / c),
    support=_half_line,
)

# Exponential tails


def _laplace_below(z: Any) -> Any:
    is_left = z < 0.0
    tail = 0.5 * np.exp(np.where(is_left, z, -z))  # `abs` would lose the slope at zero.
    return np.where(is_left, tail, 1.0 - tail)


def _laplace_quantile(q: Any) -> Any:
    return np.where(q < 0.5, np.log(2.0 * q), -np.log(2.0 - 2.0 * q))


expon = Family(
    lambda z: -z, logsf=lambda z: -z, ppf=lambda q: -np.log1p(-q), isf=lambda q: -np.log(q), support=_half_line
)
laplace = Family(
    lambda z: -np.abs(z) - _LOG_2,
    cdf=_laplace_below,
    sf=lambda z: _laplace_below(-z),
    ppf=_laplace_quantile,
    isf=lambda q: -_laplace_quantile(q),
)
logistic = Family(
    lambda z: sc.log_expit(z) + sc.log_expit(-z),
    cdf=sc.expit,
    sf=lambda z: sc.expit(-z),
    logcdf=sc.log_expit,
    logsf=lambda z: sc.log_expit(-z),
    ppf=sc.logit,
    isf=lambda q: -sc.logit(q),
)
weibull_min = Family(
    lambda z, c: sc.xlogy(c - 1.0, z) - z**c + np.log(c),
    logsf=lambda z, c: -(z**c),
    ppf=lambda q, c: (-np.log1p(-q)) ** (1.0 / c),
    isf=lambda q, c: (-np.log(q)) ** (1.0 / c),
    support=_half_line,
)
rayleigh = Family(
    lambda z: np.log(z) - 0.5 * z**2,
    logsf=lambda z: -0.5 * z**2,
    ppf=lambda q: np.sqrt(-2.0 * np.log1p(-q)),
    isf=lambda q: np.sqrt(-2.0 * np.log(q)),
    support=_half_line,
    is_open=True,
)
maxwell = Family(
    lambda z: sc.xlogy(2.0, z) - 0.5 * z**2 + (_LOG_2 - _LOG_ROOT_2PI),
    cdf=lambda z: sc.gammainc(1.5, 0.5 * z**2),
    sf=lambda z: sc.gammaincc(1.5, 0.5 * z**2),
    ppf=lambda q: np.sqrt(2.0 * sc.gammaincinv(1.5, q)),
    isf=lambda q: np.sqrt(2.0 * sc.gammainccinv(1.5, q)),
    support=_half_line,
)
invgauss = Family(
    lambda z, mu: -1.5 * np.log(z) - 0.5 * (z / mu - 1.0) ** 2 / z - _LOG_ROOT_2PI, support=_half_line, is_open=True
)
vonmises = Family(
    lambda z, kappa: -2.0 * kappa * np.sin(0.5 * z) ** 2 - np.log(2.0 * np.pi * sc.i0e(kappa)),
    admits=lambda kappa: kappa >= 0.0,
)

# Extremes


def _log1p_over(c: Any, z: Any) -> Any:
    """`log1p(c * z) / c`, which is smooth where `c` is zero. Near there it is a series."""
    u = times(c, z)
    is_small = np.abs(u) < 1e-3
    v = np.where(is_small, u, 0.0)
    series = z * (1.0 - v * (1 / 2 - v * (1 / 3 - v * (1 / 4 - v * (1 / 5 - v / 6)))))
    with np.errstate(divide="ignore"):
        return np.where(is_small, series, np.log1p(u) / np.where(is_small, 1.0, c))


def _expm1_over(c: Any, z: Any) -> Any:
    return z * sc.exprel(c * z)


def _reciprocal_if_positive(c: Any) -> Any:
    return np.where(c > 0.0, 1.0 / np.where(c > 0.0, c, 1.0), np.inf)[()]


def _extreme_value(z: Any, c: Any) -> Any:
    reduced = _log1p_over(-c, z)
    is_end = np.isinf(reduced) & (c != 1.0)
    reduced = np.where(is_end, np.nan, reduced)
    return np.where(is_end, -np.inf, times(c - 1.0, reduced) - np.exp(-reduced))


gumbel_r = Family(
    lambda z: -z - np.exp(-z),
    logcdf=lambda z: -np.exp(-z),
    ppf=lambda q: -np.log(-np.log(q)),
    isf=lambda q: -np.log(-np.log1p(-q)),
)
gumbel_l = Family(
    lambda z: z - np.exp(z),
    logsf=lambda z: -np.exp(z),
    ppf=lambda q: np.log(-np.log1p(-q)),
    isf=lambda q: np.log(-np.log(q)),
)
genextreme = Family(
    _extreme_value,
    logcdf=lambda z, c: -np.exp(-_log1p_over(-c, z)),
    ppf=lambda q, c: _expm1_over(-c, -np.log(-np.log(q))),
    isf=lambda q, c: _expm1_over(-c, -np.log(-np.log1p(-q))),
    support=lambda c: (-_reciprocal_if_positive(-c), _reciprocal_if_positive(c)),
    admits=np.isfinite,
)
genpareto = Family(
    lambda z, c: np.where(np.isnan(z), z, -times(1.0 + c, _log1p_over(c, z))),
    logsf=lambda z, c: -_log1p_over(c, z),
    ppf=lambda q, c: _expm1_over(c, -np.log1p(-q)),
    isf=lambda q, c: _expm1_over(c, -np.log(q)),
    support=lambda c: (0.0, _reciprocal_if_positive(-c)),
    admits=np.isfinite,
)

# Gamma and beta

gamma = Family(
    lambda z, a: sc.xlogy(a - 1.0, z) - z - sc.gammaln(a),
    cdf=lambda z, a: sc.gammainc(a, z),
    sf=lambda z, a: sc.gammaincc(a, z),
    ppf=lambda q, a: sc.gammaincinv(a, q),
    isf=lambda q, a: sc.gammainccinv(a, q),
    support=_half_line,
)
chi2 = Family(
    lambda z, df: sc.xlogy(0.5 * df - 1.0, z) - 0.5 * z - (sc.gammaln(0.5 * df) + 0.5 * _LOG_2 * df),
    cdf=lambda z, df: sc.gammainc(0.5 * df, 0.5 * z),
    sf=lambda z, df: sc.gammaincc(0.5 * df, 0.5 * z),
    ppf=lambda q, df: 2.0 * sc.gammaincinv(0.5 * df, q),
    isf=lambda q, df: 2.0 * sc.gammainccinv(0.5 * df, q),
    support=_half_line,
)
invgamma = Family(
    lambda z, a: -(a + 1.0) * np.log(z) - 1.0 / z - sc.gammaln(a),
    cdf=lambda z, a: sc.gammaincc(a, 1.0 / z),
    sf=lambda z, a: sc.gammainc(a, 1.0 / z),
    ppf=lambda q, a: 1.0 / sc.gammainccinv(a, q),
    isf=lambda q, a: 1.0 / sc.gammaincinv(a, q),
    support=_half_line,
    is_open=True,
)
beta = Family(
    lambda z, a, b: sc.xlogy(a - 1.0, z) + sc.xlog1py(b - 1.0, -z) - sc.betaln(a, b),
    cdf=lambda z, a, b: sc.betainc(a, b, z),
    sf=lambda z, a, b: sc.betaincc(a, b, z),
    ppf=lambda q, a, b: sc.betaincinv(a, b, q),
    isf=lambda q, a, b: sc.betainccinv(a, b, q),
    support=_unit_interval,
)
f = Family(
    lambda z, m, n: (
        sc.xlogy(0.5 * m - 1.0, z)
        - 0.5 * (m + n) * np.log1p(m / n * z)
        + (0.5 * m * np.log(m / n) - sc.betaln(0.5 * m, 0.5 * n))
    ),
    cdf=lambda z, m, n: sc.betainc(0.5 * m, 0.5 * n, m * z / (n + m * z)),
    sf=lambda z, m, n: sc.betainc(0.5 * n, 0.5 * m, n / (n + m * z)),
    ppf=lambda q, m, n: f_quantile(m, n, q),
    isf=lambda q, m, n: 1.0 / f_quantile(n, m, q),
    support=_half_line,
)
uniform = Family(
    lambda z: 0.0 * z,
    cdf=lambda z: z,
    sf=lambda z: 1.0 - z,
    ppf=lambda q: q,
    isf=lambda q: 1.0 - q,
    support=_unit_interval,
)

# Counts. The point is a whole number.


def _is_probability(p: Any) -> Any:
    return (p >= 0.0) & (p <= 1.0)


def _is_count(n: Any) -> Any:
    return (n >= 0.0) & (n == np.floor(n))


def _log_choose(n: Any, k: Any) -> Any:
    return -np.log1p(n) - sc.betaln(n - k + 1.0, k + 1.0)


poisson = Family(
    lambda k, mu: sc.xlogy(k, mu) - sc.gammaln(k + 1.0) - mu,
    cdf=lambda k, mu: sc.gammaincc(k + 1.0, mu),
    sf=lambda k, mu: sc.gammainc(k + 1.0, mu),
    support=_half_line,
    admits=lambda mu: mu >= 0.0,
)
bernoulli = Family(
    lambda k, p: sc.xlogy(k, p) + sc.xlog1py(1.0 - k, -p),
    pdf=lambda k, p: k * p + (1.0 - k) * (1.0 - p),
    cdf=lambda k, p: 1.0 - p + k,
    sf=lambda k, p: p - k,
    support=_unit_interval,
    admits=_is_probability,
)
binom = Family(
    lambda k, n, p: _log_choose(n, k) + sc.xlogy(k, p) + sc.xlog1py(n - k, -p),
    pdf=binomial_mass,
    cdf=lambda k, n, p: sc.betaincc(k + 1.0, n - k, p),
    sf=lambda k, n, p: sc.betainc(k + 1.0, n - k, p),
    support=lambda n, p: (0.0, n),
    admits=lambda n, p: _is_count(n) & _is_probability(p),
)
nbinom = Family(
    lambda k, n, p: sc.gammaln(n + k) - sc.gammaln(k + 1.0) - sc.gammaln(n) + n * np.log(p) + sc.xlog1py(k, -p),
    pdf=lambda k, n, p: n / (n + k) * binomial_mass(n, n + k, p),
    cdf=lambda k, n, p: sc.betainc(n, k + 1.0, p),
    sf=lambda k, n, p: sc.betaincc(n, k + 1.0, p),
    support=_half_line,
    admits=lambda n, p: (n > 0.0) & (p > 0.0) & (p <= 1.0),
)
geom = Family(
    lambda k, p: sc.xlog1py(k - 1.0, -p) + np.log(p),
    pdf=lambda k, p: (1.0 - p) ** (k - 1.0) * p + 0.0 * k,  # One to the power NaN is one.
    logsf=lambda k, p: sc.xlog1py(k, -p),
    support=lambda p: (1.0, None),
    admits=lambda p: (p > 0.0) & (p <= 1.0),
)
betabinom = Family(
    lambda k, n, a, b: _log_choose(n, k) + sc.betaln(k + a, n - k + b) - sc.betaln(a, b),
    support=lambda n, a, b: (0.0, n),
    admits=lambda n, a, b: _is_count(n) & (a > 0.0) & (b > 0.0),
)

NAMES = tuple(name for name, value in globals().items() if isinstance(value, Family))
