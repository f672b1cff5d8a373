"""`implicit`, and SciPy's root finders and minimisers on the same mechanism."""

import ctypes.util
import pickle
import subprocess
import sys
import tracemalloc
from collections import namedtuple

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, optimize, sparse
from scipy.sparse.linalg import cg, gmres, spsolve

import ast2grad as ag
from tests.harness import check, is_compiled

P = np.array([0.7, 1.3, 0.4])
Point = namedtuple("Point", "x y")


def cubic(x, p):
    return x**3 + p * x - 1


@ag.implicit(cubic)
def newton(p):
    """Solves the cubic."""
    x = np.ones(len(p))
    while np.max(np.abs(cubic(x, p))) > 1e-14:
        x -= cubic(x, p) / (3 * x**2 + p)
    return x


@ag.implicit(lambda x, a: np.exp(x) - a)
def compiled_log(a):
    log = ctypes.CDLL(ctypes.util.find_library("m")).log
    log.restype = ctypes.c_double
    return log(ctypes.c_double(a))


def test_the_plain_call_is_the_solvers():
    assert_allclose(cubic(newton(P), P), 0, atol=1e-14)
    assert (newton.__name__, newton.__doc__) == ("newton", "Solves the cubic.")
    assert pickle.loads(pickle.dumps(newton)) is newton


@pytest.mark.parametrize("options", [{"strict": True}, {"backend": "native"}, {"mode": "eager"}])
def test_newton(options):
    check(lambda p: np.sum(newton(p) * p), P, order=1 if "strict" in options else 2, **options)
    assert is_compiled(lambda p: np.sum(newton(p)), P)


def test_the_solver_itself_is_transformed():
    x = newton(P)
    assert_allclose(ag.jacobian(newton, strict=True)(P), np.diag(-x / (3 * x**2 + P)))


def test_compiled_solver_to_fifth_order():
    derivative, wanted = compiled_log, [1 / 2, -1 / 4, 2 / 8, -6 / 16, 24 / 32]
    assert_allclose(ag.grad(lambda a: 2 * compiled_log(a * a), strict=True)(2.0), 2.0)
    for want in wanted:
        derivative = ag.grad(derivative)
        assert_allclose(derivative(2.0), want, rtol=1e-10)


def test_the_body_is_not_differentiated():
    @ag.implicit(lambda x, a: x - a * a)
    def rounded(a):
        return np.round(a * a, 9)

    assert_allclose(ag.grad(rounded, strict=True)(1.5), 3.0)


def test_keywords_closures_and_methods():
    class Circuit:
        def __init__(self, gain):
            self.gain = gain

        @ag.implicit(lambda v, self, source, bias=0.0: v - np.tanh(self.gain * v + source) - bias)
        def settle(self, source, bias=0.0):
            v = 0.0
            for _ in range(200):
                v = np.tanh(self.gain * v + source) + bias
            return v

    def inside(p):
        @ag.implicit(lambda x: x * x - p[1])
        def root():
            return np.sqrt(p[1])

        return Circuit(p[0]).settle(root(), bias=p[2])

    check(inside, P)


@pytest.mark.parametrize(
    ("pack", "unpack"),
    [
        (lambda x, y: (x, y), lambda z: z),
        (lambda x, y: [x, y], lambda z: z),
        (Point, lambda z: (z.x, z.y)),
        (lambda x, y: {"x": x, "y": y}, lambda z: (z["x"], z["y"])),
    ],
)
def test_trees(pack, unpack):
    def residual(z, p):
        x, y = unpack(z)
        return pack(x * x - p[0], y * x - np.outer(p, p))

    solver = ag.implicit(residual)(lambda p: pack(np.sqrt(p[0]), np.outer(p, p) / np.sqrt(p[0])))
    check(lambda p: unpack(solver(p))[0] * np.sum(unpack(solver(p))[1] ** 2), P)


def test_complex_and_single_precision():
    root = ag.implicit(lambda z, c: z * z - c)(lambda c: np.sqrt(c))
    check(lambda p: np.imag(root(p[0] + 1j * p[1])) + np.real(root(p * 1j)) @ p, P)
    gradient = ag.grad(lambda p: np.sum(root(p)))(P.astype(np.float32))
    assert gradient.dtype == np.float32
    assert_allclose(gradient, 0.5 / np.sqrt(P), rtol=1e-6)


def grid_problem(side):
    line = sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(side, side))
    laplacian = sparse.kronsum(line, line, "csr")

    def residual(u, source):
        return laplacian @ u + u**3 - source

    def solver(source):
        u = np.zeros(len(source))
        for _ in range(12):
            u -= spsolve(sparse.csc_array(laplacian + sparse.diags_array(3 * u**2)), residual(u, source))
        return u

    source = np.cos(np.arange(side * side)) ** 2 / 9
    u = solver(source)
    return residual, solver, source, spsolve(sparse.csc_array(laplacian + sparse.diags_array(3 * u**2)), 2 * u)


@pytest.mark.parametrize("solve", [None, lambda operator, b: cg(operator, b, rtol=1e-12)[0], gmres])
@pytest.mark.parametrize("compiles", [True, False])
def test_large_systems(solve, compiles):
    residual, solver, source, want = grid_problem(34)
    solution = ag.implicit(residual if compiles else lambda u, s: residual(eval("u"), s), solve)(solver)
    tolerance = 1e-3 if solve is gmres else 1e-8
    assert_allclose(ag.grad(lambda s: np.sum(solution(s) ** 2))(source), want, rtol=tolerance)
    assert_allclose(ag.jvp(lambda s: np.sum(solution(s) ** 2), (source,), (source,))[1], want @ source, rtol=tolerance)


def test_second_order_of_a_sparse_system():
    residual, solver, source, _ = grid_problem(12)
    check(lambda p: np.sum(ag.implicit(residual)(solver)(p[0] * source + p[1]) ** 2), P)


def test_a_large_dense_system_is_matrix_free():
    @ag.implicit(lambda x, p: x - p - 0.5 * np.mean(x))
    def shifted(p):
        return p + np.mean(p)

    assert_allclose(ag.grad(lambda p: shifted(p)[0], strict=True)(np.ones(50_000)), np.eye(1, 50_000)[0] + 2e-5)


def test_memory_does_not_grow_with_the_iterations():
    @ag.implicit(lambda x, p, count: x - np.cos(p * x))
    def fixed_point(p, count):
        x = np.zeros(len(p))
        for _ in range(count):
            x = np.cos(p * x)
        return x

    def peak(count):
        tracemalloc.start()
        ag.grad(lambda p, count: np.sum(fixed_point(p, count)))(np.full(50, 0.5), count)
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    peak(50)
    assert peak(5000) < 1.5 * peak(50)


def test_it_needs_no_scipy():
    program = """
import sys; sys.modules["scipy"] = None
import ast2grad as ag, numpy as np
from tests.harness import define
f = define("def f(a):\\n    return ag.implicit(lambda x, a: x * x - a)(np.sqrt)(a)")
assert ag.grad(f)(4.0) == 0.25
"""
    subprocess.run([sys.executable, "-c", program], check=True)


BAD = {
    "not a solution": (lambda x, a: x * x - a, lambda a: np.sqrt(a) + 0.01, 2.0),
    "is not a solution": (lambda x, a: x * x - a, lambda a: np.nan * a, 2.0),
    "singular": (lambda x, a: x * x - a, lambda a: np.sqrt(a), 0.0),
    "is singular": (lambda x, a: x * x - 2 * x + a, lambda a: 1 + 1e-8 + 0 * a, 1.0),
    "singular at": (lambda x, a: np.array([1, 3.0]) * (0.1 * x[0] + x[1] - a), lambda a: np.array([0, a]), 0.3),
    "singular at the": (lambda x, a: x - np.roll(x, 1) + 0 * a, lambda a: np.full(500, a), 0.3),
    "singular or": (lambda x, a: x - np.mean(x) + 0 * a, lambda a: np.full(4000, a), 0.3),
    "has 2 numbers": (lambda x, a: np.array([x - a, x - a]), lambda a: a, 2.0),
}


@pytest.mark.parametrize("message", BAD)
def test_no_number_is_given_for_a_bad_result(message):
    residual, solver, a = BAD[message]
    solution = ag.implicit(residual)(solver)
    with pytest.raises(ag.NoRuleError, match=message):
        ag.grad(lambda a: np.sum(solution(a)))(a)
    with pytest.raises(ag.NoRuleError, match=message):
        ag.jvp(solution, (a,), (1.0,))
    assert ag.grad(lambda a: 2 * a + 0 * np.size(solution(a)))(a) == 2


def test_a_linear_solver_that_fails():
    solution = ag.implicit(lambda x, a: 2 * x - a, solve=lambda operator, b: b)(lambda a: a / 2)
    with pytest.raises(ag.NoRuleError, match="does not solve"):
        ag.grad(solution)(1.0)


def test_a_root_at_zero_and_one_at_a_kink():
    assert_allclose(ag.grad(lambda a: optimize.brentq(lambda x: np.sin(x) - a, -1, 1.3))(0.0), 1.0)
    assert ag.grad(lambda a: optimize.brentq(lambda x: max(x - 1, 2 * x - 2) + 1 - a, -1, 3.3))(1.0) in (0.5, 1.0)


def test_a_step_is_no_root():
    with pytest.raises(ag.NoRuleError, match="not a solution"):
        ag.grad(lambda a: optimize.brentq(lambda x: x + np.sign(x - a) * 9, -9, 9))(1.0)


def log_gap(x, a):
    return np.exp(x) - a


def log_bowl(x, a):
    return np.sum(np.exp(x) - a * x)


def first_of_fsolve(a):
    x, report, status, _ = optimize.fsolve(log_gap, 0, a, full_output=True, xtol=1e-12)
    return x[0] if status == 1 and report["nfev"] else 0.0


def by_minimize(a):
    result = optimize.minimize(log_bowl, [0], (a,), jac=log_gap, bounds=[(None, 9)], tol=1e-14)
    return result.x[0] if result.success else 0.0


LOGARITHMS = {
    "brentq": lambda a: optimize.brentq(log_gap, 0, 9, a),
    "bisect": lambda a: optimize.bisect(log_gap, 0, 9, (a,), full_output=True)[1].root,
    "toms748": lambda a: optimize.toms748(lambda x: log_gap(x, a), 0, a),
    "newton": lambda a: optimize.newton(log_gap, 0, lambda x, a: np.exp(x), (a,)),
    "root_scalar": lambda a: optimize.root_scalar(log_gap, (a,), bracket=[0, 9]).root,
    "fixed_point": lambda a: optimize.fixed_point(lambda x: x - log_gap(x, a) / 3, 0.5)[()],
    "fsolve": first_of_fsolve,
    "root": lambda a: optimize.root(log_gap, [0, 0], a, "broyden1", tol=1e-12).x[1],
    "minimize": by_minimize,
    "minimize_scalar": lambda a: optimize.minimize_scalar(log_bowl, args=(a,), tol=1e-12).x,
    "fmin": lambda a: optimize.fmin(log_bowl, 0.5, (a,), xtol=1e-10, disp=False)[0],
    "least_squares": lambda a: optimize.least_squares(log_gap, [0.5], args=(a,), loss="soft_l1", gtol=1e-14).x[0],
    "leastsq": lambda a: optimize.leastsq(log_gap, [0.5], a)[0][0],
    "quad": lambda a: integrate.quad(lambda x: 1 / x, 1, a)[0],
}


@pytest.mark.parametrize("name", LOGARITHMS)
@pytest.mark.slow
def test_scipys_solvers_compile_to_fourth_order(name):
    derivative = LOGARITHMS[name]
    assert ag.value_and_grad(derivative, strict=True)(2.0)[0] == derivative(2.0)
    for want in [1 / 2, -1 / 4, 2 / 8, -6 / 16]:
        derivative = ag.grad(derivative, strict=True)
        assert_allclose(derivative(2.0), want, rtol=1e-6)


def test_a_root_in_each_pass_of_a_loop():
    def implicit_euler(p):
        y = p[1]
        for _ in range(int(20 * p[2] - 0.5)):
            y = optimize.brentq(lambda new: new + p[0] * new**3 - y, 0, 9, xtol=1e-15)
        return y

    assert is_compiled(ag.jacobian(implicit_euler).function, P)
    check(implicit_euler, P)
    assert_allclose(ag.hessian(implicit_euler, strict=True)(P), ag.hessian(implicit_euler, backend="native")(P))


def test_quad_in_many_variables():
    powers = np.arange(300)
    gradient = ag.grad(lambda c: integrate.quad(lambda x: c @ x**powers, 0, 1)[0], strict=True)(np.ones(300))
    assert_allclose(gradient, 1 / (powers + 1), rtol=1e-7)


def test_a_large_minimum_with_bounds():
    target = np.sin(np.arange(1500.0))

    def nearest(target):
        def distance(x):
            return np.sum((x - target) ** 2), 2 * (x - target)

        return np.sum(optimize.minimize(distance, 0 * target, jac=True, bounds=optimize.Bounds(0, 9)).x)

    assert_allclose(ag.grad(nearest)(target + 1e-3), target + 1e-3 > 0, atol=1e-9)


MINIMA = {
    "near a bound": (lambda p: optimize.least_squares(lambda x: 1e7 * (x - p), 5e-7, bounds=(0, 1)).x[0], 3e-7),
    "far from the origin": (
        lambda p: optimize.least_squares(lambda x: x - p, 2e6 + 5, bounds=(2e6, 3e6), xtol=1e-15).x[0],
        2e6 + 1,
    ),
    "in a wide interval": (lambda p: optimize.minimize_scalar(lambda x: (x - p) ** 2, bounds=(0, 1e6)).x, 5.0),
    "on a small bound": (lambda p: optimize.minimize_scalar(lambda x: (x - 2e-3) ** 2, bounds=(0, p)).x, 1e-3),
    "golden": (lambda p: optimize.golden(lambda x: np.cosh(x - p)), 0.4),
    "brent": (lambda p: optimize.brent(lambda x, p: np.cosh(x - p), (p,)), 0.4),
    "fminbound": (lambda p: optimize.fminbound(np.cosh, p, 2), 0.4),
    "evolution": (lambda p: optimize.differential_evolution(lambda x: np.cosh(x[0] - p), [(0, 1)], rng=0).x[0], 0.4),
}


@pytest.mark.parametrize("name", MINIMA)
def test_a_minimum_that_moves_with_its_parameter(name):
    place, p = MINIMA[name]
    assert_allclose(ag.grad(place)(p), 1, rtol=1e-6)


def test_a_minimum_against_a_wall_is_refused():
    def place(p):
        return optimize.fmin(lambda x: (x[0] - 1.302) ** 2 if x[0] < p else 1e10, [1.0], xtol=1e-9, disp=False)[0]

    with pytest.raises(ag.NoRuleError, match="kink"):
        ag.jvp(place, (1.3,), (1.0,))


def test_a_large_unknown_does_not_excuse_a_small_one():
    solution = ag.implicit(lambda x, a: x * x - np.array([1e12, a]))(lambda a: np.array([1e6, 1.5]))
    with pytest.raises(ag.NoRuleError, match="not a solution"):
        ag.grad(lambda a: solution(a)[1])(2.0)


def test_what_the_body_stores_has_no_derivative():
    class Model:
        def __init__(self, a):
            self.a = a

        @ag.implicit(lambda x, self: x - self.a)
        def solve(self):
            self.x = np.round(self.a, 9)
            return self.x

    def stored(a):
        model = Model(a)
        model.solve()
        return model.x

    with pytest.raises(ag.NoRuleError):
        ag.grad(stored)(0.5)
    assert ag.grad(lambda a: Model(a).solve())(0.5) == 1
