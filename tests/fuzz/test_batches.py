"""On generated programs, batches agree with loops, and sparse matrices with tapes."""

import collections

import pytest

from tests.fuzz.batches import COMPARISONS, Case, compare
from tests.fuzz.search import OF_BATCHES, Tally

pytestmark = pytest.mark.slow

pytest.importorskip("llvmlite")


@pytest.mark.parametrize(("costly", "draws"), OF_BATCHES)
def test_generated_programs(costly, draws):
    tally = Tally()
    tally.batch(costly, seed=0, draws=draws // 7)
    assert tally.counts()[costly]


def test_generated_nests():
    counts = collections.Counter(name for seed in range(18) for name in compare(Case(seed)))
    assert all(counts[name] for name in COMPARISONS)
    assert all(
        counts[name] for name in ("batched_forward", "batched_backward", "pattern_1", "pattern_2", "whole_arrays")
    )
