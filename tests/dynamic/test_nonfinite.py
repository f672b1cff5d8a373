"""`detect_nan` names the line and the iteration."""

import math
import threading

import numpy as np
import pytest

import ast2grad as ag


def decay(x, steps):
    total = 0.0
    for i in range(10, 10 + steps):
        x = x - 1.0
        total += np.sum(np.sqrt(np.abs(x)))
    return total


def caught(function, *args):
    with ag.detect_nan(), pytest.raises(ag.NonFiniteGradient) as error:
        function(*args)
    return error.value


def root_sum(x):
    return np.sum(np.sqrt(x))


@pytest.mark.parametrize("options", [{}, {"mode": "eager"}, {"checkpoint": True}, {"backend": "native"}], ids=str)
def test_names_the_line_and_the_entry(options):
    pytest.importorskip(options.get("backend", "numpy"))
    error = caught(ag.grad(root_sum, **options), np.array([1.0, 0.0]))
    assert error.position.text.strip() == "return np.sum(np.sqrt(x))"
    assert "inf at index [1]" in str(error)
    assert "\n" + " " * 18 + "^" * len("np.sqrt(x)") in str(error)


def test_names_the_iteration_even_after_a_compiled_call():
    gradient = ag.grad(decay)
    gradient(np.array([7.5, 4.0]), 6)
    assert "iteration 3 (i = 13) of the loop" in str(caught(gradient, np.array([7.5, 4.0]), 6))


def test_counts_each_loop_around_a_call():
    def inner(y):
        for k in (2.0, 1.0, 0.0):
            y = y + math.sqrt(y * y + k)
        return y

    def outer(x):
        n = total = 0
        while n < 5:
            total += math.sqrt(abs(x - n)) if n != 2 else inner(x) + sum(math.sqrt(x - j) for j in (1, 4))
            n += 1
            if n == 3:
                break
        for _ in ():
            pass
        return total

    text = str(caught(ag.grad(outer), 4.0))
    assert text.count("iteration") == 1 and "iteration 2 of the loop" in text


@pytest.mark.filterwarnings("ignore:(invalid value|divide by zero):RuntimeWarning")
def test_finite_gradients_are_unchanged_and_discarded_values_are_no_alarm():
    def f(x):
        return np.sum(np.where(x > 0, np.sqrt(x), 0.0)) + decay(x + 0.5, 2)

    x = np.array([4.0, 0.0])
    with ag.detect_nan():
        inside = ag.grad(f)(x), ag.hessian(f)(x)
    np.testing.assert_allclose(inside[0], ag.grad(f)(x))
    np.testing.assert_allclose(inside[1], ag.hessian(f)(x))


def test_says_where_the_forward_pass_went_wrong():
    def f(x):
        y = np.log(x)
        return np.sum(y * y)

    with np.errstate(invalid="ignore"):
        error = caught(ag.grad(f), np.array([-1.0]))
    assert "y * y" in error.position.text and "y = np.log(x)" in error.remedy


@pytest.mark.parametrize("second", [ag.hessian, lambda f: ag.grad(ag.grad(f)), lambda f: lambda x: ag.hvp(f)(x, 1.0)])
def test_a_second_derivative_is_traced_to_the_first_line(second):
    def f(x):
        y = x**1.5
        return 2 * y

    assert caught(second(f), 0.0).position.text.strip() == "y = x**1.5"


def test_a_rule_that_returns_nan():
    @ag.primitive
    def opaque(x):
        return x

    ag.rule(opaque)(lambda x, out, dout: (dout * math.nan,))
    assert "opaque(x)" in caught(ag.grad(lambda x: 2 * opaque(x)), 1.0).position.text


def test_a_pullback_made_outside_still_raises():
    assert "inside detect_nan" in str(caught(ag.vjp(root_sum, np.zeros(2))[1], 1.0))


def test_it_ends_with_its_block_and_stays_in_its_thread():
    results = []
    with ag.detect_nan():
        thread = threading.Thread(target=lambda: results.append(ag.grad(root_sum)(np.zeros(1))))
        thread.start()
        thread.join()
    assert results[0][0] == ag.grad(root_sum)(np.zeros(1))[0] == np.inf
