"""Values, gradients and state against PyTorch, on the same weights."""

import numpy as np
import pytest

import ast2grad as ag
from ast2grad import nn
from ast2grad.nn import functional as F
from ast2grad.support import trees
from tests.nn.cases import CASES, assert_same, loss, outputs

torch = pytest.importorskip("torch")
safetensors_torch = pytest.importorskip("safetensors.torch")
rng = np.random.default_rng(0)


def tensors(nest):
    return trees.map_leaves(lambda x: torch.tensor(x, requires_grad=x.dtype.kind == "f"), nest)


def arrays(nest):
    return trees.map_leaves(lambda x: x.detach().numpy(), nest)


def torch_loss(result):
    total = sum((y + torch.arange(y.numel()).reshape(y.shape)).sin().sum() for y in outputs(result))
    total.backward()
    return total.item()


def twin_of(layer, *args, **options):
    twin = getattr(torch.nn, type(layer).__name__)(*args, **options).double().train(layer.training)
    twin.load_state_dict(tensors(layer.state_dict()))
    return twin


def gradients_of(twin):
    return {name: p.grad.numpy() for name, p in twin.named_parameters()}


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("case", CASES, ids=str)
def test_layer(case):
    layer, x = case.build()
    twin, given = twin_of(layer, *case.args, **case.options), tensors(x)
    assert_same(layer(x), arrays(twin(given)))
    value, (d_layer, d_x) = ag.value_and_grad(loss, (0, 1))(layer, x)
    assert_same((value, d_layer), (torch_loss(twin(given)), gradients_of(twin)))
    assert_same(d_x, given.grad.numpy() if given.requires_grad else 0 * x)
    assert_same(layer.state_dict(), arrays(dict(twin.state_dict())))


@pytest.mark.parametrize(
    "options", [{"bias": False}, {"num_layers": 2, "bidirectional": True, "dropout": 0.5}], ids=str
)
@pytest.mark.parametrize("kind", [nn.GRU, nn.LSTM])
def test_sequences_of_uneven_length(kind, options):
    layer, x, lengths = kind(4, 3, dtype=float, **options).eval(), rng.normal(size=(5, 3, 4)), np.array([3, 5, 2])
    h0, c0 = rng.normal(size=(2, layer.num_layers * (1 + layer.bidirectional), 3, 3))
    state = h0 if kind is nn.GRU else (h0, c0)
    twin, given = twin_of(layer, 4, 3, **options), tensors((x, state))
    packed, final = twin(torch.nn.utils.rnn.pack_padded_sequence(given[0], lengths, enforce_sorted=False), given[1])
    result = torch.nn.utils.rnn.pad_packed_sequence(packed)[0], final
    assert_same(layer(x, state, lengths), arrays(result))
    want = torch_loss(result), (gradients_of(twin), *trees.map_leaves(lambda t: t.grad.numpy(), given))
    assert_same(ag.value_and_grad(loss, (0, 1, 2))(layer, x, state, lengths), want)


@pytest.mark.parametrize(
    ("name", "x", "rest", "options"),
    [
        ("relu", np.array([-1.0, 0.0, 2.0]), (), {}),
        ("sigmoid", np.array([-30.0, 0.0, 2.0]), (), {}),
        ("softmax", rng.normal(size=(3, 4)), (0,), {}),
        ("log_softmax", rng.normal(size=(3, 4)), (-1,), {}),
        ("max_pool2d", rng.integers(0, 2, (2, 2, 5, 5)).astype(float), (3, 1), {}),
        ("mse_loss", rng.normal(size=(3, 4)), (rng.normal(size=(3, 4)),), {}),
        ("cross_entropy", rng.normal(size=4), (np.array(2),), {}),
        *[
            ("cross_entropy", rng.normal(size=shape), (target,), {"reduction": reduction})
            for reduction in ("mean", "sum", "none")
            for shape, target in [
                ((3, 4), np.array([1, -100, 3])),
                ((2, 3, 4), rng.integers(0, 3, (2, 4))),
                ((2, 3, 4), rng.uniform(size=(2, 3, 4))),
            ]
        ],
    ],
)
def test_function(name, x, rest, options):
    given, others = tensors(x), [tensors(item) if isinstance(item, np.ndarray) else item for item in rest]
    want = torch_loss(getattr(torch.nn.functional, name)(given, *others, **options))
    function = getattr(F, name)
    got = ag.value_and_grad(lambda x: loss(lambda: function(x, *rest, **options)))(x)
    assert_same(got, (want, given.grad.numpy()))


def test_files_move_both_ways(tmp_path):
    def make(library):
        layers = library.Conv2d(1, 2, 3), library.BatchNorm2d(2), library.Flatten(), library.Linear(8, 8)
        net = library.Sequential(*layers, library.Linear(8, 8))
        net[4].weight = net[3].weight
        return net

    ours, theirs, path = make(nn), make(torch.nn), str(tmp_path / "net.safetensors")
    x = rng.normal(size=(3, 1, 4, 4)).astype(np.float32)
    theirs(torch.tensor(x))
    safetensors_torch.save_model(theirs, path)
    ours.load(path)
    assert_same(ours.eval()(x), arrays(theirs.eval()(torch.tensor(x))), 1e-5)
    ours.save(path)
    safetensors_torch.load_model(fresh := make(torch.nn), path)
    assert_same(arrays(dict(fresh.state_dict())), arrays(dict(theirs.state_dict())), 0)
    ours.load_state_dict(theirs.state_dict())

    safetensors_torch.save_model(theirs.bfloat16(), path)
    ours.load(path)
    assert_same(arrays(dict(fresh.state_dict()))["0.weight"], ours[0].weight, 1e-2)
    assert_same(ours[3].weight, arrays(theirs[3].weight.float()), 0)

    safetensors_torch.save_file({"0.weight": torch.zeros(1, dtype=torch.float8_e4m3fn)}, path)
    with pytest.raises(nn.StateError, match="a dtype that NumPy lacks"):
        ours.load(path)
