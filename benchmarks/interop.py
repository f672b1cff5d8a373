"""What a call through PyTorch or JAX adds to the same work without them: `python -m benchmarks.interop`."""

import numpy as np

import ast2grad as ag
from benchmarks.measuring import Targets, milliseconds, settle

TORCH_BOUND, JAX_BOUND = 100, 300  # Microseconds.
CHAIN = 5  # Calls in one graph. PyTorch starts its engine once for a backward pass, whatever is in it.
X, K = np.linspace(0, 1, 100), np.float64(0.3)


def field(x, k):
    """So little work that what is measured is the overhead."""
    return k * x * x


def energy(x, k):
    return k * np.sum(x * x)


def compare(targets, label, converted, direct, bound, calls=1):
    for call in 2 * [converted, direct]:
        call()
    ours, base = (1e3 * time / calls for time in milliseconds(converted, direct, rounds=10))
    targets.at_most(f"{label}: µs added to {base:.1f}", ours - base, bound)


def in_torch(targets):
    import torch

    function = ag.to_torch(field)
    x, k, seed = torch.tensor(X), torch.tensor(K), torch.tensor(X)
    variables = x.clone().requires_grad_(), k.clone().requires_grad_()

    def through_torch():
        y, k = variables
        for _ in range(CHAIN):
            y = function(y, k)
        return torch.autograd.grad(y, variables[0], seed)[0]

    def through_vjp():
        y, d, pullbacks = X, X, []
        for _ in range(CHAIN):
            y, pullback = ag.vjp(field, y, K)
            pullbacks.append(pullback)
        for pullback in reversed(pullbacks):
            d, _ = pullback(d)
        return d

    np.testing.assert_allclose(through_torch(), through_vjp())
    compare(targets, "PyTorch, value", lambda: function(x, k), lambda: field(X, K), TORCH_BOUND)
    compare(targets, "PyTorch, forward", lambda: function(*variables), lambda: ag.vjp(field, X, K), TORCH_BOUND)
    compare(
        targets,
        "PyTorch, forward and backward, alone",
        lambda: torch.autograd.grad(function(*variables), variables[0], seed),
        lambda: ag.vjp(field, X, K)[1](X),
        TORCH_BOUND,
    )
    compare(targets, "PyTorch, forward and backward, in a chain", through_torch, through_vjp, TORCH_BOUND, CHAIN)


def in_jax(targets):
    import jax

    jax.config.update("jax_enable_x64", True)
    x, k = jax.numpy.asarray(X), jax.numpy.asarray(K)
    function, scalar = ag.to_jax(field, X, K), ag.to_jax(energy, X, K)
    value_and_grad = ag.value_and_grad(energy, (0, 1))

    def both(x, k):
        out, pullback = jax.vjp(function, x, k)
        return out, pullback(x)

    def jitted(f):
        compiled = jax.jit(f)
        return lambda: jax.block_until_ready(compiled(x, k))

    np.testing.assert_allclose(jitted(both)()[1][0], 2 * K * X * X)
    for label, converted, direct in [
        ("value", function, lambda: field(X, K)),
        ("value_and_grad of a scalar", jax.value_and_grad(scalar, (0, 1)), lambda: value_and_grad(X, K)),
        ("vjp of an array", both, lambda: ag.vjp(field, X, K)[1](X)),
    ]:
        compare(targets, f"JAX under jit, {label}", jitted(converted), direct, JAX_BOUND)


def main():
    settle()
    targets = Targets()
    in_torch(targets)
    in_jax(targets)
    targets.exit()


if __name__ == "__main__":
    main()
