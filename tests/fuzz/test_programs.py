"""Generated programs, compiled and interpreted, against plain Python and finite differences.

`python -m tests.fuzz.test_programs FIRST LAST [BACKEND]` tries any range of seeds.
"""

import copy
import math
import sys

import pytest

import ast2grad as ag
from tests.fuzz.programs import arguments, program
from tests.harness import assert_close, check, define, flat, is_compiled, settings

CHOICES = [(0, 2, 3), (0,), (3,), (0, 1, 2, 3)]


def compare(seed, backend="numpy"):
    """Every way of getting the gradient agrees with the others. Returns whether the program compiled."""
    function, args, argnums = define(program(seed), math=math), arguments(seed), CHOICES[seed % 4]
    gradient = flat(check(function, *args, argnums=argnums, order=1 + (seed % 3 == 0), tolerance=1e-5, backend=backend))
    _, pullback = ag.vjp(function, *copy.deepcopy(args), argnums=argnums, backend=backend)
    for _ in range(2):
        assert_close(flat(pullback(1.0)), gradient, 1e-10)
    checkpointed = ag.grad(function, argnums, backend=backend, checkpoint=True)
    assert_close(flat(checkpointed(*copy.deepcopy(args))), gradient, 1e-10)
    compiled = is_compiled(function, *args, argnums=argnums)
    for switches in [{"enabled": False}, {"compiling": False}]:
        with settings(**switches):
            assert_close(flat(ag.grad(function, argnums)(*copy.deepcopy(args))), gradient, 1e-10)
    return compiled


@pytest.mark.parametrize("first", range(0, 60, 10))
def test_generated_programs(first):
    assert sum(compare(seed) for seed in range(first, first + 10)) >= 5, "too few of them reach the compiler"


if __name__ == "__main__":
    seeds, compiled, failed = range(int(sys.argv[1]), int(sys.argv[2])), 0, 0
    for seed in seeds:
        try:
            with settings(verifying=True):
                compiled += compare(seed, *sys.argv[3:])
        except Exception as error:
            failed += 1
            print(f"seed {seed}: {type(error).__name__}: {' '.join(str(error).split())[:150]}", flush=True)
    print(f"{len(seeds)} programs, {compiled} compiled whole, {failed} failed")
    sys.exit(bool(failed))
