import numpy as np
import pytest

import ast2grad as ag
from ast2grad import optim
from tests.nn.cases import assert_same
from tests.nn.penalised import InputGradient

torch = pytest.importorskip("torch")
rng = np.random.default_rng(0)


@pytest.mark.parametrize("decay", [{}, {"weight_decay": 0.1}], ids=str)
@pytest.mark.parametrize(
    ("ours", "theirs", "options"),
    [
        (optim.SGD, "SGD", {}),
        (optim.Momentum, "SGD", {"momentum": 0.9}),
        (optim.Momentum, "SGD", {"momentum": 0.8, "nesterov": True}),
        (optim.Adam, "Adam", {}),
        (optim.Adam, "Adam", {"betas": (0.5, 0.7), "eps": 0.1}),
        (optim.AdamW, "AdamW", {}),
    ],
)
def test_five_steps(ours, theirs, options, decay):
    draw = lambda: {"w": rng.normal(size=(3, 2)), "z": rng.normal(size=2) + 1j * rng.normal(size=2)}
    params = draw()
    tensors = {name: torch.tensor(p) for name, p in params.items()}
    optimizer = ours(params, 0.05, **options, **decay)
    reference = getattr(torch.optim, theirs)(tensors.values(), 0.05, **options, **decay)
    for _ in range(5):
        optimizer.step(grads := draw())
        for name, tensor in tensors.items():
            tensor.grad = torch.tensor(grads[name])
        reference.step()
        assert_same(params, {name: tensor.numpy() for name, tensor in tensors.items()}, 1e-12)


@pytest.mark.parametrize("mode", ["source", "eager"])
def test_training_on_the_gradient_in_the_input(mode):
    # Batch norm makes the input gradient sum to zero over the batch, so its plain mean would test nothing.
    net, x, weights = InputGradient(np.sin), rng.normal(size=(8, 100)), rng.normal(size=(8, 100))
    net.body[1].bias += 0.5  # At zero, rounding would decide the sign of its decay.
    layers = torch.nn.Linear(100, 50), torch.nn.BatchNorm1d(50), torch.nn.Linear(50, 10), torch.nn.BatchNorm1d(10)
    body = torch.nn.Sequential(*layers).double()
    body.load_state_dict({name: torch.tensor(array) for name, array in net.body.state_dict().items()})
    optimizer = optim.Adam(net.parameters(), lr=0.1, weight_decay=optim.L1Decay(0.01))
    reference = torch.optim.Adam(body.parameters(), lr=0.1)
    for _ in range(3):
        value, grads = ag.value_and_grad(lambda x: np.mean(net(x) * weights), None, params=net.parameters(), mode=mode)(
            x
        )
        optimizer.step(grads)

        given = torch.tensor(x, requires_grad=True)
        (slope,) = torch.autograd.grad(body(given).sin().sum(), given, create_graph=True)
        want = (slope * torch.tensor(weights)).mean()
        reference.zero_grad()
        want.backward()
        assert_same((value, grads), (want.item(), {f"body.{k}": p.grad.numpy() for k, p in body.named_parameters()}))
        for p in body.parameters():
            p.grad += 0.01 * p.detach().sign()
        reference.step()
    assert_same(net.body.state_dict(), {name: x.numpy() for name, x in body.state_dict().items()}, 1e-8)
