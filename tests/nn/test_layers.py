"""Each layer against finite differences, in both tiers, and what each says about bad input."""

import copy

import numpy as np
import pytest

import ast2grad as ag
from ast2grad import nn
from ast2grad.nn import functional as F
from tests.harness import check, floats
from tests.nn.cases import CASES, assert_same, is_compiled, loss

rng = np.random.default_rng(0)


# The padding row of an embedding changes the value but has no gradient, which differences cannot show.
@pytest.mark.parametrize("case", [case for case in CASES if "padding_idx" not in case.options], ids=str)
@pytest.mark.slow
def test_layer_agrees_with_finite_differences(case):
    layer, x = case.build()
    check(loss, layer, x, argnums=(0, 1) if floats(x) else (0,))


@pytest.mark.parametrize("case", CASES, ids=str)
def test_layer_compiles_in_single_precision_and_agrees_with_eager_mode(case):
    layer, x = case.build(np.float32)
    twin, argnums = copy.deepcopy(layer), (0, 1) if floats(x) else (0,)
    assert is_compiled(ag.grad(loss, argnums), layer, x)
    got = ag.value_and_grad(loss, argnums)(layer, x)
    assert {leaf.dtype for leaf in floats(got)} == {np.dtype(np.float32)}
    assert_same(got, ag.value_and_grad(loss, argnums, mode="eager")(twin, x), 1e-4)
    assert_same(layer.state_dict(), twin.state_dict(), 1e-6)


def test_padding_row_starts_at_zero_and_gets_no_gradient():
    layer = nn.Embedding(3, 2, padding_idx=1)
    assert not layer.weight[1].any()
    d = ag.grad(lambda layer: layer([0, 1, 0]).sum())(layer)
    np.testing.assert_array_equal(d["weight"], [[2, 2], [0, 0], [0, 0]])


@pytest.mark.parametrize("activation", [F.relu, F.sigmoid, F.softmax, F.log_softmax, F.tanh])
def test_activation(activation):
    check(loss, activation, rng.normal(size=(3, 4)), argnums=(1,))


def test_activations_at_zero_and_far_from_it(mode):
    x = np.array([-800.0, 0.0, 800.0])
    slope = lambda f: ag.grad(f, sum_outputs=True, mode=mode)(x)
    np.testing.assert_array_equal(slope(F.relu), [0, 0, 1])
    np.testing.assert_array_equal(slope(F.sigmoid), [0, 0.25, 0])
    np.testing.assert_array_equal(F.log_softmax(x), [-1600, -800, 0])
    assert F.sigmoid(-50.0) == pytest.approx(np.exp(-50.0), rel=1e-12, abs=0)
    assert np.isnan(F.relu(np.array([np.nan]))).all()


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_losses(reduction):
    def total(logits, soft):
        hard = F.cross_entropy(logits, np.array([2, -100, 0]), reduction)
        return np.sum(hard * F.cross_entropy(logits, soft, reduction)) + np.sum(F.mse_loss(logits, soft, reduction))

    args = rng.normal(size=(3, 4)), rng.uniform(size=(3, 4))
    assert is_compiled(ag.grad(total), *args)
    check(total, *args)


def test_a_class_that_is_masked_out_costs_nothing():
    value, d = ag.value_and_grad(F.cross_entropy)(np.array([[0.0, -np.inf, 0.0]]), [0])
    assert_same((value, d), (np.log(2), np.array([[-0.5, 0, 0.5]])))


def test_dropout_draws_once_and_its_gradient_has_the_same_mask(mode):
    layer, twin, x = nn.Dropout(0.25, rng=1), nn.Dropout(0.25, rng=1), np.ones(4000, np.float32)
    for _ in range(2):
        d, y = ag.grad(lambda x: ((y := layer(x)).sum(), y), has_aux=True, mode=mode)(x)
        assert_same((d, y), (twin(x),) * 2)
    assert y.dtype == np.float32
    assert set(y) == {0, np.float32(4 / 3)}
    assert y.mean() == pytest.approx(1, abs=0.05)
    assert not nn.Dropout(1)(x).any()
    assert nn.Dropout(0)(x).all()


@pytest.mark.parametrize(
    "transform",
    [
        lambda f, net, x, mode: ag.grad(f, mode=mode)(net, x),
        lambda f, net, x, mode: ag.grad(f, None, params=net.parameters(), mode=mode)(net, x),
        lambda f, net, x, mode: ag.hessian(f, 1, mode=mode)(net, x),
        lambda f, net, x, mode: ag.jvp(f, (net, x), (net.parameters(), x), mode=mode),
        lambda f, net, x, mode: [ag.vjp(f, net, x, mode=mode)[1](1.0)],
    ],
    ids=["module", "params", "hessian", "jvp", "vjp"],
)
def test_running_statistics_are_updated_once_per_call(transform, mode):
    net, x = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2)), rng.normal(size=(3, 2))
    twin = copy.deepcopy(net)
    twin(x)
    transform(loss, net, x, mode)
    assert_same(net.state_dict(), twin.state_dict(), 1e-6)
    assert net[1].num_batches_tracked == 1


def test_a_tie_in_pooling_goes_to_the_first(mode):
    d = ag.grad(nn.MaxPool2d(2), sum_outputs=True, mode=mode)(np.array([[[0.0, 1], [1, 1]]]))
    np.testing.assert_array_equal(d, [[[0, 1], [0, 0]]])


def test_nested_containers_compile():
    net = nn.Linear(2, 2)
    for _ in range(5):
        net = nn.Sequential(net, nn.Tanh())
    assert is_compiled(ag.grad(loss), net, np.ones(2))


def test_the_usual_ways_to_walk_layers_compile():
    class Residual(nn.Linear):
        def forward(self, x):
            return x + super().forward(x)

    class Walker(nn.Module):
        def __init__(self):
            self.depth, self.body = 2, nn.Sequential(Residual(2, 2, dtype=float, rng=0), nn.Tanh())

        def forward(self, x):
            for i, layer in enumerate(self.body):
                x = layer(x) + i
            for i in range(self.depth):
                x = self.body[i](x)
            return self.body[-1](x / len(self.body))

    assert is_compiled(ag.grad(loss), Walker(), np.ones(2))
    check(loss, Walker(), np.ones(2), order=1)


def test_a_seed_decides_the_weights():
    assert_same(nn.Conv2d(2, 3, 2, rng=5).parameters(), nn.Conv2d(2, 3, 2, rng=np.random.default_rng(5)).parameters())
    assert 0.09 < np.abs(nn.Linear(100, 50).weight).max() <= 0.1


@pytest.mark.parametrize(
    ("layer", "shape", "words"),
    [
        (nn.Linear(3, 4), (2, 5), ["Linear", "(..., 3)", "(4, 3)"]),
        (nn.Linear(3, 4), (), ["Linear", "(..., 3)"]),
        (nn.Conv2d(4, 2, 3, groups=2), (1, 2, 5, 5), ["Conv2d", "(N, 4, H, W)"]),
        (nn.Conv2d(1, 2, 3, dilation=2), (1, 1, 4, 5), ["Conv2d", "(5, 5)"]),
        (nn.MaxPool2d(2), (4, 4), ["MaxPool2d", "(N, C, H, W)"]),
        (nn.BatchNorm1d(3), (4, 1), ["BatchNorm1d", "(N, 3[, L])"]),
        (nn.BatchNorm1d(3), (1, 3), ["BatchNorm", "several values"]),
        (nn.BatchNorm2d(3), (4, 3), ["BatchNorm2d", "(N, 3, H, W)"]),
        (nn.LayerNorm((2, 3)), (2, 1), ["LayerNorm", "(2, 3)"]),
        (nn.Flatten(), (3,), ["Flatten"]),
        (nn.GRU(3, 2), (5, 2, 4), ["GRU", "(T, N, 3)"]),
        (nn.LSTM(3, 2), (5, 3), ["LSTM", "(T, N, 3)"]),
        (lambda x: F.mse_loss(x, np.ones(3)), (3, 1), ["mse_loss", "(3,)"]),
        (lambda x: F.cross_entropy(x, np.ones(2, int)), (3, 4), ["cross_entropy", "(3,)", "(2,)"]),
        (lambda x: F.cross_entropy(x, np.array([0, -1])), (2, 4), ["cross_entropy", "0 to 3", "-1"]),
        (lambda x: F.embedding(np.array([4]), x), (4, 2), ["Embedding", "0 to 3"]),
    ],
)
def test_a_wrong_shape_names_the_layer_and_both_shapes(layer, shape, words):
    for call in (loss, ag.grad(loss, 1)):
        with pytest.raises(nn.ShapeError) as caught:
            call(layer, np.ones(shape))
        assert all(word in str(caught.value) for word in [*words, str(shape)]), caught.value


@pytest.mark.parametrize(
    ("make", "word"),
    [
        (lambda: nn.Linear(0, 2), "in_features"),
        (lambda: nn.Linear(2, 2, dtype=int), "floating"),
        (lambda: nn.Conv2d(3, 4, 2, groups=2), "groups"),
        (lambda: nn.Conv2d(1, 1, 2, stride=2, padding="same"), "stride"),
        (lambda: nn.Conv2d(1, 1, 2, padding="full"), "full"),
        (lambda: nn.Conv2d(1, 1, (1, 2, 3)), "kernel_size"),
        (lambda: nn.Dropout(1.5), "between"),
        (lambda: nn.Embedding(3, 2, 3), "padding_idx"),
        (lambda: nn.Sequential([nn.ReLU()]), "list"),
        (lambda: F.mse_loss(np.ones(2), np.ones(2), "average"), "average"),
    ],
)
def test_a_bad_setting_is_named(make, word):
    with pytest.raises(nn.SettingError, match=word):
        make()
