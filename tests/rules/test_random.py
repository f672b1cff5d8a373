"""Random draws with differentiated parameters give the same numbers, and leave the generator in the same state."""

import numpy as np
import pytest

import ast2grad as ag
from tests.harness import check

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
def test_draws_the_same_numbers_once(seeded, draw):
    def loss(x):
        rng = seeded(3)
        return np.sum(np.sin(draw(rng, x))) * rng.normal()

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
