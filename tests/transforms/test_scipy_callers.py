"""SciPy's solvers take transformed functions as they are."""

import dataclasses

import numpy as np
import pytest
from scipy import integrate, optimize

import ast2grad as ag

T = np.linspace(0, 4, 30)
Y = 2.5 * np.exp(-1.3 * T) + 0.5


def rosenbrock(x, a):
    total = 0.0
    for i in range(len(x) - 1):
        total += a * (x[i + 1] - x[i] ** 2) ** 2 + (1 - x[i]) ** 2
    return total


def decay(t, size, rate, floor):
    return size * np.exp(-rate * t) + floor


@pytest.mark.parametrize(
    ("method", "second"),
    [("BFGS", ""), ("L-BFGS-B", ""), ("trust-exact", "hess"), ("Newton-CG", "hessp"), ("trust-krylov", "hessp")],
)
def test_minimize(method, second):
    extra = {second: {"hess": ag.hessian, "hessp": ag.hvp}[second](rosenbrock)} if second else {}
    found = optimize.minimize(
        ag.value_and_grad(rosenbrock), [1.3, 0.7, 0.8, 1.9], (100.0,), method, jac=True, tol=1e-9, **extra
    )
    np.testing.assert_allclose(found.x, 1, atol=1e-4)
    assert not second or found.nhev


@pytest.mark.parametrize("method", ["trf", "lm"])
def test_least_squares(method):
    def residuals(p, t, y=None):
        return decay(t, *p) - y

    found = optimize.least_squares(
        residuals, [1, 1, 0], ag.jacobian(residuals), method=method, args=(T,), kwargs={"y": Y}
    )
    np.testing.assert_allclose(found.x, [2.5, 1.3, 0.5], rtol=1e-6)


@pytest.mark.parametrize("options", [{}, {"bounds": (0, 5)}, {"sigma": 1 + T}], ids=["lm", "trf", "weighted"])
def test_curve_fit(options):
    noisy = Y + 0.01 * np.sin(7 * T)
    got = optimize.curve_fit(
        ag.differentiable(decay), T, noisy, jac=ag.jacobian(decay, (1, 2, 3), stack=True), **options
    )
    for ours, theirs in zip(got, optimize.curve_fit(decay, T, noisy, **options)):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4)


@pytest.mark.parametrize("method", ["Radau", "BDF", "LSODA"])
def test_solve_ivp(method):
    def robertson(t, y, k):
        slow, fast = 0.04 * y[0] - k * y[1] * y[2], 3e7 * y[1] ** 2
        return [-slow, slow - fast, fast]

    jac = ag.jacobian(robertson, 1)
    found = integrate.solve_ivp(robertson, (0, 40), [1, 0, 0], method, args=(1e4,), jac=jac, rtol=1e-7, atol=1e-12)
    assert found.njev > 0
    np.testing.assert_allclose(found.y[:, -1], [0.7158271, 9.185535e-6, 0.2841637], rtol=1e-5)


def test_minimize_over_a_dataclass():
    @dataclasses.dataclass
    class Curve:
        size: float
        rest: dict

    vector, unflatten = ag.flatten(Curve(1.0, {"rate": 1.0, "floor": np.zeros(1)}))

    def loss(vector):
        curve = unflatten(vector)
        return np.sum((decay(T, curve.size, **curve.rest) - Y) ** 2)

    curve = unflatten(optimize.minimize(ag.value_and_grad(loss), vector, jac=True).x)
    np.testing.assert_allclose([curve.size, curve.rest["rate"], *curve.rest["floor"]], [2.5, 1.3, 0.5], rtol=1e-4)


def test_a_stacked_jacobian_has_a_column_for_each_entry():
    got = ag.jacobian(lambda a, p: a * p["w"][0] * p["b"], "all", stack=True)(2.0, {"w": np.ones((2, 2)), "b": 3.0})
    assert got.tolist() == [[3, 6, 0, 0, 0, 2], [3, 0, 6, 0, 0, 2]]
