"""Code that is not a plain numerical loop, against the plain call: `python -m benchmarks.cliffs`."""

import functools
import json
import logging

import numpy as np

import ast2grad as ag
from benchmarks.measuring import Targets, milliseconds, settle

log = logging.getLogger(__name__)


def area(a, b, depth):
    """The trapezoid rule for a Lorentzian, by halving. A depth of 14 makes 32,767 calls."""
    if depth == 0:
        return 0.5 * (b - a) * (1.0 / (1.0 + a * a) + 1.0 / (1.0 + b * b))
    middle = 0.5 * (a + b)
    return area(a, middle, depth - 1) + area(middle, b, depth - 1)


def stencil(u0, rate, steps):
    u = u0.copy()
    for _ in range(steps):
        for i in range(1, len(u) - 1):
            u[i] += rate * (u[i - 1] - 2.0 * u[i] + u[i + 1])
    return np.sum(u * u)


def configured_stencil(u0, text):
    settings = json.loads(text)
    u = u0.copy()
    for _ in range(settings["steps"]):
        for i in range(1, len(u) - 1):
            u[i] += settings["rate"] * (u[i - 1] - 2.0 * u[i] + u[i + 1])
    energy = np.sum(u * u)
    log.debug("energy %g after %d steps", energy, settings["steps"])
    return energy


def gradient(function, *args, backend="numpy"):
    call = functools.partial(ag.value_and_grad(function, backend=backend, strict=True), *args)
    np.testing.assert_allclose(call()[0], function(*args), rtol=1e-9)
    return call


def main():
    settle()
    targets = Targets()
    u0, settings = np.random.default_rng(0).normal(size=1000), {"rate": 0.2, "steps": 300}
    configured = configured_stencil, u0, json.dumps(settings)

    for call in (area, 0.3, 2.0, 14), configured:
        plain, derivative = milliseconds(functools.partial(*call), gradient(*call))
        targets.at_most(f"{call[0].__name__}, gradient / plain", derivative / plain, 4.0)

    bare, surrounded = milliseconds(
        gradient(stencil, u0, *settings.values(), backend="native"), gradient(*configured, backend="native")
    )
    targets.at_most("machine code, configured_stencil / stencil", surrounded / bare, 1.2)
    targets.exit()


if __name__ == "__main__":
    main()
