"""On generated programs, both printers of the loop IR agree with the default backend."""

import collections

import pytest

from tests.fuzz.kernels import Case, compare

pytestmark = pytest.mark.slow

pytest.importorskip("llvmlite")


def test_generated_nests():
    counts = collections.Counter(name for seed in range(10) for name in compare(Case(seed)))
    assert min(counts["kernels by llvm"], counts["kernels by checked"]) >= 0.6 * counts["programs"]
    assert counts["threaded"] and counts["undone"]
