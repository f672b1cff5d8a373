"""Compile time against the size of the function: `python -m benchmarks.sizes [SHAPE ...]`.

Each shape of function is compiled at a quarter of its size and at its whole size. Linear growth gives a ratio of 4.
"""

import argparse
import gc
import sys
import time

import numpy as np

import ast2grad as ag
from tests.harness import define, is_compiled
from tests.sizes import SHAPES

MOST_RATIO = 6.0


def compile_time(text: str) -> float:
    function, x = define(text), np.linspace(0.1, 0.9, 8)
    start = time.process_time()
    ag.grad(function)(x.copy())
    elapsed = time.process_time() - start
    if not is_compiled(function, x):
        raise SystemExit("the function was interpreted, not compiled")
    return elapsed


def best_time(text: str) -> float:
    times: list[float] = []
    while sum(times) < 3:
        gc.collect()
        times.append(compile_time(text))
    return min(times)


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", metavar="SHAPE", help=f"any of {', '.join(SHAPES)}")
    ratios = []
    print(f"{'shape':14} {'size':>5} {'quarter':>9} {'whole':>9} {'ratio':>6}")
    for name in parser.parse_args().shapes or SHAPES:
        write, size = SHAPES[name]
        compile_time(write(8))  # The first of a shape reads its rules.
        quarter, whole = best_time(write(size // 4)), best_time(write(size))
        ratios.append(whole / quarter)
        print(f"{name:14} {size:5} {quarter:8.2f}s {whole:8.2f}s {ratios[-1]:6.1f}", flush=True)
    return max(ratios) > MOST_RATIO


if __name__ == "__main__":
    sys.exit(main())
