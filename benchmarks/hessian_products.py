"""A Hessian-vector product against the gradient, in the first argument: `python -m benchmarks.hessian_products`."""

import functools

import numpy as np

import ast2grad as ag
from benchmarks.contenders import PROGRAMS, workload_parser
from benchmarks.measuring import Targets, milliseconds, settle


def measure(name, backend):
    f, (x, *rest) = PROGRAMS[name].f, PROGRAMS[name].make_args()
    gradient, product = ag.grad(f, backend=backend), ag.hvp(f, backend=backend)
    v, step = np.random.default_rng(1).normal(size=np.shape(x) or None), 1e-8  # Small, so that no kink is crossed.
    expected = (gradient(x + step * v, *rest) - gradient(x - step * v, *rest)) / (2 * step)
    np.testing.assert_allclose(product(x, v, *rest), expected, atol=1e-4 * np.max(np.abs(expected)))
    return milliseconds(functools.partial(gradient, x, *rest), functools.partial(product, x, v, *rest), rounds=3)


def main():
    parser, targets = workload_parser(__doc__), Targets()
    parser.add_argument("--backends", nargs="+", choices=["numpy", "native"], default=["numpy", "native"])
    options = parser.parse_args()
    settle()
    for backend in options.backends:
        ratios = []
        print(f"{f'ms, {backend}':15}{'gradient':>10}{'hvp':>10}{'ratio':>7}")
        for name in options.k:
            low, high = measure(name, backend)
            ratios.append(high / low)
            print(f"{name:15}{low:10.3f}{high:10.3f}{high / low:7.1f}", flush=True)
        targets.on_average(f"hvp / gradient, {backend}", ratios, 4.0)
    targets.exit()


if __name__ == "__main__":
    main()
