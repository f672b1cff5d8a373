"""What the benchmarks share: a steady process, clocks, and the comparison of a figure with its target."""

import gc
import os
import statistics
import timeit
import tracemalloc

import numpy as np
from threadpoolctl import threadpool_limits


def settle(threads=1):
    """Give every library the same cores. This must come before JAX, PyTorch or Numba is imported."""
    threadpool_limits(threads)
    for prefix in ("OMP", "OPENBLAS", "MKL", "NUMBA", "AST2GRAD"):
        os.environ[f"{prefix}_NUM_THREADS"] = str(threads)
    if hasattr(os, "sched_setaffinity"):  # XLA sizes its pool from this.
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-threads:])
    # Freeing one large block raises glibc's mmap and trim thresholds for good, as in any long-lived process.
    # Otherwise page faults make times depend on what ran earlier.
    np.empty(4_000_000)


def milliseconds(*calls, rounds=5, burst=0.04):
    """The fastest time of each call. They take turns, each for `burst` seconds, so that all meet the same noise."""
    times = [[] for _ in calls]
    for _ in range(rounds):
        for call, own in zip(calls, times):
            start = timeit.default_timer()
            while not own or timeit.default_timer() - start < burst:
                own.append(timeit.timeit(call, number=1))
    return [1e3 * min(own) for own in times]


def _kept_blocks():
    """Empty the pool, and return the small blocks that stay with their kernels."""
    from ast2grad.native.memory import Block, pool

    gc.collect()
    pool.clear()
    return {each for each in gc.get_objects() if type(each) is Block}


def peak_megabytes(call):
    """What a call allocates once it is compiled, counting the memory that its kernels reuse."""
    import ast2grad

    ast2grad.clear_cache()  # A kernel remembers how large its tapes grew, perhaps for other arguments.
    others = _kept_blocks()
    call()
    kept = sum(block.capacity for block in _kept_blocks() - others)  # tracemalloc sees only what comes after.
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return (kept + peak) / 1e6


class Targets:
    def __init__(self):
        self.are_met = True

    def at_most(self, what, ratio, bound):
        self.are_met &= ratio <= bound
        print(f"{what}: {ratio:.3g} (target: at most {bound:.3g}){'' if ratio <= bound else ' MISSED'}")

    def on_average(self, what, ratios, bound):
        self.at_most(f"{what}, geometric mean", statistics.geometric_mean(ratios), bound)

    def at_worst(self, what, ratios, bound):
        name = max(ratios, key=ratios.get)
        self.at_most(f"{what}, at worst ({name})", ratios[name], bound)

    def exit(self):
        raise SystemExit(not self.are_met)
