"""What the forward pass keeps for the backward one."""

import numpy as np
import pytest

import ast2grad as ag
from ast2grad.support import trees
from tests.harness import check, is_compiled, settings


def saved_numbers(function, *args):
    namespace = {}
    exec(ag.source(ag.grad(function), *args), namespace)
    _, saved = namespace[f"{function.__name__}_forward"](*args)
    return sum(np.size(leaf) for leaf in {id(leaf): leaf for leaf in trees.leaves(saved)}.values())


def linear_stencil(u, steps):
    for _ in range(steps):
        u[1:-1] += 0.1 * (u[2:] + u[:-2])
    return np.sum(u * u)


def recurrence(u, steps):
    for i in range(1, steps):
        u[i] = u[i] * np.cos(u[i - 1])
    return np.sum(u)


def swapped_buffers(old, steps):
    new = np.zeros(len(old))
    for _ in range(steps):
        new[1:] = np.sin(old[1:]) * old[:-1]
        old, new = new, old
    return np.sum(old * new)


def test_a_linear_stencil_needs_no_tape():
    assert saved_numbers(linear_stencil, np.ones(50), 2) == saved_numbers(linear_stencil, np.ones(50), 200)


def test_writing_one_element_saves_a_few_numbers_not_the_array():
    assert saved_numbers(recurrence, np.ones(1000), 101) - saved_numbers(recurrence, np.ones(1000), 1) <= 3 * 100


@pytest.mark.parametrize("function", [linear_stencil, recurrence, swapped_buffers])
def test_second_order_through_loops_that_write(function):
    assert is_compiled(function, np.ones(5), 4)
    check(function, np.linspace(0.2, 1.4, 5), 4)


def test_the_backward_pass_runs_again_with_guards_after_a_nan():
    def guarded_root(x):
        old, new = x.copy(), np.zeros(3)
        for _ in range(2):
            new[:] = np.where(old > 0, np.sqrt(old), old)
            old, new = new, old
        return np.sum(old)

    x = np.array([0.0, -1.0, 16.0])
    assert "rt." not in ag.source(ag.grad(guarded_root), x)
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(ag.grad(guarded_root)(x), [1.0, 1.0, 0.25 / 8])


def test_truncation_passes_no_gradient_whatever_the_variable_started_as():
    def truncated(x):
        total, counts = 0, np.zeros(1, dtype=int)
        for value in x:
            total += 10 * value
        counts[0] = total
        return counts[0] * x[0]

    assert is_compiled(truncated, np.ones(2))
    assert ag.grad(truncated)(np.array([0.31, 0.42])).tolist() == [7.0, 0.0]


def test_a_row_assigned_a_column_that_crosses_it():
    def crossed(a):
        a[2] = a[:, 3]  # NumPy overwrites a[2, 3] before it reads it.
        a[0, 1:] = a[1, :-1]
        return np.sum(np.sin(a) * np.arange(5))

    def shifted(a):
        a[0, 1:] = a[0, :-1]
        return np.sum(np.sin(a) * np.arange(5))

    a = np.random.default_rng(0).normal(size=(5, 5))
    check(crossed, a)
    check(shifted, a)
    assert is_compiled(shifted, a)


def test_what_one_arm_reads_is_saved_only_when_it_is_taken():
    def near(points, cutoff):
        total = 0.0
        for i in range(1, len(points)):
            gap = points[i] - points[0]
            if gap @ gap < cutoff:
                total += np.sum(np.cos(gap))
        return total

    points = np.random.default_rng(0).normal(size=(20, 30))
    assert saved_numbers(near, points, 0.0) < points.size + 2 * len(points)
    check(near, points, 45.0)
    with settings(enabled=False):
        assert saved_numbers(near, points, 0.0) > 1.9 * points.size
        check(near, points, 45.0)
