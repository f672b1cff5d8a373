import copy

import numpy as np
import pytest

import ast2grad as ag
from ast2grad import nn, optim
from tests.harness import check
from tests.nn.cases import assert_same
from tests.nn.penalised import InputGradient

rng = np.random.default_rng(0)
KINDS = [optim.SGD, optim.Momentum, optim.Adam, optim.AdamW]


@pytest.mark.parametrize(
    ("make", "want"),
    [
        (lambda p: optim.SGD(p, 0.1), [1.6, -1.4]),
        (lambda p: optim.SGD(p, 0.1, weight_decay=0.5), [1.415, -1.2925]),
        (lambda p: optim.SGD(p, 0.1, weight_decay=optim.L2Decay(0.5)), [1.415, -1.2925]),
        (lambda p: optim.SGD(p, 0.1, weight_decay=optim.L1Decay(0.5)), [1.5, -1.3]),
        (lambda p: optim.Momentum(p, 0.1, 0.5), [1.5, -1.5]),
        (lambda p: optim.Adam(p, 0.1), [1.8, -1.2]),
        (lambda p: optim.AdamW(p, 0.1, weight_decay=optim.L1Decay(0.5)), [1.7, -1.1]),
    ],
)
def test_two_steps_worked_by_hand(make, want):
    w, grads = np.array([2.0, -1.0]), {"w": np.array([2.0, 2.0])}
    optimizer = make({"w": w})
    optimizer.step(grads)
    optimizer.step(grads)
    assert_same((w, grads["w"]), (np.array(want), np.array([2, 2])), 1e-8)


@pytest.mark.parametrize("kind", KINDS)
def test_training_resumes_from_a_file(kind, tmp_path):
    params = {"w": np.ones((2, 3), np.float32), "b": np.array(1.0)}
    draw = lambda: {name: rng.normal(size=p.shape) for name, p in params.items()}
    first = kind(params, 0.1)
    first.step(draw())
    first.save(tmp_path / "optimizer.safetensors")
    from_file, from_dict = kind(copy.deepcopy(params), 0.5), kind(copy.deepcopy(params), 0.5)
    from_file.load(tmp_path / "optimizer.safetensors")
    from_dict.load_state_dict(first.state_dict())
    grads = draw()
    for optimizer in (first, from_file, from_dict):
        optimizer.step(grads)
    assert_same([from_file.params, from_dict.params], [params, params], 0)


def test_a_state_may_lack_the_learning_rate_but_not_hold_a_bad_one():
    optimizer = optim.SGD({"a": np.ones(2)}, 0.1)
    optimizer.load_state_dict({"step": 3})
    with pytest.raises(nn.SettingError, match="lr"):
        optimizer.load_state_dict({"step": 4, "lr": -1.0})
    assert (optimizer.steps, optimizer.lr) == (3, 0.1)


@pytest.mark.parametrize(
    ("grads", "pattern"),
    [
        ({"a": np.ones(2)}, "'b' is missing"),
        ({"a": np.ones(2), "b": np.ones(2), "c": np.ones(2)}, "'c' is not expected"),
        ({"a": np.ones(2), "b": np.ones(1)}, r"'b' has shape \(1,\), not \(2,\)"),
        ({"a": np.ones(2), "b": None}, "'b' is None"),
        ((np.ones(2), {}), "not a tuple"),
    ],
)
def test_a_bad_dict_changes_nothing(grads, pattern):
    optimizer = optim.AdamW({"a": np.ones(2), "b": np.ones(2)}, 0.1)
    before = copy.deepcopy(optimizer.params), optimizer.state_dict()
    with pytest.raises(nn.StateError, match=pattern):
        optimizer.step(grads)
    with pytest.raises(nn.StateError, match=r"'a\.exp_avg' is missing"):
        optimizer.load_state_dict({"step": 7})
    assert_same((optimizer.params, optimizer.state_dict()), before, 0)


@pytest.mark.parametrize(
    ("make", "pattern"),
    [
        (lambda w: optim.SGD([w], 0.1), "not a list"),
        (lambda w: optim.SGD({}, 0.1), "empty"),
        (lambda w: optim.SGD({"w": 1.0}, 0.1), "floating array"),
        (lambda w: optim.SGD({"a": w, "b": w}, 0.1), "twice"),
        (lambda w: optim.SGD({"w": w}, -0.1), "lr"),
        (lambda w: optim.SGD({"w": w}, 0.1, weight_decay="l1"), "weight decay"),
        (lambda w: optim.Adam({"w": w}, 0.1, (0.9, 1.0)), "betas"),
    ],
)
def test_a_bad_setting_is_named(make, pattern):
    with pytest.raises(nn.SettingError, match=pattern):
        make(np.ones(2))


@pytest.mark.parametrize("options", [{}, {"mode": "eager"}, {"backend": "native"}], ids=str)
def test_a_convolution_is_stepped_inside_a_compiled_function(options):
    conv, x = nn.Conv2d(1, 1, 2, bias=False), np.arange(9, dtype=np.float32).reshape(1, 1, 3, 3)
    start, optimizer = conv.weight.copy(), optim.Momentum(conv.parameters(), 0.1, 0.9)

    @ag.differentiable(**options)
    def step(x):
        value, grads = ag.value_and_grad(lambda: conv(x).sum(), None, params=conv.parameters(), **options)()
        optimizer.step(grads)
        return value

    assert step(x) > step(x)
    assert_same(conv.weight, start - 0.29 * np.array([[8, 12], [20, 24]]), 1e-5)


@pytest.mark.parametrize("kind", KINDS)
def test_training_itself_can_be_differentiated(kind):
    def after_training(x, lr):
        net = nn.Linear(2, 1, dtype=float, rng=0)
        optimizer, error = kind(net.parameters(), lr), lambda net: np.sum(np.sin(net(x)))
        for _ in range(2):
            optimizer.step(ag.grad(error)(net))
        return error(net)

    check(after_training, rng.normal(size=(3, 2)), 0.1, order=1)


@pytest.mark.parametrize("mode", ["source", "eager"])
def test_the_input_gradient_of_summed_batch_norm_is_zero_so_only_decay_acts(mode):
    net, x = InputGradient(np.positive), rng.normal(size=(8, 100))
    start = net.body[0].weight.copy()
    optimizer = optim.Adam(net.parameters(), lr=0.1, weight_decay=optim.L1Decay(0.01))

    @ag.differentiable
    def step(x):
        grads = ag.grad(lambda net, x: np.mean(net(x)), mode=mode)(net, x)
        optimizer.step(grads)
        return grads

    assert max(np.abs(d).max() for d in step(x).values()) < 1e-12
    assert_same(net.body[0].weight, start - 0.1 * np.sign(start), 1e-6)
    assert net.body[1].num_batches_tracked == 1
