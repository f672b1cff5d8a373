"""Smooth functions that are written through a kink, or through the vectors of repeated eigenvalues."""

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose
from scipy.spatial import distance

import ast2grad as ag
from tests.harness import define, is_compiled, settings

pytestmark = pytest.mark.slow

HEAD = "import math\nfrom numpy.linalg import eig, eigh, inv, norm, svd\n"


def program(lines, **names):
    """A function of `x` from statements, of which the last is its result."""
    *steps, result = lines.split("; ")
    body = "".join(f"    {line}\n" for line in [*steps, f"return {result}"])
    return define(f"{HEAD}def f(x):\n{body}", sla=scipy.linalg, distance=distance, **names)


def differences(f, x, h=1e-5):
    steps = h * np.eye(x.size).reshape(-1, *x.shape)
    return np.reshape([(f(x + e) - f(x - e)) / (2 * h) for e in steps], x.shape)


def second_differences(f, x, h=1e-4):
    steps = h * np.eye(x.size)
    rows = [[f(x + a + b) - f(x + a - b) - f(x - a + b) + f(x - a - b) for a in steps] for b in steps]
    return np.array(rows) / (4 * h * h)


KINKED = [
    "norm(x - 1) ** 2",
    "n = norm(x - 1, 2); 0.5 * n * n",
    "np.exp(-0.5 * np.power(norm(x - 1) / (1 + x[0]), 2.0))",
    "np.sum(np.abs(x - [1, 2]) ** 2)",
    "np.sum(abs(np.fft.fft(x - 1)) ** 2)",
    "norm(np.abs((x - 1) * (1 + 2j))) ** 2",
    "np.square(np.hypot(x[0] - 1, x[1] - 1))",
    "math.dist(x, (1.0, 1.0)) ** 2",
    "np.std(x) ** 2",
    "np.std(x[:1]) + np.nanstd(x[1:]) + np.sum(x**3)",
    "np.sqrt(np.mean((x - 1) ** 2)) ** 2",
    "(((x - 1) @ (x - 1)) ** 0.5) ** 2",
    "sla.norm(np.outer(x - 1, x), 'fro') ** 2",
    "d = norm(x - np.array([[1.0, 1], [0, 3]]), axis=1); d @ d",
    "d = np.abs(x - 1); d /= 2; d **= 2; d.sum()",
    "np.sum(np.array([norm(x - 1), abs(x[0] - 1)])[::-1] ** 2)",
    "np.sum(distance.squareform(distance.pdist(np.stack([x, np.ones(2)]))) ** 2)",
    "r = norm(x - 1); (1 + r + r**2 / 3) * np.exp(-r)",
    "z = x - 1; np.sum(np.log(np.maximum(z, 0) + np.log1p(np.exp(-np.abs(z)))))",
    "norm(x - 1) * float(norm(1 - x))",
    "np.sum(np.array([norm(x - p) / 2 for p in np.eye(2) + [0, 1]]) ** 2)",
    "r = np.abs(x - 1); q = np.minimum(r, 1.0); np.sum(0.5 * q**2 + (r - q))",
    "t = 0.0; for k in range(len(x) + 1): t += (math.hypot(x[0] - k, x[1] - 1) / 2) ** 2; t",
]


def curvatures(f, x, **options):
    """By each of the four orders of reverse and forward mode."""
    gradient = ag.grad(f, **options)
    direction = np.array([0.3, -0.7])

    def slope(x):
        return ag.jvp(f, (x,), (direction,), **options)[1]

    yield ag.vjp(gradient, x, **options)[1](direction)[0] @ direction
    yield ag.jvp(gradient, (x,), (direction,), **options)[1] @ direction
    yield ag.grad(slope, **options)(x) @ direction
    yield ag.jvp(slope, (x,), (direction,), **options)[1]


@pytest.mark.parametrize("lines", KINKED)
@pytest.mark.filterwarnings("ignore:(invalid value|divide by zero):RuntimeWarning")
def test_curvature_at_a_kink(lines):
    f, x, direction = program(lines), np.ones(2), np.array([0.3, -0.7])
    want = second_differences(f, x)
    assert_allclose(ag.hessian(f)(x), want, atol=1e-3)
    with settings(compiling=False):
        assert_allclose(list(curvatures(f, x)), direction @ want @ direction, atol=1e-3)


@pytest.mark.filterwarnings("ignore:(invalid value|divide by zero):RuntimeWarning")
def test_curvature_of_roots_that_are_stored_or_merged():
    def f(x):
        lengths = np.zeros(len(x))
        for k in range(len(x)):
            lengths[k] = np.linalg.norm(x - k) if x[0] > 0 else 0.0
        return np.sum(np.cos(lengths))

    assert_allclose(ag.hessian(f)(np.ones(2)), second_differences(f, np.ones(2)), atol=1e-6)


@pytest.mark.parametrize("options", [{"backend": "native"}, {"mode": "eager"}])
def test_curvature_at_a_kink_with_options(options):
    def f(x):
        total = np.sum(np.abs(x - 1) ** 2)
        for k in range(len(x)):
            total = total + np.cos(np.linalg.norm(x - k))
        return total

    assert_allclose(ag.hessian(f, **options)(np.ones(2)), second_differences(f, np.ones(2)), atol=1e-6)


@pytest.mark.parametrize("compiling", [True, False])
def test_third_derivative_at_a_kink(compiling):
    def f(x, width):
        return np.exp(-((abs(x) / width) ** 2))

    with settings(compiling=compiling):
        assert_allclose(ag.grad(ag.grad(ag.grad(f)), 1)(0.0, 2.0), 0.5)
        assert_allclose(ag.grad(ag.grad(ag.grad(f, 1)))(0.0, 2.0), 0.5)


def test_slopes_at_a_kink_stay_zero_inside_another_transform():
    assert ag.value_and_grad(ag.grad(lambda x: abs(x) + np.exp(abs(x))))(0.0) == (0.0, 1.0)


G = np.array([[1.0, 2, 0.5], [-1.5, -1, 3], [0.25, 1, 2]])
TURN = np.linalg.qr(np.random.default_rng(0).normal(size=(3, 3)))[0]
SYMMETRIC = [np.eye(3), np.diag([1.0, 1, 2]), TURN @ np.diag([2.0, 2, 0.5]) @ TURN.T, np.diag([1, 1 + 1e-11, 3])]
EIGH = "w, v = eigh((x + x.T) / 2); "
REBUILT = [
    EIGH + "((v * np.log(w)) @ v.T)[0, 1]",
    EIGH + "np.sum(G * (v @ np.diag(np.sqrt(w)) @ v.T))",
    EIGH + "np.sum(G * v.dot(np.exp(x[0, 1] * w)[:, None] * v.T))",
    EIGH + "e = np.exp(w - w.max()); np.sum(G * np.einsum('ij,j,kj->ik', v, e / e.sum(), v))",
    EIGH + "half = v / w ** 0.25; np.sum(G * (half @ half.T))",
    EIGH + "order = np.argsort(-w); w, v = w[order], v[:, order]; np.sum(G * ((v * w**3) @ v.T))",
    EIGH + "G[0] @ (v @ (np.log(w) * (v.T @ G[1])))",
    EIGH + "np.sum((G @ v) ** 2 / w) + G[0] @ np.sum(np.square(G @ (v * w)), axis=-1)",
    EIGH + "np.sum(G @ v @ np.diag(1 / w) @ v.T @ x)",
    EIGH + "w, v = eigh((v * np.exp(w)) @ v.T); np.sum(G * ((v * np.log(w) ** 2) @ v.T))",
    "w, v = eigh(x + 1j * (x - x.T), 'U'); np.sum(G * ((v * np.exp(-1j * w)) @ v.conj().T)).imag",
    "w, v = eigh(np.stack([x, x @ G @ G.T @ x.T])); np.sum(G * ((v * np.log(w)[..., None, :]) @ v.mT))",
    "w, v = sla.eigh(x); np.sum(G * ((v * np.log(w)) @ v.T))",
    "u, s, vt = svd(x @ TURN); np.sum(G * (u @ vt))",
    "u, s, vt = svd(x @ TURN); np.sum(G * (vt.T * s @ vt))",
    "u, s, vt = svd(x[:, :2], full_matrices=False); np.sum(G[:, :2] * ((u * np.log(s)) @ vt))",
    "u, s, vt = svd(x[:2]); np.sum(G[:, :2] * (vt[:2].T / s @ u.T)) + np.sum(G * (vt[:2].T @ vt[:2]))",
    "u, s, vt = sla.svd(x + 1j * (x - x.T) * G); np.sum(G * ((u * s**2) @ vt) * (1 + 2j)).real",
]


def assert_right(f, x, **options):
    want = differences(f, x)
    value, gradient = ag.value_and_grad(f, **options)(x)
    assert value == f(x)
    assert_allclose(gradient, want, atol=1e-6)
    assert_allclose(ag.jvp(f, (x,), (G,), **options)[1], np.sum(want * G), atol=1e-5)


@pytest.mark.parametrize("compiling", [True, False])
@pytest.mark.parametrize("lines", REBUILT)
def test_function_of_a_matrix_at_repeated_values(lines, compiling):
    f = program(lines, G=G, TURN=TURN)
    with settings(compiling=compiling):
        assert not compiling or "sla." in lines or is_compiled(f, G)
        for x in SYMMETRIC:
            assert_right(f, x)


@pytest.mark.parametrize("options", [{"backend": "native"}, {"mode": "eager"}])
def test_function_of_a_matrix_with_options(options):
    assert_right(program(REBUILT[0]), np.eye(3), **options)


@pytest.mark.parametrize("compiling", [True, False])
@pytest.mark.parametrize(
    ("lines", "x"),
    [
        ("u, s, vt = svd(x); np.sum(G * (u[:, :2] * s[:2] @ vt[:2]))", TURN * [2, 2, 1]),
        (
            "u, s, vt = svd(x); d = np.sign(np.linalg.det(x)); np.sum(G * (u @ np.diag([1, 1, -d]) @ vt))",
            TURN * [2, 2, 1],
        ),
        (EIGH + "np.sum(G * (v[:, :2] @ v[:, :2].T))", SYMMETRIC[1]),
        (EIGH + "(G[0] @ v[:, -1]) ** 2 * w[-1]", SYMMETRIC[1]),
        ("np.sum(G * np.linalg.pinv(x, 0.1))", TURN * [2, 2, 0.1]),
    ],
)
def test_part_of_the_spectrum(lines, x, compiling):
    with settings(compiling=compiling):
        assert_right(program(lines, G=G), x)


def ruled_square(w):
    return w * w


ag.rule(ruled_square)(lambda w, out, dout: (2 * w * dout,))


def test_function_of_an_unsymmetric_matrix():
    f = program("w, v = eig(x); np.sum(G * (v @ np.diag(np.exp(w)) @ inv(v))).real", G=G)
    x = np.triu(G, 2) + SYMMETRIC[1]
    assert_allclose(ag.grad(f)(x), scipy.linalg.expm_frechet(x.T, G)[1])


def test_factors_that_cross_from_one_region_to_the_next():
    assert_right(program(EIGH + "half = v * np.log(w); next(iter({1})); (half @ v.T)[0, 1]"), np.eye(3))


def test_factors_from_a_compiled_helper():
    def factors(x):
        w, v = np.linalg.eigh(x + x.T)
        return w[::-1], v[:, ::-1]

    def entry(x):
        w, v = factors(x)
        return eval("((v * np.log(w / 2)) @ v.T)[0, 1]")

    assert_right(entry, np.eye(3))


@pytest.mark.parametrize("compiling", [True, False])
@pytest.mark.parametrize(
    ("lines", "x"),
    [
        (EIGH + "v[0, 0]", np.eye(3)),
        (EIGH + "np.sum(np.abs(G @ v) ** 2 / w)", SYMMETRIC[2]),
        (EIGH + "t = 0.0; for k in range(len(w)): t += np.log(w[k]) * v[0, k] * v[1, k]; t", np.eye(3)),
        (EIGH + "np.sum(G * ((v * ruled_square(w)) @ v.T))", np.eye(3)),
        (EIGH + "w[w < 0] = 0; ((v * np.log(w)) @ v.T)[0, 1]", np.eye(3)),
        (EIGH + "v2 = v.copy(); v2 *= np.log(w); (v2 @ v.T)[0, 1]", np.eye(3)),
        ("u, s, vt = svd(x); np.sum(G * np.sum(u[:, :, None] * vt, axis=1))", TURN),
        ("np.sum(np.linalg.eigvals(x) ** 2).real", np.eye(3) + np.eye(3, k=1)),
    ],
)
def test_other_uses_of_tied_vectors_get_nan(lines, x, compiling):
    f = program(lines, G=G, ruled_square=ruled_square)
    with settings(compiling=compiling):
        assert np.isnan(np.sum(ag.grad(f)(x)))
        assert np.isnan(ag.jvp(f, (x,), (G,))[1])


TWICE = "for i in range(2 + int(x[0, 0] > 99)): "
BRANCH = "if x[0, 0] > 0: w, v = eigh(x); else: w, v = eigh(-x); "
LOGARITHM = "np.sum(G * ((v * np.log(w)) @ v.T))"


@pytest.mark.parametrize("options", [{}, {"backend": "native"}, {"checkpoint": True}])
@pytest.mark.parametrize(
    "lines",
    [
        BRANCH,
        BRANCH + "v[:, 0] *= -1; ",
        "w, v = np.ones(3), np.eye(3); " + TWICE + "w, v = eigh(x); ",
        "W, V = np.ones((2, 3)), np.ones((2, 3, 3)); " + TWICE + "W[i], V[i] = eigh(x); w, v = W[1], V[1]; ",
        "pairs = []; " + TWICE + "pairs.append(tuple(eigh(x))); w, v = pairs[1]; ",
    ],
)
def test_tied_vectors_that_leave_a_branch_or_loop_get_nan(lines, options):
    f = program(lines + LOGARITHM, G=G)
    assert np.isnan(np.sum(ag.grad(f, **options)(np.eye(3))))
    assert np.isnan(ag.jvp(f, (np.eye(3),), (G,))[1])
    assert_right(f, np.diag([1.0, 2, 3]))


def test_tied_vectors_spoil_a_list_of_results():
    f = program(BRANCH + "out = []; " + TWICE + f"out.append({LOGARITHM}); out", G=G)
    assert np.all(np.isnan(ag.jvp(f, (np.eye(3),), (G,))[1]))


def test_a_lone_vector_that_leaves_a_loop_is_right():
    lines = "top, u = 0.0, np.ones(3); " + TWICE + ";     w, v = eigh(x);     top, u = w[2], v[:, 2]; top * (u @ G @ u)"
    assert_right(program(lines, G=G), np.diag([1.0, 1, 3]))


@pytest.mark.parametrize("compiling", [True, False])
@pytest.mark.parametrize(
    "lines", ["np.sum((np.linalg.eigvalsh(x) - 1) ** 2)", "np.sum(np.log(svd(x)[1]) ** 2)", REBUILT[0]]
)
@pytest.mark.filterwarnings("ignore:(invalid value|divide by zero):RuntimeWarning")
def test_second_derivatives_at_repeated_values_get_nan(lines, compiling):
    gradient, direction = ag.grad(program(lines)), G - np.diag(np.diag(G))
    with settings(compiling=compiling):
        assert np.isnan(ag.jvp(gradient, (np.eye(3),), (direction,))[1][1, 0])
        assert np.isnan(ag.vjp(gradient, np.eye(3))[1](direction)[0][1, 0])
