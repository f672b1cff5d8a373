"""`rule`, `primitive` and `bprop` methods."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ast2grad as ag
from ast2grad import stop_gradient
from ast2grad.rules import registry


def ruled(function, bprop):
    opaque = ag.primitive(function)
    ag.rule(opaque)(bprop)
    return opaque


def stopping(pair, both):
    def f(x, y):
        a, b = pair(x, y)
        return stop_gradient((a, b)) if both else (stop_gradient(a), b)

    return f


def test_two_outputs_with_a_rule(mode):
    pair = ruled(lambda x, y: (x, y), lambda x, y, out, dout: dout)
    assert ag.grad(stopping(pair, False), "all", sum_outputs=True, mode=mode)(1.0, 2.0) == (0, 1)
    assert ag.grad(stopping(pair, True), "all", sum_outputs=True, mode=mode)(1.0, 2.0) == (0, 0)


@pytest.mark.parametrize("x", [1.0, np.ones(1)])
def test_two_outputs_without_a_rule(mode, x):
    pair = ag.primitive(lambda x, y: (x, y))
    assert ag.grad(stopping(pair, True), "all", sum_outputs=True, mode=mode)(x, x + 1) == (0, 0)
    with pytest.raises(ag.NoRuleError):
        ag.grad(stopping(pair, False), "all", sum_outputs=True, mode=mode)(x, x + 1)


class Quadratic:
    def __call__(self, x, y):
        return 2 * x * x + y * y

    def bprop(self, x, y, out, dout):
        return dout, 2 * y


def test_bprop_method(mode):
    assert ag.grad(Quadratic(), "all", mode=mode)(1.0, 3.0) == (1, 6)


def test_bprop_method_of_a_callee():
    assert ag.grad(lambda x, y: 5 * Quadratic()(x, y), "all")(1.0, 3.0) == (5, 6)


def test_rule_registered_later_takes_effect():
    def square(x):
        return x * x

    df, version = ag.grad(lambda x: square(x)), registry.version()
    assert df(3.0) == 6
    ag.rule(square)(lambda x, out, dout: (7 * dout,))
    assert registry.version() != version
    assert df(3.0) == 7


def test_rule_for_a_ufunc(mode):
    opaque = np.frompyfunc(lambda x: x**3, 1, 1)
    ag.rule(opaque)(lambda x, out, dout: 3 * x**2 * dout)
    assert ag.grad(ag.grad(lambda x: opaque(x), mode=mode))(2.0) == 12


def test_every_order_and_direction_goes_through_a_rule(mode):
    cube = ruled(lambda x, scale=2.0: scale * x**3, lambda x, scale, out, dout: (3 * scale * x**2 * dout, None))
    ag.check_grad(lambda x: np.sum(np.sin(cube(x))), np.array([0.3, 0.7]), order=3, mode=mode)
    assert_allclose(ag.jvp(lambda x: cube(x), (np.ones(2),), (np.arange(2.0),), mode=mode)[1], [0, 6])


def test_rule_sees_arguments_as_they_were(mode):
    square = ruled(lambda x: x * x, lambda x, out, dout: 2 * x * dout)

    def f(x):
        y = square(x)
        x[:] = 0.0
        return np.sum(y)

    assert_allclose(ag.grad(f, mode=mode)(np.array([1.0, 2.0])), [2, 4])


def test_rule_for_a_method():
    class Scale:
        factor = 3.0

        @ag.primitive
        def apply(self, x):
            return self.factor * x

    ag.rule(Scale.apply)(lambda self, x, out, dout: (None, -self.factor * dout))
    assert ag.grad(lambda x: Scale().apply(x))(1.0) == -3


@pytest.mark.parametrize(
    ("bprop", "message"),
    [
        (lambda x, y, out, dout: (dout,), "takes 2 arguments, but the rule returned 1"),
        (lambda x, y, out, dout: (dout[:2], dout), r"shape \(2,\) from the rule for argument 0, of shape \(3,\)"),
        (lambda x, y, out, dout: ({"a": dout}, dout), "type dict from the rule for argument 0"),
        (lambda x, out, dout: (dout, dout), "cannot take"),
    ],
)
def test_bad_rule(mode, bprop, message):
    add = ruled(lambda x, y: x + y, bprop)
    with pytest.raises(ag.RuleError, match=message):
        ag.grad(lambda x: np.sum(add(x, x)), mode=mode)(np.ones(3))


def test_ruled_call_may_not_write(mode):
    double = ruled(lambda x: np.multiply(x, 2, out=x), lambda x, out, dout: 2 * dout)
    with pytest.raises(ag.RuleError, match="writes to its arguments"):
        ag.grad(lambda x: np.sum(double(x)), mode=mode)(np.ones(3))


def test_rule_cannot_return_the_gradient_of_an_attribute():
    class Layer:
        def __init__(self, w):
            self.w = w

        def __call__(self, x):
            return self.w * x

        def bprop(self, x, out, dout):
            return self.w * dout

    with pytest.raises(ag.RuleError, match="not one of its arguments"):
        ag.grad(lambda w: Layer(w)(2.0))(1.0)


def test_nonlinear_rule_is_refused_forward_and_reversed_by_jacobian(mode):
    clipped = ruled(lambda x: x * np.full(9, 4.0), lambda x, out, dout: np.clip(4 * np.sum(dout), -1, 1))
    with pytest.raises(ag.RuleError, match="not linear"):
        ag.jvp(lambda x: clipped(x), (1.0,), (1.0,), mode=mode)
    assert_allclose(ag.jacobian(lambda x: clipped(x), mode=mode)(1.0), np.ones(9))


def test_rule_needs_a_callable():
    with pytest.raises(ag.RuleError, match="needs a callable"):
        ag.rule("sin")


def test_differentiable_bprop_is_refused(mode):
    class Compiled(Quadratic):
        @ag.differentiable
        def bprop(self, x, y, out, dout):
            return dout, 2 * y

    assert Compiled()(1.0, 3.0) == 11
    with pytest.raises(ag.RuleError, match="decorated with differentiable"):
        ag.grad(Compiled(), "all", mode=mode)(1.0, 3.0)


def test_rule_cannot_return_the_gradient_of_a_callbacks_closure(mode):
    apply = ruled(lambda g, x: g(x), lambda g, x, out, dout: (None, ag.grad(g)(x) * dout))
    assert ag.grad(lambda x: apply(lambda t: t * t, x), mode=mode)(3.0) == 6
    with pytest.raises(ag.RuleError, match="not one of its arguments"):
        ag.grad(lambda k: apply(lambda t: k * t, 2.0), mode=mode)(3.0)


def test_value_saved_for_the_rule_serves_the_first_order_only():
    class Exp:
        def __call__(self, x):
            self.saved = np.exp(x)
            return self.saved

        def bprop(self, x, out, dout):
            return self.saved * dout

    assert ag.grad(Exp())(0.0) == 1
    with pytest.raises(ag.RuleError, match="stores a value"):
        ag.grad(ag.grad(Exp()))(0.0)
