"""The distribution functions of `scipy.special`, their inverses, and the compiled pieces of `scipy.stats`."""

import math
from typing import Any

import numpy as np
from scipy import special as sc
from scipy.special import _ufuncs

from ...runtime import over, times
from ..registry import Form, composite, constant, define, elementwise
from ..samples import Sample, at, complex_, positive, real, unit

_STEP = 1e-30  # Imaginary, so that a series gives its own derivative without cancellation.


def partly(functions: Any, parameters: str, samples: list[Sample], **derivatives: Any) -> None:
    """Register a broadcasting function with rules for only some of its parameters."""
    define(functions, parameters, derivatives, form=Form.ELEMENTWISE, samples=samples)


def _terms(size: Any) -> int:
    """Enough terms for the series and continued fractions below to reach double precision."""
    return 100 + int(10 * math.sqrt(np.max(size, initial=0, where=np.isfinite(size) & np.greater(size, 0))))


def _log_slope(z: Any) -> Any:
    return np.imag(z) / np.real(z) / _STEP


constant(_terms)

# Gamma


def _gamma_density(a: Any, x: Any) -> Any:
    return np.exp(sc.xlogy(a - 1.0, x) - x - sc.gammaln(a))


def _gamma_by_shape(a: Any, x: Any) -> Any:
    """The derivative of `gammainc` in `a`, from the smaller tail."""
    a = np.asarray(a, float)
    is_lower, stepped = x < a + 1.0, a + 1j * _STEP
    low, high = np.where(is_lower, x, a), np.where(is_lower | np.isinf(x), a + 2.0, x)
    series, fraction = np.ones(np.shape(low), complex)[()], np.ones(np.shape(low), complex)[()]
    for k in range(_terms(a), 0, -1):
        series = 1.0 + series * low / (stepped + k)
        fraction = high + (2 * k - 1) - stepped - k * (k - stepped) / fraction
    lower = times(sc.gammainc(a, x), np.log(low) - sc.psi(a + 1.0) + _log_slope(series))
    upper = times(sc.gammaincc(a, x), np.log(high) - sc.psi(a) - _log_slope(fraction))
    return np.where(is_lower, lower, -upper)[()]


def _gamma_tail(function: Any, inverse: Any, sign: float) -> None:
    elementwise(
        function,
        a=lambda a, x, dout: times(dout, sign * _gamma_by_shape(a, x)),
        x=lambda a, x, dout: times(dout, sign * _gamma_density(a, x)),
        samples=[at(positive(), real(4, low=0.1, high=6))],
    )
    elementwise(
        inverse,
        a=lambda a, out, dout: -times(dout, over(_gamma_by_shape(a, out), _gamma_density(a, out))),
        y=lambda a, out, dout: over(dout, sign * _gamma_density(a, out)),
        samples=[at(positive(), unit(2))],
    )


_gamma_tail(sc.gammainc, sc.gammaincinv, 1.0)
_gamma_tail(sc.gammaincc, sc.gammainccinv, -1.0)

# Beta and Student


def _beta_density(a: Any, b: Any, x: Any) -> Any:
    return np.exp(sc.xlogy(a - 1.0, x) + sc.xlog1py(b - 1.0, -x) - sc.betaln(a, b))


def _beta_by_shape(a: Any, b: Any, x: Any, rest: Any, in_a: bool) -> Any:
    """The derivative of `betainc` in `a` or in `b`, from the smaller tail. `rest` is `1 - x`."""
    a, b = np.asarray(a, float), np.asarray(b, float)
    is_lower = x < (a + 1.0) / (a + b + 2.0)
    p, q, near = np.where(is_lower, a, b), np.where(is_lower, b, a), np.where(is_lower, x, rest)
    in_p = is_lower == in_a
    step_p, step_q = p + 1j * _STEP * in_p, q + 1j * _STEP * ~in_p
    fraction = np.ones(np.shape(near), complex)[()]
    for k in range(_terms(a + b) // 2, -1, -1):
        middle = step_p + (2 * k + 1)
        fraction = 1.0 + (k + 1) * (step_q - (k + 1)) * near / (middle * (middle + 1.0) * fraction)
        fraction = 1.0 - (step_p + k) * (step_p + step_q + k) * near / (middle * (middle - 1.0) * fraction)
    own = np.where(in_p, np.log(near) - sc.psi(p + 1.0), np.log1p(-near) - sc.psi(q))
    slope = times(sc.betainc(p, q, near), own + sc.psi(a + b) - _log_slope(fraction))
    return np.where(is_lower, slope, -slope)[()]


def _beta_tail(function: Any, inverse: Any, sign: float) -> None:
    def moved(a: Any, b: Any, out: Any, in_a: bool) -> Any:
        return -over(_beta_by_shape(a, b, out, 1.0 - out, in_a), _beta_density(a, b, out))

    elementwise(
        function,
        a=lambda a, b, x, dout: times(dout, sign * _beta_by_shape(a, b, x, 1.0 - x, True)),
        b=lambda a, b, x, dout: times(dout, sign * _beta_by_shape(a, b, x, 1.0 - x, False)),
        x=lambda a, b, x, dout: times(dout, sign * _beta_density(a, b, x)),
        samples=[at(positive(), positive(), unit(4))],
    )
    elementwise(
        inverse,
        a=lambda a, b, out, dout: times(dout, moved(a, b, out, True)),
        b=lambda a, b, out, dout: times(dout, moved(a, b, out, False)),
        y=lambda a, b, out, dout: over(dout, sign * _beta_density(a, b, out)),
        samples=[at(positive(), positive(), unit(2))],
    )


def _student_density(df: Any, t: Any) -> Any:
    return np.exp(-0.5 * (df + 1.0) * np.log1p(t * t / df) - sc.betaln(0.5 * df, 0.5)) / np.sqrt(df)


def _student_by_freedom(df: Any, t: Any) -> Any:
    t = np.asarray(t, float) + 1e-30 * (t == 0)  # The two halves join smoothly, but neither can say so at zero.
    tails = _beta_by_shape(0.5 * df, 0.5, df / (df + t * t), 1.0 / (1.0 + df / (t * t)), True)
    return -0.25 * np.sign(t) * tails - times(_student_density(df, t), t) / (2.0 * df)


_beta_tail(sc.betainc, sc.betaincinv, 1.0)
_beta_tail(sc.betaincc, sc.betainccinv, -1.0)
elementwise(
    sc.stdtr,
    df=lambda df, t, dout: times(dout, _student_by_freedom(df, t)),
    t=lambda df, t, dout: times(dout, _student_density(df, t)),
    samples=[at(positive(), real(4, low=-4, high=4)), at(positive(), real(low=0, high=0))],
)
elementwise(
    sc.stdtrit,
    df=lambda df, out, dout: -times(dout, over(_student_by_freedom(df, out), _student_density(df, out))),
    p=lambda df, out, dout: over(dout, _student_density(df, out)),
    samples=[at(real(low=3, high=5), unit(2))],
)

# Normal


def _normal_density(x: Any) -> Any:
    return np.exp(-0.5 * x * x) / math.sqrt(2.0 * math.pi)


def _hazard(x: Any) -> Any:
    """The normal density over its integral up to `x`, without cancellation in the tail."""
    return math.sqrt(2.0 / math.pi) / sc.erfcx(-math.sqrt(0.5) * np.where(np.real(x) > 30.0, 30.0, x)[()])


_ANY = [at(real()), at(real(3)), at(complex_(2))]
elementwise(sc.ndtr, x=lambda x, dout: times(dout, _normal_density(x)), samples=_ANY)
elementwise(sc.log_ndtr, x=lambda x, dout: times(dout, _hazard(x)), samples=_ANY)
elementwise(sc.ndtri, p=lambda out, dout: over(dout, _normal_density(out)), samples=[at(unit(3))])
elementwise(sc.ndtri_exp, y=lambda out, dout: over(dout, _hazard(out)), samples=[at(real(3, low=-3, high=-0.2))])

# Others, in terms of those


def in_terms(name: str, implementation: Any, *sample: Any) -> None:
    """Register a real ufunc, if this version of SciPy has it, as a formula in double precision."""
    if ufunc := getattr(_ufuncs, name, None):

        @composite(ufunc, samples=[at(*sample)])
        def formula(*args: Any) -> Any:
            dtype = _plain(ufunc, *args).dtype
            return np.asarray(implementation(*[np.asarray(arg, float) for arg in args]), dtype)[()]


def _plain(ufunc: Any, *args: Any) -> Any:
    return ufunc(*args)


constant(_plain)


def binomial_mass(k: Any, n: Any, p: Any) -> Any:
    """As a product of powers where `p` is 0 or 1, since logarithms would lose the derivative there."""
    at_end = (p == 0) | (p == 1)
    inside, log_ways = np.where(at_end, 0.5, p), -np.log1p(n) - sc.betaln(n - k + 1.0, k + 1.0)
    by_powers = times(np.exp(np.where(at_end, log_ways, 0.0)), p**k * (1.0 - p) ** (n - k))
    return np.where(at_end, by_powers, np.exp(log_ways + k * np.log(inside) + (n - k) * np.log1p(-inside)))[()]


def f_quantile(m: Any, n: Any, p: Any) -> Any:
    return n / m * sc.betaincinv(m / 2, n / 2, p) / sc.betainccinv(n / 2, m / 2, p)


in_terms("chdtr", lambda v, x: sc.gammainc(v / 2, x / 2), 3.0, positive(2))
in_terms("chdtrc", lambda v, x: sc.gammaincc(v / 2, x / 2), 3.0, positive(2))
in_terms("chdtri", lambda v, p: 2 * sc.gammainccinv(v / 2, p), 3.0, unit(2))
in_terms("pdtr", lambda k, m: sc.gammaincc(np.floor(k) + 1.0, m), [0, 2], positive(2))
in_terms("pdtrc", lambda k, m: sc.gammainc(np.floor(k) + 1.0, m), [0, 2], positive(2))
in_terms("fdtr", lambda m, n, x: sc.betainc(m / 2, n / 2, m * x / (n + m * x)), 3.0, 4.0, positive(2))
in_terms("fdtrc", lambda m, n, x: sc.betainc(n / 2, m / 2, n / (n + m * x)), 3.0, 4.0, positive(2))
in_terms("fdtri", f_quantile, 3.0, 4.0, unit(2))
in_terms("_beta_pdf", lambda x, a, b: _beta_density(a, b, x), unit(2), positive(), positive())
in_terms("_beta_ppf", lambda p, a, b: sc.betaincinv(a, b, p), unit(2), 2.0, 3.0)
in_terms("_binom_pmf", binomial_mass, [0, 2], 5, unit(2))
in_terms("_binom_cdf", lambda k, n, p: sc.betaincc(k + 1.0, n - k, p), [0, 2], 5, unit(2))
in_terms("_binom_sf", lambda k, n, p: sc.betainc(k + 1.0, n - k, p), [0, 2], 5, unit(2))
in_terms("_nbinom_pmf", lambda k, n, p: n / (n + k) * binomial_mass(n, n + k, p), [0, 2], positive(), unit(2))
in_terms("_nbinom_cdf", lambda k, n, p: sc.betainc(n, k + 1.0, p), [0, 2], 2.5, unit(2))
in_terms("_nbinom_sf", lambda k, n, p: sc.betaincc(n, k + 1.0, p), [0, 2], 2.5, unit(2))
in_terms("_cauchy_ppf", lambda p, loc, scale: loc + scale * sc.stdtrit(1.0, p), unit(2), real(), positive())
in_terms("_cauchy_isf", lambda p, loc, scale: loc - scale * sc.stdtrit(1.0, p), unit(2), real(), positive())
