"""Fit a predator-prey model to noisy counts through a Runge-Kutta solver, with standard errors from the Hessian."""

import sys

import numpy as np
from scipy.optimize import minimize

import ast2grad as ag

NAMES = ["prey birth", "predation", "predator death", "conversion"]
TRUTH = np.array([1.1, 0.4, 0.9, 0.2])
SAMPLES, SUBSTEPS, DT, NOISE = 30, 5, 0.1, 0.1


def rates(state, p):
    prey, predators = state
    return np.array([p[0] * prey - p[1] * prey * predators, p[3] * prey * predators - p[2] * predators])


def solve(p):
    state, path = np.array([8.0, 2.0]), np.empty((SAMPLES, 2))
    for i in range(SAMPLES):
        for _ in range(SUBSTEPS):
            k1 = rates(state, p)
            k2 = rates(state + DT / 2 * k1, p)
            k3 = rates(state + DT / 2 * k2, p)
            k4 = rates(state + DT * k3, p)
            state += DT / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        path[i] = state
    return path


def negative_log_likelihood(p, counts):
    return 0.5 * np.sum((np.log(solve(p) / counts) / NOISE) ** 2)


def plot(file, counts, fitted):
    import matplotlib.pyplot as plt

    times = DT * SUBSTEPS * np.arange(1, SAMPLES + 1)
    figure, axes = plt.subplots(figsize=(6, 3), layout="constrained")
    for column, name in enumerate(["prey", "predators"]):
        axes.plot(times, counts[:, column], "o", color=f"C{column}", markersize=4, label=f"{name}, counted")
        axes.plot(times, fitted[:, column], color=f"C{column}", label=f"{name}, fitted")
    axes.set(xlabel="time", ylabel="population")
    figure.legend(loc="outside right center", frameon=False)
    figure.savefig(file)


def main():
    counts = solve(TRUTH) * np.random.default_rng(1).lognormal(0, NOISE, (SAMPLES, 2))
    objective, hessian = ag.value_and_grad(negative_log_likelihood), ag.hessian(negative_log_likelihood)
    fit = minimize(objective, [1.0, 0.5, 1.0, 0.25], (counts,), "L-BFGS-B", jac=True, bounds=[(0.1, 2)] * 4)
    errors = np.sqrt(np.diag(np.linalg.inv(hessian(fit.x, counts))))
    for name, estimate, error, truth in zip(NAMES, fit.x, errors, TRUTH):
        print(f"{name:15} {estimate:.3f} +- {error:.3f}   (truth {truth})")
    assert fit.success and np.all(np.abs(fit.x - TRUTH) < 3 * errors) and np.all(errors < 0.1 * TRUTH)
    if sys.argv[1:]:
        plot(sys.argv[1], counts, solve(fit.x))


if __name__ == "__main__":
    main()
