import dataclasses
import pickle
from typing import NamedTuple

import numpy as np
import pytest

import ast2grad as ag
from ast2grad import nn


@dataclasses.dataclass(frozen=True)
class Spring:
    rest: float
    stiffness: np.ndarray
    label: str = "steel"
    coils: int = 3


class Pair(NamedTuple):
    a: np.float32
    b: list


def tree():
    return {"spring": Spring(0.5, np.eye(2, dtype=np.float32)), "pair": Pair(np.float32(2), [1 + 2j, np.array(4.0)])}


def loss(p):
    spring, (a, (z, w)) = p["spring"], p["pair"]
    return spring.coils * spring.rest * np.sum(spring.stiffness**2) + a * abs(z) * z.imag * w


def test_round_trip_keeps_types_and_shares_nothing():
    vector, unflatten = ag.flatten(tree())
    assert vector.dtype == float and vector.tolist() == [0.5, 1, 0, 0, 1, 2, 1, 2, 4]
    rebuilt = pickle.loads(pickle.dumps(unflatten))(vector)
    assert repr(rebuilt) == repr(tree())
    assert not np.shares_memory(rebuilt["pair"].b[1], vector)


@pytest.mark.parametrize("mode", ["source", "eager"])
def test_the_flat_gradient_is_the_gradient_in_the_vector(mode):
    vector, unflatten = ag.flatten(tree())
    got = ag.grad(lambda v: loss(unflatten(v)), mode=mode)(vector)
    np.testing.assert_allclose(got, ag.flatten(ag.grad(loss)(tree()))[0], rtol=1e-6)
    assert got.any()


def test_flatten_inside_a_function():
    d = ag.grad(lambda p: np.sum(ag.flatten(p)[0] ** 2))({"a": 2.0, "b": np.ones(2)})
    assert (d["a"], d["b"].tolist()) == (4.0, [2.0, 2.0])


def test_a_module_is_its_parameters():
    net = nn.Sequential(nn.Linear(2, 3, dtype=float), nn.BatchNorm1d(3, dtype=float), nn.Tanh())
    x = np.random.default_rng(0).normal(size=(4, 2))
    vector, unflatten = ag.flatten(net)
    assert vector.size == 15
    want = ag.flatten(ag.grad(lambda n: np.sum(n(x) ** 3))(net))[0]
    np.testing.assert_allclose(ag.grad(lambda v: np.sum(unflatten(v)(x) ** 3))(vector), want, atol=1e-12)


def test_a_vector_of_the_wrong_length():
    with pytest.raises(ag.Ast2GradError, match=r"\(9,\), not \(2,\)"):
        ag.flatten(tree())[1](np.ones(2))
