"""What a module lists, and its gradient as an argument or through `params=`."""

import copy
import dataclasses
import pickle
import subprocess
import sys

import numpy as np
import pytest

import ast2grad as ag
from ast2grad import nn
from ast2grad.nn import functional as F
from tests.harness import check
from tests.nn.cases import assert_same, is_compiled, loss

rng = np.random.default_rng(0)
X = rng.normal(size=(3, 2))


class Net(nn.Module):
    def __init__(self):
        self.scale = nn.Parameter(np.array([1.5, 0.5]))
        self.shift = nn.Parameter(np.array([0.1, 0.2]), trainable=False)
        self.plain, self.rate = np.array([2.0, 3.0]), 0.7
        self.blocks = [nn.Linear(2, 2, dtype=float, rng=0), {"norm": nn.BatchNorm1d(2, affine=False, dtype=float)}]
        self.out = nn.Linear(2, 2, bias=False, dtype=float)
        self.out.weight = self.blocks[0].weight
        self.again, self.alias = self.blocks[0], self.scale

    def forward(self, x):
        x = self.blocks[1]["norm"](np.tanh(self.blocks[0](x * self.scale + self.shift)))
        return self.again(self.out(x) * self.plain * self.rate) * self.alias


def uncompiled_loss(net, x):
    try:
        return loss(net, x)
    finally:
        net.calls = getattr(net, "calls", 0) + 1


def test_parameters_leave_out_frozen_arrays_buffers_and_repeats():
    net = Net()
    assert list(net.parameters()) == ["scale", "blocks.0.weight", "blocks.0.bias"]
    assert net.parameters()["scale"] is net.scale
    assert type(net.scale) is np.ndarray
    statistics = {f"blocks.1.norm.{name}" for name in ("running_mean", "running_var", "num_batches_tracked")}
    assert net.state_dict().keys() - net.parameters().keys() == {"shift", *statistics}


def test_every_way_to_a_gradient_agrees(mode):
    net = Net()
    assert is_compiled(ag.grad(loss), net, X)
    assert is_compiled(ag.grad(loss, None, params=net.parameters()), net, X)
    want, d_x = check(loss, net, X, order=1)
    assert list(want) == list(net.parameters())
    for f in (loss, uncompiled_loss):
        assert_same(ag.grad(f, mode=mode)(net, X), want)
        assert_same(ag.grad(f, None, params=net.parameters(), mode=mode)(net, X), want)
        assert_same(ag.grad(f, 1, params={"s": net.scale}, mode=mode)(net, X), (d_x, {"s": want["scale"]}))
    assert net.calls == 3
    assert net.again is net.blocks[0]
    assert_same(ag.grad(lambda both: loss(*both), mode=mode)([net, X]), [want, d_x])
    assert_same(ag.jacobian(loss, mode=mode)(net, X), want)


def test_second_order_in_a_module():
    check(loss, Net(), X)
    ag.check_grad(loss, Net(), X)


def test_options_of_transforms_work_on_modules():
    net = nn.Sequential(Net(), nn.Dropout(rng=0))
    want = ag.grad(loss)(copy.deepcopy(net), X)
    for options in ({"backend": "native"}, {"checkpoint": True}):
        assert_same(ag.grad(loss, **options)(copy.deepcopy(net), X), want)
        twin = copy.deepcopy(net)
        assert_same(ag.grad(loss, None, params=twin.parameters(), **options)(twin, X), want)
        assert twin[0].blocks[1]["norm"].num_batches_tracked == 1
    twin = copy.deepcopy(net)
    assert_same(ag.vjp(loss, twin, X, argnums=None, params=twin.parameters())[1](1.0), want)
    along = ag.jvp(lambda net: ag.grad(loss)(net, X), (copy.deepcopy(net),), (want,))[1]
    assert_same(ag.hvp(loss)(net, want, X), along)


def test_tying_and_freezing_are_read_at_each_call():
    net, gradient = nn.Sequential(*[nn.Linear(2, 2, bias=False, dtype=float) for _ in range(2)]), ag.grad(loss)
    net[1].weight = net[0].weight.copy()
    apart = gradient(net, X)
    net[0].freeze()
    assert_same(gradient(net, X), {"1.weight": apart["1.weight"]})
    net.freeze(False)[1].weight = net[0].weight
    assert_same(gradient(net, X), {"0.weight": apart["0.weight"] + apart["1.weight"]})
    net[1].freeze()
    assert gradient(net, X) == {}


def test_a_module_is_a_variable_only_where_it_is_chosen(mode):
    net = nn.Linear(2, 2, dtype=float)
    both = lambda a, b: np.sum(a(X) * b(X))
    half = ag.grad(both, mode=mode)(net, net)
    assert_same(half, ag.grad(both)(net, copy.deepcopy(net)))
    assert_same(ag.grad(both, 0, params=net.parameters(), mode=mode)(net, net), (half, half))


def test_params_follow_views_and_give_zeros_if_unused(mode):
    w, unused = np.array([[1.0, 2.0], [3.0, 4.0]]), np.ones(3, np.float32)
    row = w[0]
    for f in (lambda: np.sum(row * row), lambda: np.sum(w[0] * w[0])):
        d = ag.grad(f, None, params={"w": w, "unused": unused}, mode=mode)()
        assert_same(d, {"w": np.array([[2.0, 4], [0, 0]]), "unused": np.zeros(3)})
        assert d["unused"].dtype == np.float32


def test_a_stored_view_of_a_parameter_is_refused(mode):
    net = Net()
    net.plain = net.out.weight[0]
    with pytest.raises(ag.UnsupportedError, match=r"view of its parameter 'blocks\.0\.weight'"):
        ag.grad(loss, mode=mode)(net, X)


def test_closures_and_references_back_reach_the_same_variables(mode):
    inner = nn.Linear(2, 2, dtype=float)
    net = nn.Sequential(lambda x: inner(x), inner.forward, inner)
    inner.owner = net
    assert_same(ag.grad(loss, mode=mode)(net, X), ag.grad(loss, None, params=net.parameters())(net, X))
    assert "(owner): Sequential(...)" in repr(net)


def test_a_penalty_on_parameters_counts_a_tied_one_once(mode):
    net = Net()
    penalty = lambda net: sum(np.sum(p * p) for p in net.parameters().values()) / 2
    assert_same(ag.grad(penalty, mode=mode)(net), net.parameters())


def test_gradients_inside_a_function_are_keyed_as_parameters():
    @ag.differentiable
    def inside(net):
        y = loss(net, X)
        return ag.gradients(y, net)

    assert_same(inside(Net()), ag.grad(loss)(Net(), X))


def test_parameters_in_containers_and_dataclasses():
    @dataclasses.dataclass
    class Bank(nn.Module):
        rows: list

    bank = Bank([nn.Parameter(np.ones(2)), {"b": nn.Parameter(2.0)}])
    d = ag.grad(lambda bank: np.sum(bank.rows[0] * bank.rows[1]["b"]))(bank)
    assert_same(d, {"rows.0": np.full(2, 2.0), "rows.1.b": 2.0})
    bank.rows.append(nn.Parameter(np.ones(2)))
    with pytest.raises(nn.SettingError, match=r"rows\.2"):
        bank.parameters()


def test_a_modules_own_bprop(mode):
    class Round(nn.Module):
        def forward(self, x, gain=2.0):
            return np.round(x) * gain

        def bprop(self, x, gain, out, dout):
            return dout * gain, None

    net = nn.Sequential(nn.Linear(2, 1, dtype=float), Round())
    d = ag.grad(lambda net: net(X).sum(), mode=mode)(net)
    assert_same(d, {"0.weight": 2 * X.sum(0, keepdims=True), "0.bias": np.array([6.0])})


def test_a_rule_gives_a_modules_gradient_by_parameter_name():
    def evaluate(net):
        return loss(net, X)

    @ag.rule(evaluate)
    def _(net, out, dout):
        return ({name: dout * p for name, p in net.parameters().items()},)

    net = Net().eval()
    assert_same(ag.grad(lambda net: evaluate(net))(net), net.parameters())
    with pytest.raises(ag.RuleError, match="cannot return"):
        ag.grad(lambda: evaluate(net), None, params={"frozen": net.shift})()


def test_only_the_bias_after_stop_gradient_has_a_gradient(mode):
    class Stopped(nn.Module):
        def __init__(self):
            self.weight, self.dense = nn.Parameter(rng.normal(size=(2, 4))), nn.Linear(4, 4)
            self.bias = nn.Parameter(np.zeros(4, np.float32))

        def forward(self, x):
            return ag.stop_gradient(self.dense(self.dense((x @ self.weight).astype(np.float32)))) + self.bias

    net, labels = Stopped(), np.array([0, 3, 3])
    d = ag.grad(lambda net: F.cross_entropy(net(X), labels), mode=mode)(net)
    assert_same(d.pop("bias"), (F.softmax(net(X)) - np.eye(4)[labels]).mean(0), 1e-6)
    assert_same(d, {name: 0 * p for name, p in net.parameters().items() if name != "bias"}, 0)


def test_train_and_eval_reach_nested_modules():
    net = Net()
    assert net.eval() is net
    assert [module.training for module in net.modules()] == [False] * 4
    assert net.train().blocks[1]["norm"].training


def test_copies_keep_their_ties():
    for twin in (copy.deepcopy(Net()), pickle.loads(pickle.dumps(Net()))):
        assert_same(twin.state_dict(), Net().state_dict())


def test_repr():
    net = nn.Sequential(nn.Conv2d(1, 2, 3, padding="same"), nn.Sequential(nn.ReLU(), nn.GRU(2, 3, bias=False)))
    assert repr(net).splitlines() == [
        "Sequential(",
        "  (0): Conv2d(1, 2, kernel_size=(3, 3), padding='same')",
        "  (1): Sequential(",
        "    (0): ReLU()",
        "    (1): GRU(2, 3, bias=False)",
        "  )",
        ")",
    ]


def test_the_subpackages_are_imported_on_first_use():
    program = """
import sys, ast2grad as ag
assert "ast2grad.nn" not in sys.modules
ag.optim.SGD(ag.nn.Linear(1, 1).parameters(), 0.1)
assert "safetensors" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)
