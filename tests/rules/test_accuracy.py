"""Rules keep their digits, to second order, wherever the function keeps its own. mpmath is the reference."""

import itertools
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ast2grad as ag
from tests.harness import define, settings

mp = pytest.importorskip("mpmath")
sc = pytest.importorskip("scipy.special")
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

inf = np.inf
TOLERANCES = {np.float32: 1e-4, np.float64: 1e-9}


def exp(x):
    return mp.exp(min(x, 10**5)) if x > -(10**5) else mp.mpf(0)


def logaddexp(a, b):
    return max(a, b) + mp.log(1 + exp(-abs(a - b)))


def whole_range(dtype):
    far = [float(np.finfo(dtype).max) ** power for power in (0.9, 0.6, 0.3)]
    sizes = [*far, *(1 / x for x in far), 60.0, 1.7, 1 + 1e-6, 1 - 1e-6, 0.101, 1e-4]
    return [*sizes, *(-x for x in sizes)]


def wide_range(dtype):
    far = float(np.finfo(dtype).max) ** 0.55
    return [far, 60.0, 1.5, 1 / far, -far, -1e-3]


def among(*points):
    return lambda dtype: points


FAR = among(1e12, 1e3, 100.0, 6.0, 0.3)
CASES = {
    "np.sqrt(a)": (mp.sqrt, whole_range),
    "np.cbrt(a)": (lambda a: mp.sign(a) * mp.cbrt(abs(a)), whole_range),
    "np.reciprocal(a)": (lambda a: 1 / a, whole_range),
    "np.exp(a)": (exp, whole_range),
    "np.exp2(a)": (lambda a: exp(a * mp.ln2), whole_range),
    "np.expm1(a)": (lambda a: exp(a) - 1, whole_range),
    "np.log(a)": (mp.log, whole_range),
    "np.log10(a)": (mp.log10, whole_range),
    "np.log1p(a)": (mp.log1p, whole_range),
    "np.cos(a)": (mp.cos, whole_range),
    "np.tan(a)": (mp.tan, whole_range),
    "np.arcsin(a)": (mp.asin, whole_range),
    "np.arccos(a)": (mp.acos, whole_range),
    "np.arctan(a)": (mp.atan, whole_range),
    "np.cosh(a)": (mp.cosh, whole_range),
    "np.tanh(a)": (mp.tanh, among(1e-30, 1e-4, -1.7, 3.0)),
    "np.arcsinh(a)": (mp.asinh, whole_range),
    "np.arccosh(a)": (mp.acosh, whole_range),
    "np.arctanh(a)": (mp.atanh, whole_range),
    "np.sinc(a)": (mp.sincpi, among(1e-30, 0.099, 0.101, -7.3)),
    "np.logaddexp(a, b)": (logaddexp, wide_range),
    "np.logaddexp2(a, b)": (lambda a, b: logaddexp(a * mp.ln2, b * mp.ln2) / mp.ln2, wide_range),
    "np.arctan2(a, 0.75 * b)": (lambda a, b: mp.atan2(a, 0.75 * b), wide_range),
    "np.hypot(a, b)": (mp.hypot, wide_range),
    "sc.logsumexp(np.stack([a, b]), 0)": (logaddexp, wide_range),
    "sc.logsumexp(np.stack([a, b]), 0, 2.0)": (lambda a, b: logaddexp(a, b) + mp.ln2, wide_range),
    "sc.expit(a)": (lambda a: 1 / (1 + exp(-a)), among(1e30, 60.0, 0.3, -60.0)),
    "sc.log_expit(a)": (lambda a: -logaddexp(0, -a), whole_range),
    "sc.logit(a)": (lambda a: mp.log(a / (1 - a)), whole_range),
    "sc.rel_entr(a, b)": (lambda a, b: a * mp.log(a / b), among(1e30, 1.5, 1.5001, 1e-30)),
    "sc.pseudo_huber(a, b)": (lambda a, b: a * (mp.hypot(a, b) - a), among(1e15, 1.5, 1e-15)),
    "sc.boxcox1p(a, b)": (lambda a, b: mp.expm1(b * mp.log1p(a)) / b, among(1e6, 1.5, 1e-12, -3.0)),
    "sc.erfcx(a)": (lambda a: mp.erfc(a) * mp.exp(a * a), FAR),
    "sc.wofz(1j * a).real": (lambda a: mp.erfc(a) * mp.exp(a * a), FAR),
    "sc.dawsn(a)": (lambda a: mp.sqrt(mp.pi) / 2 * mp.exp(-a * a) * mp.erfi(a), FAR),
    "sc.i0e(-a)": (lambda a: mp.besseli(0, a) * mp.exp(-a), FAR),
    "sc.i1e(a)": (lambda a: mp.besseli(1, a) * mp.exp(-a), FAR),
    "sc.k1e(a)": (lambda a: mp.besselk(1, a) * mp.exp(a), among(1e12, 1e4)),
    "sc.kve(1.5, a)": (lambda a: mp.sqrt(mp.pi / 2 / a) * (1 + 1 / a), among(1e8, 1e3, 100.0, 0.3)),
    "sc.ive(0.5, a)": (lambda a: (1 - exp(-2 * a)) / mp.sqrt(2 * mp.pi * a), among(1e8, 1e3, 100.0, 0.3)),
    "sc.betaln(a, b)": (lambda a, b: mp.log(mp.beta(a, b)), among(1e12, 2.5, 1e-6)),
}


def exact_derivatives(function, point):
    """The gradient and Hessian by differences, with enough bits for the smallest of them. None if they are not real."""
    with mp.workprec(400 + 3 * int(sum(abs(math.log2(abs(x))) for x in point))):
        steps = [mp.ldexp(min(abs(float(x)), 1), -60) for x in point]

        def at(offsets):
            return function(*[float(x) + int(k) * step for x, k, step in zip(point, offsets, steps)])

        units, middle = np.eye(len(point), dtype=int), at([0] * len(point))
        if not isinstance(middle, mp.mpf):
            return None
        above, below = [at(unit) for unit in units], [at(-unit) for unit in units]
        gradient = [(high - low) / (2 * step) for high, low, step in zip(above, below, steps)]
        bends = [high + low - 2 * middle for high, low in zip(above, below)]
        hessian = np.diag([float(bend / step**2) for bend, step in zip(bends, steps)])
        if len(point) == 2:
            mixed = at((1, 1)) + at((-1, -1)) - 2 * middle - sum(bends)
            hessian[0, 1] = hessian[1, 0] = float(mixed / (2 * steps[0] * steps[1]))
        return np.array([*map(float, gradient), *hessian.ravel()])


def derivatives(function, args, reverse, **options):
    gradient = ag.grad(function, "all", sum_outputs=True, **options)
    units = [tuple(np.full_like(x, j == k) for k, x in enumerate(args)) for j in range(len(args))]
    if reverse:
        rows = [ag.vjp(gradient, *args, **options)[1](unit) for unit in units]
        return np.array([*gradient(*args), *itertools.chain(*rows)]).T
    rows = [ag.jvp(gradient, args, unit, **options)[1] for unit in units]
    return np.array([*[ag.jvp(function, args, unit, **options)[1] for unit in units], *itertools.chain(*rows)]).T


def compare(text, dtype, directions, **options):
    reference, points = CASES[text]
    names = "a, b" if ", b" in text or "* b" in text else "a"
    function = define(f"def f({names}):\n    return {text}\n", sc=sc)
    grid = np.array(list(itertools.product(points(dtype), repeat=names.count(",") + 1)), dtype)
    grid = grid[np.isfinite(function(*grid.T))]
    want = np.array([exact_derivatives(reference, point) for point in grid])
    # Where a derivative is out of range, or next to it, those of the next order may be too.
    limits, count = np.finfo(dtype), grid.shape[1]
    is_in_range = np.abs(want) < float(limits.max) ** 0.8
    is_in_range &= is_in_range[:, :count].all(axis=1, keepdims=True)
    for reverse in directions:
        got = derivatives(function, tuple(grid.T.copy()), reverse, **options)
        assert_allclose(got[is_in_range], want[is_in_range], TOLERANCES[dtype], float(limits.tiny) ** 0.85)


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("text", CASES)
def test_interpreted_rule_against_mpmath(text, dtype):
    with settings(compiling=False):
        compare(text, dtype, (True, False))


@pytest.mark.parametrize("text", ["np.logaddexp(a, b)", "np.arctan2(a, 0.75 * b)", "np.hypot(a, b)", "np.arcsin(a)"])
def test_compiled_rule_against_mpmath(text):
    compare(text, np.float32, (True, False))


@pytest.mark.parametrize("dtype", TOLERANCES)
def test_machine_code_keeps_the_same_digits(dtype):
    pytest.importorskip("llvmlite")

    def total(a, b):
        result = a[0] - a[0]
        for k in range(len(a)):
            result += np.logaddexp(a[k], b[k]) + np.arctan2(a[k], b[k]) + np.hypot(a[k], b[k]) + np.arcsin(b[k] % 1)
        return result

    args = np.array([-1e30, 4e20, 0, 1e-30, 40], dtype), np.array([-1e30, 3e20, 0, 2e-30, 0.5], dtype)
    assert_allclose(ag.grad(total, "all", backend="native")(*args), ag.grad(total, "all")(*args), 1e-6)


LIMITS = [
    ("np.logaddexp(x[0], x[1])", [1, inf], [0, 1]),
    ("np.logaddexp(x[0], x[1])", [-inf, 1], [0, 1]),
    ("np.logaddexp2(x[0], x[1])", [inf, inf], [0.5, 0.5]),
    ("np.logaddexp.reduce(x)", [-1e30] * 3, [1 / 3] * 3),
    ("np.logaddexp.accumulate(x)[-1]", [-1e30, -1e30], [0.5, 0.5]),
    ("sc.logsumexp(x)", [-1e9] * 4, [0.25] * 4),
    ("sc.logsumexp(x)", [inf, 1, inf], [0.5, 0, 0.5]),
    ("sc.logsumexp(x)", [-inf, -inf], [0, 0]),
    ("sc.logsumexp(x, b=[3, -1], return_sign=True)[0]", [1e30, 1e30], [1.5, -0.5]),
    ("sc.log_softmax(x)[0]", [-1e9, -1e9], [0.5, -0.5]),
    ("np.hypot(x[0], x[1])", [-inf, 1], [-1, 0]),
    ("np.arctan2(x[0], x[1])", [inf, inf], [0, 0]),
    ("np.arctan2(x[0], x[1])", [0, 0], [0, 0]),
    ("np.arctan2(x[0], x[1])", [0, -2], [-0.5, 0]),
    ("np.sum(np.arctan(x) + np.tanh(x) + sc.expit(x) + sc.erf(x) + sc.dawsn(x))", [inf, -inf], [0, 0]),
    ("np.prod(x)", [1e-30, 2, 1e25, 1e25], [inf, 1e20, 2e-5, 2e-5]),
    ("np.prod(x[:, None], 0)[0]", [1e30, 2, 1e-25, 1e-25], [0, 1e-20, 2e5, 2e5]),
]


@pytest.mark.parametrize("compiling", [True, False])
@pytest.mark.parametrize(("text", "x", "want"), LIMITS)
def test_infinities_and_ties(text, x, want, compiling):
    function = define(f"def f(x):\n    return {text}\n", sc=sc)
    with settings(compiling=compiling):
        assert_allclose(ag.grad(function)(np.float32(x)), want, 1e-6)
