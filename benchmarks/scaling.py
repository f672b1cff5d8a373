"""How the time and peak memory of a gradient grow when a loop is made ten times as long.

python -m benchmarks.scaling [BACKEND...]
"""

import sys
import timeit
import tracemalloc

import numpy as np

import ast2grad as ag
from benchmarks.workloads import gauss_seidel, heat, ode, soft_dtw


def cases(scale):
    rng = np.random.default_rng(0)
    grid = rng.random((50, 50))
    return [
        (ode, (0, 1, 2), (2.0, 0.3, 0.5, 5000 * scale)),
        (gauss_seidel, (0, 1), (grid, grid, 4 * scale)),
        (soft_dtw, (0, 1), (rng.normal(size=50 * scale), rng.normal(size=100), 0.5)),
        (heat, (0, 1), (grid, grid, grid, 0.2, 100 * scale)),
    ]


def measure(gradient, args):
    """Milliseconds and peak megabytes."""
    seconds = min(timeit.repeat(lambda: gradient(*args), number=1, repeat=7))
    tracemalloc.start()
    gradient(*args)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return 1e3 * seconds, peak / 1e6


def main(backends):
    np.empty(4_000_000)  # See run.py.
    print(f"{'':20}{'ms':>9}{'ms, 10x':>9}{'ratio':>7}{'MB':>9}{'MB, 10x':>9}{'ratio':>7}")
    for backend in backends:
        for (f, argnums, short), (_, _, long) in zip(cases(1), cases(10)):
            gradient = ag.grad(f, argnums, backend=backend)
            pairs = zip(measure(gradient, short), measure(gradient, long))
            print(
                f"{f.__name__:14}{backend:6}" + "".join(f"{a:9.2f}{b:9.2f}{b / a:7.1f}" for a, b in pairs), flush=True
            )


if __name__ == "__main__":
    main(sys.argv[1:] or ["numpy", "numba"])
