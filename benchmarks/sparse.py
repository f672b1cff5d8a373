"""Sparse Jacobians against the plain function, and against asdex: `python -m benchmarks.sparse`."""

import functools
import time
import tracemalloc
from dataclasses import dataclass

import numpy as np
from scipy import sparse

import ast2grad as ag
from benchmarks.measuring import Targets, milliseconds, settle


@dataclass
class CartPole:
    knots: int
    duration: float = 2.0
    cart: float = 1.0
    pole: float = 0.3
    length: float = 0.5
    gravity: float = 9.81

    def dynamics(self, state, force):
        _, angle, speed, spin = state
        s, c = np.sin(angle), np.cos(angle)
        mass = self.cart + self.pole * s**2
        swing = self.length * self.pole * s * spin**2
        along = (swing + force + self.pole * self.gravity * c * s) / mass
        around = -(swing * c + force * c + (self.cart + self.pole) * self.gravity * s) / (self.length * mass)
        return np.array([speed, spin, along, around])


def defects(z, problem):
    """Hermite-Simpson collocation, a knot at a time."""
    table, h = z.reshape(problem.knots + 1, 5), problem.duration / problem.knots
    x, u, out = table[:, :4], table[:, 4], []
    for k in range(problem.knots):
        before, after = problem.dynamics(x[k], u[k]), problem.dynamics(x[k + 1], u[k + 1])
        middle = problem.dynamics(0.5 * (x[k] + x[k + 1]) + h / 8 * (before - after), 0.5 * (u[k] + u[k + 1]))
        out.append(x[k + 1] - x[k] - h / 6 * (before + 4 * middle + after))
    return np.concatenate([*out, x[0], x[-1] - [1.0, np.pi, 0.0, 0.0]])


def brusselator(state, xp=np):
    """One explicit step of two species on a periodic grid."""

    def laplacian(w):
        return xp.roll(w, 1, 0) + xp.roll(w, -1, 0) + xp.roll(w, 1, 1) + xp.roll(w, -1, 1) - 4.0 * w

    u, v = state[0], state[1]
    reaction = u * u * v
    return state + 0.01 * xp.stack([1.0 + reaction - 4.4 * u + laplacian(u), 3.4 * u - reaction + 2.0 * laplacian(v)])


def require_right(matrix, function, x, *rest):
    direction = np.random.default_rng(1).normal(size=x.shape)
    slope = ag.jvp(function, (x, *rest), (direction, *[None] * len(rest)))[1]
    np.testing.assert_allclose(matrix @ direction.ravel(), slope.ravel(), rtol=0, atol=1e-11)


def seconds(call):
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def collocation(targets):
    for backend, bound in ("numpy", 25), ("native", 0.2):
        calls = []
        for knots in 200, 2000:
            args = np.random.default_rng(0).normal(size=5 * knots + 5), CartPole(knots)
            calls.append(functools.partial(ag.jacobian(defects, sparse=True, backend=backend), *args))
            require_right(calls[-1](), defects, *args)
        plain, small, large = milliseconds(functools.partial(defects, *calls[0].args), *calls)
        print(f"collocation, {backend}: plain {plain:.3g} ms; 200 knots {small:.3g} ms; 2,000 knots {large:.3g} ms")
        targets.at_most("  200 knots / plain", small / plain, bound)
        targets.at_most("  2,000 knots / 200", large / small, 12)


def reaction_diffusion(targets):
    import asdex
    import jax

    jax.config.update("jax_enable_x64", True)
    state = np.random.default_rng(0).uniform(0.5, 1.5, (2, 100, 150))
    ported, on_device = functools.partial(brusselator, xp=jax.numpy), jax.device_put(state)
    small = np.ones((2, 5, 5))  # Neither is charged for its imports.
    ag.sparsity(lambda x: 2.0 * x, small), asdex.jacobian_sparsity(ported, small)
    own_time, own = seconds(lambda: ag.sparsity(brusselator, state))
    their_time, theirs = seconds(lambda: asdex.jacobian_sparsity(ported, on_device))
    assert own.nnz == theirs.nnz
    print(f"reaction-diffusion, {own.nnz:,} entries: detection {own_time:.3g} s; asdex {their_time:.3g} s")
    jitted = jax.jit(asdex.jacobian(ported, on_device))
    native = functools.partial(ag.jacobian(brusselator, sparse=True, backend="native"), state)
    require_right(native(), brusselator, state)
    plain, own, theirs = milliseconds(
        lambda: brusselator(state), native, lambda: jax.block_until_ready(jitted(on_device))
    )
    print(f"  plain {plain:.3g} ms; native {own:.3g} ms; asdex {theirs:.3g} ms")
    targets.at_most("  native / plain", own / plain, 20)
    targets.at_most("  detection / asdex", own_time / their_time, 1)
    targets.at_most("  evaluation / asdex", own / theirs, 1)


def bytes_per_entry(count):
    def bordered(x):
        total = 0.0
        for value in x:
            total += value * value
        return np.append(np.diff(x, 2) * x[0], total)

    tracemalloc.start()
    pattern = ag.sparsity(bordered, np.ones(count))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert isinstance(pattern, sparse.csr_array)
    return peak / pattern.nnz


def main():
    settle()
    targets = Targets()
    collocation(targets)
    reaction_diffusion(targets)
    small, large = bytes_per_entry(10_000), bytes_per_entry(100_000)
    print(f"detection with a dense row and column: {large:.0f} bytes for each entry at 100,000 variables")
    targets.at_most("  bytes for each entry, 100,000 variables / 10,000", large / small, 1.2)
    targets.exit()


if __name__ == "__main__":
    main()
