"""Fit a small network to u'' = -pi^2 sin(pi x) with u(0) = u(1) = 0, from the equation alone.

The loss takes the network's second derivative with `gradients`, and is then differentiated in the weights.
"""

import numpy as np

import ast2grad as ag


def network(weights, x):
    hidden = np.tanh(np.outer(x, weights["slope"]) + weights["shift"])
    return x * (1 - x) * (hidden @ weights["out"])  # The factor meets the boundary conditions.


def residual(weights, x):
    u = network(weights, x)
    du = ag.gradients(u, x)
    d2u = ag.gradients(du, x)
    return np.mean((d2u + np.pi**2 * np.sin(np.pi * x)) ** 2)


def main():
    rng, x = np.random.default_rng(0), np.linspace(0, 1, 32)
    weights = {"slope": rng.normal(0, 2, 12), "shift": rng.normal(size=12), "out": rng.normal(0, 0.3, 12)}
    velocity = {name: np.zeros_like(value) for name, value in weights.items()}
    value_and_grad = ag.value_and_grad(residual)
    for iteration in range(601):
        loss, gradient = value_and_grad(weights, x)
        if iteration % 100 == 0:
            print(f"iteration {iteration:3}: residual {loss:.2e}")
        for name in weights:
            velocity[name] = 0.95 * velocity[name] - 0.002 * gradient[name]
            weights[name] += velocity[name]
    error = np.abs(network(weights, x) - np.sin(np.pi * x)).max()
    print(f"largest error against sin(pi x): {error:.1e}")
    assert error < 5e-3


if __name__ == "__main__":
    main()
