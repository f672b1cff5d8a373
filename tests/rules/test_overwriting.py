"""Options that let a function write to its arguments. The writes are those of the plain call."""

import numpy as np
import pytest
from scipy import fft, linalg

import ast2grad as ag
from tests.harness import assert_close, check, is_compiled, settings

A = np.array([[3.0, -1.0, 0.4], [-0.5, 4.0, 0.7], [0.2, 0.9, 2.0]])
B = np.array([1.5, -0.4, 0.8])
WEIGHTS = np.arange(1.0, 10.0).reshape(3, 3)
BANDS = np.array([[0.0, 0.3, -0.2], [3.0, 4.0, 5.0], [0.5, 0.1, 0.0]])

CALLS = {
    "solve": lambda a, b: linalg.solve(a, b, overwrite_a=True, overwrite_b=True),
    "by position": lambda a, b: linalg.lu_solve(linalg.lu_factor(A), b, 0, 1),
    "inv": lambda a, b: linalg.inv(a, True),
    "det": lambda a, b: linalg.det(a, overwrite_a=True),
    "solve_triangular": lambda a, b: linalg.solve_triangular(a, b, overwrite_b=True),
    "solve_banded": lambda a, b: linalg.solve_banded((1, 1), BANDS + a / 9, b, True, True),
    "solveh_banded": lambda a, b: linalg.solveh_banded(BANDS[:2] + a[:2] / 9, b, True, True),
    "cholesky": lambda a, b: linalg.cholesky(a, overwrite_a=True),
    "cho_solve": lambda a, b: linalg.cho_solve(linalg.cho_factor(a, overwrite_a=True), b, overwrite_b=True),
    "lu_factor": lambda a, b: linalg.lu_factor(a, overwrite_a=True)[0],
    "lu": lambda a, b: linalg.lu(a, overwrite_a=True)[2],
    "lstsq": lambda a, b: linalg.lstsq(a, b, overwrite_a=True, overwrite_b=True)[0],
    "qr": lambda a, b: linalg.qr(a, overwrite_a=True)[1],
    "svd": lambda a, b: linalg.svd(a, overwrite_a=True)[1],
    "svdvals": lambda a, b: linalg.svdvals(a, overwrite_a=True),
    "eigh": lambda a, b: linalg.eigh(a, overwrite_a=True, driver="evd")[1] ** 2,
    "eigvalsh": lambda a, b: linalg.eigvalsh(a, overwrite_a=True),
    "eigvals": lambda a, b: linalg.eigvals(a, overwrite_a=True).real,
    "gbsv": lambda a, b: linalg.lapack.dgbsv(0, 2, a[::-1] + 2, b, overwrite_b=True)[2],
    "dct": lambda a, b: fft.dct(a[::2], overwrite_x=True),
    "idstn": lambda a, b: fft.idstn(a, overwrite_x=True),
    "median": lambda a, b: np.median(a, 1, None, True),
    "nanmedian": lambda a, b: np.nanmedian(b, overwrite_input=True),
    "quantile": lambda a, b: np.quantile(b, 0.3, overwrite_input=True),
    "nanpercentile": lambda a, b: np.nanpercentile(b, 30, overwrite_input=True),
}


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("name", CALLS)
def test_arguments_are_left_as_the_plain_call_leaves_them(name, order):
    def loss(a, b):
        return np.sum(np.sin(CALLS[name](a, b)))

    def on_copies(a, b):
        return loss(np.array(a, order=order), b.copy())

    plain, own = (np.array(A, order=order), B.copy()), (np.array(A, order=order), B.copy())
    loss(*plain)
    gradient = ag.grad(loss, (0, 1))(*own)
    for got, want in zip(own + gradient, plain + check(on_copies, A, B, order=1)):
        assert_close(got, want, 1e-12)


def stepped(start):
    u, factors = start.copy(), linalg.lu_factor(A)
    for _ in range(3):
        linalg.lu_solve(factors, u, overwrite_b=True)
    return np.sum(u * u)


def through_the_result(start):
    u = start + 0j
    spectrum = fft.fft(u, overwrite_x=True)
    spectrum *= B
    return np.sum(np.sin(u.real + 2 * u.imag))


def into_a_constant(x):
    b = B.copy()
    linalg.solve_triangular(A * x, b, overwrite_b=True)
    return np.sum(b * b)


def not_taken_up(x):
    a = A * x
    return np.sum(linalg.cholesky(a[::2, ::2], overwrite_a=True)) + np.sum(a * WEIGHTS)


@pytest.mark.parametrize("compiling", [True, False])
@pytest.mark.parametrize("function", [stepped, through_the_result, into_a_constant, not_taken_up])
def test_result_in_an_argument_has_its_derivative(function, compiling):
    with settings(compiling=compiling):
        check(function, np.array([1.0, 2.0, 0.7]))


@pytest.mark.parametrize(
    ("call", "start"),
    [
        (lambda a: linalg.svdvals(a, overwrite_a=True), A),
        (lambda a: linalg.svdvals(a, overwrite_a=True), np.eye(3)),  # The values stay, and their derivatives do not.
        (lambda a: np.median(a, 0, overwrite_input=True), A),
    ],
)
def test_scratch_space_that_is_read_is_refused(call, start):
    def loss(x):
        a = np.array(x, order="F")
        call(a)
        return np.sum(a * WEIGHTS)

    with pytest.raises(ag.NoRuleError, match="overwrite option"):
        ag.grad(loss)(start)


def test_option_that_is_off_compiles():
    assert is_compiled(lambda b: np.sum(linalg.solve(A, b, overwrite_b=False)) + np.median(b), B)
