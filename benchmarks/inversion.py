"""What checkpoints save and cost in a native wave-equation inversion: `python -m benchmarks.inversion`."""

import functools

import numpy as np

import ast2grad as ag
from benchmarks.contenders import check
from benchmarks.measuring import Targets, settle
from benchmarks.scaling import section

DEPTH = 22  # Of the sources and receivers, in cells: just below the absorbing layer.


def record(courant, damping, wavelet, source):
    """The pressure along a line of receivers, at each step after a shot."""
    c2 = courant[1:-1, 1:-1] ** 2
    old, u = np.zeros_like(courant), np.zeros_like(courant)
    traces = np.zeros((len(wavelet), courant.shape[1]))
    for t in range(len(wavelet)):
        new = 2.0 * u - old
        new[1:-1, 1:-1] += c2 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4.0 * u[1:-1, 1:-1])
        new[DEPTH, source] += wavelet[t]
        old, u = damping * u, damping * new
        traces[t] = u[DEPTH]
    return traces


def shot_misfit(courant, damping, wavelet, source, observed):
    return 0.5 * np.sum((record(courant, damping, wavelet, source) - observed) ** 2)


def misfit(courant, damping, wavelet, sources, observed):
    total = 0.0
    for shot in range(len(sources)):
        total += shot_misfit(courant, damping, wavelet, sources[shot], observed[shot])
    return total


def survey(shape=(120, 200), steps=800):
    """A layered guess, and three shots recorded over a model that has a fast block in it."""
    guess = np.linspace(0.25, 0.45, shape[0])[:, None] * np.ones(shape[1])
    truth = guess.copy()
    truth[50:70, 70:130] += 0.05
    inside = [np.minimum(np.arange(n), np.arange(n)[::-1]) for n in shape]
    damping = np.outer(*(np.exp(-((0.015 * np.maximum(20 - cells, 0)) ** 2)) for cells in inside))
    phase = (0.05 * (np.arange(steps) - 80)) ** 2
    wavelet, sources = (1.0 - 2.0 * phase) * np.exp(-phase), np.array([40, 100, 160])
    return guess, damping, wavelet, sources, np.array([record(truth, damping, wavelet, x) for x in sources])


def main():
    settle()
    targets, calls, (*model, sources, observed) = Targets(), {}, survey()
    for label, f, args in (
        ("one shot", shot_misfit, (*model, sources[0], observed[0])),
        ("three shots", misfit, (*model, sources, observed)),  # The long loop is inside a short one.
    ):
        gradients = [ag.value_and_grad(f, (0,), backend="native", checkpoint=chosen) for chosen in (False, True)]
        without, checkpointed = calls[label] = [functools.partial(each, *args) for each in gradients]
        check(label, checkpointed(), without())
    section("checkpoint=True", calls, targets, 1.7, 0.25)
    targets.exit()


if __name__ == "__main__":
    main()
