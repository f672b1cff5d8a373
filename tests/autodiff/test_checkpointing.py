import tracemalloc

import numpy as np
import pytest

import ast2grad as ag
from tests.harness import check

X = np.linspace(0.1, 1.0, 6)


def in_place(u, steps):
    inner = u[1:-1]
    for _ in range(steps):
        inner += 0.1 * np.sin(u[2:] * u[:-2])
    return np.sum(u * u)


def until_done(u, steps):
    t = 0
    while t < steps:
        u, t = np.sin(u) + 0.1, t + 1
    return np.sum(u)


def downwards_with_a_break(u, steps):
    for i in range(3 * steps, 0, -2):
        u = np.cos(u * i / steps)
        if i < steps:
            break
    return np.sum(u)


def backwards(u, steps):
    for i in reversed(range(steps)):
        u = np.cos(u + i)
    return np.sum(u)


def swapping(old, steps):
    new = np.zeros(len(old))
    for _ in range(steps):
        new[1:] = np.sin(old[1:]) + 0.3 * old[:-1]
        old, new = new, old
    return np.sum(old * new)


def writing_to_each_new_state(u, steps):
    for _ in range(steps):
        u[0] *= u[1]
        u = np.sin(u) + 0.2
    return np.sum(u)


def noisy(u, steps):
    rng, history = np.random.default_rng(0), []
    for _ in range(steps):
        u = np.sin(u + 0.1 * rng.normal(size=len(u)))
        history.append(np.sum(u))
    return sum(history) * rng.normal()


PROGRAMS = [in_place, until_done, downwards_with_a_break, backwards, swapping, writing_to_each_new_state, noisy]


@pytest.mark.parametrize("function", PROGRAMS)
@pytest.mark.parametrize("steps", [0, 1, 11])
def test_gradient_is_unchanged(function, steps):
    check(function, X, steps, order=1, forward=False, checkpoint=True)
    _, pullback = ag.vjp(function, X.copy(), steps, argnums=0, checkpoint=True)
    for _ in range(2):
        np.testing.assert_allclose(pullback(1.0)[0], ag.grad(function)(X.copy(), steps), rtol=1e-12)


@pytest.mark.parametrize("function", [in_place, until_done, swapping])
def test_stretches_run_as_kernels(function):
    gradient = ag.grad(function, backend="numba", checkpoint=True)
    running = ag.source(gradient, X, 11).rpartition("_kernel(frame_at")[2].partition("\n\n")[2]
    assert "_kernel" in running and running.count("  for ") <= 2  # The loops over stretches.
    np.testing.assert_allclose(gradient(X.copy(), 11), ag.grad(function)(X.copy(), 11), rtol=1e-12)


@pytest.mark.parametrize("function", PROGRAMS)
def test_memory_falls_to_about_the_square_root(function):
    def peak(checkpoint):
        gradient = ag.grad(function, checkpoint=checkpoint)
        gradient(X.copy(), 2)
        tracemalloc.start()
        gradient(np.linspace(0.1, 1.0, 500), 2500)
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    assert peak(True) < peak(False) / 10


def test_side_effects_happen_once(capsys):
    def chatty(u, rng):
        for i in range(5):
            u *= np.cos(u + rng.normal())
            print("step", i)
        return np.sum(u)

    plain, own = (X.copy(), np.random.default_rng(0)), (X.copy(), np.random.default_rng(0))
    chatty(*plain)
    printed = capsys.readouterr().out
    assert "restore()" in ag.source(ag.grad(chatty, checkpoint=True), *own)
    ag.grad(chatty, checkpoint=True)(*own)
    assert capsys.readouterr().out == printed
    assert own[0].tolist() == plain[0].tolist()
    assert own[1].normal() == plain[1].normal()
