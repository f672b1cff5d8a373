"""Programs on which vector mode or `vmap` is easily wrong."""

import copy
import math
import random
import warnings

import numpy as np
import pytest
from scipy import sparse

import ast2grad as ag
from tests.batches.comparing import assert_close, by_tape, maps_as_the_loop
from tests.harness import define

BATCH = np.random.default_rng(0).uniform(0.1, 1, (3, 4))
X = BATCH[0]


def program(body, parameters="x", **namespace):
    return define("\n    ".join([f"def f({parameters}):", *body.split("|")]), math=math, **namespace)


BODIES = [
    # What is new memory for one item may be a view for the batch.
    "s = x[0] * 2|v = np.reshape(s, 1)|v[0] = 5.0|return s * v",
    "s = x[0]|v = np.expand_dims(s, 0)|v += 1.0|return x * v",
    "s = x[0] * 2|v = np.ravel(s)|v[0] *= s|return s * v",
    "s = x[0] * 2|v = s[None]|v[0] *= s|return s * v",
    "s = x[0] * 2|v = np.atleast_1d(s)|v *= s|return s * v",
    "y = x * 2|s = y[0]|y[0] = 1.0|return s * y",
    "y = x * 2|s = float(y[0, ...])|y[0] = 1.0|return s * y",
    "y = x * 2|y[0], y[1] = y[1], y[0]|return y * x",
    "y = x * 2|v = y.flatten()|v[0] = 1.0|return y * v",
    "y = np.ones((4, 4)) @ x|v = y.reshape(2, 2)|v[0, 1] = x[0]|return y * x",
    "y = np.zeros((2, 2))|v = y.ravel()|v[:] = x|return y.T @ y",
    "y = np.zeros((2, 3, 2))|y[[0, 1], :, [1, 0]] = x[:3]|y[..., 0] *= x[3]|return y",
    # Numbers and dtypes
    "return max(x[0], x[1]) * min(x[2], 0.5) * math.sqrt(x[3])",
    "return x.astype(np.float32) * float(x[0])",
    "return np.where(x > 0.5, float(x[0]), x.astype(np.float32))",
    "return ((float(x[0]) > 0.3) + (float(x[1]) > 0.3)) * x",
    "return x[(x * 3).astype(int)] * x[np.argmax(x)]",
    "return np.array([x[0], 1, np.float32(2)]) * np.linalg.norm(x[0])",
    "return np.tile(x[0], 2), np.repeat(x[1], 2), np.roll(x[2], 1), np.cumsum(x[3]), np.flip(x[0]), np.mean(x[1])",
    # Nothing at all
    "return x[:0] * 2, np.sum(x[:0]), x[:0].reshape(0, 2).ravel(), x[:0] @ x[:0], np.ones((2, 0)) @ x[:0]",
    # Lists
    "t = [x[0]] * len(x)|for i in range(1, len(x)):|    t[i] = t[i - 1] * x[i]|return np.array(t)",
    "t = [np.ones(4)]|for i in range(len(x)):|    t.append(t[-1] * x[i])|return np.stack(t) * t.pop()",
    "return x * ag.stop_gradient(x[::-1])",
]


@pytest.mark.parametrize("body", BODIES)
def test_batches_of_items_and_of_directions(body):
    function = program(body)
    maps_as_the_loop(function, BATCH)
    want, tolerance = by_tape(function, (X,)), 1e-6 if "float32" in body else 1e-12
    for options in ({}, {"sparse": True}):
        with warnings.catch_warnings(action="ignore", category=ag.PerformanceWarning):
            got = ag.jacobian(function, stack=True, **options)(X)
        rows = [got.toarray()] if options else got if type(got) is tuple else [got]
        assert_close(np.concatenate([each.reshape(-1, 4) for each in rows]), want, tolerance)
    assert_close(ag.linearize(function, X)[1].T @ np.eye(len(want)), want.T, tolerance)


def test_zero_directions_beat_infinite_slopes():
    function, x = program("return np.sqrt(x) + np.roll(x, 1)"), np.array([0.0, 1.0, 4.0, 0.0])
    want = np.diag([np.inf, 0.5, 0.25, np.inf]) + np.roll(np.eye(4), 1, 0)
    assert_close(ag.jacobian(function)(x), want)
    assert_close(ag.jacobian(function, sparse=True)(x).toarray(), want)
    assert_close(ag.linearize(function, x)[1].T @ np.eye(4), want.T)


@pytest.mark.parametrize("dtype", [float, np.float32, complex])
def test_a_written_argument(dtype):
    function, args = program("x[0] = x[1] * x[2]|y[:] = x * y|return abs(y) * x", "x, y"), (X, np.ones(4, dtype))
    assert_close(ag.jacobian(function)(*copy.deepcopy(args)), by_tape(function, args), 1e-6)


@pytest.mark.parametrize("options", [{}, {"sparse": True}])
def test_integers_are_variables(options):
    function, args = program("y[:2] = k * k|return y * 1.5", "k, y"), (np.array([2, 3]), np.ones(3, int))
    got = ag.jacobian(function, **options)(*args)
    assert_close(got.toarray() if options else got, [[6, 0], [0, 9], [0, 0]])


def test_a_backward_pass_leaves_nothing_in_the_shadow_of_a_written_constant():
    function = program("u = np.sin(x)|for i in range(len(x)):|    c += u[i] * x|    u = c|return c * x", "x, c")
    want = by_tape(function, (X, np.ones(4)))
    pullback = ag.vjp(function, X, np.ones(4), argnums=0)[1]
    assert_close([pullback(row)[0] for row in np.eye(4)], want)
    assert_close(ag.linearize(function, X, np.ones(4))[1].T @ np.eye(4), want.T)
    assert_close(want @ X, ag.jvp(function, (X, np.ones(4)), (X, None))[1])


def test_a_gradient_in_a_module_for_each_item():
    def loss(layer, x):
        return np.sum(np.tanh(layer(x)) ** 2)

    layer = ag.nn.Linear(4, 2, dtype=np.float64, rng=np.random.default_rng(0))
    each = ag.vmap(ag.grad(loss), (None, 0))
    for _ in range(2):
        got, want = each(layer, BATCH), [ag.grad(loss)(layer, x) for x in BATCH]
        for name, parameter in layer.parameters().items():
            assert_close(got[name], [own[name] for own in want])
            parameter += 0.5


# Effects

TRANSFORMS = {
    "dense": ag.jacobian,
    "sparse": lambda f: lambda *args: ag.jacobian(f, sparse=True)(*args).toarray(),
    "linearize": lambda f: lambda *args: ag.linearize(f, *args)[1] @ np.eye(4),
}
EFFECTS = [
    "print(x)|return x * x",
    "x *= 2|return x * x",
    "return x * rng.normal(size=4)",
    "return x[rng.permutation(4)]",
    "y = x * x|rng.shuffle(y)|return y",
    "return x * np.random.rand(4)",
    "return x[np.random.randint(4, size=4)]",
    "np.random.seed(3)|return x * np.random.rand(4)",
    "return x * random.random()",
    "return x * random.gauss(0.0, 1.0) * random.uniform(1.0, 2.0)",
    "return x * np.random.default_rng(4).normal(size=4)",
    "LOG.append(float(x[0]))|return x * len(LOG)",
    "def g(y, k):|    print(k)|    return y if k == 0 else g(y * x, k - 1)|return g(x, len(x))",
    "def g(y, k):|    return y if k == 0 else g(y * rng.normal(), k - 1)|return g(x, len(x))",
    "def g(y, k):|    return y if k == 0 else g(y * np.random.rand(), k - 1)|return g(x, len(x))",
    "def g(y, k):|    return y if k == 0 else g(y * rng.normal(), k - 1)|return g(x, len(x)) + g(x, len(x))",
    "print(x)|return x * math.sqrt(-x[0])",
    "x[0] = 3.0|return x[len(x)]",
]


@pytest.mark.filterwarnings("ignore::ast2grad.PerformanceWarning")
@pytest.mark.parametrize("name", TRANSFORMS)
@pytest.mark.parametrize("body", EFFECTS)
def test_the_effects_are_those_of_one_call(body, name, capsys):
    def outcome(transform):
        np.random.seed(0)
        random.seed(0)
        log[:], x, rng = [1.0], X.copy(), np.random.default_rng(0)
        try:
            result = transform(function)(x, rng)
        except (ValueError, IndexError) as error:
            result = type(error)
        return result, [x.tolist(), rng.random(), np.random.rand(), random.random(), log[:], capsys.readouterr().out]

    def taped(f):
        return lambda *args: np.array(list(map(ag.vjp(f, *args, argnums=0)[1], np.eye(4))))[:, 0]

    function = program(body, "x, rng", LOG=(log := []), random=random)
    got, effects = outcome(TRANSFORMS[name])
    assert effects == outcome(lambda f: f)[1]
    want = outcome(taped)[0]
    assert got is want if isinstance(want, type) else np.allclose(got, want)


@pytest.mark.filterwarnings("ignore::ast2grad.PerformanceWarning")
@pytest.mark.parametrize("name", TRANSFORMS)
@pytest.mark.parametrize("by_filter", [False, True])
def test_a_floating_point_error_may_be_caught(name, by_filter):
    body = "try:|    return np.log(x - 0.5)|except (FloatingPointError, RuntimeWarning):|    return x[::-1] * 2"
    strictness = warnings.catch_warnings(action="error", category=RuntimeWarning)
    df = TRANSFORMS[name](program(body))
    with strictness if by_filter else np.errstate(all="raise"):
        assert_close(df(X + 1), np.diag(1 / (X + 0.5)))
        assert_close(df(X), 2 * np.eye(4)[::-1])


def test_an_operator_keeps_what_it_needs():
    x, matrix, weights = X.copy(), sparse.csr_array(np.triu(np.ones((4, 4)))), [1.0, 2.0]
    function = program("y = matrix @ (x * x)|for w in weights:|    y = y * w|return y", "x, matrix, weights")
    want = by_tape(function, copy.deepcopy((x, matrix, weights)))
    _, operator = ag.linearize(function, x, matrix, weights)
    x[:], matrix.data[:], matrix.indices[:], weights[0] = 0, 0, 0, 0.0
    assert_close(operator @ np.eye(4), want)
    assert_close(operator.T @ np.eye(4), want.T)
    assert (operator @ np.zeros((4, 0))).shape == (4, 0)
