"""What a native gradient costs, as a multiple of the plain function compiled by Numba.

python -m benchmarks.loops
"""

import functools
import math

import numpy as np

import ast2grad as ag
from benchmarks.measuring import Targets, milliseconds, settle


def wave(u0, speed, steps):
    """Three buffers that swap roles."""
    old, now, new = u0.copy(), u0.copy(), np.zeros_like(u0)
    for _ in range(steps):
        for i in range(1, len(u0) - 1):
            new[i] = 2.0 * now[i] - old[i] + speed[i] * (now[i + 1] - 2.0 * now[i] + now[i - 1])
        old, now, new = now, new, old
    return np.sum(now**2)


def cholesky(a):
    """Triangular loops."""
    n = len(a)
    low = np.zeros((n, n))
    for i in range(n):
        for j in range(i + 1):
            rest = a[i, j]
            for k in range(j):
                rest -= low[i, k] * low[j, k]
            low[i, j] = math.sqrt(rest) if i == j else rest / low[j, j]
    return np.sum(low)


def garch(returns, omega, alpha, beta):
    """A recurrence over the items of an array."""
    variance, score = 1.0, 0.0
    for r in returns:
        score += math.log(variance) + r * r / variance
        variance = omega + alpha * r * r + beta * variance
    return score


def thomas(lower, diagonal, upper, right):
    """A sweep down and a sweep up, in place."""
    d, x = diagonal.copy(), right.copy()
    for i in range(1, len(x)):
        factor = lower[i] / d[i - 1]
        d[i] -= factor * upper[i - 1]
        x[i] -= factor * x[i - 1]
    x[-1] /= d[-1]
    for i in range(len(x) - 2, -1, -1):
        x[i] = (x[i] - upper[i] * x[i + 1]) / d[i]
    return np.sum(x * x)


def kepler(anomalies, eccentricity):
    """A while loop whose length depends on the data."""
    total = 0.0
    for mean in anomalies:
        angle, step = mean, 1.0
        while abs(step) > 1e-12:
            step = (angle - eccentricity * math.sin(angle) - mean) / (1.0 - eccentricity * math.cos(angle))
            angle -= step
        total += angle * angle
    return total


def springs(points, edges):
    """Subscripts read from an array, and small vectors."""
    energy = 0.0
    for k in range(len(edges)):
        gap = points[edges[k, 0]] - points[edges[k, 1]]
        energy += (math.sqrt(np.sum(gap * gap)) - 1.0) ** 2
    return energy


def burgers(u0, viscosity, steps):
    """Slice statements."""
    u = u0.copy()
    for _ in range(steps):
        u[1:-1] += viscosity * (u[2:] - 2.0 * u[1:-1] + u[:-2]) - 0.05 * u[1:-1] * (u[2:] - u[:-2])
    return np.sum(u * u)


def cases():
    rng = np.random.default_rng(0)
    bands = rng.random(100_000), 3.0 + rng.random(100_000), rng.random(100_000), rng.random(100_000)
    edges = np.stack([rng.integers(0, 500, 50_000), rng.integers(500, 1000, 50_000)], axis=1)
    return [
        (wave, (0, 1), (rng.normal(size=1000), rng.uniform(0.1, 0.5, 1000), 500)),
        (cholesky, 0, (np.cov(rng.normal(size=(150, 400))),)),
        (garch, (1, 2, 3), (rng.normal(size=100_000), 0.1, 0.1, 0.8)),
        (thomas, (0, 1, 2, 3), bands),
        (kepler, (0, 1), (rng.uniform(0.0, 6.0, 10_000), 0.4)),
        (springs, 0, (rng.normal(size=(1000, 3)), edges)),
        (burgers, (0, 1), (np.sin(np.linspace(0.0, 6.0, 1000)), 0.2, 500)),
    ]


def main():
    settle()
    import numba

    ratios, targets = {}, Targets()
    print(f"{'ms':14}{'plain, Numba':>14}{'gradient':>10}{'ratio':>7}")
    for f, argnums, args in cases():
        plain = functools.partial(numba.njit(f), *args)
        gradient = functools.partial(ag.value_and_grad(f, argnums, backend="native"), *args)
        np.testing.assert_allclose(gradient()[0], plain(), rtol=1e-9)
        low, high = milliseconds(plain, gradient)
        ratios[f.__name__] = high / low
        print(f"{f.__name__:14}{low:14.3f}{high:10.3f}{high / low:7.1f}", flush=True)
    targets.on_average("gradient / plain", ratios.values(), 5.0)
    targets.at_most("gradient / plain, wave", ratios["wave"], 4.0)
    targets.exit()


if __name__ == "__main__":
    main()
