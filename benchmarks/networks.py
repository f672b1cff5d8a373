"""Time a training step (loss, gradient and Adam) of an MLP and of the two samples' networks against eager PyTorch.

Run from the repository's root: `python -m benchmarks.networks`. Needs torch, threadpoolctl, scikit-learn and tqdm.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from threadpoolctl import threadpool_limits

import ast2grad as ag
from ast2grad import nn, optim
from samples import digits_cnn, gru_lengths

BOUND = 1.3
STEPS_PER_ROUND = 10


class Task(NamedTuple):
    net: nn.Module
    loss: Callable[..., Any]
    twin: torch.nn.Module
    batch: tuple[np.ndarray, ...]  # The inputs, then the labels.


def mlp(rng: np.random.Generator) -> Task:
    def make(library: Any) -> Any:
        hidden = library.Linear(784, 256), library.ReLU(), library.Linear(256, 128), library.ReLU()
        return library.Sequential(*hidden, library.Linear(128, 10))

    batch = rng.random((64, 784), np.float32), rng.integers(0, 10, 64)
    return Task(make(nn), digits_cnn.loss, make(torch.nn), batch)


def cnn(rng: np.random.Generator) -> Task:
    twin = torch.nn.Sequential(
        torch.nn.Conv2d(1, 16, 3, padding="same"),
        torch.nn.BatchNorm2d(16),
        torch.nn.ReLU(),
        torch.nn.Conv2d(16, 32, 3, padding="same"),
        torch.nn.ReLU(),
        torch.nn.MaxPool2d(2),
        torch.nn.Flatten(),
        torch.nn.Dropout(0.25),
        torch.nn.Linear(32 * 4 * 4, 10),
    )
    batch = rng.random((digits_cnn.BATCH, 1, 8, 8), np.float32), rng.integers(0, 10, digits_cnn.BATCH)
    return Task(digits_cnn.make_network(rng), digits_cnn.loss, twin, batch)


class TorchMatcher(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embedding = torch.nn.Embedding(gru_lengths.SYMBOLS, 8)
        self.gru = torch.nn.GRU(8, 32)
        self.head = torch.nn.Linear(32, 2)

    def forward(self, symbols: torch.Tensor, lengths: torch.Tensor) -> torch.Tensor:
        packed = torch.nn.utils.rnn.pack_padded_sequence(self.embedding(symbols), lengths, enforce_sorted=False)
        return self.head(self.gru(packed)[1][0])


def gru(rng: np.random.Generator) -> Task:
    return Task(gru_lengths.Matcher(rng), gru_lengths.loss, TorchMatcher(), gru_lengths.draw(rng, gru_lengths.BATCH))


def training_steps(task: Task) -> tuple[Callable[[], None], Callable[[], None]]:
    """Ours and PyTorch's, once it is clear that they compute the same loss."""
    net, loss, twin, batch = task
    *inputs, labels = map(torch.tensor, batch)
    twin.load_state_dict({name: torch.tensor(array) for name, array in net.state_dict().items()})
    want = torch.nn.functional.cross_entropy(twin.eval()(*inputs), labels).item()
    np.testing.assert_allclose(loss(net.eval(), *batch), want, rtol=1e-4)
    # So small a rate keeps both from learning the one batch, and their gradients from becoming subnormal.
    optimizer, reference = optim.Adam(net.train().parameters(), 1e-6), torch.optim.Adam(twin.train().parameters(), 1e-6)
    loss_and_gradient = ag.value_and_grad(loss)

    def ours() -> None:
        optimizer.step(loss_and_gradient(net, *batch)[1])

    def theirs() -> None:
        reference.zero_grad()
        torch.nn.functional.cross_entropy(twin(*inputs), labels).backward()
        reference.step()

    return ours, theirs


def seconds_per_step(step: Callable[[], None]) -> float:
    start = time.perf_counter()
    for _ in range(STEPS_PER_ROUND):
        step()
    return (time.perf_counter() - start) / STEPS_PER_ROUND


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1, help="for PyTorch and for NumPy's BLAS alike")
    parser.add_argument("--rounds", type=int, default=30, help="the two sides take turns, and each one's best counts")
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    ratios = []
    print(f"{'network':8}{'first step':>12}{'ast2grad':>12}{'PyTorch':>12}{'ratio':>8}")
    with threadpool_limits(options.threads):
        for make in (mlp, cnn, gru):
            steps = training_steps(make(np.random.default_rng(0)))
            start = time.perf_counter()
            steps[0]()
            first = time.perf_counter() - start
            ours, theirs = map(min, zip(*[list(map(seconds_per_step, steps)) for _ in range(options.rounds)]))
            ratios.append(ours / theirs)
            print(f"{make.__name__:8}{first:10.2f} s{ours * 1e3:9.2f} ms{theirs * 1e3:9.2f} ms{ratios[-1]:8.2f}")
    mean = statistics.geometric_mean(ratios)
    print(f"geometric mean: {mean:.2f}")
    if mean > BOUND:
        raise SystemExit(f"slower than the bound of {BOUND}")


if __name__ == "__main__":
    main()
