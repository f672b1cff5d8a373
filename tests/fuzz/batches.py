"""The search for faults in vector mode, patterns and `vmap`: `python -m tests.fuzz.batches --help`."""

import collections
import contextlib
import gc
import math
import random
import sys
import time
import traceback
import warnings
from unittest import mock

import numpy as np
from scipy import sparse

import ast2grad as ag
from ast2grad.errors import NotStatic
from ast2grad.optimize import Settings
from ast2grad.support import trees
from ast2grad.transforms.linearised import Linearised
from ast2grad.transforms.options import Options
from ast2grad.transforms.taped import Taped
from tests.batches.comparing import looped
from tests.fuzz import kernels, nests
from tests.fuzz.comparisons import noting_whole_arrays
from tests.harness import define, flat

COMPARISONS = ("vector_mode", "sparse", "mapped", "sparse", "sparse_hessian", "mapped_gradient")


class Case:
    """All that a seed decides. The calls have the same shapes, so that what is remembered is put to the test."""

    outcome = kernels.Case.outcome

    def __init__(self, seed, text=None):
        self.text, rng = text or nests.program(seed), random.Random(f"batch {seed}")
        self.comparison = COMPARISONS[seed % len(COMPARISONS)]
        if self.comparison in ("vector_mode", "sparse", "mapped"):
            self.text = nests.returning_variables(self.text)
        self.function = define(self.text, math=math)
        code = self.function.__code__
        self.names = code.co_varnames[: code.co_argcount]
        self.dtype = rng.choice(["float64"] * 8 + ["float32", "mixed"])
        self.options = {"backend": "native"} if rng.random() < 0.1 else {}
        active = {name for name in nests.SHAPES if rng.random() < 0.8}
        self.argnums = tuple(k for k, name in enumerate(self.names) if name in active) or (0,)
        lengths = {"n": rng.choice([4, 5, 6]), "m": rng.choice([1, 3, 4]), "l": 2}
        layouts = [rng.choice(nests.LAYOUTS[:5]) for _ in range(rng.choice([0, 12]))]
        self.calls = [{"lengths": lengths, "seed": rng.randrange(1000), "layouts": layouts} for _ in range(3)]
        self.tested = {"programs"}

    def agree(self, function, reference, calls):
        for call in calls:
            got, expected = self.outcome(function, call), self.outcome(reference, call)
            if isinstance(expected[0], kernels.Raised):  # Whole arrays and single items word an error differently.
                got, expected = ((x[0][:1], *x[1:]) for x in (got, expected))
            elif not np.isfinite(flat(expected[0])).all():  # Overflow is left to the rules' own tests.
                continue
            else:
                self.tested.add(self.comparison + "_natively" * bool(self.options))
            if (gap := kernels._gap(got, expected)) > (1e-10 if self.dtype == "float64" else 1e-4):
                # Only where the reference is itself at the mercy of rounding is there no verdict.
                rounding = 1e-16 if self.dtype == "float64" else 1e-7
                moved = max(kernels._gap(self.outcome(reference, call, k * rounding), expected) for k in (4, -8, 16))
                assert gap <= 10 * moved, f"off by {gap} for {call}:\n{got[0]}\n{expected[0]}"
                self.tested.add("ill-conditioned")

    def by_tape(self, function, args):
        with contextlib.closing(Taped(function, Options(), (self.argnums, args, {}), has_aux=False)) as taped:
            return taped.pull(np.eye(taped.shape[0])).T.astype(float)

    def vector_mode(self):
        def products(*args):
            with contextlib.suppress(NotStatic):
                setup = Linearised(self.function, Options(**self.options), (self.argnums, args, {}), False).setup
                self.tested.update(["batched_backward"] * setup.backward(True).is_wide)
                self.tested.update(["batched_forward"] * bool(setup.forward and setup.forward.is_wide))
            operator = ag.linearize(self.function, *args, argnums=self.argnums, **self.options)[1]
            return [(each @ np.eye(each.shape[1])).astype(float) for each in (operator, operator.T)]

        def dense(*args):
            rows = ag.jacobian(self.function, self.argnums, stack=True, **self.options)(*args)
            return np.concatenate([row.reshape(-1, row.shape[-1]) for row in rows], dtype=float)

        self.agree(products, lambda *args: [want := self.by_tape(self.function, args), want.T], self.calls[:1])
        self.agree(dense, lambda *args: self.by_tape(self.function, args), self.calls[1:2])

    def sparse(self, order=1):
        df = (ag.jacobian, ag.hessian)[order - 1](self.function, self.argnums, sparse=True, **self.options)
        function = (self.function, ag.grad(self.function, self.argnums))[order - 1]

        def matrix(*args):
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always", ag.PerformanceWarning)
                found = sparse.block_array([df(*args)] if order == 1 else df(*args))
            self.tested.update([f"pattern_{order}"] * (not any("no sparsity" in str(w) for w in caught)))
            return found.toarray().astype(float)

        def with_first_subscripts(function):
            def call(*args):
                first = nests.arguments(self.names, dtype=self.dtype, **self.calls[0])
                return function(*(x if name in nests.SHAPES else y for name, x, y in zip(self.names, args, first)))

            return call

        def reference(*args):
            return self.by_tape(function, args)

        self.agree(with_first_subscripts(matrix), with_first_subscripts(reference), self.calls)
        self.agree(matrix, reference, self.calls[1:2])

    def sparse_hessian(self):
        self.sparse(order=2)

    def mapped(self, function=None):
        function, in_axes = (
            function or self.function,
            tuple(0 if k in self.argnums else None for k in range(len(self.names))),
        )

        def on_batch(mapping):
            def call(*args):
                batch = [x if axis is None else np.array([x, -x, 0.5 * x]) for x, axis in zip(args, in_axes)]
                return list(trees.leaves(mapping(*batch))), [batch[k] for k in self.argnums]

            return call

        quick = on_batch(ag.vmap(function, in_axes, **self.options))
        with noting_whole_arrays(self.tested):
            self.agree(quick, on_batch(lambda *args: looped(function, *args, in_axes=in_axes)), self.calls[:2])

    def mapped_gradient(self):
        self.mapped(ag.value_and_grad(self.function, self.argnums))

    def __str__(self):
        return f"{self.text}{self.comparison} {self.argnums} {self.dtype} {self.options}"


def compare(case):
    """Raises if it finds a fault. Otherwise it gives the names of what the case has put to the test."""
    with warnings.catch_warnings(action="ignore"), mock.patch.object(Settings, "verifying", True):
        getattr(case, case.comparison)()
    return case.tested


def _fault(seed, text=None):
    try:
        compare(Case(seed, text))
    except Exception as error:
        return error
    return None


def main():
    options = kernels.command_line("Compare batches and sparse matrices with loops and tapes.")
    counts = collections.Counter()
    gc.set_threshold(100_000)  # Compiling makes many objects and few cycles.
    for seed in range(options.seed, options.seed + options.programs):
        try:
            counts.update(compare(Case(seed)))
        except Exception:
            counts["failed"] += 1
            report = traceback.format_exc(limit=-4)
            print(
                f"seed {seed}: FAILED\n{Case(seed, kernels.shrunk(seed, _fault) if options.shrink else None)}\n{report}"
            )
        ag.clear_cache()
    print(f"{time.process_time():.0f} s: {dict(counts)}")
    return bool(counts["failed"])


if __name__ == "__main__":
    sys.exit(main())
