"""The distributions that have formulas of their own give SciPy's values, and compile."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, stats

import ast2grad as ag
from ast2grad.rules.registry import lookup
from ast2grad.rules.scipy import families
from tests.harness import check, is_compiled

pytestmark = pytest.mark.slow

SHAPES = dict.fromkeys(["bernoulli", "geom"], (0.3,)) | dict.fromkeys(["genextreme", "genpareto"], (-0.2,))
SHAPES |= {"truncnorm": (-0.5, 2.5), "binom": (6.0, 0.3), "nbinom": (2.5, 0.3), "betabinom": (6.0, 1.5, 2.5)}
POINTS = np.array([-np.inf, -30.0, -2.5, -1.0, 0.0, 1e-6, 0.3, 0.5, 0.9, 1.0, 2.0, 2.5, 6.0, 25.0, np.nan])


def shapes_of(name):
    return SHAPES.get(name, (1.7, 3.2)[: getattr(stats, name).numargs])


def methods_of(name):
    family, is_count = getattr(families, name), isinstance(getattr(stats, name), stats.rv_discrete)
    names = ["logpmf", "pmf"] if is_count else ["logpdf", "pdf"]
    if family.cdf or family.logcdf or family.logsf:
        names += ["cdf", "sf", "logcdf", "logsf"]
    return [*names, "ppf", "isf"] if family.ppf else names


def by_formula(method, *args, **options):
    return lookup(method.__func__).implementation(method.__self__, *args, **options)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", families.NAMES)
def test_values_are_scipys(name):
    """At the ends of the support, beyond them, and with a shape or a scale that is not valid."""
    distribution, usual = getattr(stats, name), shapes_of(name)
    others = [(*usual[:k], odd, *usual[k + 1 :]) for k in range(len(usual)) for odd in (-1.0, 0.0, 0.5, 1.0, np.nan)]
    placings = [{"loc": 1}] if hasattr(distribution, "pmf") else [{"loc": -1, "scale": 2}, {"scale": [[0.5], [0.0]]}]
    for method in [getattr(distribution, each) for each in methods_of(name)]:
        for shapes, options in [(each, {}) for each in [usual, *others]] + [(usual, each) for each in placings]:
            want, got = method(POINTS, *shapes, **options), by_formula(method, POINTS, *shapes, **options)
            if method.__name__ == "logcdf":  # For a count with shapes that are not valid, SciPy's may be zero.
                want[np.isnan(distribution.cdf(POINTS, *shapes, **options))] = np.nan
            assert_allclose(got, want, rtol=1e-9, atol=1e-15, err_msg=f"{method.__name__} {shapes} {options}")
        for x in (-2.5, 0.5, 1):
            with np.errstate(all="raise"):
                got = by_formula(method, x, *usual)
            assert type(got) is np.float64
            assert_allclose(got, method(x, *usual), rtol=1e-12, atol=1e-15)


@pytest.mark.parametrize("name", families.NAMES)
def test_functions_compile(name):
    distribution, methods = (
        getattr(stats, name),
        tuple(each for each in methods_of(name) if each not in ("pdf", "cdf", "sf", "logcdf", "isf")),
    )
    is_count = hasattr(distribution, "pmf")
    x = np.array([float(name != "bernoulli")] if is_count else [0.4, 0.7])
    # The number of trials is whole.
    fixed, shapes = np.split(shapes_of(name), [name in ("binom", "betabinom")])
    fixed = tuple(fixed.tolist())

    def total(shapes, loc, scale):
        placing = {} if is_count else {"loc": loc, "scale": scale}
        return sum([np.sum(getattr(distribution, method)(x, *fixed, *shapes, **placing)) for method in methods])

    args = tuple(shapes.tolist()), -0.8, 1.1 if name == "pareto" else 2.0
    check(total, *args, order=1, forward=False)
    assert is_compiled(total, *args, argnums=(0, 1, 2))


def test_frozen_distributions_from_outside_compile():
    priors = [stats.gamma(2, scale=3), stats.norm(1.0, 2.0)]

    def log_prior(x):
        return np.sum(priors[0].logpdf(x) + priors[1].logcdf(x))

    assert is_compiled(log_prior, np.array([0.4, 0.7]))
    check(log_prior, np.array([0.4, 0.7]))
    priors[1] = stats.expon(scale=2.0)
    check(log_prior, np.array([0.4, 0.7]), order=1)


@pytest.mark.parametrize(
    "name", ["norm", "t", "cauchy", "laplace", "logistic", "gumbel_r", "gamma", "beta", "genextreme"]
)
def test_points_beyond_the_support_add_nothing(name):
    distribution, edges = getattr(stats, name), np.array([-np.inf, -0.5, 0.4, 0.7, np.inf])
    shapes = shapes_of(name)
    check(
        lambda loc, scale: distribution.cdf(edges, *shapes, loc, scale) @ np.arange(5.0),
        0.1,
        0.9,
        order=1,
        forward=False,
    )


@pytest.mark.parametrize("name", ["genextreme", "genpareto"])
def test_extremes_are_smooth_in_a_shape_of_zero(name):
    distribution = getattr(stats, name)
    check(lambda c: distribution.logpdf(0.7, c) + distribution.cdf(1.5, c) + distribution.ppf(0.3, c), 0.0)


class Doubled(type(stats.norm)):
    def _logpdf(self, x):
        return -x * x


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize(
    "density",
    [
        lambda x: Doubled(name="norm").logpdf(x),
        lambda x: stats.norm.logpdf(x=x),
        lambda x: stats.norm.logpdf(pd.Series([1.0, 2.0]), x),
        lambda x: stats.norm.logpdf(np.ma.array([1.0, 2.0], mask=[0, 1]), x),
        lambda x: stats.norm.logpdf(np.matrix([1.0, 2.0]), x),
        lambda x: linalg.block_diag(np.matrix([1.0, 2.0]), x),
        lambda x: stats.poisson.pmf(range(2), mu=x),
    ],
)
def test_other_classes_and_spellings(density):
    check(lambda x: np.sum(density(x)), np.array([0.4, 0.7]), order=1)


@pytest.mark.parametrize("density", [lambda x: stats.gamma.pdf(x), lambda x: stats.norm.pdf(x, 0, loc=0)])
def test_arguments_that_do_not_fit(density):
    with pytest.raises(TypeError):
        ag.grad(density)(0.5)


MEAN, COVARIANCE = np.array([0.3, -0.2, 0.8]), np.array([[2.0, 0.3, 0.1], [0.3, 1.0, -0.4], [0.1, -0.4, 1.5]])


@pytest.mark.parametrize(
    "density",
    [
        lambda x: stats.multivariate_normal.logpdf(x, np.zeros(len(x)), COVARIANCE + np.outer(x, x)),
        lambda x: stats.multivariate_normal.logpdf(x[None], cov=COVARIANCE),
        lambda x: stats.multivariate_normal.pdf(x, x[:1], COVARIANCE[:1, :1]),
        stats.multivariate_normal(MEAN, COVARIANCE).logpdf,
    ],
)
def test_multivariate_normal_compiles_with_scipys_shape(density):
    assert is_compiled(lambda x: np.sum(density(x)), MEAN + 1)
    got, want = ag.vjp(lambda x: density(x), MEAN + 1)[0], density(MEAN + 1)
    assert type(got) is type(want)
    assert_allclose(got, want, rtol=1e-12, strict=True)


@pytest.mark.parametrize(("least", "error"), [(-1.0, "semidefinite"), (1e-12, "allow_singular"), (np.nan, "NaNs")])
def test_covariance_that_is_not_definite(least, error):
    with pytest.raises(ValueError, match=error):
        ag.grad(lambda x: stats.multivariate_normal.logpdf(x, x, np.diag([1.0, 1.0, least])))(MEAN)


def test_distribution_frozen_inside_behaves_as_scipys():
    def loss(p):
        frozen = stats.truncnorm(-p[0], 2.0, scale=p[1])
        frozen.random_state = 0
        assert isinstance(frozen, type(stats.norm())) and frozen.dist is not stats.truncnorm
        return frozen.logpdf(0.3) + frozen.a * frozen.b + stats.poisson(p[0]).logpmf(2) + stats.norm(*p).mean()

    before = stats.truncnorm.random_state
    check(loss, np.array([0.4, 0.7]), order=1)
    assert stats.truncnorm.random_state is before
