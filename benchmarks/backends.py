"""The native backend's time and peak memory against the default backend's: `python -m benchmarks.backends`.

Asking for machine code should never cost much of either. This takes the workloads, the kernels and `wave`.
"""

import argparse
import functools

import ast2grad as ag
from benchmarks import loops
from benchmarks.contenders import PROGRAMS
from benchmarks.measuring import Targets, settle
from benchmarks.scaling import section


def cases():
    found = {name: (f, argnums, make_args()) for name, (f, make_args, argnums) in PROGRAMS.items()}
    return found | {"wave": next(case for case in loops.cases() if case[0] is loops.wave)}


def main():
    programs, parser = cases(), argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-k", nargs="+", choices=programs, default=list(programs), metavar="NAME", help="default: all")
    options, targets, calls = parser.parse_args(), Targets(), {}
    settle()
    for name in options.k:
        f, argnums, args = programs[name]
        gradients = [ag.value_and_grad(f, argnums, backend=backend) for backend in ("numpy", "native")]
        calls[name] = [functools.partial(each, *args) for each in gradients]
    section("numpy, then native", calls, targets, 1.15, 1.25)
    targets.exit()


if __name__ == "__main__":
    main()
