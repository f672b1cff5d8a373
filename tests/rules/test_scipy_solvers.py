"""Quadrature, `odeint`, eigenpairs, trees and rotations: compiled solvers whose derivatives are worked out apart."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, linalg, sparse, spatial, stats
from scipy.sparse.linalg import eigsh
from scipy.spatial.transform import Rotation, Slerp

import ast2grad as ag
from tests.harness import check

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
