"""The search for wrong gradients: `python -m tests.fuzz.search --help`."""

import argparse
import collections
import gc
import hashlib
import itertools
import pathlib
import sys
import time
import traceback

import hypothesis

from ast2grad.optimize import Settings
from tests.fuzz.comparisons import NEED_A_LOOP, compare
from tests.fuzz.grammar import FEATURES
from tests.fuzz.programs import programs

# The costly comparisons of vector mode, sparse matrices and `vmap`.
OF_BATCHES = [
    ("vector_mode", 60),
    ("sparse", 160),
    ("sparse_hessian", 60),
    ("mapped", 160),
    ("mapped_gradient", 80),
    ("native_vector_mode", 20),
    ("native_mapped", 20),
]
# A seed makes one batch, whose programs get the cheap comparisons and at most one costly one. Seeds take these in
# turn. About a third of the draws are new enough to be run.
BATCHES = [
    ("forward", 400),
    ("interpreted_second_order", 500),
    ("unoptimised", 300),
    ("second_order", 80),
    ("pullback", 300),
    ("checkpointed", 120),
    ("native", 30),
    *OF_BATCHES,
    (None, 2700),
]


def search(visit, strategy, seed, draws, shrink=True):
    """Call `visit` on programs. If it raises, that is raised for the smallest program that Hypothesis finds.

    Hypothesis follows each program with variants of it. Those that keep most of its lines are passed over.
    """
    last_lines, has_failed = set(), False

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=draws,
        phases=[hypothesis.Phase.generate] + [hypothesis.Phase.shrink] * shrink,
        database=None,
        deadline=None,
        derandomize=False,
        report_multiple_bugs=False,
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(strategy)
    def each(program):
        nonlocal last_lines, has_failed
        if has_failed or 2 * len(program.drawn_lines & last_lines) < len(program.drawn_lines):
            last_lines = program.drawn_lines
            try:
                visit(program)
            except Exception:
                has_failed = True
                hypothesis.note(repr(program))
                raise

    each()


class Tally:
    """Counts by comparison. `log` has a line for each distinct text, so that a later run goes on from this one."""

    def __init__(self, log=None, goes_on=False, features=tuple(FEATURES)):
        self.log, self.goes_on, self.features = log, goes_on, features
        lines = log.read_text().splitlines() if log and log.exists() else []
        self.made = {digest: names for digest, *names in map(str.split, lines)}

    def batch(self, costly, seed, draws):
        strategy = programs(costly in NEED_A_LOOP, self.features)
        search(lambda program: self._visit(program, costly), strategy, seed, draws)

    def _visit(self, program, costly):
        digest = hashlib.sha256(program.text.encode()).hexdigest()[:16]
        try:
            made = compare(program, costly)
        except Exception:
            if not self.goes_on:
                raise
            made = ["failed"]
            print(f"FAILED: compare({program!r}, {costly!r})\n{traceback.format_exc(limit=-4)}", flush=True)
        if self.made.setdefault(digest, made) is made and self.log:
            with self.log.open("a") as file:
                print(digest, *made, file=file)

    def counts(self):
        return collections.Counter(itertools.chain(["programs"] * len(self.made), *self.made.values()))


def main():
    parser = argparse.ArgumentParser(description="Compare the derivatives of generated programs.")
    parser.add_argument("programs", type=int, help="stop after the batch that reaches this many distinct programs")
    parser.add_argument("--seed", type=int, default=0, help="of the first batch")
    parser.add_argument("--go-on", action="store_true", help="print each failure, instead of shrinking the first")
    parser.add_argument("--log", type=pathlib.Path, help="a file that keeps the counts from run to run")
    parser.add_argument("--features", nargs="+", choices=FEATURES, default=FEATURES, help="draw only these groups")
    parser.add_argument("--only", nargs="+", choices=dict(BATCHES[:-1]), help="make only these costly comparisons")
    options = parser.parse_args()
    batches = [batch for batch in BATCHES if not options.only or batch[0] in options.only]
    Settings.verifying, tally = True, Tally(options.log, options.go_on, tuple(options.features))
    gc.set_threshold(50_000)  # Compiling makes many objects and few cycles.
    for seed in itertools.count(options.seed):
        costly, draws = batches[seed % len(batches)]
        tally.batch(costly, seed, draws)
        print(f"seed {seed}, {time.process_time():.0f} s: {dict(tally.counts())}", flush=True)
        if len(tally.made) >= options.programs:
            return bool(tally.counts()["failed"])


if __name__ == "__main__":
    sys.exit(main())
