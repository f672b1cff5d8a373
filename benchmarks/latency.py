"""What comes before the arithmetic: first calls, a cached tiny call, and the import. `python -m benchmarks.latency`.

Each first call is made in a process of its own, and timed from after the libraries' imports. Only the column
"from disk" finds anything in the cache.
"""

import compileall
import concurrent.futures
import importlib.util
import math
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time

from benchmarks.contenders import PROGRAMS, load, workload_parser
from benchmarks.measuring import Targets, milliseconds, settle
from benchmarks.workloads import WORKLOADS

COLUMNS = ["jax", "hand-numba", "ast2grad-numpy", "ast2grad-native", "from disk"]
KERNEL_COLUMNS = ["jax", "ast2grad-native"]
MOST_SECONDS = 10.0


def first_call(name, column, cache):
    os.environ["AST2GRAD_CACHE_DIR"] = cache
    if column == "ast2grad-native":  # The peers' compilers are imported by now too.
        importlib.import_module("llvmlite.binding")
    prepare, (_, make_args, argnums) = load(column.replace("from disk", "ast2grad-native")), PROGRAMS[name]
    args, start = make_args(), time.perf_counter()
    prepare(name, args, argnums)()
    return time.perf_counter() - start


def first_calls(names, targets):
    columns = COLUMNS if WORKLOADS.keys() >= set(names) else KERNEL_COLUMNS
    results, context = {}, multiprocessing.get_context("spawn")
    print(f"{'first call, s':21}" + "".join(f"{column:>16}" for column in columns))
    with concurrent.futures.ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        for name in names:
            with tempfile.TemporaryDirectory() as cache:  # Its own, so that no program gains from an earlier one.
                results[name] = {column: pool.submit(first_call, name, column, cache).result() for column in columns}
            print(f"{name:21}" + "".join(f"{seconds:16.2f}" for seconds in results[name].values()), flush=True)

    def ratios(own, other):
        return {name: row[own] / row[other] for name, row in results.items()}

    targets.on_average("ast2grad-native / jax", ratios("ast2grad-native", "jax").values(), 1.0)
    seconds = {name: row["ast2grad-native"] for name, row in results.items()}
    targets.at_worst("ast2grad-native, seconds", seconds, MOST_SECONDS)
    for own, other, bound in (
        ("ast2grad-numpy", "jax", 1),
        ("ast2grad-native", "hand-numba", 3),
        ("from disk", "jax", 1.5),
    ):
        if own in columns and other in columns:
            targets.at_worst(f"{own} / {other}", ratios(own, other), bound)


def tiny(x):
    return x * x * math.sin(x)


def tiny_call(targets):
    import jax

    import ast2grad as ag

    ours, theirs = ag.grad(tiny), jax.jit(jax.grad(lambda x: x * x * jax.numpy.sin(x)))
    calls = (lambda: [ours(0.5) for _ in range(1000)]), (lambda: [theirs(0.5).block_until_ready() for _ in range(1000)])
    own, other = milliseconds(*calls, burst=0.2)
    targets.at_most(f"a tiny gradient, {own:.2f} us / jax, {other:.1f} us", own / other, 0.25)


def imports(targets):
    def seconds(module):
        script = f"import time; start = time.perf_counter(); import {module}; print(time.perf_counter() - start)"
        return float(subprocess.check_output([sys.executable, "-c", script]))

    own, other = map(min, zip(*[(seconds("ast2grad"), seconds("numpy")) for _ in range(9)]))
    targets.at_most(f"import ast2grad, {1e3 * own:.0f} ms / numpy, {1e3 * other:.0f} ms", own / other, 2.0)


def main():
    options, targets = workload_parser(__doc__).parse_args(), Targets()
    settle()
    # The installed peers have bytecode, which a checkout may lack.
    compileall.compile_dir(os.path.dirname(importlib.util.find_spec("ast2grad").origin), quiet=1)
    first_calls(options.k, targets)
    tiny_call(targets)
    imports(targets)
    targets.exit()


if __name__ == "__main__":
    main()
