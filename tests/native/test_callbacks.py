"""What a kernel leaves to Python or to NumPy's C functions, while its loops stay machine code."""

import logging
import time

import numpy as np
import pytest

import ast2grad as ag
from tests.native.comparing import compare, normal


def smoothed(u):
    """Enough work for a loop around it to be worth a kernel."""
    u = u.copy()
    for i in range(1, len(u)):
        u[i] += 0.1 * np.sin(u[i - 1]) * np.cos(u[i]) - 0.05 * u[i] * u[i - 1] / (1.0 + u[i] * u[i])
    return u


STEPS = {
    "sort": lambda u: np.sort(u),
    "fft": lambda u: np.fft.irfft(np.fft.rfft(u) * np.exp(-0.3j * np.arange(len(u) // 2 + 1)), len(u)),
    "eigh": lambda u: u * np.linalg.eigvalsh(np.outer(u, u) + np.diag(u))[-1] * 0.2,
    "interp": lambda u: np.interp(u, np.linspace(-1.0, 1.0, len(u)), u * u),
    "partition": lambda u: u - np.median(u),
}


@pytest.mark.parametrize("name", STEPS)
def test_one_operation_does_not_keep_a_loop_in_numpy(name):
    step = STEPS[name]

    def f(u):
        for _ in range(3):
            u = smoothed(smoothed(smoothed(step(u))))
        return np.sum(u * np.arange(len(u)))

    compare(f, normal(8))
    text = ag.source(ag.grad(f, backend="native"), normal(8))
    assert "for " not in text.partition("def f_gradient(")[2] and "def f_gradient(" in text


def test_an_error_in_a_callback_is_pythons_own():
    def f(u, k):
        for _ in range(2):
            u = smoothed(smoothed(np.partition(u, k)))
        return np.sum(u)

    compare(f, normal(5), 2)
    compare(f, normal(5), 7, raises=ValueError)


def chatty(u, growth):
    count = 1
    for step in range(4):
        started = time.perf_counter()
        print("step", step, u[:1].round(2))
        u, count = smoothed(u), count * growth
        logging.getLogger(__name__).warning("%d took %f", step, time.perf_counter() - started)
    return np.sum(np.sqrt(np.maximum(u, 0.0))) * count


@pytest.mark.parametrize("growth", [2, 2**30])
@pytest.mark.parametrize("transform", [ag.grad, ag.differentiable])
def test_effects_happen_once_however_often_a_call_starts_again(transform, growth, capsys, caplog):
    expected, said = transform(chatty)(normal(6), growth), capsys.readouterr().out
    caplog.clear()
    np.testing.assert_allclose(transform(chatty, backend="native")(normal(6), growth), expected)
    assert capsys.readouterr().out == said
    assert [(record.args[0], record.funcName) for record in caplog.records] == [(k, "chatty") for k in range(4)]


def noisy(u, rng, growth):
    count = 1
    for _ in range(3):
        u = smoothed(u + 0.1 * rng.standard_normal(len(u)) + rng.normal(0.5, 2.0) * rng.uniform(-1.0, 3.0, len(u)))
        u = smoothed(u * rng.random() + rng.gamma(2.0, size=len(u)))
        count *= growth
    return np.sum(u) / count


@pytest.mark.parametrize("growth", [2, 2**30])
@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState])
def test_draws_are_numpys_and_leave_the_generator_as_it_would(make, growth):
    plain, own = make(1), make(1)
    expected = ag.value_and_grad(noisy)(normal(5), plain, growth)
    found = ag.value_and_grad(noisy, backend="native")(normal(5), own, growth)
    np.testing.assert_allclose(np.hstack(found), np.hstack(expected), rtol=1e-11)
    assert own.random() == plain.random()


def test_common_draws_need_no_callback(compiled):
    def f(x, rng):
        for _ in range(3):
            x = x * rng.random() + rng.standard_normal(3) + rng.normal(1.0, 2.0, (2, 3))[1] * rng.uniform(2.0, 3.0)
        return x

    found = ag.differentiable(f, backend="native")(np.ones(3), np.random.default_rng(0))
    np.testing.assert_array_equal(found, f(np.ones(3), np.random.default_rng(0)))
    assert "frame.request" not in compiled[0][0]


def test_complex_numbers(compiled):
    def f(x, omega):
        psi, total = x + 1j * x[::-1], 0.0
        for k in range(3):
            psi = psi * np.exp(1j * omega * np.abs(psi) ** 2) + 0.1 * np.conj(psi) / (2.0 + psi * psi)
            psi[k] += (1 - 2j) * psi[-1]
            total += abs(np.vdot(psi, psi[::-1])) + psi[0].imag + np.sum(psi.real * x)
        return total

    compare(f, normal(20), 0.3, argnums=(0, 1))
    assert "frame.request" not in compiled[0][0]


def test_printed_text_is_not_taken_for_a_memory_order():
    def f(u):
        for k in range(3):
            u = smoothed(smoothed(u))
        print("k", k)
        return np.sum(u)

    compare(f, normal(8))
    assert "def f_gradient_kernel(" in ag.source(ag.grad(f, backend="native"), normal(8))
