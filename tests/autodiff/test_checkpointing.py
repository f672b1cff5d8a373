import logging
import time
import tracemalloc
import warnings

import numpy as np
import pytest

import ast2grad as ag
from ast2grad.native.memory import pool
from tests.harness import check, checkpoints_from_the_start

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


def with_a_computed_step(u, steps):
    step = len(u) % 4 + 1
    for i in reversed(range(-1, step * steps, step)):
        u = np.cos(u + i)
    return np.sum(u)


def recording_a_trace(u, steps):
    trace = np.zeros((steps, 3))
    for t in range(steps):
        u = np.sin(u) + 0.1
        row = trace[t]
        row += u[:3]
    return np.sum(trace * trace)


def with_inner_loops(u, steps):
    for t in range(steps):
        if t % 3:
            for _ in range(2):
                u = np.sin(u) + 0.1
    return np.sum(u)


PROGRAMS = [in_place, until_done, downwards_with_a_break, backwards, swapping, writing_to_each_new_state, noisy]
PROGRAMS += [with_a_computed_step, recording_a_trace, with_inner_loops]


def history(start, steps):
    u = np.zeros((steps + 1, len(start)))
    u[0] = start
    for t in range(steps):
        u[t + 1] = u[t] + 0.01 * np.sin(u[t])
    return np.sum(u * u)


def history_in_columns(start, steps):
    u, t = np.zeros((len(start), steps + 1)), 0
    u[:, 0] = start
    while t < steps:
        u[:, t + 1] = np.sin(u[:, t])
        t += 1
    return np.sum(u[:, -1])


def history_never_read(u, steps):
    kept = np.zeros((steps, len(u)))
    for t in range(steps):
        u = np.sin(u)
        kept[t] = u
    return np.sum(kept[::2, 0])


def history_in_a_list(u, steps):
    kept = []
    for _ in range(steps):
        u = np.sin(u)
        kept.append(u)
    return np.sum(np.array(kept))


def linear_with_a_probe(u, steps):
    total = 0.0
    for _ in range(steps):
        u = 0.5 * (u + u[::-1])
        total += np.sin(total + u[0])
    return total


def single_elements(start, steps):
    u = start.copy()
    for t in range(steps):
        u[t + 1] = np.sin(u[t])
    return np.sum(u)


def peak(function, length, steps, **options):
    gradient = ag.grad(function, **options)
    gradient(np.linspace(0.1, 1.0, length), steps if options.get("backend") else 2)
    start = np.linspace(0.1, 1.0, length)
    pool.clear()  # Kernels would use the first call's memory again, unseen.
    tracemalloc.start()
    gradient(start, steps)
    size = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return size


@pytest.mark.parametrize("function", [*PROGRAMS, history, history_in_columns, history_never_read, linear_with_a_probe])
def test_gradient_is_unchanged(function):
    with checkpoints_from_the_start():
        for steps in (0, 1, 2, 11):
            check(function, X, steps, order=1, forward=False, checkpoint=True)
            _, pullback = ag.vjp(function, X.copy(), steps, argnums=0, checkpoint=True)
            for _ in range(2):
                np.testing.assert_allclose(pullback(1.0)[0], ag.grad(function)(X.copy(), steps), rtol=1e-12)


@pytest.mark.parametrize("function", [in_place, until_done, swapping])
def test_stretches_run_as_kernels(function):
    gradient = ag.grad(function, backend="native", checkpoint=True)
    _, whole, running = ag.source(gradient, X, 11).partition(f"def {function.__name__}_gradient(")
    assert whole and "  for " not in running and "  while " not in running
    np.testing.assert_allclose(gradient(X.copy(), 150), ag.grad(function)(X.copy(), 150), rtol=1e-10)


@pytest.mark.parametrize("function", PROGRAMS)
@pytest.mark.slow
def test_memory_falls_to_about_the_square_root(function):
    assert peak(function, 500, 2500, checkpoint=True) < peak(function, 500, 2500) / 10


@pytest.mark.parametrize(
    ("function", "length", "steps"),
    [(each, 500, 300) for each in (history, history_in_columns, history_never_read, history_in_a_list)]
    + [(each, 20_000, 300) for each in (linear_with_a_probe, single_elements)]
    + [(each, 20_000, steps) for each in (in_place, until_done, swapping) for steps in (1, 3, 13, 25, 50)],
)
def test_memory_never_grows(function, length, steps):
    assert peak(function, length, steps, checkpoint=True) <= 1.1 * peak(function, length, steps)


@pytest.mark.parametrize(
    ("function", "length", "steps"),
    [(history, 500, 300), (in_place, 20_000, 3), (until_done, 20_000, 3), (single_elements, 20_000, 300)],
)
def test_memory_never_grows_in_kernels(function, length, steps):
    sizes = [peak(function, length, steps, backend="native", checkpoint=chosen) for chosen in (False, True)]
    assert sizes[1] <= 1.1 * sizes[0]


def test_a_kernel_checkpoints_the_long_loop_inside_an_ensemble():
    def survey(u, steps):
        total = 0.0
        for shot in range(3):
            total += until_done(u * (1.0 + shot), steps) ** 2
        return total

    sizes = [peak(survey, 500, 2500, backend="native", checkpoint=chosen) for chosen in (False, True)]
    assert sizes[1] < sizes[0] / 5
    with checkpoints_from_the_start():
        found = ag.grad(survey, backend="native", checkpoint=True)(X.copy(), 40)
    np.testing.assert_allclose(found, ag.grad(survey)(X.copy(), 40), rtol=1e-10)


def test_side_effects_happen_once(capsys):
    def chatty(u, rng):
        for i in range(80):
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


def test_logs_and_warnings_happen_once(caplog):
    log = logging.getLogger(__name__)

    def chatty(u):
        start = time.perf_counter()
        for i in range(80):
            u = u * np.cos(u)
            log.warning("step %d after %g s", i, time.perf_counter() - start)
            warnings.warn("slow", stacklevel=1)
        return np.sum(u)

    gradient = ag.grad(chatty, checkpoint=True)
    assert "; checkpointed" in str(ag.explain(gradient, X))
    with pytest.warns(UserWarning, match="slow") as warned:
        gradient(X)
    assert len(warned) == len(caplog.records) == 80


def test_a_recursive_function_prints_once(capsys):
    def halved(u, depth):
        print(depth)
        return halved(np.sin(u), depth - 1) if depth else u

    def chatty(u, depth):
        for _ in range(80):
            u = u * np.cos(halved(u, depth))
        return np.sum(u)

    ag.grad(chatty, checkpoint=True)(X, 1)
    assert capsys.readouterr().out == "1\n0\n" * 80


def test_a_loop_that_depends_on_the_clock_is_not_replayed():
    def drifting(u):
        for _ in range(200):
            u = u * (1 + X * (1e3 * time.perf_counter() % 0.01))
        return np.sum(u)

    value, gradient = ag.value_and_grad(drifting, checkpoint=True)(X)
    assert gradient @ X == pytest.approx(value, rel=1e-12)


def observed(start, steps):
    u = np.zeros((steps + 1, len(start)))
    u[0] = start
    for k in range(steps):
        v = u[k].copy()
        for _ in range(100):
            v = np.sin(v)
        u[k + 1] = v
    return np.sum(u[-1])


def in_a_ring(start, steps):
    u = np.zeros((2, len(start)))
    u[0] = start
    for t in range(steps):
        u[(t + 1) % 2] = np.sin(u[t % 2])
    return np.sum(u)


@pytest.mark.parametrize(("function", "steps"), [(observed, 150), (in_a_ring, 2500)])
def test_an_array_that_is_small_beside_the_tape_is_checkpointed(function, steps):
    assert peak(function, 300, steps, checkpoint=True) < peak(function, 300, steps) * 0.7
    with checkpoints_from_the_start():
        check(function, X, 5, order=1, forward=False, checkpoint=True)


def test_explain_says_why_a_history_is_not_checkpointed():
    assert "not checkpointed, because it reads back a history" in ag.explain(ag.grad(history, checkpoint=True), X, 3)
