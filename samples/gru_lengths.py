"""Train a GRU on sequences of uneven length: is the last symbol the same as the first?

The padding is more symbols, so the network can answer only if it stops at each sequence's own end. Needs tqdm.
"""

import numpy as np
from tqdm import trange

import ast2grad as ag
from ast2grad import nn, optim
from ast2grad.nn import functional as F

SYMBOLS = 4
LONGEST = 16
BATCH = 64
STEPS = 600


class Matcher(nn.Module):
    def __init__(self, rng: np.random.Generator) -> None:
        self.embedding = nn.Embedding(SYMBOLS, 8, rng=rng)
        self.gru = nn.GRU(8, 32, rng=rng)
        self.head = nn.Linear(32, 2, rng=rng)

    def forward(self, symbols: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        _, h_n = self.gru(self.embedding(symbols), lengths=lengths)
        return self.head(h_n[0])


def draw(rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Time-major symbols, the lengths, and labels of which half are 1."""
    symbols, lengths = rng.integers(0, SYMBOLS, (LONGEST, count)), rng.integers(2, LONGEST + 1, count)
    labels = rng.integers(0, 2, count)
    shifts = np.where(labels, 0, rng.integers(1, SYMBOLS, count))
    symbols[lengths - 1, np.arange(count)] = (symbols[0] + shifts) % SYMBOLS
    return symbols, lengths, labels


def loss(net: Matcher, symbols: np.ndarray, lengths: np.ndarray, labels: np.ndarray) -> float:
    return F.cross_entropy(net(symbols, lengths), labels)


def main() -> None:
    rng = np.random.default_rng(0)
    net = Matcher(rng)
    optimizer = optim.Adam(net.parameters(), lr=1e-2)
    loss_and_gradient = ag.value_and_grad(loss)
    for _ in (progress := trange(STEPS, unit="step")):
        value, gradient = loss_and_gradient(net, *draw(rng, BATCH))
        optimizer.step(gradient)
        progress.set_postfix(loss=f"{value:.4f}", refresh=False)

    symbols, lengths, labels = draw(rng, 2000)
    accuracy = np.mean(net.eval()(symbols, lengths).argmax(1) == labels)
    print(f"accuracy on new sequences: {accuracy:.1%} (guessing gives 50%)")
    assert accuracy >= 0.97


if __name__ == "__main__":
    main()
