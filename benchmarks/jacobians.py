"""Dense Jacobians and Hessians, and maps of derivatives, against jitted JAX: `python -m benchmarks.jacobians`.

Each program is written once, for either array library, but for the loops that JAX needs as `scan`.
"""

import argparse
import functools
from typing import NamedTuple

import numpy as np

import ast2grad as ag
from ast2grad import nn
from benchmarks.contenders import check
from benchmarks.measuring import Targets, milliseconds, settle


class Case(NamedTuple):
    derivative: object  # Takes `ast2grad` or `jax`, and the matching array library.
    args: tuple


def jacobian_for(library, is_tall=True):
    return ag.jacobian if library is ag else library.jacfwd if is_tall else library.jacrev


def spherical(library, xp):
    def coordinates(p):
        r = xp.sqrt(p @ p)
        return xp.array([r, xp.arctan2(p[1], p[0]), xp.arccos(p[2] / r)])

    return library.vmap(jacobian_for(library)(coordinates))


def projection(library, xp):
    """A point seen by a camera with a rotation vector, a position, a focal length and two terms of distortion."""

    def pixel(camera, point):
        angle = xp.sqrt(camera[:3] @ camera[:3])
        axis, c = camera[:3] / angle, xp.cos(angle)
        seen = c * point + xp.sin(angle) * xp.cross(axis, point) + (1.0 - c) * (axis @ point) * axis + camera[3:6]
        flat = -seen[:2] / seen[2]
        r2 = flat @ flat
        return camera[6] * (1.0 + r2 * (camera[7] + camera[8] * r2)) * flat

    return library.vmap(jacobian_for(library, is_tall=False)(pixel, (0, 1)))


def per_sample(library, xp):
    def loss(model, x, y):
        return np.sum((model(x) - y) ** 2)

    def loss_of_arrays(p, x, y):
        hidden = xp.tanh(p["2.weight"] @ xp.tanh(p["0.weight"] @ x + p["0.bias"]) + p["2.bias"])
        return xp.sum((p["4.weight"] @ hidden + p["4.bias"] - y) ** 2)

    return library.vmap(library.grad(loss if library is ag else loss_of_arrays), (None, 0, 0))


def cluster(library, xp):
    def energy(points):
        gaps = points[:, None] - points
        inverse = (1.0 - xp.eye(len(points))) / (xp.sum(gaps * gaps, axis=2) + xp.eye(len(points))) ** 3
        return 2.0 * xp.sum(inverse * inverse - inverse)

    return library.hessian(energy)


def logistic(library, xp):
    def loss(w, x, y):
        return xp.sum(xp.log1p(xp.exp(-y * (x @ w)))) + 0.5 * (w @ w)

    return library.hessian(loss)


def collocation(library, xp):
    def residual(u, second, first):
        return 0.01 * (second @ u) - u * (first @ u) + xp.exp(-u * u)

    return jacobian_for(library)(residual)


def trajectory(library, xp):
    """A chain of oscillators, in their stiffnesses."""

    def step(state, stiffness):
        x, v = state
        force = stiffness * xp.sin(xp.roll(x, 1) - x)
        v = v + 0.01 * (force - xp.roll(force, -1) - 0.1 * v)
        return x + 0.01 * v, v

    def by_loop(stiffness, x):
        state, path = (x, np.zeros_like(x)), np.empty((1000, len(x)))
        for k in range(1000):
            state = step(state, stiffness)
            path[k] = state[0]
        return path

    def by_scan(stiffness, x):
        def advance(state, _):
            return (state := step(state, stiffness)), state[0]

        return library.lax.scan(advance, (x, xp.zeros_like(x)), length=1000)[1]

    return jacobian_for(library)(by_loop if library is ag else by_scan)


def cases():
    rng, count = np.random.default_rng(0), 30_000
    linear = functools.partial(nn.Linear, dtype=np.float64, rng=rng)
    model = nn.Sequential(linear(32, 64), nn.Tanh(), linear(64, 64), nn.Tanh(), linear(64, 4))
    lattice = 1.1 * np.array(list(np.ndindex(4, 4, 3)), float)
    return [
        Case(spherical, (rng.normal(size=(count, 3)),)),
        Case(projection, (rng.normal(size=(count, 9)) + 8 * np.eye(9)[5], rng.normal(size=(count, 3)))),
        Case(per_sample, (model, rng.normal(size=(256, 32)), rng.normal(size=(256, 4)))),
        Case(cluster, (lattice + 0.03 * rng.normal(size=lattice.shape),)),
        Case(logistic, (0.1 * rng.normal(size=100), rng.normal(size=(2000, 100)), rng.choice([-1.0, 1.0], 2000))),
        Case(collocation, (rng.normal(size=400), *rng.normal(size=(2, 400, 400)))),
        Case(trajectory, (rng.uniform(1.0, 2.0, 24), rng.normal(size=24))),
    ]


def with_backend(df, backend):
    """The outermost transform decides."""
    if df.transform == "vmap":
        return ag.vmap(df.function, df.in_axes, backend=backend)
    return getattr(ag, df.transform)(df.function, df.argnums, backend=backend)


def product_ratio():
    a, x = np.random.default_rng(0).normal(size=(2000, 2000)), np.ones(2000)
    jacobian = functools.partial(ag.jacobian(lambda x: a @ x), x)
    check("the Jacobian of a product", (1.0, [jacobian()]), (1.0, [a]))
    own, product = milliseconds(jacobian, lambda: a @ a, rounds=3)
    return own / product


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    names = parser.parse_args().names
    settle()
    import jax

    jax.config.update("jax_enable_x64", True)
    ratios, targets = {}, Targets()
    print(f"{'ms':14}{'JAX':>10}{'native':>10}{'default':>10}{'native / JAX':>14}")
    for derivative, args in cases():
        if names and derivative.__name__ not in names:
            continue
        jitted = jax.jit(derivative(jax, jax.numpy))
        on_device = jax.device_put([x.parameters() if isinstance(x, nn.Module) else x for x in args])
        calls = [lambda: jax.block_until_ready(jitted(*on_device))]  # noqa: B023
        for backend in "native", "numpy":
            calls.append(functools.partial(with_backend(derivative(ag, np), backend), *args))
            check(derivative.__name__, (1.0, jax.tree.leaves(calls[-1]())), (1.0, jax.tree.leaves(calls[0]())))
        theirs, native, default = milliseconds(*calls)
        ratios[derivative.__name__] = native / theirs
        print(f"{derivative.__name__:14}{theirs:10.3g}{native:10.3g}{default:10.3g}{native / theirs:14.2f}", flush=True)
    targets.on_average("native / JAX", ratios.values(), 1.0)
    targets.at_worst("native / JAX", ratios, 2.0)
    if not names:
        targets.at_most("Jacobian of A @ x at n = 2,000 / A @ A", product_ratio(), 1.5)
    targets.exit()


if __name__ == "__main__":
    main()
