"""On generated array programs, batches agree with loops, and sparse matrices with tapes."""

import collections

import pytest

from tests.fuzz.batches import COMPARISONS, Case, compare

pytest.importorskip("llvmlite")


def test_generated_nests():
    counts = collections.Counter(name for seed in range(30) for name in compare(Case(seed)))
    assert all(counts[name] for name in COMPARISONS)
    assert all(
        counts[name] for name in ("batched_forward", "batched_backward", "pattern_1", "pattern_2", "whole_arrays")
    )
