"""What a user might store. The stored pickles name this module, so its functions and classes must stay as they are."""

import functools

import numpy as np

import ast2grad as ag
from ast2grad import nn, optim

X = np.array([0.7, 1.3, 0.4])
IMAGES = np.sin(np.arange(72.0)).reshape(2, 1, 6, 6)
TOKENS = np.array([[0, 2], [1, 3], [4, 0]])


class Everything(nn.Module):
    def __init__(self, seed):
        super().__init__()
        options = {"dtype": np.float64, "rng": seed}
        self.images = nn.Sequential(
            nn.Conv2d(1, 2, 3, **options),
            nn.BatchNorm2d(2, dtype=np.float64),
            nn.ReLU(),
            nn.MaxPool2d(2),
            nn.Flatten(),
            nn.Linear(8, 4, **options),
            nn.BatchNorm1d(4, dtype=np.float64),
            nn.Dropout(0.25, rng=seed),
        )
        self.words, self.out = nn.Embedding(5, 4, **options), nn.Linear(4, 5, **options)
        self.out.weight = self.words.weight
        self.recurrent = [nn.GRU(4, 4, **options), nn.LSTM(4, 4, **options)]
        self.last = nn.Sequential(nn.LayerNorm(4, dtype=np.float64), nn.Tanh())
        self.gain, self.offset = nn.Parameter(np.full(1, 1.0 + seed)), nn.Buffer(np.full(1, 0.5 + seed))

    def forward(self, images, tokens):
        hidden = self.words(tokens)
        for layer in self.recurrent:
            hidden = layer(hidden)[0]
        return self.gain * self.out(self.last(hidden[-1] + self.images(images))) + self.offset

    def loss(self, x):
        return np.sum(self(x[0] * IMAGES, TOKENS) ** 2)


OPTIMISERS = {
    "sgd": functools.partial(optim.SGD, lr=0.1, weight_decay=optim.L1Decay(0.01)),
    "momentum": functools.partial(optim.Momentum, lr=0.1, nesterov=True, weight_decay=optim.L2Decay(0.01)),
    "adam": functools.partial(optim.Adam, lr=0.1),
    "adamw": functools.partial(optim.AdamW, lr=0.1),
}


def stepped(optimiser, params):
    optimiser.step({name: np.cos(array) for name, array in params.items()})
    return {name: array.copy() for name, array in params.items()}


def energy(x, steps=3):
    y = x.copy()
    for _ in range(steps):
        y[1:] += np.sin(y[:-1])
    return np.sum(y * y)


@ag.differentiable
def decorated(x):
    return energy(x)


def transformed_functions():
    """Each with its arguments."""
    model = Everything(0).eval()
    return {
        "grad": (ag.grad(energy), X),
        "value_and_grad": (ag.value_and_grad(energy, (0,), checkpoint=True), X),
        "native": (ag.grad(energy, backend="numba"), X),
        "eager": (ag.grad(energy, mode="eager"), X),
        "partial": (ag.grad(functools.partial(energy, steps=2)), X),
        "jacobian": (ag.jacobian(ag.grad(energy)), X),
        "hessian": (ag.hessian(energy), X),
        "hvp": (ag.hvp(energy), X, X),
        "differentiable": (ag.differentiable(energy), X),
        "decorated": (decorated, X),
        "its gradient": (decorated.grad, X),
        "params": (ag.grad(model.loss, None, params=model.parameters()), X),
        "unflatten": (ag.flatten({"a": X[:2], "b": (1.0, "text")})[1], X),
    }
