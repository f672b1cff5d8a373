"""`solve_ivp` and `odeint`: what can be differentiated, and what the result is."""

import gc
import math
import tracemalloc
from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, interpolate, linalg, optimize, sparse
from scipy.integrate import odeint, solve_ivp

import ast2grad as ag
from ast2grad.solvers.ode import adjoint, readings, stepping
from tests.harness import check, is_compiled

P = np.array([0.7, 1.3, 0.4])
TIGHT = {"rtol": 1e-11, "atol": 1e-12}
METHODS = ["RK23", "RK45", "DOP853", "Radau", "BDF", "LSODA"]


@pytest.fixture(params=["forward", "adjoint"])
def either_mode(request, monkeypatch):
    if request.param == "adjoint":
        monkeypatch.setattr(readings, "_FEW_VARIABLES", 0)
        monkeypatch.setattr(readings, "_CHEAP_EQUATIONS", 0)


def swing(t, y, k, c=0.1):
    return [y[1], -k * np.sin(y[0]) - c * y[1] + np.cos(t)]


@dataclass
class Tank:
    area: float
    inflows: list

    def rate(self, t, y):
        return (self.inflows[0] + self.inflows[1] * t - math.sqrt(y[0])) / self.area


def by_args(p):
    return solve_ivp(swing, (0, 2), [p[0], 0], "DOP853", args=(p[1], p[2]), **TIGHT).y[0, -1]


def by_closure_changed_later(p):
    k = p.copy()
    solution = solve_ivp(lambda t, y: -k * y**2, (0, 1), np.ones(3), "DOP853", dense_output=True, **TIGHT)
    k *= 2
    return np.sum(solution.sol(p[0]) * k)


def by_attributes(p):
    return solve_ivp(Tank(p[0], [p[1], p[2]]).rate, [0, 1], [1], integrate.DOP853, **TIGHT)["y"][0, -1]


def by_span(p):
    solution = solve_ivp(swing, (p[2], p[1]), [p[0], 0], "DOP853", args=(2.0,), **TIGHT)
    return solution.y[0, -1] * solution.t[-1] + solution.t[0] * solution.y[0, 0]


def by_times(p):
    solution = solve_ivp(swing, (0, 2), [1, 0], "DOP853", np.array([0.1, 0.5, 1.0]) * p[1], args=(p[0],), **TIGHT)
    return np.sum(solution.y[0] ** 2 * solution.t)


def backwards(p):
    return np.sum(solve_ivp(swing, (2 * p[1], 0), p[:2], "DOP853", [1.5, p[2]], args=(p[0],), **TIGHT).y ** 2)


def dense(p):
    path = solve_ivp(swing, (0, p[1]), [1, 0], "DOP853", dense_output=True, args=(p[0],), **TIGHT).sol
    return np.sum(path(np.array([p[2], 0.1, 0.5 * path.t_max])) ** 2) + path(0.3)[1]


def root_of_dense_output(p):
    path = solve_ivp(lambda t, y: -p[0] * y, (0, 9), p[1:2], "DOP853", dense_output=True, **TIGHT).sol
    return optimize.brentq(lambda t: path(t)[0] - p[2], 0, 9, xtol=1e-14)


def complex_state(p):
    energy = p[0] + 0.1j * p[1]
    psi = solve_ivp(lambda t, y: -1j * (energy + abs(y) ** 2) * y, (0, p[1]), [p[2] + 1j], "DOP853", **TIGHT).y
    return psi[0, -1].real + psi[0, -1].imag ** 2


def vectorised(p):
    return solve_ivp(lambda t, y: -p[0] * y[::-1, :] ** 2, (0, 1), p[1:], "DOP853", vectorized=True, **TIGHT).y[0, -1]


def with_a_jacobian(p):
    def slope(t, y, k):
        return [[0, 1], [-k * np.cos(y[0]), -0.1]]

    return solve_ivp(swing, (0, 1), p[1:], "Radau", args=(p[0],), jac=slope, **TIGHT).y[0, -1]


def in_a_loop(p):
    y, total = np.zeros(2), 0.0
    for k in range(int(10 * p[2] - 0.5)):
        y = solve_ivp(swing, (k, k + p[0]), y + p[2], "DOP853", args=(p[1],), **TIGHT).y[:, -1]
        total += y[0]
    return total


def scalar_loops(p):
    def diffusion(t, y):
        rates = np.zeros(len(y))
        for i in range(1, len(y) - 1):
            rates[i] = p[0] * (y[i - 1] - 2 * y[i] + y[i + 1]) - p[1] * y[i] ** 2
        return rates

    return solve_ivp(diffusion, (0, 1), p[2] * np.arange(5), "DOP853", **TIGHT).y[2, -1]


def solver_inside(p):
    def rate(t, y):
        return [-optimize.brentq(lambda x: x**3 + p[0] * x - y[0], -9, 9, xtol=1e-15)]

    return solve_ivp(rate, (0, 0.3), p[1:2], "DOP853", rtol=1e-9, atol=1e-9).y[0, -1]


def gradient_inside(p):
    force = ag.grad(lambda q: p[0] * np.sum(np.cosh(q)))
    return solve_ivp(lambda t, y: -force(y), (0, 1), p[1:], "DOP853", **TIGHT).y[0, -1]


def by_odeint(p):
    return np.sum(odeint(swing, p[:2], p[2] + np.arange(3) * p[0], (p[1],), tfirst=True, **TIGHT) ** 2)


def landing(p):
    def ground(t, y):
        return y[0] - p[2] * t

    ground.terminal, ground.direction = True, -1
    flight = solve_ivp(lambda t, y: [y[1], -9.8 - p[0] * y[1]], (0, 9), [0, 5 * p[1]], "DOP853", events=ground, **TIGHT)
    return flight.t[-1] * flight.y[1, -1] + flight.t_events[0][0] + flight.y_events[0][0, 1]


def crossings(p):
    events = [lambda t, y, k: y[0] - p[2], lambda t, y, k: y[1], lambda t, y, k: y[0] - 99]
    solution = solve_ivp(swing, (0, 4), [1, p[0]], "DOP853", [1, 2], events=events, args=(9 * p[1],), **TIGHT)
    return np.sum(solution.t_events[0]) + np.sum(solution.y_events[1][:, 0] ** 2) + solution.y[0, -1]


def hits_the_floor(t, y):
    return y[0]


hits_the_floor.terminal, hits_the_floor.direction = True, -1


def bouncing(p):
    t, y = 0.0, np.array([p[1], 0.0])
    while True:
        flight = solve_ivp(lambda t, y: [y[1], -9.8 * p[2]], (t, 3.0), y, events=hits_the_floor, **TIGHT)
        t, y = flight.t[-1], flight.y[:, -1] * np.array([1, -p[0]])
        if flight.status == 0:
            return y[0]


PROGRAMS = [
    *(by_args, by_closure_changed_later, by_attributes, by_span, by_times, backwards, dense, root_of_dense_output),
    *(complex_state, vectorised, with_a_jacobian, in_a_loop, scalar_loops, solver_inside, gradient_inside, by_odeint),
    *(landing, crossings, bouncing),
]


@pytest.mark.parametrize("program", PROGRAMS)
def test_compiled(program, either_mode):
    assert is_compiled(program, P)
    gradient = check(program, P, order=1, strict=True)
    assert_allclose(ag.jacobian(lambda p: np.array([program(p)] * 3), strict=True)(P)[0], gradient[0], atol=1e-7)


@pytest.mark.parametrize("program", PROGRAMS)
@pytest.mark.slow
def test_second_order(program):
    gradient = ag.grad(program)
    want = (gradient(P + 1e-4 * P) - gradient(P - 1e-4 * P)) / 2e-4
    assert_allclose(ag.hessian(program, strict=True)(P) @ P, want, atol=2e-5 * np.abs(want).max())


@pytest.mark.parametrize("program", [by_args, by_times, landing])
@pytest.mark.slow
def test_second_order_in_every_way(program, either_mode):
    check(program, P)


@pytest.mark.parametrize("program", PROGRAMS)
@pytest.mark.slow
def test_from_the_interpreter(program):
    def interpreted(p):
        return program(eval("p"))

    assert_allclose(ag.grad(interpreted)(P), ag.grad(program)(P), atol=1e-8)


@pytest.mark.parametrize("program", [by_args, scalar_loops, in_a_loop, landing])
@pytest.mark.parametrize("options", [{"backend": "native"}, {"checkpoint": True}])
def test_options(program, options, either_mode):
    assert_allclose(ag.grad(program, **options)(P), ag.grad(program)(P), atol=1e-8)


def test_vmap():
    points = np.array([P, 1.1 * P])
    assert_allclose(ag.vmap(ag.grad(by_args))(points), [ag.grad(by_args)(p) for p in points])


def test_fourth_order():
    def final(k):
        return solve_ivp(lambda t, y: -k * y, (0, k), [1.0], "DOP853", **TIGHT).y[0, -1]

    want = (16 * 0.7**4 - 48 * 0.7**2 + 12) * np.exp(-(0.7**2))
    assert_allclose(ag.grad(ag.grad(ag.grad(ag.grad(final))))(0.7), want, rtol=1e-7)


def test_each_order_has_variables_of_its_own():
    def final(a, b):
        return solve_ivp(lambda t, y: -a * y, (0, 1), [b], **TIGHT).y[0, -1]

    assert_allclose(ag.grad(ag.grad(final, 0), 1, strict=True)(0.7, 2.0), -np.exp(-0.7), rtol=1e-8)
    assert_allclose(ag.grad(ag.grad(final, 1), 0, strict=True)(0.7, 2.0), -np.exp(-0.7), rtol=1e-8)


def test_inner_gradients_that_differ_only_in_their_callbacks():
    def both(k):
        first = ag.grad(lambda k: solve_ivp(lambda t, y: -k * y, (0, 1), [1.0], **TIGHT).y[0, -1])(k)
        return first + ag.grad(lambda k: solve_ivp(lambda t, y: k * y, (0, 1), [1.0], **TIGHT).y[0, -1])(k)

    assert_allclose(ag.grad(both, strict=True)(0.7), 2 * np.cosh(0.7), rtol=1e-8)


@pytest.mark.parametrize("method", METHODS)
def test_the_result_is_scipys_own(method, either_mode):
    def solve(p):
        solution = solve_ivp(swing, (0, 3), p[:2], method, None, True, lambda t, y, k: y[1], args=(p[2],))
        return solution.y[0, -1], solution

    want, got = solve(P)[1], ag.grad(solve, has_aux=True)(P)[1]
    assert type(got) is type(want) and got.keys() == want.keys() and isinstance(got.sol, integrate.OdeSolution)
    for name in want.keys() - {"sol"}:
        assert_array_equal(got[name], want[name])
    assert_array_equal(got.sol([0.3, 2.0]), want.sol([0.3, 2.0]))
    assert (got.sol.t_max, got.sol.n_segments) == (want.sol.t_max, want.sol.n_segments)


@pytest.mark.parametrize("method", METHODS)
def test_compiled_code_reads_scipys_own_result(method, either_mode):
    def solve(p):
        solution = solve_ivp(swing, (0, 3), p[:2], method, args=(p[2],))
        return solution.y[0, -1], (solution.t, solution.y, solution.nfev, solution.njev, solution.status)

    for got, want in zip(ag.grad(solve, has_aux=True, strict=True)(P)[1], solve(P)[1]):
        assert_array_equal(got, want)


def test_source_shows_the_right_hand_side():
    assert "np.cos(t)" in ag.source(ag.grad(by_args), P)


@pytest.mark.parametrize("method", ["RK45", "BDF", "LSODA"])
def test_many_variables_with_a_sparse_jacobian(method):
    n = 150
    matrix = sparse.diags_array([1.0, -2.0, 1.0], offsets=[-1, 0, 1], shape=(n, n), format="csr") * 50
    start, rates, options = np.sin(np.arange(n)), np.linspace(0, 1, n), {"rtol": 1e-8, "atol": 1e-10}

    def by_steps(rates):
        return np.sum(
            solve_ivp(lambda t, y: matrix @ y - rates * y, (0, 0.2), start, method, [0.1, 0.2], **options).y ** 2
        )

    def exact(rates):
        half = linalg.expm(0.1 * (matrix.toarray() - np.diag(rates)))
        return np.sum((half @ start) ** 2) + np.sum((half @ half @ start) ** 2)

    want = ag.grad(exact)(rates)
    assert_allclose(ag.grad(by_steps, strict=True)(rates), want, atol=1e-6 * np.abs(want).max())
    assert_allclose(ag.jvp(by_steps, (rates,), (start,))[1], want @ start, atol=1e-6 * np.abs(want).sum())


def test_the_adjoint_keeps_few_steps(monkeypatch):
    monkeypatch.setattr(stepping, "_SEGMENT_BYTES", 0)
    frequencies = np.linspace(1, 2, 200)

    def final(w, end):
        return np.sum(
            solve_ivp(lambda t, y: 1j * w * y, (0, end), np.ones(200, complex), t_eval=[end], rtol=1e-7).y.real
        )

    def peak(end):
        tracemalloc.start()
        assert_allclose(ag.grad(final)(frequencies, end), -end * np.sin(frequencies * end), atol=1e-3 * end)
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    peak(1.0)
    assert peak(80.0) < 3 * peak(8.0)


def test_the_mode_is_chosen_by_size(monkeypatch):
    calls, original = [], adjoint.gradient
    monkeypatch.setattr(adjoint, "gradient", lambda *args: calls.append(0) or original(*args))

    def final(k):
        return np.sum(solve_ivp(lambda t, y: -k * y, (0, 1), np.ones(len(k))).y[:, -1])

    ag.grad(final)(np.ones(3))
    assert not calls
    ag.grad(final)(np.ones(100))
    assert calls


def test_a_parameter_that_is_zero_in_small_units():
    def final(force):
        return solve_ivp(lambda t, y: 1e-12 * force * np.cos(30 * t) - y, (0, 2), [0.0], rtol=1e-8, atol=1e-9).y[0, -1]

    want = 1e-12 * (np.cos(60) + 30 * np.sin(60) - np.exp(-2)) / 901
    assert_allclose(ag.grad(final)(0.0), want, rtol=1e-5)


def test_a_parameter_that_cancels():
    def final(a):
        return solve_ivp(lambda t, y: -y * np.exp(a * t) / np.exp(a * t), (0, 2), [1.0], rtol=1e-8, atol=1e-9).y[0, -1]

    assert abs(ag.grad(final)(0.3)) < 1e-9


def test_an_integer_that_is_differentiated():
    gradient = ag.grad(lambda k: solve_ivp(lambda t, y: -k * y, (0, 1), [1], **TIGHT).y[0, -1])(2)
    assert_allclose(gradient, -np.exp(-2), rtol=1e-8)


def test_a_function_with_a_rule_in_the_right_hand_side():
    def square(x):
        return ag.stop_gradient(x * x)

    ag.rule(square)(lambda x, out, dout: 2 * x * dout)
    check(lambda p: solve_ivp(lambda t, y: -square(p[0] * y), (0, 1), p[1:], "DOP853", **TIGHT).y[0, -1], P)


def blows_up(k, method="RK45"):
    return solve_ivp(lambda t, y: k * y**2, (0, 9), [1.0], method)


def test_a_failed_solve_has_no_derivative(either_mode):
    for derivative in (ag.grad, ag.hessian, lambda f: lambda k: ag.jvp(f, (k,), (1.0,))):
        with pytest.raises(ag.NoRuleError, match=r"(?s)integration failed.*step size.*solve_ivp"):
            derivative(lambda k: blows_up(k).y[0, -1])(1.0)


def test_a_failed_solve_that_the_result_does_not_use():
    def penalised(k):
        solution = blows_up(k)
        return solution.y[0, -1] if solution.success else 3 * k

    assert ag.value_and_grad(penalised, strict=True)(1.0) == (3.0, 3.0)


def test_a_derivative_that_is_infinite():
    with pytest.raises(ag.NoRuleError, match="no finite derivative"):
        ag.grad(lambda y0: solve_ivp(lambda t, y: np.sqrt(y), (0, 1), [y0]).y[0, -1])(0.0)


def test_scipys_own_errors():
    with pytest.raises(ValueError, match="not within"):
        ag.grad(lambda k: solve_ivp(lambda t, y: k * y, (0, 1), [1.0], t_eval=[2.0]).y[0, 0])(1.0)
    with pytest.raises(ValueError, match="must be one of"):
        ag.grad(lambda k: solve_ivp(lambda t, y: k * y, (0, 1), [1.0], "Euler").y[0, 0])(1.0)


def test_a_solution_that_cannot_be_repeated_is_warned_of():
    def chaos(r):
        def rate(t, y):
            return [10 * (y[1] - y[0]), y[0] * (r - y[2]) - y[1], y[0] * y[1] - 8 / 3 * y[2]]

        return np.sum(solve_ivp(rate, (0, 40), [1, 1, 20], t_eval=np.arange(30, 40), rtol=1e-4).y)

    with pytest.warns(RuntimeWarning, match="solution differs"):
        ag.grad(chaos)(28.0)


def test_export_is_refused(tmp_path):
    with pytest.raises(ag.UnsupportedError, match="solver"):
        ag.export(ag.grad(by_args), P)


KNOTS = np.linspace(0, 1, 5)


@pytest.mark.parametrize(
    "forcing",
    [
        interpolate.CubicSpline(KNOTS, KNOTS**2),
        interpolate.make_interp_spline(KNOTS, KNOTS**2),
        interpolate.interp1d(KNOTS, KNOTS**2),
        interpolate.interp1d(KNOTS, KNOTS**2, "cubic", fill_value="extrapolate"),
    ],
)
def test_an_interpolated_forcing_compiles(forcing):
    def final(p):
        return solve_ivp(lambda t, y: forcing(p[0] * t) - p[1] * y, (0, 1), p[2:], **TIGHT).y[0, -1]

    assert is_compiled(final, P)
    check(final, P, order=1)


def test_a_state_that_is_unpacked_into_arguments():
    def rates(a, b):
        return [b, -a]

    check(lambda k: solve_ivp(lambda t, y: k * np.array(rates(*y)), (0, 1), [1, 0], **TIGHT).y[0, -1], 2.0, order=1)
    assert is_compiled(lambda k: solve_ivp(lambda t, y: rates(*y), (0, 1), [k, 0]).y[0, -1], 2.0)


def test_a_solution_is_freed_without_the_collector():
    def final(k):
        return np.sum(solve_ivp(lambda t, y: -k * y, (0, 1), np.ones(len(k))).y[:, -1])

    gradient = ag.grad(final)
    gradient(np.ones(100))
    gc.collect()
    gc.disable()
    try:
        gradient(np.ones(100))
        assert not any(type(each) is stepping.Path for each in gc.get_objects())
    finally:
        gc.enable()
