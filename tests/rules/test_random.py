"""Random draws with differentiated parameters give the same numbers, and leave the generator in the same state."""

import numpy as np
import pytest

import ast2grad as ag
from ast2grad.compiler.cache import program_for
from ast2grad.ir import types
from tests.harness import check, checkpoints_from_the_start, define, is_compiled

X = np.array([0.5, 1.0, 2.5])


def shuffled(rng, x):
    items, array = list(x), x * x
    rng.shuffle(items)
    rng.shuffle(array)
    return np.array(items) * array


DRAWS = [
    lambda rng, x: rng.normal(x, x[0]),
    lambda rng, x: rng.normal(x[0], size=(2, 3)),
    lambda rng, x: rng.uniform(-x, x),
    lambda rng, x: rng.lognormal(x[0], x[1]),
    lambda rng, x: rng.gamma(0.7, x),
    lambda rng, x: rng.laplace(scale=x) + rng.exponential(x),
    lambda rng, x: rng.multivariate_normal(x, np.diag(x) + 0.1 * np.outer(x, x), (2, 2)),
    lambda rng, x: rng.choice(x, 5, p=x / x.sum()),
    lambda rng, x: x[rng.choice(3, 5, p=x / x.sum())] * rng.poisson(x[0]),
    lambda rng, x: rng.permutation(x) * X,
    shuffled,
]


def seeded_module(seed):
    np.random.seed(seed)
    return np.random


@pytest.mark.parametrize("seeded", [np.random.default_rng, np.random.RandomState, seeded_module])
@pytest.mark.parametrize("draw", DRAWS)
@pytest.mark.slow
def test_draws_the_same_numbers_once(seeded, draw):
    def loss(x):
        rng = seeded(3)
        return np.sum(np.sin(draw(rng, x))) * rng.normal()

    ag.clear_cache()  # All the cases share one function, which would soon have had its share of signatures.
    check(loss, X)


def test_shuffling_a_constant_after_it_was_used():
    def loss(x):
        weights = np.arange(3.0)
        total = np.sum(np.sin(weights * x))
        np.random.default_rng(0).shuffle(weights)
        return total + weights @ x

    check(loss, X)


def test_shape_of_gamma_is_refused():
    with pytest.raises(ag.NoRuleError, match="standard_gamma"):
        ag.grad(lambda k: np.random.default_rng(0).gamma(k))(2.0)


@pytest.mark.parametrize("draw", [lambda rng, x: rng.normal(0.0, -x), lambda rng, x: rng.normal(x, size=(3, 1))])
def test_bad_parameters_raise_as_in_numpy(draw):
    with pytest.raises(ValueError):
        ag.grad(lambda x: np.sum(draw(np.random.default_rng(0), x)))(X)


ARGUMENTS = {
    "": "random standard_cauchy standard_exponential standard_normal",
    "2.5": "chisquare exponential pareto poisson power rayleigh standard_gamma standard_t weibull zipf",
    "0.4": "geometric logseries",
    "2.5, 3.0": "beta f gamma gumbel laplace logistic lognormal noncentral_chisquare normal uniform vonmises wald",
    "7, 0.4": "binomial negative_binomial",
    "2, 9": "integers",
    "2, 3, 4": "hypergeometric noncentral_f triangular",
    "[0.2, 0.3, 0.5]": "choice dirichlet",
    "5, [0.2, 0.3, 0.5]": "multinomial",
    "[2, 3, 4], 5": "multivariate_hypergeometric",
    "[0.0, 1.0], [[1.0, 0.0], [0.0, 2.0]]": "multivariate_normal",
}
CALLS = [
    f"{name}({arguments}{', ' if arguments else ''}size={size})"
    for arguments, names in ARGUMENTS.items()
    for name in names.split()
    for size in ("None", "(4, len(x))")
]
CALLS += [
    "normal(scale=X)",
    "poisson(X[:, None])",
    "integers([5, 6], dtype=np.uint8)",
    "random(3, np.float32)",
    "multinomial([4, 5], [0.5, 0.5])",
    "choice(9)",
    "choice(3, p=X / 4)",
    "choice(range(9), 7, replace=False)",
    "choice(np.outer(X, X), axis=1)",
    "permutation(7)",
    "permuted(np.arange(4))",
]


LEGACY_CALLS = [
    *[call for call in CALLS[:-11] if hasattr(np.random.RandomState, call.partition("(")[0])],
    *["rand()", "randn(2, len(x))", "randint(5)", "randint(2, 9, 3, np.int8)", "random_sample(2)", "choice(9, 2)"],
]


@pytest.mark.parametrize(
    ("seeded", "call"),
    [(np.random.default_rng, call) for call in CALLS] + [(np.random.RandomState, call) for call in LEGACY_CALLS],
)
def test_a_draw_compiles_with_its_own_type(seeded, call):
    function = define(f"def f(x, rng):\n    drawn = rng.{call}\n    return np.sum(x) * np.sum(drawn), drawn\n", X=X)
    generators = seeded(1), seeded(1)
    want = function(X, generators[0])[1]
    program = program_for(function, (X, generators[1]), {})[0]
    assert program.refusal is None
    assert types.of(want).kinds <= program.results[1].type.kinds
    assert program.results[1].type.ndim == np.ndim(want)
    np.testing.assert_array_equal(ag.grad(function, has_aux=True)(X, generators[1])[1], want)
    assert generators[0].random() == generators[1].random()


def test_a_draw_into_an_array_is_a_write():
    def loss(x):
        noise = x * x
        np.random.default_rng(0).random(None, float, noise)
        return noise @ x

    assert not is_compiled(loss, X)


def test_a_loop_that_makes_an_unseeded_generator_is_not_replayed():
    def loss(x):
        total = 0.0
        for _ in range(9):
            total += x * np.random.default_rng().normal()
        return total

    with checkpoints_from_the_start():
        value, gradient = ag.value_and_grad(loss, checkpoint=True)(1.0)
    assert gradient == pytest.approx(value)


@pytest.mark.parametrize(
    ("before", "inside"),
    [
        ("np.random.seed(4)", "np.random.randn() + np.random.normal(0.0, x[1] ** 2) + np.random.sample()"),
        ("pass", "np.random.seed(k) or np.random.rand()"),
        ("rng = np.random.RandomState([1, 2])", "rng.uniform(-1.0, x[0]) + rng.randn()"),
        ("bits = np.random.PCG64(5)", "np.random.Generator(bits).normal()"),
    ],
)
def test_each_kind_of_generator_compiles_and_is_replayed(before, inside):
    loss = define(
        f"def loss(x):\n    {before}\n    for k in range(7):\n"
        f"        x = np.sin(x + ({inside}))\n    return np.sum(x)\n"
    )
    gradient = ag.grad(loss)
    assert is_compiled(lambda x: np.sum(gradient(x) ** 2), X)
    want = check(loss, X)[0]
    with checkpoints_from_the_start():
        np.testing.assert_allclose(ag.grad(loss, checkpoint=True)(X), want)


def test_the_global_generator_moves_on_once_with_each_call():
    gradient = ag.grad(lambda x: x @ np.random.randn(len(x)))
    np.random.seed(2)
    want = np.random.randn(3, 3)
    np.random.seed(2)
    np.testing.assert_array_equal([gradient(X), gradient(X), np.random.randn(3)], want)
