"""`stop_gradient`, `on_grad` and `gradients`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ast2grad as ag
from ast2grad import stop_gradient


def all_gradients(f, mode, *args):
    return ag.grad(f, "all", sum_outputs=True, mode=mode)(*args)


def test_stop_gradient_at_integers(mode):
    assert all_gradients(lambda x, y: (stop_gradient(x * y) + x * y) * y, mode, 2, 3) == (9, 18)
    assert all_gradients(lambda x: stop_gradient(x), mode, 2) == (0,)
    assert all_gradients(lambda x: x + stop_gradient(x + x), mode, 2) == (1,)


def twins(x, y):
    c = (x + y) * (x - y)
    z = (x + y) * (x - y)
    return c, z


@pytest.mark.parametrize(("also_unstopped", "expected"), [(False, 3), (True, 5)])
def test_stopping_one_result_of_a_helper(mode, also_unstopped, expected):
    def f(x, y):
        c, z = twins(x, y)
        first = stop_gradient(c) + x + y
        return (first + c if also_unstopped else first), z + 2 * y

    d_x, _ = all_gradients(f, mode, np.ones(2, np.float32), np.ones(2, np.float32))
    assert d_x.dtype == np.float32
    assert_allclose(d_x, expected)


def test_stopping_one_element_leaves_the_others(mode):
    def f(x, y):
        pair = (x * 2, y * 3)
        return stop_gradient(pair[0]), pair[1]

    assert all_gradients(f, mode, 1.0, 1.0) == (0, 3)


def test_stop_gradient_copies_a_nest(mode):
    def f(x):
        held = stop_gradient({"a": [x, 2 * x]})
        x *= 3.0
        return np.sum(held["a"][0] * x + held["a"][1])

    assert_allclose(ag.grad(f, mode=mode)(np.array([1.0, 2.0])), [3, 6])


def test_hook_observes_or_replaces(mode):
    seen = []
    assert ag.grad(lambda x: 3 * ag.on_grad(x * x, seen.append), mode=mode)(2.0) == 12
    assert seen == [3]
    assert ag.grad(lambda x: 3 * ag.on_grad(x * x, lambda d: -d), mode=mode)(2.0) == -12


def test_hook_may_close_over_a_differentiated_value(mode):
    assert ag.grad(lambda x: ag.on_grad(x, lambda d: d * x), mode=mode)(2.0) == 2


def test_hook_reaches_an_enclosing_transform(mode):
    def f(a):
        return ag.grad(lambda x: x * ag.on_grad(a, lambda d: -d))(1.0)

    assert ag.grad(f, mode=mode)(2.0) == -1


def test_forward_mode_refuses_a_hook(mode):
    with pytest.raises(ag.RuleError, match="on_grad"):
        ag.jvp(lambda x: ag.on_grad(x, print), (1.0,), (1.0,), mode=mode)


def test_gradients_can_be_differentiated(mode):
    x = np.linspace(-1, 1, 4)
    (d,) = all_gradients(lambda x: ag.gradients(np.tanh(x), x), mode, x)
    assert_allclose(d, -2 * np.tanh(x) * (1 - np.tanh(x) ** 2))


@pytest.mark.parametrize("shape", [(1,), (5, 5)])
def test_gradients_of_a_product(mode, shape):
    def f(x, y):
        return ag.gradients(x @ y, [x])

    x, y = np.random.default_rng(0).normal(size=(2, *shape))
    (first,), (d_x, d_y) = ag.value_and_grad(f, "all", sum_outputs=True, mode=mode)(x, y)
    assert_allclose(first, np.ones(shape) @ y.T * np.ones(shape))
    assert_allclose(d_x, np.zeros(shape))
    assert_allclose(d_y, np.full(shape, shape[0]))


def test_gradients_twice_and_of_an_intermediate(mode):
    def f(w, t):
        s = 2 * t
        u = np.sin(w * s)
        du = ag.gradients(u, s)
        return np.sum(ag.gradients(du, s, np.full(2, 3.0)))

    t = np.array([0.1, 0.4])
    value, d = ag.value_and_grad(f, mode=mode)(1.5, t)
    assert_allclose(value, np.sum(-3 * 1.5**2 * np.sin(3 * t)))
    assert_allclose(d, np.sum(-9 * np.sin(3 * t) - 3 * 1.5**2 * 2 * t * np.cos(3 * t)))


def test_gradients_of_an_unused_variable(mode):
    def f(x, z, allow):
        d_x, d_z = ag.gradients(x * x, [x, z], allow_unused=allow)
        assert d_z is None
        return d_x

    assert ag.grad(f, mode=mode)(1.0, 1.0, True) == 2
    with pytest.raises(ag.Ast2GradError, match=r"does not depend on x\[1\]"):
        ag.grad(f, mode=mode)(1.0, 1.0, False)


def test_hook_beside_gradients_acts_on_the_outer_sweep(mode):
    def f(x, w):
        return ag.gradients(x * ag.on_grad(w, lambda d: 5 * d), x)

    assert ag.grad(f, 1, mode=mode)(2.0, 3.0) == 5


def test_gradients_needs_a_transform():
    with pytest.raises(ag.UnsupportedError, match="outside a transform"):
        ag.gradients(1.0, 1.0)


def test_gradients_under_differentiable(mode):
    @ag.differentiable(mode=mode)
    def f(x):
        return ag.gradients(x**3, x)

    assert (f(2.0), f.grad(2.0)) == (12, 12)


def test_gradients_in_a_helper_called_in_a_loop(mode):
    def force(q, k):
        return -ag.gradients(k * np.sum(q**4), q)

    def f(k, q):
        for _ in range(2):
            q = q + 0.1 * force(q, k)
        return np.sum(q)

    step = lambda q, k: q - 0.4 * k * q**3
    expected = ag.grad(lambda k, q: np.sum(step(step(q, k), k)), "all")(0.5, np.array([0.3, 0.8]))
    for got, want in zip(ag.grad(f, "all", mode=mode)(0.5, np.array([0.3, 0.8])), expected):
        assert_allclose(got, want)


def test_gradients_through_writes(mode):
    def f(u):
        x = 2 * u
        x[0] = x[0] * x[1]
        y = np.zeros_like(x)
        y[1:] = x[:1] ** 2
        return np.sum(ag.gradients(np.sum(y), u) ** 2)

    expected = ag.grad(lambda u: np.sum(ag.grad(lambda v: (4 * v[0] * v[1]) ** 2)(u) ** 2))(np.array([0.3, 0.8]))
    assert_allclose(ag.grad(f, mode=mode)(np.array([0.3, 0.8])), expected)


def test_stop_gradient_refuses_what_it_cannot_copy():
    with pytest.raises(ag.UnsupportedError, match="numbers in a set"):
        ag.grad(lambda x: sum(stop_gradient({x})))(1.0)
