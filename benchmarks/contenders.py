"""Each way to get a workload's value and gradient, and the check that it is right."""

import argparse
import functools
import importlib

import numpy as np

from benchmarks import hand_numpy
from benchmarks.kernels import KERNELS
from benchmarks.peers import PEERS
from benchmarks.workloads import WORKLOADS

CONTENDERS = ["plain", "autograd", "torch", "jax", "hand-numpy", "hand-numba", "ast2grad-numpy", "ast2grad-native"]
KERNEL_CONTENDERS = ["plain", "jax", "ast2grad-numpy", "ast2grad-native"]  # The rest have only the workloads.
PROGRAMS = WORKLOADS | KERNELS
RTOL = 1e-8


def workload_parser(description):
    parser = argparse.ArgumentParser(description=description)
    parser.set_defaults(k=list(WORKLOADS))
    group = parser.add_mutually_exclusive_group()
    group.add_argument("-k", nargs="+", choices=PROGRAMS, metavar="NAME", help="workloads or kernels, by name")
    group.add_argument(
        "--kernels", dest="k", action="store_const", const=list(KERNELS), help="the kernels instead of the workloads"
    )
    return parser


@functools.cache
def load(contender):
    """Import a contender and return its prepare(name, args, argnums) -> call."""
    if contender in PEERS:
        return PEERS[contender]()
    if contender == "plain":
        return lambda name, args, argnums: lambda: (PROGRAMS[name].f(*args), None)
    maker, backend = contender.split("-")
    if maker == "hand":
        table = importlib.import_module(f"benchmarks.hand_{backend}").ADJOINTS
        return lambda name, args, argnums: functools.partial(table[name], *args)
    import ast2grad

    return lambda name, args, argnums: functools.partial(
        ast2grad.value_and_grad(PROGRAMS[name].f, argnums, backend=backend), *args
    )


def reference(name):
    """The hand-numpy result, each gradient checked by a directional central difference.

    A kernel has the default backend's instead, which its JAX port confirms: some have too many kinks for differences.
    """
    f, make_args, argnums = PROGRAMS[name]
    if name in KERNELS:
        return load("ast2grad-numpy")(name, make_args(), argnums)()
    args, rng, step = make_args(), np.random.default_rng(1), 1e-6
    value, grads = hand_numpy.ADJOINTS[name](*args)
    for i, grad in zip(argnums, grads, strict=True):
        direction = rng.normal(size=np.shape(grad)) * np.sqrt(np.mean(np.square(args[i])))
        up, down = (f(*args[:i], args[i] + s * direction, *args[i + 1 :]) for s in (step, -step))
        np.testing.assert_allclose(
            (up - down) / (2 * step),
            np.sum(grad * direction),
            rtol=1e-5,
            err_msg=f"{name}: hand-numpy gradient of argument {i}",
        )
    return value, grads


def check(contender, result, expected):
    """Each output must match in shape, and to RTOL of its largest entry."""
    pairs = [(result[0], expected[0])]
    if contender != "plain":
        pairs += zip(result[1], expected[1], strict=True)
    for k, (got, want) in enumerate(pairs):
        got, what = np.asarray(got), f"gradient {k - 1}" if k else "value"
        if got.shape != np.shape(want):
            raise ValueError(f"{what} has shape {got.shape}, not {np.shape(want)}")
        error = np.max(np.abs(got - want)) / np.max(np.abs(want))
        if not error <= RTOL:
            raise ValueError(f"{what} is off by {error:.1e}")
