"""Standard initial value problems. Their derivatives are within 100 times the tolerance that was asked for."""

import functools

import numpy as np
import pytest
from scipy.integrate import odeint, solve_ivp

import ast2grad as ag
from ast2grad.solvers.ode import readings

pytestmark = pytest.mark.slow

RTOL = 1e-6


def decay(t, y, p):
    return -p[0] * y + p[1]


def lotka_volterra(t, y, p):
    return [p[0] * y[0] - p[1] * y[0] * y[1], p[2] * y[0] * y[1] - p[3] * y[1]]


def pendulum(t, y, p):
    return [y[1], -p[0] * np.sin(y[0]) - p[1] * y[1] + p[2] * np.cos(11 * t)]


def van_der_pol(t, y, p):
    return [y[1], p[0] * (1 - y[0] ** 2) * y[1] - y[0]]


def lorenz(t, y, p):
    return [p[0] * (y[1] - y[0]), y[0] * (p[1] - y[2]) - y[1], y[0] * y[1] - p[2] * y[2]]


def kepler(t, y, p):
    return np.concatenate([y[2:], -p[0] * y[:2] / np.linalg.norm(y[:2]) ** 3])


def epidemic(t, y, p):
    infections = p[0] * y[0] * y[1]
    return [-infections, infections - p[1] * y[1], p[1] * y[1]]


def robertson(t, y, p):
    fast, back = p[1] * y[1] ** 2, p[2] * y[1] * y[2]
    return [back - p[0] * y[0], p[0] * y[0] - fast - back, fast]


def hires(t, y, p):
    bound = p[0] * y[5] * y[7]
    return [
        -p[1] * y[0] + 0.43 * y[1] + 8.32 * y[2] + p[2],
        p[1] * y[0] - 8.75 * y[1],
        -10.03 * y[2] + 0.43 * y[3] + 0.035 * y[4],
        8.32 * y[1] + p[1] * y[2] - 1.12 * y[3],
        -1.745 * y[4] + 0.43 * y[5] + 0.43 * y[6],
        -bound + 0.69 * y[3] + p[1] * y[4] - 0.43 * y[5] + 0.69 * y[6],
        bound - 1.81 * y[6],
        -bound + 1.81 * y[6],
    ]


def prothero_robinson(t, y, p):
    return -p[0] * (y - np.sin(p[1] * t)) + p[2]


def heat(t, y, p):
    padded = np.concatenate([[p[1]], y, [0.0]])
    return p[0] * len(y) ** 2 * (padded[2:] - 2 * y + padded[:-2]) - p[2] * y**3


# The right-hand side, the start, the parameters, the end, and whether it is stiff.
PROBLEMS = {
    "decay with no source": (decay, [2.0], [0.7, 0.0], 4, False),
    "Lotka-Volterra": (lotka_volterra, [1.0, 1.0], [1.5, 1.0, 1.0, 3.0], 6, False),
    "Lotka-Volterra at its equilibrium": (lotka_volterra, [3.0, 1.5], [1.5, 1.0, 1.0, 3.0], 6, False),
    "pendulum at rest, with no force": (pendulum, [0.0, 0.0], [9.0, 0.0, 0.0], 5, False),
    "Van der Pol with no damping": (van_der_pol, [2.0, 0.0], [0.0], 8, False),
    "Lorenz": (lorenz, [1.0, 1.0, 20.0], [10.0, 28.0, 8 / 3], 1, False),
    "Kepler": (kepler, [1.0, 0.0, 0.0, 1.1], [1.0], 4, False),
    "epidemic with nobody infected": (epidemic, [1.0, 0.0, 0.0], [0.5, 0.2], 10, False),
    "Robertson": (robertson, [1.0, 0.0, 0.0], [0.04, 3e7, 1e4], 100, True),
    "HIRES": (hires, [1.0, 0, 0, 0, 0, 0, 0, 0.0057], [280.0, 1.71, 0.0007], 50, True),
    "stiff Van der Pol": (van_der_pol, [2.0, 0.0], [300.0], 200, True),
    "Prothero-Robinson at rest": (prothero_robinson, [0.0], [1e4, 0.0, 0.0], 3, True),
    "heat, cold and linear": (heat, [0.0] * 40, [1.0, 0.0, 0.0], 0.2, True),
}
CASES = [
    (name, method)
    for name, (*_, is_stiff) in PROBLEMS.items()
    for method in ("Radau", "BDF", "LSODA", "odeint", *(() if is_stiff else ("RK23", "RK45", "DOP853")))
]


@pytest.fixture(autouse=True)
def room_for_signatures():
    ag.clear_cache()


def states(y0, p, rate, end, method, rtol):
    times = np.linspace(0, end, 4)
    if method == "odeint":
        return odeint(rate, y0, times, (p,), rtol=rtol, atol=1e-3 * rtol, tfirst=True)[1:].T
    return solve_ivp(rate, (0, end), y0, method, times[1:], args=(p,), rtol=rtol, atol=1e-3 * rtol).y


@functools.cache
def reference(name):
    """By differences at a far tighter tolerance, in each variable times its own size."""
    rate, y0, p, end, is_stiff = PROBLEMS[name]
    x, n = np.concatenate([y0, p]), len(y0)
    sizes, options = np.where(x == 0, 1e-3 if rate is robertson else 1.0, np.abs(x)), {"rtol": 1e-13, "atol": 1e-16}

    def solution(x):
        times = np.linspace(0, end, 4)
        if is_stiff:
            return odeint(rate, x[:n], times, (x[n:],), tfirst=True, mxstep=10**6, **options)[1:].T
        return solve_ivp(rate, (0, end), x[:n], "DOP853", times[1:], args=(x[n:],), **options).y

    def slope(step):
        a, b, c, d = (solution(x + k * 1e-4 * step) for k in (-2, -1, 1, 2))
        return (a - d + 8 * (c - b)) / 12e-4

    return np.stack([slope(step) for step in np.diag(sizes)], -1), sizes


def error_of(found, want):
    """In each column, relative to its largest entry, in units of the tolerance."""
    axes = tuple(range(want.ndim - 1))
    return np.max(np.abs(found - want).max(axes) / np.maximum(np.abs(want).max(axes), 1e-3)) / RTOL


@pytest.mark.parametrize(("name", "method"), CASES)
def test_forward_sensitivities(name, method):
    rate, y0, p, end, _ = PROBLEMS[name]
    want, sizes = reference(name)
    found = ag.jacobian(states, (0, 1), strict=True)(np.array(y0), np.array(p), rate, float(end), method, RTOL)
    assert error_of(np.concatenate(found, -1) * sizes, want) < 100


@pytest.mark.parametrize(("name", "method"), CASES)
def test_adjoint(name, method, monkeypatch):
    monkeypatch.setattr(readings, "_FEW_VARIABLES", 0)
    monkeypatch.setattr(readings, "_CHEAP_EQUATIONS", 0)
    rate, y0, p, end, _ = PROBLEMS[name]
    want, sizes = reference(name)
    weights = np.random.default_rng(0).uniform(0.5, 1, want.shape[:2])
    _, pullback = ag.vjp(states, np.array(y0), np.array(p), rate, float(end), method, RTOL, argnums=(0, 1), strict=True)
    found, scale = np.concatenate(pullback(weights)) * sizes, np.tensordot(weights, np.abs(want))
    assert np.max(np.abs(found - np.tensordot(weights, want)) / np.maximum(scale, 1e-3)) < 100 * RTOL
