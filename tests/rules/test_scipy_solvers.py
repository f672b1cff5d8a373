"""Quadrature, minimisers, eigenpairs, trees and rotations: compiled solvers whose derivatives are worked out apart."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, linalg, optimize, sparse, spatial, stats
from scipy.sparse.linalg import aslinearoperator, cg, eigsh, gmres
from scipy.spatial.transform import Rotation, Slerp

import ast2grad as ag
from tests.harness import check, slope

pytestmark = pytest.mark.slow

P = np.array([0.7, 1.3, 0.4])
CLOUD = np.random.default_rng(0).uniform(size=(6, 2))

INTEGRALS = {
    "limits and arguments": lambda p: integrate.quad(lambda x, k: np.sin(k * x), p[1], p[0], args=p[2])[0],
    "half line": lambda p: integrate.quad(lambda x: np.exp(-p[0] * x * x), -np.inf, p[1])[0],
    "whole line": lambda p: integrate.quad(lambda x: 1 / (p[0] + (x - p[1]) ** 2) ** 2, -np.inf, np.inf)[0],
    "moving jump": lambda p: integrate.quad(lambda x: p[1] * x if x < p[0] else p[2], 0, 1, points=[p[0]])[0],
    "complex": lambda p: abs(integrate.quad(lambda x: np.exp(1j * p[0] * x), 0, p[1], complex_func=True)[0]),
    "report": lambda p: integrate.quad(np.cos, 0, p[0], full_output=1)[0],
}


@pytest.mark.parametrize("name", INTEGRALS)
def test_quad(name):
    check(INTEGRALS[name], P)


def test_double_integral():
    check(lambda p: integrate.dblquad(lambda y, x: p[0] * x * y, 0, p[1], 0, lambda x: p[2] * x)[0], P, order=1)


def test_singular_ends():
    assert_allclose(ag.grad(lambda a: integrate.quad(lambda x: x**a, 0, 1)[0])(-0.5), -4, rtol=1e-7)
    assert_allclose(ag.grad(lambda b: integrate.quad(lambda x: (b - x) ** -0.5, 0, b)[0])(4.0), 0.5, rtol=1e-6)


def test_what_quad_only_extrapolates_is_refused():
    with pytest.raises(ag.NoRuleError, match="too singular"):
        ag.grad(lambda b: integrate.quad(lambda x: (b - x) ** -0.9, 0, b)[0])(1.0)


def test_error_estimate_has_no_derivative():
    assert np.isnan(ag.grad(lambda b: integrate.quad(np.exp, 0, b)[1])(1.0))


def test_odeint_from_rest():
    """The solution is zero throughout, so it says nothing about the step that its derivatives need."""
    a = np.array([[0.0, 1.0], [-9.0, -0.2]])
    gradient = ag.grad(lambda y0: integrate.odeint(lambda y, t: a @ y, y0, [0, 6])[-1, 0])(np.zeros(2))
    assert_allclose(gradient, linalg.expm(6 * a)[0], atol=1e-6)


def test_stiff_odeint():
    def rates(k):
        return np.array([[-1e5 * k[0], k[1]], [1e5 * k[0], -k[1] - k[2]]])

    def by_steps(k):
        return integrate.odeint(lambda t, y: rates(k) @ y, [1, 0], [0, 1, 2], tfirst=True, rtol=1e-6)[-1, 1]

    exact = ag.grad(lambda k: linalg.expm(2 * rates(k))[1, 0])(P)
    assert_allclose(ag.grad(by_steps)(P), exact, atol=1e-5)


def test_odeint_backwards_with_a_repeated_time():
    def decayed(p):
        return integrate.odeint(lambda y, t: -p[0] * y, p[1], [p[2], 0.1, 0.1, -1.0])[-1, 0]

    assert_allclose(ag.grad(decayed)(P), ag.grad(lambda p: p[1] * np.exp(p[0] * (p[2] + 1)))(P), rtol=1e-6)


@pytest.mark.filterwarnings("ignore")
def test_failed_odeint_is_refused():
    with pytest.raises(ag.NoRuleError, match="did not succeed"):
        ag.grad(lambda k: integrate.odeint(lambda y, t: np.cos(k * t), 0.0, [0, 50], mxstep=5)[-1, 0])(9.0)


def chain(p, n=6):
    return sparse.diags([-p[0], 2 + p[1] * np.arange(n), -p[0]], [-1, 0, 1], (n, n), "csc")


def test_sparse_eigenpairs():
    def modes(p):
        values, vectors = eigsh(chain(p), 2, sparse.diags(1 + p[2] * np.arange(6)), sigma=0, v0=np.ones(6))
        return np.sum(values * vectors[1] ** 2) + eigsh(chain(p), 3, return_eigenvectors=False) @ [1, 2, 3]

    check(modes, P)


def test_repeated_sparse_eigenvalues():
    def lowest(p):
        return np.sum(eigsh(sparse.kronsum(chain(p, 4), chain(p, 4), "csc"), 3, sigma=0)[0])

    check(lowest, P, order=1)


@pytest.mark.parametrize("tree", [spatial.KDTree, spatial.cKDTree])
def test_nearest_neighbours(tree):
    def spacing(points, x):
        own, fixed = tree(points.T.copy().T), tree(CLOUD + 0.01, boxsize=1.1)
        near = own.query(points, 3, distance_upper_bound=0.6)[0]
        return np.sum(near[np.isfinite(near)]) + own.query(x, p=1)[0] + fixed.query([x], [2])[0].item()

    check(spacing, CLOUD, np.array([0.05, 0.9]))


def test_other_results_of_a_tree_are_refused():
    with pytest.raises(ag.NoRuleError):
        ag.grad(lambda points: spatial.cKDTree(points).maxes[0])(CLOUD)


@pytest.mark.parametrize("start", [P, np.zeros(3)])
def test_rotations(start):
    def turned(p):
        r = Rotation.from_rotvec(p) * Rotation.from_euler("xyz", p + 0.2).inv()
        halfway = Slerp([0, 1], Rotation.concatenate([Rotation.identity(), Rotation.from_matrix(r.as_matrix())]))(0.4)
        return r.apply([1.0, 2, 3]) @ halfway.as_euler("ZYX") + r.magnitude()

    check(turned, start, order=1)


def test_kernel_density():
    def density(data, w, x):
        kde = stats.gaussian_kde(data.T, "silverman", weights=w)
        return np.sum(kde(x) + kde.logpdf(data.T))

    check(density, CLOUD, np.linspace(1, 2, 6), np.array([0.3, 0.5]))


def bowl(x, p):
    return (x[0] - p[0]) ** 2 + p[1] * (x[1] - x[0] ** 2) ** 2 + np.exp(p[2] * x[1])


def exact_minimum(p):
    return optimize.fsolve(lambda x: ag.grad(bowl)(x, p), [0.5, 0.0], xtol=1e-13)


@pytest.mark.parametrize("method", ["Nelder-Mead", "BFGS", "L-BFGS-B", "Powell"])
def test_minimum(method):
    def weighed(p):
        result = optimize.minimize(bowl, [0.5, 0.0], (p,), method, tol=1e-9)
        return result.x @ [1, 2] + result.fun

    want = slope(lambda p: exact_minimum(p) @ [1, 2] + bowl(exact_minimum(p), p), (P,), (0,), (np.ones(3),))
    assert_allclose(np.sum(ag.grad(weighed)(P)), want, atol=1e-4)


def test_constrained_minimum():
    """The nearest point to (2, 2, 2) with its last coordinate capped, on a sphere."""

    def nearest(p):
        sphere = {"type": "eq", "fun": lambda x, r: x @ x - r * r, "args": (p[1],)}
        slack = optimize.LinearConstraint([1, 1, 1], -5, 5 * p[0])
        bounds = [(0, None), (None, None), (0, p[2])]
        return optimize.minimize(
            lambda x: np.sum((x - 2) ** 2), [0.1] * 3, bounds=bounds, constraints=[sphere, slack], tol=1e-13
        ).x[0]

    def exact(p):
        return np.sqrt((p[1] ** 2 - p[2] ** 2) / 2)

    assert_allclose(ag.grad(nearest)(P), ag.grad(exact)(P), atol=1e-6)
    assert_allclose(ag.hessian(nearest)(P), ag.hessian(exact)(P), atol=1e-5)


def test_minimum_on_a_bound_of_an_interval():
    assert_allclose(ag.grad(lambda b: optimize.minimize_scalar(np.exp, bounds=(b, 2)).fun)(0.5), np.exp(0.5), 1e-4)


def test_minimum_at_a_kink_is_refused():
    with pytest.raises(ag.NoRuleError, match="kink"):
        ag.grad(lambda p: optimize.fmin(lambda x: np.abs(x - p).sum(), [0.0], disp=False)[0])(P)


def test_minimum_that_is_not_unique():
    def fit(p):
        return optimize.minimize(lambda x: (x[0] + x[1] - p) ** 2 + p * p, [0.0, 0.0])

    assert_allclose(ag.grad(lambda p: fit(p).fun)(0.7), 1.4, atol=1e-6)
    assert np.isnan(ag.grad(lambda p: fit(p).x[0])(0.7))


@pytest.mark.parametrize("options", [{}, {"bounds": (-9, 9)}, {"sigma": np.full(6, 2.0)}])
def test_curve_fit(options):
    def fit(data):
        return optimize.curve_fit(lambda t, a, b: a * t + b, *data.T, **options)

    assert_allclose(ag.grad(lambda d: fit(d)[0][0])(CLOUD), ag.grad(lambda d: np.polyfit(*d.T, 1)[0])(CLOUD), atol=1e-5)
    with pytest.raises(ag.NoRuleError, match="estimate"):
        ag.grad(lambda d: fit(d)[1][0, 0])(CLOUD)


def test_linear_programme():
    def plan(p):
        result = optimize.linprog(
            [-p[0], -1, 1], [[1, p[1], 0], [2, p[2], 0]], [2, 2 * p[1]], bounds=(0.1 * p[0], None)
        )
        return result.fun + np.sum(result.x**2)

    check(plan, P)


def test_iterative_solve_of_a_zero_right_side():
    gradient = ag.grad(lambda b: cg(chain(P), b)[0][0])(np.zeros(6))
    assert_allclose(gradient, np.linalg.inv(chain(P).toarray())[0])


def test_gmres_with_an_operator():
    check(lambda p: gmres(aslinearoperator(chain(p)), np.arange(6.0), rtol=1e-13)[0][2], P, order=1)


def test_lsoda_with_an_event():
    def fallen(p):
        def ground(t, y):
            return y[0] - p[2]

        ground.terminal = True
        result = integrate.solve_ivp(
            lambda t, y: -p[0] * y, (0, 9), p[1:2], "LSODA", events=ground, rtol=1e-10, atol=1e-10
        )
        return result.t[-1] + result.t_events[0][0] + result.y[0, -1]

    assert_allclose(ag.grad(fallen)(P), ag.grad(lambda p: 2 * np.log(p[1] / p[2]) / p[0] + p[2])(P), rtol=1e-6)
