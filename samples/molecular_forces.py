"""Molecular dynamics of a periodic Lennard-Jones liquid. Only the energy is written down; its gradient is the force."""

import importlib.util
import sys

import numpy as np

import ast2grad as ag

SIDE, BOX, CUTOFF, DT, STEPS = 3, 3.6, 1.8, 0.004, 250


def energy(positions):
    total = 0.0
    for i in range(len(positions)):
        for j in range(i):
            squared = 0.0
            for axis in range(3):
                gap = positions[i, axis] - positions[j, axis]
                gap -= BOX * round(gap / BOX)  # The nearest periodic image.
                squared += gap * gap
            if squared < CUTOFF**2:
                taper = (1 - (squared / CUTOFF**2) ** 4) ** 2
                total += 4 * (squared**-6 - squared**-3) * taper
    return total


def plot(file, history):
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(figsize=(6, 3), layout="constrained")
    axes.plot(DT * np.arange(STEPS), np.c_[history, history.sum(axis=1)], label=["potential", "kinetic", "total"])
    axes.set(xlabel="time", ylabel="energy")
    figure.legend(loc="outside right center", frameon=False)
    figure.savefig(file)


def main():
    energy_and_gradient = ag.value_and_grad(
        energy, backend="native" if importlib.util.find_spec("llvmlite") else "numpy"
    )
    positions = BOX / SIDE * np.indices((SIDE,) * 3).reshape(3, -1).T
    velocities = np.random.default_rng(0).normal(size=positions.shape)
    history = np.empty((STEPS, 2))
    _, gradient = energy_and_gradient(positions)
    for step in range(STEPS):  # Velocity Verlet.
        velocities -= DT / 2 * gradient
        positions += DT * velocities
        potential, gradient = energy_and_gradient(positions)
        velocities -= DT / 2 * gradient
        history[step] = potential, 0.5 * np.sum(velocities**2)
        if step % 50 == 0:
            print(f"step {step:3}: potential {potential:8.3f}, total {history[step].sum():8.3f}")
    drift, exchanged = np.ptp(history.sum(axis=1)), np.ptp(history[:, 0])
    print(f"the total moved by {drift:.3f} while {exchanged:.1f} passed between the two kinds")
    assert drift < 0.01 * exchanged and np.abs(gradient.sum(axis=0)).max() < 1e-9
    if sys.argv[1:]:
        plot(sys.argv[1], history)


if __name__ == "__main__":
    main()
