import copy

import numpy as np
import pytest

import ast2grad as ag
from ast2grad import nn
from ast2grad.nn import functional as F
from ast2grad.support import trees
from tests.harness import check
from tests.nn.cases import assert_same, is_compiled, loss

rng = np.random.default_rng(0)


def flat_weights(named):
    ordered = sorted(named, key=lambda name: name.startswith("bias"))
    return np.concatenate([named[name].ravel() for name in ordered]).reshape(-1, 1, 1)


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize(("bias", "count"), [(True, 135), (False, 117)])
def test_gru_agrees_between_modes_and_with_flat_weights(bias, count, training):
    gru = nn.GRU(10, 3, bias=bias, dtype=float).train(training)
    x, h0, lengths = rng.normal(size=(5, 3, 10)), rng.normal(size=(1, 3, 3)), (5, 3, 2)
    d_gru, d_x, d_h0 = want = ag.grad(loss, (0, 1, 2))(gru, x, h0, lengths)
    assert_same(ag.grad(loss, (0, 1, 2), mode="eager")(gru, x, h0, lengths), want)

    def by_function(x, h0, weights):
        return loss(lambda: F.gru(x, h0, weights, lengths, bias=bias, training=training))

    weights = flat_weights(gru.parameters())
    assert weights.shape == (count, 1, 1)
    assert is_compiled(ag.grad(by_function, "all"), x, h0, weights)
    for mode in ("source", "eager"):
        assert_same(ag.grad(by_function, "all", mode=mode)(x, h0, weights), (d_x, d_h0, flat_weights(d_gru)))


def test_vjp_of_flat_gru(mode):
    x, h0, weights = rng.normal(size=(4, 2, 10)), rng.normal(size=(1, 2, 2)), rng.normal(size=(84, 1, 1)) / 3
    d_output, d_h_n, lengths = rng.normal(size=(4, 2, 2)), rng.normal(size=(1, 2, 2)), np.array([4, 3])

    def weighted(x, h0, weights):
        output, h_n = F.gru(x, h0, weights, lengths)
        return np.sum(output * d_output) + np.sum(h_n * d_h_n)

    _, pullback = ag.vjp(F.gru, x, h0, weights, lengths, argnums=(0, 1, 2), mode=mode)
    assert_same(pullback((d_output, d_h_n)), check(weighted, x, h0, weights, order=1))


@pytest.mark.parametrize(("kind", "function"), [(nn.GRU, F.gru), (nn.LSTM, F.lstm)])
def test_deep_and_bidirectional_with_dropout(kind, function):
    layer = kind(2, 2, 2, dropout=0.3, bidirectional=True, dtype=float, rng=0)
    x, h0, lengths = rng.normal(size=(3, 3, 2)), rng.normal(size=(4, 3, 2)), np.array([2, 3, 1])
    state = h0 if kind is nn.GRU else (h0, -h0)
    assert is_compiled(ag.grad(loss), layer, x, state, lengths)
    check(loss, layer, x, state, lengths, order=1)
    assert loss(layer, x) != loss(layer, x)
    weights = flat_weights(layer.parameters())
    assert_same(function(x, None, weights, lengths, num_layers=2, bidirectional=True), layer.eval()(x, None, lengths))


@pytest.mark.parametrize("kind", [nn.GRU, nn.LSTM])
def test_each_sequence_is_treated_as_if_it_were_alone(kind):
    layer, x, lengths = kind(2, 3, 2, bidirectional=True, dtype=float), rng.normal(size=(4, 3, 2)), [2, 4, 0]
    x[2:, 0] = x[:, 2] = np.nan
    output, state = layer(x, lengths=lengths)
    assert_same(trees.map_leaves(lambda a: a[:, :1], (output[:2], state)), layer(x[:2, :1]))
    assert not output[2:, 0].any()
    assert not any(a[:, 2].any() for a in trees.leaves((output, state)))


def test_padding_may_hold_nan():
    layer, x = nn.GRU(2, 3, dtype=float), rng.normal(size=(3, 2, 2))
    want = ag.grad(loss, (0, 1))(layer, x, None, [1, 3])
    x[1:, 0] = np.nan
    assert_same(ag.grad(loss, (0, 1))(copy.deepcopy(layer), x, None, [1, 3]), want)


@pytest.mark.parametrize(
    ("call", "pattern"),
    [
        (lambda x: nn.GRU(2, 3)(x, np.ones((1, 1, 3))), r"GRU expects h0 of shape \(1, 3, 3\), not \(1, 1, 3\)"),
        (lambda x: nn.GRU(2, 3)(x, None, [1, 2]), r"lengths of shape \(3,\), not \(2,\)"),
        (lambda x: nn.GRU(2, 3)(x, None, [1, 2, 5]), "from 0 to 4"),
        (lambda x: nn.GRU(2, 3)(x, None, [1, 2, 2.5]), "integer lengths"),
        (lambda x: nn.GRU(2, 3)(x[:0]), "T > 0"),
        (lambda x: nn.LSTM(2, 3)(x, np.ones((2, 3, 3))), "pair"),
        (lambda x: F.gru(x, np.ones((1, 3, 3)), np.ones(60)), "expects 63 weights, not 60"),
    ],
)
def test_bad_input(call, pattern):
    with pytest.raises(nn.ShapeError, match=pattern):
        call(np.ones((4, 3, 2)))


def test_chosen_indices_and_lengths_get_zeros(mode):
    embedding, gru = nn.Embedding(3, 2), nn.GRU(2, 3)

    def f(symbols, lengths, labels, h0):
        return F.cross_entropy(gru(embedding(symbols), h0, lengths)[1][0], labels)

    args = np.array([[0, 1], [2, 2]]), np.array([2, 1]), np.array([0, 2]), np.ones((1, 2, 3))
    assert_same(ag.vjp(f, *args, mode=mode)[1](1.0), (*[0 * a for a in args[:3]], ag.grad(f, 3)(*args)), 1e-6)
