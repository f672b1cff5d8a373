"""A callback that jumps where the variables say gets the jump's term, or an error that names the line."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize
from scipy.integrate import odeint, quad, solve_ivp

import ast2grad as ag
from tests.solvers.test_odes import TIGHT, P, either_mode  # noqa: F401

RATES = {
    "if": lambda t, y, p: [p[1] if t < p[0] else -y[0]],
    "where": lambda t, y, p: np.where((t > p[2]) & (t <= p[2] + p[0]), p[1], 0.0) - y,
    "product": lambda t, y, p: (t < p[0]) * p[1] - y,
    "state": lambda t, y, p: [p[1] if y[0] < p[0] else p[2] * y[0]],
    "sign": lambda t, y, p: np.sign(np.sin(5 * p[1] * t + p[2])) - y,
    "heaviside": lambda t, y, p: np.heaviside(t - p[0], 0.5) - p[1] * y,
    "period": lambda t, y, p: (t + 0.1) % p[0] - y,
    "floor": lambda t, y, p: np.floor(t * p[1] + p[2]) - y,
    "index": lambda t, y, p: p[int(t * p[1])] - y,
    "table": lambda t, y, p: p[np.searchsorted(np.array([p[2], p[1]]), t)] - y,
    "interp": lambda t, y, p: np.interp(t - p[2], [0, 1], [1, 2], 0, right=0) - y,
    "modf": lambda t, y, p: np.modf(t * p[1] + p[2])[0] - y,
    "remainder": lambda t, y, p: math.remainder(t, p[0]) - y,
    "fixed time": lambda t, y, p: p[0] * (t < 1) - y,
    "kink": lambda t, y, p: [p[1] * (t - p[0]) if t > p[0] else 0.0] - y,
    "maximum": lambda t, y, p: np.maximum(p[1] - y, p[0]) + abs(t - p[2]),
}


def final(p, rate):
    return solve_ivp(rate, (0, 1.9), [0.1], "DOP853", args=(p,), rtol=1e-12, atol=1e-13).y[0, -1]


def by_differences(function, p, *args):
    return [(function(p + step, *args) - function(p - step, *args)) / 2e-4 for step in 1e-4 * np.eye(len(p))]


@pytest.mark.parametrize("name", RATES)
def test_the_jump_has_its_term(name, either_mode):  # noqa: F811
    assert_allclose(ag.grad(final, strict=True)(P, RATES[name]), by_differences(final, P, RATES[name]), atol=5e-6)


@pytest.mark.parametrize("method", ["RK45", "Radau", "BDF", "LSODA"])
def test_a_source_that_is_switched_off(method, either_mode):  # noqa: F811
    def amounts(stop):
        return solve_ivp(
            lambda t, y: [2.0 if t < stop else 0.0], (0, 2), [0], method, [0.5, 2], rtol=1e-9, atol=1e-11
        ).y[0]

    assert_allclose(ag.jacobian(amounts)(0.9), [0, 2], atol=1e-7)
    assert_allclose(ag.grad(lambda stop: amounts(stop)[1])(0.9), 2, rtol=1e-7)


def test_odeint():
    gradient = ag.grad(lambda stop: odeint(lambda y, t: [2.0 if t < stop else 0.0], [0.0], [0.0, 2.0])[-1, 0])(0.9)
    assert_allclose(gradient, 2.0, rtol=1e-6)


@pytest.mark.parametrize("is_on", [lambda t, a: t < a, lambda t, a: t <= a])
def test_a_switch_at_an_end_that_moves_with_it(is_on, either_mode):  # noqa: F811
    def until(a):
        return solve_ivp(lambda t, y: [2.0 if is_on(t, a) else 0.0], (0, a), [0.0], **TIGHT).y[0, -1]

    def since(a):
        return solve_ivp(lambda t, y: [0.0 if is_on(t, a) else 2.0], (a, 2), [0.0], **TIGHT).y[0, -1]

    assert_allclose([ag.grad(until)(0.9), ag.grad(since)(0.9)], [2, -2], rtol=1e-8)


def test_a_switch_at_a_terminal_event(either_mode):  # noqa: F811
    def emptied(p):
        def empty(t, y):
            return y[0]

        empty.terminal = True
        return solve_ivp(lambda t, y: [-p[0] if y[0] > 0 else -3.0], (0, 9), p[1:2], events=empty, **TIGHT).t[-1]

    for p in P * np.linspace(1, 2, 7)[:, None] ** [1, 2, 0]:
        assert_allclose(ag.grad(emptied)(p), [-p[1] / p[0] ** 2, 1 / p[0], 0], rtol=1e-6)


@pytest.mark.parametrize("name", ["if", "maximum"])
def test_second_order_names_the_line(name):
    with pytest.raises(ag.NoRuleError, match=rf'(?s)jumps here.*first derivative.*"{name}": lambda'):
        ag.hessian(final)(P, RATES[name])


def test_second_order_with_a_fixed_time():
    want = by_differences(ag.grad(final), P, lambda t, y, p: p[0] * (t < 1) - p[1] * y)
    assert_allclose(ag.hessian(final)(P, lambda t, y, p: p[0] * (t < 1) - p[1] * y), want, atol=1e-6)


def test_sliding_along_a_switch():
    with pytest.raises(ag.NoRuleError, match="stays on the switch"):
        ag.grad(lambda a: solve_ivp(lambda t, y: -np.sign(y - a), (0, 0.6), [1.0]).y[0, -1])(0.5)


def test_switches_that_coincide():
    with pytest.raises(ag.NoRuleError, match="another switch"):
        ag.grad(final)(np.array([1.0]), lambda t, y, p: [(t < 1) + 2.0 * (t < p[0])])


def test_a_switch_whose_movement_is_not_known():
    with pytest.raises(ag.NoRuleError, match=r"(?s)not known.*argmax"):
        ag.grad(final)(P, lambda t, y, p: [np.argmax(np.array([t, p[0]])) + 1.0])


@pytest.mark.parametrize(
    "integral",
    [
        lambda p: quad(lambda x: p[1] * x if x < p[0] else p[2], 0, 1, epsabs=1e-13, limit=99)[0],
        lambda p: quad(lambda x: np.exp(-x) * (x > 0.9), p[2], p[1], epsabs=1e-13, limit=99)[0],
    ],
)
def test_quad(integral):
    assert_allclose(ag.grad(integral, strict=True)(P), by_differences(integral, P), atol=1e-4)


def test_doses_that_repeat(either_mode):  # noqa: F811
    def rate(t, y, p):
        return (t % p[0] < p[2]) * p[1] - y

    assert_allclose(ag.grad(final)(P, rate), by_differences(final, P, rate), atol=5e-6)


def test_jumps_that_cancel():
    with pytest.raises(ag.NoRuleError, match="another switch"):
        ag.grad(final)(np.ones(2), lambda t, y, p: 1.0 * (t < p[0]) + 1.0 * (t >= p[1]) - y)


def test_a_steep_root_is_no_jump():
    def level(k):
        return solve_ivp(lambda t, y: -k * np.sqrt(np.maximum(y, 0)), (0, 4), [1], t_eval=[1, 4], rtol=1e-8).y[0].sum()

    assert_allclose(ag.grad(level)(1.0), -0.5, atol=1e-3)


def test_a_jump_in_a_nested_solver():
    def rate(t, y, p):
        return optimize.brentq(lambda x: x**3 + x - (2.0 if t < p[0] else 0.0), -9, 9, xtol=1e-15) - y

    assert_allclose(ag.grad(final)(P, rate), [np.exp(P[0] - 1.9), 0, 0], rtol=1e-7)
    assert_allclose(ag.grad(lambda p: quad(lambda x: quad(lambda y: 1.0 * (x > p), 0, 1)[0], 0, 1)[0])(0.4), -1)


def test_a_sign_that_is_spelt_with_abs():
    assert_allclose(ag.grad(lambda p: quad(lambda x: (x - p) / abs(x - p), 0, 1)[0])(0.37), -2)


def test_a_jump_at_a_point_that_stands_still():
    assert_allclose(ag.grad(lambda p: quad(lambda x: 1.0 * (x < p), 0, 1, points=[0.3])[0])(0.3), 1)


def test_odeint_from_the_time_of_a_switch():
    gradient = ag.grad(lambda a: odeint(lambda y, t: 0.0 if t <= a else 2.0, [0.0], [a, 3.0])[-1, 0])(0.9)
    assert_allclose(gradient, -2, rtol=1e-6)


def test_odeint_heeds_critical_times(either_mode):  # noqa: F811
    def dosed(a):
        return odeint(lambda y, t: a * np.exp(-1e4 * (t - 5) ** 2), [0.0], [0, 5, 10], tcrit=[5, 10])[-1, 0]

    assert_allclose(ag.grad(dosed)(2.0), dosed(2.0) / 2, rtol=1e-4)


def test_an_event_function_that_jumps():
    with pytest.raises(ag.NoRuleError, match="jumps across zero"):
        ag.grad(
            lambda k: solve_ivp(lambda t, y: -k * y, (0, 3), [1], events=lambda t, y: y[0] - (t > 1)).t_events[0][0]
        )(1.0)
