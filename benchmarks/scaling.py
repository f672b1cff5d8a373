"""A gradient's time and peak memory with ten times the work, and with checkpoints: `python -m benchmarks.scaling`."""

import functools

import numpy as np

import ast2grad as ag
from benchmarks.measuring import Targets, milliseconds, peak_megabytes, settle
from benchmarks.workloads import gauss_seidel, heat, ode, rosenbrock, soft_dtw


def cases(scale):
    rng = np.random.default_rng(0)
    grid = rng.random((50, 50))
    return [
        (ode, (0, 1, 2), (2.0, 0.3, 0.5, 5000 * scale)),
        (gauss_seidel, (0, 1), (grid, grid, 2 * scale)),
        (soft_dtw, (0, 1), (rng.normal(size=30 * scale), rng.normal(size=100), 0.5)),
        (heat, (0, 1), (grid, grid, grid, 0.2, 100 * scale)),
        (rosenbrock, 0, (rng.random(50_000 * scale),)),
    ]


def relax(u, until):
    """A while loop, which cannot know its length beforehand."""
    time = 0.0
    while time < until:
        u = u + 0.01 * np.tanh(np.roll(u, 1) - u * u)
        time += 1.0
    return np.sum(u * u)


def long_cases():
    grid = np.random.default_rng(0).random((40, 40))
    return [(heat, (0, 1), (grid, grid, grid, 0.2, 2500)), (relax, 0, (grid.ravel()[:400], 2500.0))]


def compare(label, *calls):
    """The ratios of the second call's time and memory to the first's."""
    for call in calls:
        call()
    pairs = milliseconds(*calls, rounds=3), list(map(peak_megabytes, calls))
    print(f"{label:24}" + "".join(f"{a:9.2f}{b:9.2f}{b / a:7.2f}" for a, b in pairs), flush=True)
    return [b / a for a, b in pairs]


def section(title, calls, targets, most_time, most_memory):
    print(f"{title:24}{'ms':>9}{'then':>9}{'ratio':>7}{'MB':>9}{'then':>9}{'ratio':>7}")
    ratios = {label: compare(label, *pair) for label, pair in calls.items()}
    for k, (what, bound) in enumerate([("time", most_time), ("memory", most_memory)]):
        targets.at_worst(f"{title}, {what}", {label: pair[k] for label, pair in ratios.items()}, bound)


def main():
    settle()
    targets, larger, checkpointed = Targets(), {}, {}
    for backend in ("numpy", "native"):
        for (f, argnums, short), (_, _, long) in zip(cases(1), cases(10)):
            gradient = ag.grad(f, argnums, backend=backend)
            larger[f"{f.__name__}, {backend}"] = [functools.partial(gradient, *args) for args in (short, long)]
        for f, argnums, args in long_cases():
            gradients = [ag.grad(f, argnums, backend=backend, checkpoint=chosen) for chosen in (False, True)]
            checkpointed[f"{f.__name__}, {backend}"] = [functools.partial(each, *args) for each in gradients]
    section("ten times the work", larger, targets, 20.0, 15.0)  # Outgrowing a cache costs time in proportion too.
    section("checkpoint=True", checkpointed, targets, 2.0, 0.1)
    targets.exit()


if __name__ == "__main__":
    main()
