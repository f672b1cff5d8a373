"""Fit the rate constants of Robertson's stiff reactions through solve_ivp, with standard errors."""

import sys
import time

import numpy as np
from scipy.integrate import solve_ivp
from scipy.optimize import least_squares

import ast2grad as ag

NAMES = ["A -> B", "2B -> B + C", "B + C -> A + C"]
TRUTH = np.array([0.04, 3e7, 1e4])
TIMES, UNITS, NOISE = np.logspace(-3, 4, 40), np.array([[1], [1e4], [1]]), 0.01


def rates(t, y, k1, k2, k3):
    a, b, c = y
    return [-k1 * a + k3 * b * c, k1 * a - k2 * b**2 - k3 * b * c, k2 * b**2]


def simulate(log_k):
    solution = solve_ivp(
        rates, (0, TIMES[-1]), [1, 0, 0], "BDF", TIMES, args=tuple(np.exp(log_k)), rtol=1e-8, atol=1e-11
    )
    if not solution.success:
        raise RuntimeError(solution.message)
    return solution.y * UNITS


def residuals(log_k, measured):
    return ((simulate(log_k) - measured) / NOISE).ravel()


def fit(jac, measured):
    start = time.perf_counter()
    result = least_squares(residuals, np.log([1.0, 1e6, 1e3]), jac, args=(measured,))
    return result, time.perf_counter() - start


def plot(file, measured, fitted):
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(figsize=(6, 3), layout="constrained")
    for row, name in enumerate(["A", "B, times 10,000", "C"]):
        axes.semilogx(TIMES, measured[row], "o", color=f"C{row}", markersize=3)
        axes.semilogx(TIMES, fitted[row], color=f"C{row}", label=name)
    axes.set(xlabel="time", ylabel="concentration")
    figure.legend(loc="outside right center", frameon=False)
    figure.savefig(file)


def main():
    measured = simulate(np.log(TRUTH)) + np.random.default_rng(0).normal(0, NOISE, (3, len(TIMES)))
    jacobian = ag.jacobian(residuals)
    start = time.perf_counter()
    jacobian(np.log(TRUTH), measured)
    first_call = time.perf_counter() - start
    (exact, exact_time), (rough, rough_time) = fit(jacobian, measured), fit("2-point", measured)

    errors = np.sqrt(np.diag(np.linalg.inv(exact.jac.T @ exact.jac)))  # Of the logarithms, and so relative.
    for name, estimate, error, truth in zip(NAMES, np.exp(exact.x), errors, TRUTH):
        print(f"{name:15} {estimate:.4g} +- {error:.1%}   (truth {truth:g})")
    print(f"With ast2grad's Jacobian: {exact_time:.2f} s, after {first_call:.2f} s for its first call")
    print(f"With finite differences:  {rough_time:.2f} s")
    assert exact.success and np.all(np.abs(exact.x - np.log(TRUTH)) < 3 * errors) and exact.cost <= rough.cost + 1e-3
    if sys.argv[1:]:
        plot(sys.argv[1], measured, simulate(exact.x))


if __name__ == "__main__":
    main()
