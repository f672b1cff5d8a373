"""Callbacks that do not compile."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize
from scipy.integrate import odeint, quad, solve_ivp

import ast2grad as ag

pytestmark = pytest.mark.slow

P = np.array([0.7, 1.3, 0.4])


def hidden(x):
    return eval("x")


@pytest.mark.parametrize("method", ["RK45", "DOP853", "Radau", "BDF", "LSODA"])
def test_a_start_at_an_equilibrium(method):
    def final(y0):
        return solve_ivp(lambda t, y: [hidden(y[1]), -9 * np.sin(y[0])], (0, 1), y0, method, rtol=1e-6, atol=1e-8).y[
            0, -1
        ]

    assert_allclose(ag.grad(final)(np.zeros(2)), [np.cos(3), np.sin(3) / 3], atol=1e-4)


def test_effects_happen_as_in_the_plain_call(capsys):
    def final(y0, log):
        def rate(t, y):
            log["calls"] += 1
            log["times"].append(t)
            print("called")
            return [y[1], -9 * np.sin(y[0])]

        return solve_ivp(rate, (0, 1), y0, rtol=1e-6).y[0, -1]

    plain, own = ({"calls": 0, "times": []} for _ in range(2))
    final(np.zeros(2), plain)
    printed = capsys.readouterr().out
    assert_allclose(ag.grad(final)(np.zeros(2), own), [np.cos(3), np.sin(3) / 3], atol=1e-4)
    assert own == plain and capsys.readouterr().out == printed


def test_a_right_hand_side_that_draws():
    def final(k):
        rng = np.random.default_rng(0)
        return solve_ivp(lambda t, y: -k * y + 1e-9 * rng.normal(), (0, 1), [1.0], rtol=1e-6).y[0, -1] + rng.normal()

    value, gradient = ag.value_and_grad(final)(0.7)
    assert_allclose([value, gradient], [final(0.7), -np.exp(-0.7)], rtol=1e-4)


def test_events_dense_output_and_times():
    def outcome(p, through):
        def level(t, y):
            return y[0] - p[2]

        level.terminal = True
        options = {"events": level, "dense_output": True, "rtol": 1e-7, "atol": 1e-9}
        free = solve_ivp(lambda t, y: -p[0] * through(y), (p[2], 9), p[1:2], **options)
        timed = solve_ivp(lambda t, y: -p[0] * through(y), (0, 9), p[1:2], t_eval=p[[2, 0]], **options)
        return free.t[-1] + free.y_events[0][0, 0] + free.sol(p[0])[0] + np.sum(timed.y * timed.t) + timed.sol.t_max

    assert_allclose(ag.grad(outcome)(P, hidden), ag.grad(outcome, strict=True)(P, np.copy), rtol=1e-4)


@pytest.mark.parametrize(
    "final",
    [
        lambda stop: solve_ivp(lambda t, y: [2.0 if t < hidden(stop) else 0.0], (0, 2), [0.0]).y[0, -1],
        lambda stop: odeint(lambda y, t: [2.0 if t < hidden(stop) else 0.0], [0.0], [0.0, 2.0], rtol=1e-4)[-1, 0],
        lambda stop: quad(lambda t: 2.0 if t < hidden(stop) else 0.0, 0, 2)[0],
    ],
)
def test_a_jump_names_its_line(final):
    with pytest.raises(ag.NoRuleError, match=r"(?s)jumps here.*hidden\(stop\)"):
        ag.grad(final)(0.9)


def test_a_kink_and_a_jump_at_a_fixed_time():
    def final(a):
        return solve_ivp(
            lambda t, y: [(t - a if t > hidden(a) else 0.0) + (t < 1)], (0, 2), [0.0], rtol=1e-7, atol=1e-9
        ).y[0, -1]

    assert_allclose(ag.grad(final)(0.9), -1.1, rtol=1e-2)


def test_a_failed_solve():
    with pytest.raises(ag.NoRuleError, match="integration failed"):
        ag.grad(lambda k: solve_ivp(lambda t, y: hidden(k) * y**2, (0, 9), [1.0]).y[0, -1])(1.0)


def test_what_a_callback_remembers_keeps_its_derivative():
    def root(p):
        memo = {}

        def gap(x):
            if "square" not in memo:
                memo["square"] = hidden(p) ** 2
            return x - memo["square"]

        return optimize.brentq(gap, 0, 9)

    assert_allclose(ag.grad(root)(1.5), 3.0)


def test_a_root_to_fourth_order():
    fourth = ag.grad(ag.grad(ag.grad(ag.grad(lambda p: optimize.brentq(lambda x: np.exp(x) - hidden(p), 0, 9)))))
    assert_allclose(fourth(2.0), -6 / 16, rtol=1e-8)


def test_a_minimum():
    def lowest(p):
        return optimize.minimize(lambda x: np.exp(x[0]) - hidden(p) * x[0] + x[1], [0, 1], bounds=[(-9, 9), (p, 9)]).x

    assert_allclose(ag.jacobian(lowest)(2.0), [0.5, 1], rtol=1e-4)


def held_at(u, level):
    u[0] = level
    return np.concatenate([[0.0], u[:-1] - u[1:]])


@pytest.mark.parametrize(
    "total",
    [
        lambda p: np.sum(solve_ivp(lambda t, u: held_at(u, p), (0, 1), np.zeros(3), rtol=1e-6).y[:, -1]),
        lambda p: np.sum(odeint(lambda u, t: held_at(u, p), np.zeros(3), [0, 1])[-1]),
    ],
)
def test_a_right_hand_side_that_writes_to_its_state(total):
    assert_allclose(ag.value_and_grad(total)(1.0), [total(1.0), total(1.0)], rtol=1e-4)


def test_a_right_hand_side_that_latches():
    def final(p):
        state = {"is on": True}

        def rate(y, t):
            state["is on"] &= t < 1
            return p * state["is on"] - y

        return odeint(rate, [0.0], [0, 2], hmax=0.1, rtol=1e-4)[-1, 0]

    with pytest.raises(ag.NoRuleError, match="another solution"):
        ag.grad(final)(1.0)


def test_a_moving_end_beyond_a_jump_at_a_fixed_time():
    def final(end):
        return solve_ivp(lambda t, y: hidden(1.0 * (t < 1)) - y, (0, end), [0.0], rtol=1e-6, atol=1e-9).y[0, -1]

    assert_allclose([ag.grad(final)(1.5), ag.jvp(final, (1.5,), (1.0,))[1]], -final(1.5), rtol=1e-3)


def test_a_jump_leaves_other_directions_their_derivatives():
    def final(k, stop):
        return solve_ivp(lambda t, y: (t < hidden(stop)) - k * y, (0, 2), [0.0], rtol=1e-6, atol=1e-9).y[0, -1]

    want = (final(1.01, 1.0) - final(0.99, 1.0)) / 0.02
    assert_allclose(ag.jvp(final, (1.0, 1.0), (1.0, 0.0))[1], want, rtol=1e-2)


def test_a_kink_under_a_second_derivative():
    with pytest.raises(ag.NoRuleError, match="kink"):
        ag.hessian(lambda p: quad(lambda x: np.maximum(x - hidden(p), 0), 0, 1, epsabs=1e-4)[0])(0.4)


def test_what_a_residual_keeps_of_its_last_call():
    def square(p):
        kept = {}

        def gap(x):
            kept["square"] = x[0] ** 2
            return x - p

        optimize.fsolve(gap, 0.0)
        return kept["square"]

    assert_allclose(ag.grad(square)(1.5), 3.0)
