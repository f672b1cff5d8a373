"""Recover a diffusivity field from one snapshot of the temperature, by gradient descent through an in-place solver."""

import importlib.util
import itertools
import sys
import time

import numpy as np

import ast2grad as ag

SIDE, STEPS, DT = 48, 60, 0.2


def simulate(start, kappa):
    u = start.copy()
    for _ in range(STEPS):
        lap = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4.0 * u[1:-1, 1:-1]
        u[1:-1, 1:-1] += DT * kappa[1:-1, 1:-1] * lap
    return u


@ag.differentiable
def misfit(kappa, start, observed):
    # Where the temperature is not curved it says nothing about kappa, so smoothness has to fill those lines in.
    roughness = np.sum(np.diff(kappa, 2, axis=0) ** 2) + np.sum(np.diff(kappa, 2, axis=1) ** 2)
    return np.sum((simulate(start, kappa) - observed) ** 2) + 0.02 * roughness


def best_time(function, *args):
    function(*args)  # The first call compiles.
    times = []
    for _ in range(7):
        began = time.perf_counter()
        function(*args)
        times.append(time.perf_counter() - began)
    return min(times)


def plot(file, truth, kappa):
    import matplotlib.pyplot as plt

    figure, panes = plt.subplots(1, 2, figsize=(6, 3), layout="constrained")
    for axes, field, title in zip(panes, [truth, kappa], ["true", "recovered"]):
        image = axes.imshow(field, vmin=truth.min(), vmax=truth.max(), origin="lower")
        axes.set(title=title, xticks=[], yticks=[])
    figure.colorbar(image, ax=panes, label="diffusivity", shrink=0.8)
    figure.savefig(file)


def main():
    y, x = np.mgrid[0 : 1 : SIDE * 1j, 0 : 1 : SIDE * 1j]
    truth = 0.3 + 0.4 * np.exp(-((x - 0.6) ** 2 + (y - 0.4) ** 2) / 0.05)
    start = np.sin(3 * np.pi * x) * np.sin(3 * np.pi * y) + np.sin(np.pi * x) * np.sin(2 * np.pi * y)
    data = start, simulate(start, truth)
    kappa = np.full((SIDE, SIDE), 0.3)

    print(f"Recovering a {SIDE} x {SIDE} diffusivity field from the temperature after {STEPS} steps of a heat solver.")
    print(
        "\n1. ast2grad generates the gradient as Python. This part undoes the solver's loop; ag.source shows it all.\n"
    )
    lines = ag.source(misfit.grad, kappa, *data).splitlines()
    first = next(k for k, line in enumerate(lines) if "in reversed(" in line)
    print(lines[first], *itertools.takewhile(lambda line: line.startswith(" " * 8), lines[first + 1 :]), sep="\n")

    print("\n2. It agrees with finite differences.\n")
    direction, step = np.random.default_rng(0).normal(size=kappa.shape), 1e-6
    estimate = (misfit(kappa + step * direction, *data) - misfit(kappa - step * direction, *data)) / (2 * step)
    exact = np.vdot(misfit.grad(kappa, *data), direction)
    print(f"    slope along a random direction: {exact:.8f}, by differences {estimate:.8f}")
    assert np.isclose(exact, estimate, rtol=1e-5)

    print("\n3. Gradient descent finds the field, starting from a uniform guess.\n")
    velocity, first_loss = np.zeros_like(kappa), misfit(kappa, *data)
    for iteration in range(301):
        loss, gradient = misfit.value_and_grad(kappa, *data)
        if iteration % 50 == 0:
            print(f"    iteration {iteration:3}: loss {loss:.2e}, mean error {np.abs(kappa - truth).mean():.4f}")
        velocity = 0.9 * velocity - 0.3 * gradient
        kappa = np.clip(kappa + velocity, 0.05, 1.2)
    assert loss < 1e-3 * first_loss and np.abs(kappa - truth).max() < 0.05

    print(f"\n4. All {kappa.size:,} derivatives cost a few calls of the function, or less as machine code.\n")
    print(f"    {'the function alone':36}{1e3 * best_time(misfit, kappa, *data):6.2f} ms")
    for backend in ["numpy", "native"] if importlib.util.find_spec("llvmlite") else ["numpy"]:
        seconds = best_time(ag.value_and_grad(misfit, backend=backend), kappa, *data)
        print(f"    {f'with its gradient, backend={backend!r}':36}{1e3 * seconds:6.2f} ms")
    if sys.argv[1:]:
        plot(sys.argv[1], truth, kappa)


if __name__ == "__main__":
    main()
