"""Zeros, ties, NaNs and evenly spaced grids, which random samples never hit."""

import cmath
import math
import warnings

import numpy as np
import pytest

import ast2grad as ag
from tests.harness import check

nan, inf = np.nan, np.inf
W = np.array([0.7, -1.3, 0.4, 2.1])

SMOOTH = {
    "prod": (lambda x: np.prod(x), [0.0, 2.0, 3.0, 0.5]),
    "prod of two zeros": (lambda x: np.prod(x), [0.0, 2.0, 0.0, 0.5]),
    "prod along an axis": (lambda x: x.reshape(2, 2).prod(0) @ W[:2], [0.0, 2.0, 0.0, 0.0]),
    "cumprod": (lambda x: np.cumprod(x) @ W, [1.5, 0.0, 3.0, 0.5]),
    "cumprod of two zeros": (lambda x: np.cumprod(x) @ W, [0.0, 2.0, 0.0, 0.5]),
    "cumprod of a tiny factor": (lambda x: np.cumprod(x) @ W, [1.5, 1e-14, 3.0, 0.5]),
    "multiply.at": (lambda x: (np.multiply.at(x, [1, 1], x[2:].copy()), x @ W)[1], [1.0, 2.0, 0.0, 0.0]),
    "sinc": (lambda x: np.sinc(x) @ W, [0.0, 1e-9, 0.1, 1.0]),
    "i0": (lambda x: np.i0(x) @ W, [0.0, 1e-9, -8.0, 9.0]),
    "gradient on an even grid": (lambda x: np.gradient(W**2, x, edge_order=2) @ W, [0.0, 1.0, 2.0, 3.0]),
    "linspace of no length": (lambda x: np.linspace(x[0], x[1], 4) ** 2 @ W, [1.0, 1.0]),
    "hypot.reduce": (lambda x: np.hypot.reduce(x), [0.0, 0.0, 2.0]),
    "math.hypot": (lambda x: math.hypot(*x), [0.0, 0.0, 0.0, 2.0]),
    "var of equal values": (lambda x: np.var(x), [2.0, 2.0, 2.0]),
    "nan_to_num": (lambda x: np.nan_to_num(x) ** 2 @ W, [0.0, 1.0, 2.0, 3.0]),
    "asin on its cut": (lambda x: cmath.asin(x[0]).imag + cmath.acos(x[1]).imag, [2.0, -3.0]),
    "acosh on its cut": (lambda x: cmath.acosh(x[0]).real + cmath.acosh(x[1]).imag, [-2.0, 0.3]),
    "the lower side of a cut": (lambda x: cmath.sqrt(complex(x[0], -0.0)).imag, [-2.0]),
}


@pytest.mark.parametrize("name", SMOOTH)
@pytest.mark.filterwarnings("ignore:(invalid value|divide by zero):RuntimeWarning")
def test_smooth_functions_are_right_to_second_order(name):
    function, x = SMOOTH[name]
    check(function, np.array(x))


EXACT = {
    "max shares a tie": (lambda x: np.max(x), [2.0, 1.0, 2.0], [0.5, 0, 0.5]),
    "initial shares a tie": (lambda x: np.max(x, initial=2.0), [2.0, 1.0], [0.5, 0]),
    "a masked tie takes no share": (
        lambda x: np.max(x, initial=-inf, where=[True, False]),
        [2.0, 2.0],
        [1, 0],
    ),
    "nan wins max": (lambda x: np.max(x), [2.0, nan, 3.0], [0, 1, 0]),
    "nan wins maximum": (lambda x: np.maximum(x[0], x[1]), [2.0, nan], [0, 1]),
    "nan wins minimum": (lambda x: np.minimum(x[0], x[1]), [nan, 2.0], [1, 0]),
    "nan loses fmax": (lambda x: np.fmax(x[0], x[1]), [nan, 2.0], [0, 1]),
    "nan loses fmin.reduce": (lambda x: np.fmin.reduce(x), [nan, 2.0, 2.0], [0, 0.5, 0.5]),
    "a discarded row of max": (lambda x: np.max(x.reshape(2, 2), 1)[1], [nan, 1.0, 2.0, 3.0], [0, 0, 0, 1]),
    "a discarded row of prod": (lambda x: np.prod(x.reshape(2, 2), 1)[1], [nan, inf, 2.0, 3.0], [0, 0, 3, 2]),
    "a discarded row of std": (lambda x: np.std(x.reshape(2, 2), 1)[1], [nan, 1.0, 2.0, 4.0], [0, 0, -0.5, 0.5]),
    "a discarded end of cumprod": (lambda x: np.cumprod(x)[1], [2.0, 3.0, nan, inf], [3, 2, 0, 0]),
    "std of equal values": (lambda x: np.std(x), [2.0, 2.0], [0, 0]),
    "nansum": (lambda x: np.nansum(x**2), [nan, 3.0], [0, 6]),
    "nanprod": (lambda x: np.nanprod(x), [nan, 3.0, 2.0], [0, 2, 3]),
    "nanmean": (lambda x: np.nanmean(np.log(x)), [nan, 0.5, 2.0], [0, 1, 0.25]),
    "nanstd": (lambda x: np.nanstd(x), [nan, 2.0, 4.0], [0, -0.5, 0.5]),
    "nanmax": (lambda x: np.nanmax(x), [nan, 2.0, 4.0], [0, 0, 1]),
    "nanmedian": (lambda x: np.nanmedian(x), [nan, 2.0, 4.0], [0, 0.5, 0.5]),
    "a row of nothing but nan": (lambda x: np.nanvar(x.reshape(2, 2), 1)[1], [nan, nan, 2.0, 4.0], [0, 0, -1, 1]),
    "nan_to_num": (lambda x: np.sum(np.nan_to_num(np.sqrt(x), posinf=1.0)), [-1.0, inf, 4.0], [0, 0, 0.25]),
    "where= in a sum": (lambda x: np.sum(np.log(x), where=x > 0), [0.0, -1.0, 2.0], [0, 0, 0.5]),
    "median beside infinity": (lambda x: np.median(x), [inf, 1.0, 2.0], [0, 0, 1]),
    "median of nan": (lambda x: np.median(x[:3]) > 0 or x[3], [nan, 1.0, 2.0, 3.0], [0, 0, 0, 1]),
    "sort is stable": (lambda x: np.sort(x)[1], [2.0, 2.0, 1.0], [1, 0, 0]),
    "unique keeps the first": (lambda x: np.sum(np.unique(x)), [2.0, 2.0, 1.0], [1, 0, 1]),
    "hypot at the origin": (lambda x: math.hypot(*x) + np.hypot.reduce(x), [0.0] * 4, [0] * 4),
    "hypot of huge values": (lambda x: math.hypot(*x), [3e200, 0.0, 0.0, 4e200], [0.6, 0, 0, 0.8]),
    "logaddexp of impossibles": (lambda x: np.logaddexp.reduce(x), [-inf, -inf, 1.0], [0, 0, 1]),
    "arcsinh far out": (lambda x: 1e200 * np.arcsinh(x[0]), [1e200], [1]),
    "fsum": (lambda x: math.fsum(v for v in x) ** 2, [1e100, 1.0, -1e100], [2, 2, 2]),
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", EXACT)
def test_kinks_and_gaps(name):
    function, x, want = EXACT[name]
    value, gradient = ag.value_and_grad(function)(np.array(x))
    np.testing.assert_allclose(value, function(np.array(x)), rtol=1e-14)
    np.testing.assert_allclose(gradient, want, rtol=1e-14, equal_nan=False)
    direction = W[: len(x)]
    np.testing.assert_allclose(ag.jvp(function, (np.array(x),), (direction,))[1], direction @ want, atol=1e-14)


def test_a_masked_ufunc_computes_only_what_is_chosen():
    def ratio(x, y):
        return np.sum(np.divide(x, y, out=np.zeros_like(x), where=y != 0))

    with warnings.catch_warnings():
        warnings.simplefilter("error")
        d_x, d_y = ag.grad(ratio, "all")(np.array([1.0, 3.0]), np.array([0.0, 2.0]))
    assert (d_x.tolist(), d_y.tolist()) == ([0, 0.5], [0, -0.75])


@pytest.mark.filterwarnings("ignore:'where' used without 'out'")
@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.abs(x + 2j, dtype=float),
        lambda x: np.ldexp(x, 2, dtype=float),
        lambda x: np.sqrt(x, dtype=complex).imag,
        lambda x: np.multiply(x, x.T, order="F", casting="no").ravel("K")[1],
        lambda x: np.log(x, where=x > 0)[x > 0],
        lambda x: np.sum(x, 1, keepdims=np._NoValue) ** [2, 3],
    ],
)
def test_keywords_are_honoured(function):
    check(lambda x: np.sum(np.sin(function(x))), W.reshape(2, 2))


POSITIONAL = {
    "keepdims of a method": lambda x, out: x.sum(1, None, None, True) * x,
    "ddof of a method": lambda x, out: x.std(1, None, None, 1),
    "out of a method": lambda x, out: (x.prod(1, None, out), out)[1],
    "out of reduce": lambda x, out: (np.add.reduce(x, 1, None, out), out)[1],
    "out of accumulate": lambda x, out: (np.maximum.accumulate(x[0], 0, None, out), out)[1],
    "out of concatenate": lambda x, out: (np.concatenate([x[0, :1], x[1, :1]], 0, out), out)[1],
    "out of clip": lambda x, out: (x[0].clip(0.0, 1.0, out), out)[1],
    "out of compress": lambda x, out: (x.compress([1, 0, 1], None, out), out)[1],
}


@pytest.mark.parametrize("name", POSITIONAL)
def test_options_given_by_position(name):
    check(lambda x: np.sum(np.sin(POSITIONAL[name](x, np.zeros(2)))), W.reshape(2, 2))


def test_an_integer_that_counts_contributes_nothing():
    def ramp(start, n):
        return np.sum(np.arange(n) * np.arange(start, start + n)) + np.sum(np.linspace(0.0, 1.0, n))

    assert ag.grad(ramp, "all")(2, 4) == (6.0, 0.0)


def test_vectorize_calls_its_function_as_often_as_numpy_does():
    def calls_made(run):
        calls = []

        def cube(v):
            calls.append(type(v))
            return v**3

        run(lambda x: np.sum(np.vectorize(cube)(x)))(W)
        return calls

    assert calls_made(ag.grad) == calls_made(lambda f: f)


REFUSED = {
    "weights=": lambda x: np.quantile(x, 0.5, method="inverted_cdf", weights=np.ones(4)),
    "processor": lambda x: np.power.reduce(np.abs(x)),
    "part of their bytes": lambda x: np.sum(np.lib.stride_tricks.as_strided(x + 0j, (3,), (8,))).real,
    "raw bytes": lambda x: np.frombuffer(x.tobytes())[0],
    "numpy.vectorize": lambda x: np.frompyfunc(math.sin, 1, 1)(x)[0],
    "attribute data": lambda x: x.data[0],
    "compiled code": lambda x: sum(v @ v for v in np.nditer(x, ["external_loop"])),
}


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize("reason", REFUSED)
def test_what_has_no_rule_is_refused(reason):
    with pytest.raises(ag.Ast2GradError, match=reason):
        ag.grad(REFUSED[reason])(W.copy())


@pytest.mark.parametrize(
    ("function", "error"),
    [
        (lambda x: np.split(x, 3)[0][0], ValueError),
        (lambda x: np.take(x, 0, axis=1), np.exceptions.AxisError),
        (lambda x: np.average(x, weights=np.zeros(4)), ZeroDivisionError),
        (lambda x: np.quantile(x, 1.5), ValueError),
        (lambda x: np.copyto(np.zeros(4, int), x), TypeError),
    ],
)
def test_bad_arguments_raise_what_numpy_raises(function, error):
    for run in (function, ag.grad(function)):
        with pytest.raises(error):
            run(W.copy())
