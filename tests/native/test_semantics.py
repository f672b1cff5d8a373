"""Where machine code would naturally differ from Python, it must not."""

import math
import traceback

import numpy as np
import pytest

import ast2grad as ag
from ast2grad.native import outline
from tests.native.comparing import compare, normal


def shifted(x, out, start, stop):
    for i in range(start, stop):
        out[i] += x[i] * x[i + 1]
    return np.sum(out)


def test_subscripts_in_and_out_of_bounds():
    compare(shifted, normal(6), np.ones(6), 0, 5)
    compare(shifted, normal(6), np.ones(6), 9, 2)
    compare(shifted, normal(6), np.ones(6), -6, 4)
    compare(shifted, normal(6), np.ones(6), 0, 6, raises=IndexError)
    compare(shifted, normal(6), np.ones(6), -7, 0, raises=IndexError)
    compare(shifted, normal(6), np.ones(6), 2**64, 2**64 + 1, raises=IndexError)
    compare(shifted, make=lambda: (normal(6), np.frombuffer(bytes(48)), 0, 5), raises=ValueError)


def test_a_traceback_ends_at_the_users_line():
    with pytest.raises(IndexError) as caught:
        ag.grad(shifted, backend="native")(normal(6), np.ones(6), 0, 6)
    assert traceback.extract_tb(caught.tb)[-1].line == "out[i] += x[i] * x[i + 1]"


def harmonic(a, b):
    total = 0.0
    for i in range(3):
        total += a / (b - i)
    return total


def test_division_by_zero_raises_only_for_python_floats():
    compare(harmonic, 2.0, 0.5)
    compare(harmonic, 2.0, 1.0, raises=ZeroDivisionError)
    assert compare(harmonic, 2.0, np.float64(1.0))[0] == np.inf


def test_numpys_error_state_is_obeyed():
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        ag.grad(harmonic, backend="native")(2.0, np.float64(1.0))


def test_domain_and_overflow_errors():
    def f(a, b, c):
        total = 0.0
        for i in range(2):
            total += math.log(a + i) + math.exp(b) + c**5
        return total

    compare(f, 1.5, 0.5, 2.0)
    compare(f, -1.5, 0.5, 2.0, raises=ValueError)
    compare(f, 1.5, 1e3, 2.0, raises=OverflowError)
    compare(f, 1.5, 0.5, 1e100, raises=OverflowError)


def test_python_integers_do_not_wrap():
    def series(x, terms):
        total, factorial = 0, 1
        for k in range(1, terms):
            factorial *= k
            total += x**k / factorial
        return total

    compare(series, 9.0, 15)
    assert type(compare(series, 9.0, 1)[0]) is int
    compare(series, 9.0, 40, native=False)


def test_integer_division_rounds_down():
    def f(x, n):
        total = 0.0
        for i in range(7, -8, -3):
            total += x[i % 4] * (i // n) + x[int(abs(x[0]) * i) % -3] * (x[1] % 0.3)
        return total

    compare(f, normal(4), 2)
    compare(f, normal(4), -3)
    compare(f, normal(4), 0, raises=ZeroDivisionError)


def test_float32_is_not_widened():
    def f(x):
        total = 0.0
        for i in range(len(x)):
            total += (x[i] + 1e-8 - x[i]) * 1e8 + 0.1 * x[i] * (x[i] == 0.1)
            total = total + 1e-9
            x[1:] *= 1.0 + 1e-8
        return total

    x = np.array([0.1, 1.0, 3.0], np.float32)
    assert compare(f, x)[0] == f(x.copy())
    assert type(compare(f, x[:0])[0]) is float


def test_overlapping_slices():
    def f(u):
        for _ in range(2):
            u[1:] += u[:-1]
            u[:] = u[::-1] * u
            u[:-2] = 0.5 * u[2:] - u[0]
        return np.sum(u)

    compare(f, normal(9))


def relax(u, k):
    for _ in range(3):
        u = u + np.sin(u * k)
    return np.sum(u * u)


def test_axes_of_length_one_broadcast():
    compare(relax, normal(3, 4), normal(3, 1), argnums=(0, 1))
    compare(relax, normal(1, 4), normal(3, 4), argnums=(0, 1))
    compare(relax, normal(3, 4), normal(2, 4), argnums=(0, 1), raises=ValueError)


def test_lengths_that_happen_to_be_one():
    def f(x):
        total = 0.0
        for i in range(1, len(x)):
            total += np.sum(x[:i] * x[i : i + 1])
        return total

    compare(f, normal(5))


def sweep(a):
    total = 0.0
    for i in range(len(a)):
        total += np.dot(a[i], a[i - 1]) * a[i, 1]
    return total


@pytest.mark.parametrize(
    "view",
    [np.asfortranarray, lambda a: a[::-1, ::2], lambda a: a[1:, 1:], lambda a: np.broadcast_to(a[0], (3, 6))],
    ids=["fortran", "strided", "inner", "read-only"],
)
def test_layouts(view):
    compare(sweep, make=lambda: (view(normal(4, 6)),))


def test_a_discarded_infinite_slope_gives_zero():
    def f(x):
        total = 0.0
        for i in range(len(x)):
            root = np.sqrt(x[i]) + x[i] ** 0.3
            total += root if x[i] > 0 else 1.0
        return total

    assert compare(f, np.array([0.0, 4.0]))[1][0] == 0


def test_the_users_exception():
    def f(x):
        for i in range(len(x)):
            if x[i] < 0:
                raise KeyError(f"item {i} is negative")
            x[i] = x[i] ** 2
        return np.sum(x)

    compare(f, np.array([2.0, 3.0]))
    compare(f, np.array([2.0, -3.0]), raises=KeyError)


def test_effects_happen_once_when_a_kernel_gives_up(capsys):
    def f(x, growth):
        count = 1
        for step in range(3):
            print(step)
            for i in range(len(x)):
                count *= growth
                x[i] = math.sin(x[i]) + x[i - 1] * count / (count + 1)
        return np.sum(x)

    compare(f, normal(4), 1000, native=False)
    assert capsys.readouterr().out.split() == ["0", "1", "2"] * 2


def test_a_singular_matrix():
    def f(a):
        total = 0.0
        for i in range(2):
            total += np.linalg.inv(a - i * np.eye(2))[0, 0]
        return total

    compare(f, normal(2, 2))
    compare(f, np.eye(2), raises=np.linalg.LinAlgError)


def test_results_that_are_views_of_arguments():
    @ag.differentiable(backend="native")
    def f(a, b, steps):
        for _ in range(steps):
            b[:] = 2 * a
            a, b = b, a
        return a, b[1:]

    a, b = np.ones(3), np.zeros(3)
    first, second = f(a, b, 3)
    assert first is b
    second += 1
    assert (a.tolist(), b.tolist()) == ([4, 5, 5], [8, 8, 8])


def test_the_greatest_of_the_least_integers():
    def f(x, k):
        total = 0.0
        for i in range(2):
            total += x[i] * (k.max() == k[i])
        return total

    assert compare(f, normal(2), np.full(3, -(2**63)))[1].tolist() == [1, 1]


def test_a_large_integer_is_compared_with_a_float_exactly():
    def f(x, k, limit):
        total = 0.0
        for i in range(2):
            total += x[i] * (2.0 if k + i > limit else 1.0)
        return total

    assert compare(f, normal(2), 2**53, 2.0**53, native=False)[1].tolist() == [1, 2]
    assert compare(f, normal(2), 2**52, 2.0**52)[1].tolist() == [1, 2]


def test_the_callers_list_keeps_the_arrays_that_are_not_replaced():
    def f(x, items):
        for _ in range(2):
            items[0] = items[0] * 2.0
        return np.sum(items[0] * x)

    items = [np.ones(3), other := np.zeros(3)]
    assert ag.grad(f, backend="native")(normal(3), items).tolist() == [4, 4, 4]
    assert items[1] is other


def test_a_size_in_bytes_that_would_overflow():
    def f(x, mask):
        total = 0.0
        for i in range(2):
            z = np.where(mask, 1j, i)
            z[i] = 3
            total += x[i] * z[1].real
        return total

    with pytest.raises(ValueError, match="too big"):
        ag.grad(f, backend="native")(normal(2), np.broadcast_to(True, (2**60,)))


@pytest.mark.parametrize("function", [np.add, np.maximum, np.bitwise_and])
def test_a_python_integer_must_fit_the_array_that_it_meets(function):
    def f(x, k, first):
        total = 0.0
        for i in range(2):
            total += np.sum(x * function(k, first + i))
        return total

    compare(f, normal(2), np.array([5, 6], np.uint8), 1)
    compare(f, normal(2), np.array([5, 6], np.uint8), -1, raises=OverflowError)


@pytest.mark.parametrize(
    "made", [lambda x: np.array([[x[0], x[1], 1.0], [x[0]], [x[1], 2.0]]), lambda x: np.broadcast_to(x[None], (2,))]
)
def test_arrays_that_cannot_be_made(made):
    def f(x):
        total = 0.0
        for i in range(2):
            total += np.sum(made(x * i))
        return total

    with pytest.raises(ValueError, match=r"inhomogeneous|more dimensions"):
        ag.grad(f, backend="native")(normal(2))


@pytest.mark.parametrize("view", [lambda y: y[::-1], lambda y: y[:], lambda y: y[::-1][::-1]])
@pytest.mark.parametrize("steps", [0, 2])
def test_memory_is_not_reused_while_a_variable_points_into_it(view, steps, monkeypatch):
    def f(x, steps):
        y, u = x.copy(), x * 0.5
        for _ in range(steps):
            u = view(y)
        return np.sum(np.sin(u)) + np.sum(np.sin(y))

    monkeypatch.setattr(outline, "SMALLEST_CHAINED", 0)
    compare(f, normal(200), steps)


def test_passes_are_not_undone_at_once_where_a_written_array_goes_from_each_to_the_next():
    def f(rates, readings):
        u, misfit = np.zeros(len(rates)), 0.0
        for reading in readings:
            u[0] += 1.0
            new = np.zeros_like(u)
            for i in range(len(u)):
                new[i] = rates[i] * (u[i] + u[i - 1])
            u = new
            misfit += (u[1] - reading) ** 2
        return misfit

    compare(f, normal(5), normal(6))
