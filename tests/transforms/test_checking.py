"""`check_grad` tells a kink from a fault."""

import numpy as np
import pytest

import ast2grad as ag


def ruled(function, slope):
    function = ag.primitive(function)
    ag.rule(function)(lambda x, out, dout: (dout * slope(x),))
    return lambda x: np.sum(function(x))


KINKS = {
    "a branch": (lambda x: x if x > 0 else 0.1 * x, 0.0),
    "a mask": (lambda x: np.sum(np.exp(x) * x * (x > 0)), np.array([1.0, 0.0, -1.0])),
    "a mask in float32": (lambda x: np.sum(x * (x > 1)), np.array([2, 1], "f4")),
    "a tie of three": (lambda x: np.max(x), np.ones(3)),
    "a jump": (lambda x: np.floor(x) + x * x, 2.0),
    "the end of the domain": (lambda x: x * x + np.where(x >= 0, x, np.nan), 0.0),
}


@pytest.mark.parametrize("case", KINKS)
def test_a_kink_passes_with_a_warning(case):
    with pytest.warns(ag.KinkWarning, match="on the left, .* on the right"):
        ag.check_grad(*KINKS[case])


def test_a_gradient_beyond_both_slopes_is_a_fault():
    with pytest.raises(ag.GradientMismatch, match=r"(?s)-1 on the left, 1 on the right.*does not explain"):
        ag.check_grad(ruled(lambda x: abs(x), lambda x: 1.5), 0.0)


def test_a_jump_excuses_only_the_slope_of_its_smooth_side():
    with pytest.raises(ag.GradientMismatch, match="a jump on the left, 1 on the right"):
        ag.check_grad(ruled(lambda x: np.floor(x) + x, lambda x: 2.0), 1.0)


@pytest.mark.parametrize("size", [6, 400])
def test_kinks_hide_no_fault(size):
    x = np.zeros(size)
    x[3] = 2.0
    with pytest.raises(ag.GradientMismatch, match=r"(?s)argument 0\[3\] is 1.01, .*No kink"):
        ag.check_grad(ruled(lambda x: np.maximum(x, 0), lambda x: 1.01 * (x > 0)), x)


def test_the_report_is_a_table_and_an_assertion():
    with pytest.raises(AssertionError) as error:
        ag.check_grad(ruled(lambda x: x * x, lambda x: 2 * x + 1), np.arange(1.0, 9.0))
    table = error.value.remedy.splitlines()
    assert table[:2] == ["  entry  value  gradient  differences", "  x[0]   1      3         2"]
    assert table[6] == "  and more"


@pytest.mark.parametrize("size", [5, 1000])
def test_check_grad_names_the_worst_entry(size):
    errors = np.ones(size)
    errors[[1, 3]] = 1.01, 1.5
    square = ag.primitive(lambda x: x * x)
    ag.rule(square)(lambda x, out, dout: 2 * x * dout * errors)
    with pytest.raises(ag.GradientMismatch, match=r"order 1 in argument 1\['w'\]\[3\] is 3, .* give 2"):
        ag.check_grad(lambda c, p: c * np.sum(square(p["w"])), 1.0, {"w": np.ones(size)}, argnums=(0, 1))


def test_check_grad_finds_a_wrong_second_derivative():
    square = ag.primitive(lambda x: x * x)
    ag.rule(square)(lambda x, out, dout: 2 * ag.stop_gradient(x) * dout)
    ag.check_grad(square, 1.5)
    with pytest.raises(ag.GradientMismatch, match="order 2"):
        ag.check_grad(square, 1.5, order=2)


@pytest.mark.parametrize("x", [np.float32([0.5, 2]), np.array([0.5 + 1j, 2]), np.array([1e-6, 1e5]), 3])
def test_check_grad_accepts_right_derivatives(x):
    ag.check_grad(lambda x: (np.log(x), x * x), x, order=2)


@pytest.mark.parametrize("offset", [0.0, 3.0])
def test_a_jump_in_the_curvature_is_a_kink_of_the_second_order_only(offset):
    def hinge(x):
        return np.sum((x * (x > 0)) ** 2) + offset

    with pytest.warns(ag.KinkWarning, match="order 2") as caught:
        ag.check_grad(hinge, np.zeros(2), order=2)
    assert len(caught) == 1
