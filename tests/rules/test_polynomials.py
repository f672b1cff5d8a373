"""NumPy's polynomial classes have no records: their Python is followed."""

import numpy as np
import pytest
from numpy import polynomial

import ast2grad as ag
from tests.harness import check

pytestmark = pytest.mark.slow

KINDS = [getattr(polynomial, name) for name in "Polynomial Chebyshev Legendre Laguerre Hermite HermiteE".split()]
COEFFICIENTS, POINTS = np.array([0.7, -1.1, 0.4, 0.9]), np.array([-0.8, -0.3, 0.1, 0.5, 0.9])


@pytest.mark.parametrize("kind", KINDS)
def test_arithmetic_and_calculus(kind):
    def loss(c, x):
        p = kind(c, domain=[-2, 3])
        return np.sum(np.sin((p * p.deriv() + 2 * p.integ() - p**2 / 3)(x)))

    check(loss, COEFFICIENTS, POINTS)


@pytest.mark.parametrize("kind", KINDS[:3])
def test_fits_conversions_and_roots(kind):
    def loss(x, y):
        converted = kind.fit(POINTS, y, 2).convert(kind=polynomial.Polynomial)
        return np.sum(converted.coef**2) + np.sum(np.abs(kind.fit(x, y, 2).roots()))

    check(loss, POINTS, np.cos(3 * POINTS))


def test_poly1d():
    def loss(c, x):
        p = np.poly1d(c)
        return np.sum(np.sin((p * p.deriv() + p.integ() - 1.0)(x) + np.polyval(p, x) + p(p)(x)))

    check(loss, COEFFICIENTS, POINTS)


@pytest.mark.parametrize(
    "function",
    [
        lambda c, x: np.polyval(np.polymul(c, c), x),
        lambda c, x: np.poly1d(c)(x),
        lambda c, x: (polynomial.Polynomial(c[::-1]) * 2)(x),
        lambda c, x: polynomial.chebyshev.chebval(x, polynomial.chebyshev.chebadd(c[::-1], c[::-1])),
    ],
)
def test_a_leading_coefficient_of_zero_that_numpy_drops_is_refused(function):
    with pytest.raises(ag.NoRuleError, match="exactly zero"):
        ag.grad(lambda c: np.sum(function(c, POINTS)))(np.array([0.0, 1.0, 0.5]))


def test_zero_coefficients_that_are_kept():
    check(lambda c: np.sum(np.sin(np.polyval(c, POINTS) + polynomial.Chebyshev(c)(POINTS))), np.zeros(3))
    check(lambda c: np.sum(np.exp(np.roots(c))), np.array([1.0, 3.0, 2.0, 0.0]))
