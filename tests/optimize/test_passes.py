"""Each pass, shown on the text of a plain function or its gradient."""

import numpy as np

import ast2grad as ag
from tests.harness import check, define, settings

X = np.array([0.3, -0.7, 1.1])


def primal(text, *args):
    function = define(text)
    check(function, *args)
    lines = ag.source(ag.differentiable(function), *args).partition(":\n")[2].splitlines()
    return [line[4:] for line in lines]


def backward(function, *args, argnums=0):
    check(function, *args)
    return ag.source(ag.grad(function, argnums), *args).partition("_backward")[2]


def test_dead_code_goes_but_what_may_raise_stays():
    text = "def f(x, i):\n    unused = np.sin(x) * 2\n    checked = x[i]\n    return x[0]\n"
    assert primal(text, X, 1) == ["checked = x[i]", "return x[0]"]


def test_constants_fold_and_so_do_branches_on_them():
    text = "def f(x):\n    scale = 2.0 * 3\n    if scale > 1:\n        return scale * x\n    return x\n"
    assert primal(text, 0.5) == ["return 6.0 * x"]


def test_a_variable_that_never_changes_is_not_carried():
    text = "def f(x, n):\n    y = x\n    for _ in range(n):\n        y = x\n    return y * y\n"
    assert primal(text, 0.5, 2) == ["return x * x"]


def test_common_subexpressions_are_shared_until_a_write():
    text = "def f(x):\n    a = x[0] * x[0]\n    x[0] = 2.0\n    return a + x[0]\n"
    assert primal(text, X) == ["t = x[0]", "a = t * t", "x[0] = 2.0", "return a + x[0]"]


def test_invariants_leave_the_loop_unless_they_may_raise():
    text = "def f(x, k, n):\n    for _ in range(n):\n        x = x * (k * k) + 1 / k\n    return x\n"
    assert primal(text, 0.5, 0.7, 2) == ["t = k * k", "for _ in range(n):", "    x = x * t + 1 / k", "return x"]


def test_the_users_own_arithmetic_is_not_rearranged():
    assert primal("def f(x):\n    return (x + 0.0) * 1.0 + -x\n", 0.5) == ["return (x + 0.0) * 1.0 + -x"]


def test_a_broadcast_cotangent_is_never_made():
    text = backward(lambda x: np.sum(np.sin(x) ** 2), X)
    assert "broadcast" not in text
    assert "copy" not in text


def test_equal_lengths_need_no_check_and_others_get_one():
    def weighted(x, w):
        return np.sum(np.sin(x * w))

    assert "unbroadcast" not in backward(weighted, X, X + 1, argnums=(0, 1))
    assert "unbroadcast" in backward(weighted, X, X[:1], argnums=(0, 1))


def test_results_do_not_depend_on_the_passes():
    def smoothed(x):
        y = x.copy()
        for _ in range(3):
            y[1:] -= -(y[:-1] ** 2) * np.sum(x * x)
        return np.sum(np.sin(y))

    optimised = ag.source(ag.grad(smoothed), X), ag.grad(smoothed)(X)
    with settings(enabled=False):
        assert len(ag.source(ag.grad(smoothed), X)) > len(optimised[0])
        np.testing.assert_allclose(ag.grad(smoothed)(X), optimised[1], rtol=1e-13)


def test_a_branch_that_adds_nothing_costs_nothing_on_the_way_back():
    def near_pairs(x):
        total = 0.0
        for i in range(3):
            gap = np.sum(x * x[i])
            if gap > 0:
                total += np.sin(gap)
        return total

    lines = backward(near_pairs, X).splitlines()
    branch = next(k for k, line in enumerate(lines) if line.lstrip().startswith("if "))
    assert all(line.startswith(" " * 12) for line in lines[branch + 1 : -1])


def test_the_gradient_of_a_transposed_factor_is_made_in_its_own_order():
    def f(w, x):
        return np.sum(np.sin(x @ w.T))

    assert ".copy()" not in backward(f, np.outer(X[:2], X), np.outer(X, X))


def test_a_determinant_reuses_an_inverse_that_was_taken_anyway():
    def likelihood(a):
        return np.log(np.linalg.det(a)) + X @ np.linalg.inv(a) @ X

    def branching(a):
        return np.linalg.det(a) + (np.sum(np.linalg.inv(a)) if a[0, 0] < 0 else 0.0)

    assert "cofactors" not in backward(likelihood, np.eye(3) + np.outer(X, X**2))
    assert "cofactors" in backward(branching, np.outer(X, X**2))


def test_an_integer_equals_itself_but_a_float_may_not():
    text = "def f(x, n):\n    if n != n:\n        raise ValueError\n    return x\n"
    assert primal(text, 0.5, 2) == ["return x"]
    assert primal(text, 0.5, 2.0)[0] == "if n != n:"
