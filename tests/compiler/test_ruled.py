"""A user's rule is compiled with its caller, and gives what it gives in the interpreter."""

import numpy as np
import pytest
import scipy.special

import ast2grad as ag
from ast2grad import nn
from tests.harness import check, flat, is_compiled, settings

SLOPE = 3.0
X = np.array([0.3, 0.7, 1.1])


@ag.primitive
def root(a, tolerance=1e-14):
    x = np.ones_like(a)
    while np.max(np.abs(x * x - a)) > tolerance:
        x = 0.5 * (x + a / x)
    return x


@ag.rule(root)
def _(a, tolerance, out, dout):
    return dout / (2 * out), None


def polar(r, angle):
    return r * np.cos(angle), r * np.sin(angle)


@ag.rule(polar)
def _(r, angle, out, dout):
    return (dout[0] * out[0] + dout[1] * out[1]) / r, dout[1] * out[0] - dout[0] * out[1]


class Cube(nn.Module):
    def forward(self, x):
        return x**3

    def bprop(self, x, out, dout):
        return (3 * x * x * dout,)


def exact(x):
    total = 0.0
    for i in range(len(x)):
        a, b = polar(root(x + 1)[i], x[i])
        x[i] = a * root(b * b + 1, tolerance=1e-13)
        total += CUBE(b) + polar(2.0, a)[1]
    return total + np.sum(CUBE(x))


CUBE = Cube()


@pytest.mark.parametrize("options", [{}, {"checkpoint": True}], ids=str)
def test_exact_rules_agree_with_differences(options):
    assert is_compiled(exact, X)
    check(exact, X, **options)


@ag.primitive
def rounded(x):
    return np.round(x)


@ag.rule(rounded)
def _(x, out, dout):
    return SLOPE * x * dout


@ag.primitive
def clipped(x):
    return x


@ag.rule(clipped)
def _(x, out, dout):
    return (np.clip(dout, -1.0, 1.0),)


@ag.primitive
def opaque(x):
    return x * x


def surrogate(x):
    for _ in range(2):
        x = rounded(3 * x) * clipped(x) + opaque(X)
    return np.sum(x * x)


def nested(x):
    return np.sum(ag.grad(surrogate)(x) ** 2)


def exported(f):
    exec(ag.export(ag.grad(f), X), namespace := {})
    return namespace[f"{f.__name__}_grad"]


@pytest.mark.parametrize(
    "transform",
    [
        ag.grad,
        ag.hessian,
        lambda f: ag.grad(f, backend="native"),
        lambda f: lambda x: ag.hvp(f)(x, X),
        lambda f: ag.grad(lambda x: np.sum(ag.grad(f)(x) ** 2)),
        lambda f: ag.jacobian(lambda x: f(x) * np.arange(9.0)),
    ],
)
def test_inexact_rules_give_what_the_interpreter_does(transform):
    assert is_compiled(surrogate, X) and is_compiled(nested, X)
    with settings(compiling=False):
        want = transform(surrogate)(X)
    np.testing.assert_allclose(flat(transform(surrogate)(X)), flat(want), rtol=1e-12)


def test_export_holds_the_rule():
    np.testing.assert_allclose(exported(surrogate)(X), ag.grad(surrogate)(X), rtol=1e-12)
    np.testing.assert_allclose(exported(exact)(X.copy()), ag.grad(exact)(X.copy()), rtol=1e-12)


def test_what_a_rule_reads_is_not_frozen(monkeypatch):
    gradient = ag.grad(lambda x: rounded(x))
    assert gradient(2.0) == 6
    monkeypatch.setitem(globals(), "SLOPE", 5.0)
    assert gradient(2.0) == 10


def test_a_write_through_a_shared_result_is_not_lost():
    def f(x):
        y = np.ones(2)
        clipped(y)[0] = 5.0
        return x * y[0]

    assert ag.value_and_grad(f)(1.0) == (5, 5)


def test_a_rule_on_a_compiled_function():
    def f(x):
        return np.sum(scipy.special.struve(0, x))

    ag.rule(scipy.special.itstruve0)(lambda x, out, dout: dout * scipy.special.struve(0, x))
    np.testing.assert_allclose(ag.grad(lambda x: np.sum(scipy.special.itstruve0(x)))(X).sum(), f(X))


def test_a_gradient_of_the_wrong_length():
    short = ag.primitive(lambda x: 2 * x)
    ag.rule(short)(lambda x, out, dout: dout[:1])
    with pytest.raises(ag.RuleError, match=r"shape \(1,\) from the rule for argument 0, of shape \(3,\)"):
        ag.grad(lambda x: np.sum(short(x)))(X)


@pytest.mark.parametrize(
    "gradient",
    [lambda x, d: x, lambda x, d: X, lambda x, d: d[::-1], lambda x, d: np.arange(3), lambda x, d: d.astype(float)],
)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_what_a_rule_returns_is_neither_written_to_nor_handed_out(gradient, dtype):
    double = ag.primitive(lambda x: 2 * x)
    ag.rule(double)(lambda x, out, dout: gradient(x, dout))

    def f(x, n):
        total = np.sum(double(x) * X)
        for i in range(n):
            total += double(x)[i]
        return total

    x = X.astype(dtype)
    assert is_compiled(f, x, 2)
    for n in (0, 2):
        got = ag.grad(f)(x, n)
        with settings(compiling=False):
            np.testing.assert_allclose(got, ag.grad(f)(x, n), rtol=1e-6, strict=True)
        assert not np.shares_memory(got, x) and not np.shares_memory(got, X)
        assert X.tolist() == [0.3, 0.7, 1.1] and x.tolist() == X.astype(dtype).tolist()


def test_a_parameter_that_the_rule_cannot_return():
    class Scale(nn.Module):
        def __init__(self):
            self.w = nn.Parameter(np.full(3, 2.0))

        def forward(self, x):
            return self.w * x

        def bprop(self, x, out, dout):
            return (dout,)

    layer = Scale()
    assert ag.grad(layer, sum_outputs=True)(X).tolist() == [1, 1, 1]
    with pytest.raises(ag.RuleError, match="not one of its arguments"):
        ag.grad(layer, sum_outputs=True, params=layer.parameters())(X)
