"""The search can fail: each fault planted here is found, and the program that shows it is sound without it."""

import numpy as np
import pytest

import ast2grad as ag
from ast2grad.analysis.aliases import Aliases
from ast2grad.autodiff.adjoints import Adjoints
from ast2grad.rules.registry import lookup
from ast2grad.runtime import times
from tests.fuzz.comparisons import compare
from tests.fuzz.programs import programs
from tests.fuzz.search import search

pytestmark = pytest.mark.slow


def merged_arrays_never_alias(patch):
    patch.setattr(Aliases, "_must_join", lambda *_: False)


def overwritten_values_are_never_needed(patch):
    patch.setattr(Adjoints, "snapshot", lambda self, nest, *_, **__: nest)


def a_rule_is_slightly_wrong(patch):
    patch.setitem(lookup(np.sin).derivatives, "x", lambda x, dout: times(dout, 1.001 * np.cos(x)))


@pytest.mark.parametrize(
    "plant", [merged_arrays_never_alias, overwritten_values_are_never_needed, a_rule_is_slightly_wrong]
)
def test_a_planted_fault_is_found(plant):
    tried = []

    def visit(program):
        tried.append(program)
        compare(program)

    try:
        with pytest.MonkeyPatch.context() as patch, pytest.raises(AssertionError, match=r"slope|value|gradient"):
            plant(patch)
            search(visit, programs(features=("aliases",)), seed=0, draws=3000, shrink=False)
    finally:
        ag.clear_cache()
    assert "finite_differences" in compare(tried[-1])
