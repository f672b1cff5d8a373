"""SciPy's Python routines, followed down to the records, and what the records' samples cannot show."""

import subprocess
import sys

import numpy as np
import pytest
from scipy import fft, integrate, interpolate, linalg, ndimage, optimize, signal, special, stats
from scipy.spatial import distance

import ast2grad as ag
from tests.harness import check, is_compiled

X, P = np.array([0.2, 0.45, 0.6, 0.85, 0.3]), np.array([1.6, 2.3, 0.1, 1.2])
GRID = np.array([0.0, 0.3, 0.5, 0.8, 1.0])


def holds(function, **options):
    ag.clear_cache()  # All the cases share one function, which would soon have had its share of signatures.
    check(lambda x, p: np.sum(np.sin(function(x, p))), X, P, **options)


def test_scipy_is_not_imported_until_the_user_does():
    program = "import sys, ast2grad, numpy; ast2grad.grad(numpy.sin)(1.0); sys.exit('scipy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


SHAPES = dict.fromkeys(
    "norm expon uniform logistic laplace cauchy gumbel_r halfnorm halfcauchy rayleigh maxwell".split(), 0
)
SHAPES |= dict.fromkeys("t gamma chi2 lognorm weibull_min invgamma genextreme genpareto skewnorm vonmises".split(), 1)
SHAPES |= dict.fromkeys("beta f".split(), 2)


@pytest.mark.parametrize("name", SHAPES)
@pytest.mark.slow
def test_densities(name):
    distribution, count = getattr(stats, name), SHAPES[name]

    def densities(x, p):
        shapes = p[:count] / (4 if name == "genextreme" else 1)
        return distribution.logpdf(x, *shapes, loc=p[2], scale=p[3]) + distribution(*shapes, p[2], p[3]).pdf(x)

    holds(densities)


@pytest.mark.parametrize("name", [name for name in SHAPES if name not in ("vonmises", "skewnorm")])
@pytest.mark.slow
def test_distribution_functions(name):
    distribution, shapes = getattr(stats, name), (0.4, 2.5)[: SHAPES[name]]

    def probabilities(x, p):
        frozen = distribution(*shapes, loc=p[2], scale=p[3])
        return frozen.cdf(x) + frozen.logsf(x) + 0.01 * frozen.ppf(x / 2 + 0.1)

    holds(probabilities)


COUNTS = np.array([0, 1, 3, 2, 5])


def covariance(x):
    return np.outer(x[:3], x[:3]) + np.diag(x[2:])


PROGRAMS = {
    "poisson": lambda x, p: (
        stats.poisson.logpmf(COUNTS, x) + stats.poisson.pmf(COUNTS, x) + stats.poisson.cdf(COUNTS, x)
    ),
    "binom": lambda x, p: stats.binom.logpmf(COUNTS, 6, x) + stats.binom.pmf(COUNTS, 6, x) + stats.binom.cdf(2, 6, x),
    "bernoulli": lambda x, p: stats.bernoulli.logpmf(COUNTS > 1, x),
    "nbinom": lambda x, p: stats.nbinom.logpmf(COUNTS, p[0], x) + stats.nbinom.pmf(COUNTS, p[0], x),
    "truncnorm": lambda x, p: stats.truncnorm.logpdf(x, -p[0], p[1], p[2], p[3]),
    "dirichlet": lambda x, p: stats.dirichlet.logpdf(x[:4] / x[:4].sum(), p),
    "multivariate_normal": lambda x, p: stats.multivariate_normal.logpdf([p[:3], p[1:]], x[:3], covariance(x)),
    "isotropic normal": lambda x, p: stats.multivariate_normal(x[:3], p[0] * np.eye(3)).pdf(p[1:] / 3),
    "normal at the identity": lambda x, p: stats.multivariate_normal.logpdf(x[:2], cov=np.eye(2) + (x[0] - X[0])),
    "grid": lambda x, p: interpolate.RegularGridInterpolator((GRID * p[0], GRID), np.outer(x, x))(p.reshape(2, 2) / 3),
    "scalar covariance": lambda x, p: stats.multivariate_normal.pdf(x, p[2], p[0]),
    "multivariate_t": lambda x, p: stats.multivariate_t.logpdf(p[1:], x[:3], covariance(x), p[0]),
    "rvs": lambda x, p: stats.norm.rvs(x, p[0], random_state=np.random.default_rng(0)),
    "moments": lambda x, p: stats.skew(x) + stats.zscore(x) + stats.entropy(x) + stats.norm(p[0], p[1]).entropy(),
    "quadrature": lambda x, p: integrate.trapezoid(x, GRID * p[0]) + integrate.simpson(x, x=GRID * p[1]),
    "cumulative": lambda x, p: integrate.cumulative_trapezoid(x, GRID * p[0], initial=0),
    "fixed_quad": lambda x, p: integrate.fixed_quad(lambda t: np.exp(-p[0] * t * t), x[0], x[1])[0],
    "solve_ivp": lambda x, p: (
        integrate.solve_ivp(lambda t, y: [y[1], -p[0] * np.sin(y[0])], (0, 0.5), x[:2], t_eval=[0.2, 0.5], rtol=1e-5).y
    ),
    "interp1d": lambda x, p: (
        interpolate.interp1d(GRID, x)(p / 3) + interpolate.interp1d(GRID, x, fill_value="extrapolate")(p)
    ),
    "cubic interp1d": lambda x, p: interpolate.interp1d(GRID, x, "cubic")(p / 3),
    "CubicSpline": lambda x, p: interpolate.CubicSpline(GRID * p[0], x)(p / 2, 1),
    "spline integral": lambda x, p: interpolate.CubicSpline(GRID, x, bc_type="natural").integrate(p[2], p[3]),
    "antiderivative": lambda x, p: interpolate.PchipInterpolator(GRID, x).antiderivative(2)(p / 3),
    "brentq of a closure": lambda x, p: optimize.brentq(lambda t: np.sum(np.exp(-t * x)) - p[1], 0, 9, xtol=1e-15),
    "fsolve of a closure": lambda x, p: optimize.fsolve(
        lambda t: [t[0] ** 3 + t[1] - p[0], t[1] - x[0] * t[0]], [1, 1], xtol=1e-13
    ),
    "eigh": lambda x, p: linalg.eigh(covariance(x) + 1j * p[:3])[1].real ** 2,
    "lyapunov": lambda x, p: linalg.solve_discrete_lyapunov(x[:4].reshape(2, 2) / 2, p.reshape(2, 2)),
    "special matrices": lambda x, p: linalg.toeplitz(p) + linalg.circulant(p) + linalg.block_diag(covariance(x), p[0]),
    "filtfilt": lambda x, p: signal.filtfilt(p[:2], [1.0, p[2]], x, padlen=2),
    "savgol": lambda x, p: signal.savgol_filter(x, 3, 1) + signal.detrend(x),
    "gaussian_filter": lambda x, p: ndimage.gaussian_filter(np.outer(x, p), p[3]),
    "stencils": lambda x, p: ndimage.laplace(np.outer(x, p)) + ndimage.sobel(ndimage.uniform_filter(np.outer(x, p))),
    "distances": lambda x, p: (
        distance.euclidean(x[:4], p) + distance.cosine(x[:4], p) + distance.cdist([p, x[:4]], [p, x[:4]])
    ),
    "special": lambda x, p: special.multigammaln(p[1], 2) + special.comb(p[1] + 3, x) + special.factorial(x),
    "root": lambda x, p: optimize.root(lambda t: t**3 + p * t - x[:4], np.ones(4), tol=1e-13).x,
    "BSpline": lambda x, p: interpolate.make_interp_spline(GRID, np.outer(p, x), axis=1)(p.reshape(2, 2) / 2, 1),
    "shape in a cdf": lambda x, p: stats.gamma.logsf(9 * x, p[0]) + stats.t.cdf(x, p[1]),
}


@pytest.mark.parametrize("name", PROGRAMS)
@pytest.mark.filterwarnings("ignore:ast2grad cannot read the source of _parse_args")
@pytest.mark.slow
def test_followed_routine(name):
    holds(PROGRAMS[name])


def test_logsumexp_of_impossible_events():
    gradient = ag.grad(lambda a: special.logsumexp(special.logsumexp(a, axis=1)))
    np.testing.assert_allclose(gradient(np.array([[-np.inf, -np.inf], [0.0, -np.inf]])), [[0, 0], [1, 0]])


def test_normal_tail():
    np.testing.assert_allclose(ag.grad(special.log_ndtr)(-1e4), 1e4 + 1e-4)


def test_order_of_a_bessel_function_is_refused():
    with pytest.raises(ag.NoRuleError, match="argument v"):
        ag.grad(lambda v: special.jv(v, 1.0))(0.5)


def test_root_is_exact_past_third_order():
    third = ag.grad(ag.grad(ag.grad(lambda a: optimize.brentq(lambda x: np.exp(x) - a, -5, 5))))
    np.testing.assert_allclose(third(2.0), 0.25)
    np.testing.assert_allclose(ag.grad(third)(2.0), -0.375)


def test_overwriting_a_constant_that_was_used():
    def loss(x):
        b = np.arange(5.0)
        total = np.sum(np.sin(b * x))
        return total + x @ linalg.solve_triangular(2 * np.eye(5), b, overwrite_b=True)

    check(loss, X)


@pytest.mark.parametrize(
    ("function", "a"),
    [
        (lambda a: np.log(special.gammaincc(a, 60.0)), 2.5),
        (lambda a: special.gammainc(a, 5001.5), 5000.0),
        (lambda a: special.gammainc(a, 1.02), 0.01),
        (lambda a: special.betainc(a, 3000.0, 0.4), 2000.0),
        (lambda a: special.betainc(0.02, a, 0.002), 400.0),
        (lambda a: np.log(special.stdtr(a, -30.0)), 8.0),
    ],
)
def test_shape_derivatives_in_tails_and_for_extreme_shapes(function, a):
    step = 1e-6 * a
    np.testing.assert_allclose(ag.grad(function)(a), (function(a + step) - function(a - step)) / (2 * step), rtol=1e-6)


SQUARE = np.array([[3.0, -1.0, 0.4], [-0.5, 4.0, 0.7], [0.2, 0.9, 2.0]])
COMPILED = {
    "cho_solve": lambda a: linalg.cho_solve(linalg.cho_factor(a), a[0]),
    "lu_solve": lambda a: linalg.lu_solve(linalg.lu_factor(a), a[0] ** 2),
    "solve_banded": lambda a: linalg.solve_banded((2, 0), a + 1, a[0]) + linalg.solveh_banded(a[:2] + [[0], [4]], a[0]),
    "eigh": lambda a: linalg.eigh(a, a @ a.T, subset_by_index=[1, 2])[1] + linalg.eigvalsh(a)[1:],
    "qr": lambda a: linalg.qr(a, pivoting=True)[1],
    "structured": lambda a: linalg.block_diag(linalg.toeplitz(a[0]), linalg.circulant(a[1]), linalg.hankel(a[2])),
    "distances": lambda a: (
        distance.squareform(distance.pdist(a)) + distance.cdist(a, -a, "minkowski", p=3, w=a[1] ** 2)
    ),
    "dct": lambda a: fft.fftshift(fft.dct(a, 3, n=4)),
}


@pytest.mark.parametrize("name", COMPILED)
def test_routine_compiles(name):
    routine = COMPILED[name]
    assert is_compiled(lambda a: np.sum(routine(a)), SQUARE)


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda a: linalg.solve(-a, a[0], assume_a="pos"), np.linalg.LinAlgError),
        (lambda a: linalg.solveh_banded(a[:2], a[0]), np.linalg.LinAlgError),
        (lambda a: distance.squareform(a), ValueError),
    ],
)
def test_compiled_routine_keeps_its_checks(call, error):
    with pytest.raises(error):
        ag.grad(lambda a: np.sum(call(a)))(SQUARE)
