"""The search for faults in the native backend: `python -m tests.fuzz.kernels --help`.

Each program is called with several sets of arguments, by the default backend and through both printers of the loop IR.
"""

import argparse
import collections
import contextlib
import copy
import faulthandler
import gc
import io
import itertools
import math
import os
import random
import sys
import time
import traceback
import warnings
from unittest import mock

import numpy as np

import ast2grad as ag
from ast2grad.autodiff import checkpointing
from ast2grad.loops.passes import gathers, jamming
from ast2grad.native import checked, frames, kernel, layouts, memory, outline, threads, variants
from ast2grad.native.undoing import Counts
from ast2grad.optimize import Settings
from ast2grad.support import trees
from tests.fuzz import nests
from tests.harness import define

TRANSFORMS = ["grad"] * 8 + ["vjp"] * 4 + ["jvp", "jvp", "hvp", "checkpoint", "checkpoint", "arrays", "arrays", "call"]
# Each threshold, and values that bring what lies beyond it to small arrays.
_THRESHOLDS = [
    (threads, "SMALLEST_SHARE", [1, 10, 100]),
    (kernel, "_LEAST_JOURNALLED", [0]),
    (layouts, "LONGEST_CONSTANT", [1, 1, 4]),
    (outline, "SMALLEST_CHAINED", [0]),
    (gathers, "_BLOCK", [4, 5, 16]),
    (jamming, "SHORT", [2]),
    (memory, "LARGE", [32]),
    (frames, "LARGE", [32]),
    (frames, "_MOST_COPIED", [0]),
]
_LENGTHS = [0, 1, 2, 3, 3, 4, 4, 5, 5, 6, 7, 8, 9, 12, 13, 16, 17, 19, 33, 37]
_LONG = [67, 129, 150, 515, 1030]
_MOST_CHECKED_STEPS, _MOST_STEPS = 3_000, 60_000  # Checked Python takes microseconds for each element.


class Case:
    """All that a seed decides."""

    def __init__(self, seed, text=None):
        self.seed, self.text, rng = seed, text or nests.program(seed), random.Random(f"case {seed}")
        self.transform, self.threads = rng.choice(TRANSFORMS), rng.choice([1, 1, 2, 3])
        if self.transform in ("arrays", "call"):
            self.text = nests.returning_variables(self.text)
        self.function = define(self.text, math=math)
        code = self.function.__code__
        self.names = code.co_varnames[: code.co_argcount]
        self.dtype = rng.choice(["float64"] * 8 + ["float32", "mixed"])
        self.thresholds = [(*place, rng.choice(values)) for *place, values in _THRESHOLDS if rng.random() < 0.7]
        active = {name for name in (*nests.SHAPES, "z") if rng.random() < 0.8}
        self.argnums = tuple(k for k, name in enumerate(self.names) if name in active) or (0,)
        self.calls = [self._call(rng, k) for k in range(rng.choice([2, 2, 3]))]

    def _call(self, rng, k):
        lengths = {axis: rng.choice(_LENGTHS[0 if k else 3 : last]) for axis, last in zip("nml", (None, -2, 9))}
        if rng.random() < 0.15:
            lengths[rng.choice("nnm")] = rng.choice(_LONG)
        while self.steps(lengths) > _MOST_STEPS:
            lengths[max(lengths, key=lengths.get)] //= 2
        is_plain = rng.random() < 0.55
        laid_out = [rng.choice(nests.LAYOUTS[:5] * 3 + nests.LAYOUTS) for _ in range(0 if is_plain else 12)]
        sharing = rng.choice([None] * 7 + ["same", "shifted", "reversed"])
        call = {"lengths": lengths, "seed": rng.randrange(1000), "layouts": laid_out, "sharing": sharing}
        return call | {"special": rng.choice([None] * 12 + [0.0, 0.0, 1.0, math.nan])}

    def steps(self, lengths):
        """A rough bound on the elements that the program goes through."""
        size = max(math.prod(lengths.get(axis, 1) for axis in nests.SHAPES.get(name, "n")) for name in self.names)
        margins = [len(line) - len(line.lstrip()) for line in self.text.splitlines() if "for i" in line]
        return size * max(lengths["n"], lengths["m"]) ** min(len(set(margins)), 2) // 4 + size

    def derivative(self, **options):
        f, argnums = self.function, self.argnums

        def tangents(args):
            return tuple(_direction(arg) if k in argnums else None for k, arg in enumerate(args))

        def pulled(*args):
            others = [0.5 * x if k in argnums else copy.deepcopy(x) for k, x in enumerate(args)]
            value, pullback = ag.vjp(f, *args, argnums=argnums, **options)
            ag.vjp(f, *others, argnums=argnums, **options)  # It must leave the first one's tapes alone.
            cotangent = tuple(map(_direction, value)) if type(value) is tuple else 0.5
            return value, pullback(cotangent), pullback(cotangent)

        def called(*args):
            results = ag.differentiable(f, **options)(*args)
            arrays = [x for x in (*results, *args) if isinstance(x, np.ndarray) and x.size]
            return results, [np.shares_memory(a, b) for a, b in itertools.combinations(arrays, 2)]

        if self.transform == "hvp":
            product = ag.hvp(f, **options)
            return lambda x, *rest: product(x, _direction(x), *rest)
        if self.transform == "jvp":
            return lambda *args: ag.jvp(f, args, tangents(args), **options)
        if self.transform in ("vjp", "arrays", "call"):
            return called if self.transform == "call" else pulled
        return ag.value_and_grad(f, argnums, checkpoint=self.transform == "checkpoint", **options)

    def outcome(self, function, call, nudge=0.0):
        """What is returned or raised, what is printed, and what is left in the arguments and around them."""
        args = nests.arguments(self.names, dtype=self.dtype, nudge=nudge, **call)
        try:
            with contextlib.redirect_stdout(printed := io.StringIO()):
                result = function(*args)
        except Exception as error:
            if any(frame.name == "require_expected" for frame in traceback.extract_tb(error.__traceback__)):
                raise
            result = Raised(type(error).__name__, str(error))
        left = [x.random() if isinstance(x, np.random.Generator) else x for x in args]
        return result, printed.getvalue(), left, [x.base for x in args if isinstance(x, np.ndarray)]

    def __str__(self):
        thresholds = {name: value for _, name, value in self.thresholds}
        return f"{self.text}{self.transform} {self.argnums} {self.dtype}, {self.threads} threads, {thresholds}"


Raised = collections.namedtuple("Raised", "kind message")


def _direction(x):
    return np.cos(np.arange(x.size)).reshape(x.shape).astype(x.dtype) if isinstance(x, np.ndarray) else 0.7


def _program_of_both_printers(draft, strategy):
    """They share the passes, which take as long as either."""
    procedures, slot_count, handlers = draft.finished(strategy)
    program = variants.Program(procedures, slot_count, handlers)
    program.run_machine_code(variants.load(variants.to_llvm(procedures, slot_count), len(procedures)))
    pairs = zip(program.runners, checked.runners(procedures, variants.to_python(procedures)))
    program.runners = [lambda *args, pair=pair: pair[Settings.checks_kernels](*args) for pair in pairs]
    _paths.update(["threaded"] * (len(procedures) > 1) + ["journalled"] * strategy.keeps_journal)
    _paths.update(["called back"] * bool(draft.translation.callbacks))
    return program


_paths = set()


@contextlib.contextmanager
def _conditions(case):
    with contextlib.ExitStack() as stack:
        for patch in (*case.thresholds, (checkpointing, "FIRST_MULTIPLE", 0), (Settings, "verifying", True)):
            stack.enter_context(mock.patch.object(*patch))
        stack.enter_context(mock.patch.object(variants.Draft, "program", _program_of_both_printers))
        stack.enter_context(mock.patch.dict(os.environ, AST2GRAD_NUM_THREADS=str(case.threads)))
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        stack.callback(ag.clear_cache)
        yield


def _gap(got, expected):
    """The largest difference, for the size of the numbers. It is infinite if anything else differs."""
    own, other = list(trees.leaves(got)), list(trees.leaves(expected))
    if [type(x) for x in own] != [type(x) for x in other]:
        return math.inf
    gap = 0.0
    for a, b in zip(own, other):
        if not isinstance(b, (float, complex, np.inexact, np.ndarray)):
            gap = gap if a == b else math.inf
        elif (np.shape(a), np.result_type(a)) != (np.shape(b), np.result_type(b)):
            return math.inf
        else:
            a, b = np.asarray(a, complex), np.asarray(b, complex)
            differences = np.where((a == b) | (np.isnan(a) & np.isnan(b)), 0, np.abs(a - b))
            scale = 1 + np.max(np.abs(b), initial=0, where=np.isfinite(b))
            gap = max(gap, np.max(np.where(np.isnan(differences), np.inf, differences), initial=0) / scale)
    return gap


def compare(case):
    """Raises if it finds a fault. Otherwise it gives the names of what the case has put to the test."""
    _paths.clear()
    tested, rounding = {"programs"}, 1e-16 if case.dtype == "float64" else 1e-7
    tolerance = 1e-10 if case.dtype == "float64" else 1e-4
    earlier = []
    with _conditions(case):
        reference, native = case.derivative(), case.derivative(backend="native")
        for call in case.calls:
            expected = case.outcome(reference, call)
            is_error = isinstance(expected[0], Raised)
            tested.add("errors" if is_error else case.transform)
            for printer in ["checked"] * (case.steps(call["lengths"]) <= _MOST_CHECKED_STEPS) + ["llvm"]:
                finished, abandoned = Counts.finished, Counts.abandoned
                with mock.patch.object(Settings, "checks_kernels", printer == "checked"):
                    got = case.outcome(native, call)
                assert all(_gap(*pair) == 0 for pair in earlier), "a call has changed the results of an earlier one"
                earlier.append((got, copy.deepcopy(got)))
                if (gap := _gap(got, expected)) > tolerance:
                    # Only where the reference is itself at the mercy of rounding is there no verdict.
                    moved = max(_gap(case.outcome(reference, call, k * rounding), expected) for k in (4, -8, 16))
                    assert gap <= 10 * moved, f"{printer} is off by {gap} for {call}:\n{got[0]}\n{expected[0]}"
                    tested.add("ill-conditioned")
                elif Counts.finished > finished and not is_error:
                    tested.add(f"kernels by {printer}")
                if Counts.abandoned > abandoned:
                    tested.add("undone")
    return tested | _paths


def _fault(seed, text=None):
    try:
        compare(Case(seed, text))
    except (Exception, checked.Fault) as error:
        return error
    return None


def shrunk(seed, fault=_fault):
    """The program without the lines that its fault does not need."""
    lines, kind = nests.program(seed).splitlines(keepends=True), type(fault(seed))
    for k in reversed(range(2, len(lines) - 1)):
        if type(fault(seed, "".join(fewer := lines[:k] + lines[k + 1 :]))) is kind:
            lines = fewer
    return "".join(lines)


def command_line(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("programs", type=int)
    parser.add_argument("--seed", type=int, default=0, help="of the first program")
    parser.add_argument("--shrink", action="store_true", help="drop the lines that a fault does not need")
    return parser.parse_args()


def main():
    options, counts = command_line("Compare the native backend with the default one."), collections.Counter()
    os.environ.setdefault("AST2GRAD_CACHE_DIR", "")
    faulthandler.enable()
    gc.set_threshold(100_000)  # Compiling makes many objects and few cycles.
    for seed in range(options.seed, options.seed + options.programs):
        print(f"seed {seed}", end=": ", flush=True)  # First, in case the process dies.
        try:
            counts.update(tested := compare(Case(seed)))
            print(*sorted(tested), sep=", ")
        except (Exception, checked.Fault):
            counts["failed"] += 1
            print(f"FAILED\n{Case(seed, shrunk(seed) if options.shrink else None)}\n{traceback.format_exc(limit=-4)}")
    print(f"{time.process_time():.0f} s: {dict(counts)}")
    return bool(counts["failed"])


if __name__ == "__main__":
    sys.exit(main())
