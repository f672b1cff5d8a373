"""Train a small convolutional network on the 8x8 digits that come with scikit-learn.

Needs scikit-learn and tqdm.
"""

import numpy as np
from sklearn.datasets import load_digits
from tqdm import trange

import ast2grad as ag
from ast2grad import nn, optim
from ast2grad.nn import functional as F

BATCH = 64
EPOCHS = 15


def make_network(rng: np.random.Generator) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(1, 16, 3, padding="same", rng=rng),
        nn.BatchNorm2d(16),
        nn.ReLU(),
        nn.Conv2d(16, 32, 3, padding="same", rng=rng),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Dropout(0.25, rng=rng),
        nn.Linear(32 * 4 * 4, 10, rng=rng),
    )


def loss(net: nn.Module, images: np.ndarray, labels: np.ndarray) -> float:
    return F.cross_entropy(net(images), labels)


def main() -> None:
    rng = np.random.default_rng(0)
    digits = load_digits()
    images, labels = (digits.images[:, None] / 16).astype(np.float32), digits.target
    held_out, training = np.split(rng.permutation(len(labels)), [len(labels) // 5])

    net = make_network(rng)
    optimizer = optim.Adam(net.parameters(), lr=3e-3)
    loss_and_gradient = ag.value_and_grad(loss)
    for _ in (progress := trange(EPOCHS, unit="epoch")):
        for batch in np.array_split(rng.permutation(training), len(training) // BATCH):
            value, gradient = loss_and_gradient(net, images[batch], labels[batch])
            optimizer.step(gradient)
        progress.set_postfix(loss=f"{value:.4f}")

    accuracy = np.mean(net.eval()(images[held_out]).argmax(1) == labels[held_out])
    print(f"held-out accuracy: {accuracy:.1%} of {len(held_out)} digits")
    assert accuracy >= 0.97


if __name__ == "__main__":
    main()
