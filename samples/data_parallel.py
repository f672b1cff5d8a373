"""Train a convolutional network with each rank holding a part of every batch, beside a twin that one process trains.

Run it with `mpiexec -n 4 python samples/data_parallel.py`, or with plain `python` for one rank. Needs mpi4py.
"""

import numpy as np

import ast2grad as ag
from ast2grad import nn, optim, parallel
from ast2grad.nn import functional as F

BATCH = 50
STEPS = 40


def make_network() -> nn.Sequential:
    rng = np.random.default_rng(0)  # The same seed on every rank, so that all start from the same parameters.
    return nn.Sequential(
        nn.Conv2d(1, 8, 3, padding="same", rng=rng),
        nn.BatchNorm2d(8),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Dropout(0.1, rng=rng),
        nn.Linear(8 * 4 * 4, 4, rng=rng),
    )


def example(number: int) -> tuple[np.ndarray, int]:
    """A noisy image of stripes, and which of four ways they run. It stands for reading one record of a data set."""
    rng = np.random.default_rng(number)
    label = int(rng.integers(4))
    row, column = np.indices((8, 8))
    stripes = np.sin(1.5 * (row, column, row + column, row - column)[label] + rng.uniform(0, 2 * np.pi))
    return (stripes + rng.normal(size=(1, 8, 8))).astype(np.float32), label


def load(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    images, labels = np.empty((len(numbers), 1, 8, 8), np.float32), np.empty(len(numbers), int)
    for k, number in enumerate(numbers):
        images[k], labels[k] = example(number)
    return images, labels


def loss(net: nn.Module, images: np.ndarray, labels: np.ndarray) -> float:
    return F.cross_entropy(net(images), labels)


def train(mesh: parallel.Mesh | None) -> np.ndarray:
    net, losses = make_network(), []
    optimizer = optim.Momentum(net.parameters(), lr=0.02, momentum=0.9)
    loss_and_gradient = ag.value_and_grad(loss, mesh=mesh)
    for numbers in np.arange(STEPS * BATCH).reshape(STEPS, BATCH):
        if mesh is None:
            batch = load(numbers)
        else:
            images, labels = load(np.array_split(numbers, mesh.size)[mesh.rank])
            batch = parallel.Sharded(images, (mesh.size, 1, 1, 1), mesh), parallel.Sharded(labels, (mesh.size,), mesh)
        value, gradient = loss_and_gradient(net, *batch)  # Those of the whole batch, on every rank.
        optimizer.step(gradient)
        losses.append(value)
    return np.array(losses)


def main() -> None:
    mesh = parallel.Mesh()
    together = train(mesh)
    if mesh.rank == 0:
        alone = train(None)
        print(f"step  on {mesh.size} ranks  on one process")
        for step in [*range(0, STEPS, 5), STEPS - 1]:
            print(f"{step:4}  {together[step]:10.6f}  {alone[step]:14.6f}")
        np.testing.assert_allclose(together, alone, rtol=1e-3, atol=1e-5)
        assert together[-1] < together[0] / 4


if __name__ == "__main__":
    main()
