"""Two threads against one, on loops over independent simulations: `python -m benchmarks.threads`."""

import functools
import math
import os

import numpy as np

import ast2grad as ag
from benchmarks.contenders import check
from benchmarks.measuring import Targets, milliseconds, settle


def pendulums(stiffness, drag, starts, observed, steps):
    """Each simulation's state is two numbers, and all share the parameters."""
    dt, misfit = 1e-2, 0.0
    for k in range(len(starts)):
        x, v = starts[k], 0.0
        for _ in range(steps):
            v -= dt * (stiffness * math.sin(x) + drag * v)
            x += dt * v
        misfit += (x - observed[k]) ** 2
    return misfit


def rods(conductivity, starts, observed, steps):
    """Each simulation's state is an array, and all add to the gradient of one field."""
    misfits = np.zeros(len(starts))
    for k in range(len(starts)):
        u = starts[k].copy()
        for _ in range(steps):
            flux = conductivity * (u[1:] - u[:-1])
            u[1:-1] += flux[1:] - flux[:-1]
        misfits[k] = np.sum((u - observed[k]) ** 2)
    return np.mean(misfits)


def cases():
    rng = np.random.default_rng(0)
    return [
        (pendulums, (0, 1, 2), (2.0, 0.1, rng.uniform(-2.0, 2.0, 500), rng.normal(size=500), 2000)),
        (rods, (0, 1), (rng.uniform(0.1, 0.4, 199), rng.random((200, 200)), rng.random((200, 200)), 400)),
    ]


def on_threads(count, gradient, args):
    os.environ["AST2GRAD_NUM_THREADS"] = str(count)
    return gradient(*args)


def main():
    settle(2)
    ratios, targets = {}, Targets()
    print(f"{'ms':14}{'one thread':>12}{'two':>10}{'speed-up':>10}")
    for f, argnums, args in cases():
        gradient = ag.value_and_grad(f, argnums, backend="native")
        calls = [functools.partial(on_threads, count, gradient, args) for count in (1, 2)]
        check("two threads", calls[1](), calls[0]())
        one, two = milliseconds(*calls, burst=0.2)
        ratios[f.__name__] = two / one
        print(f"{f.__name__:14}{one:12.2f}{two:10.2f}{one / two:10.2f}", flush=True)
    targets.at_worst("two threads / one", ratios, 1 / 1.6)
    targets.exit()


if __name__ == "__main__":
    main()
