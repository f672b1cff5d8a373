"""Generated programs agree with plain Python, with finite differences and across every way of differentiating."""

import pytest

from tests.fuzz.search import BATCHES, OF_BATCHES, Tally

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(("costly", "draws"), [batch for batch in BATCHES[:-1] if batch not in OF_BATCHES])
def test_generated_programs(costly, draws):
    if costly == "native":
        pytest.importorskip("llvmlite")
    tally = Tally()
    tally.batch(costly, seed=draws + len(costly), draws=max(draws // 2, 30))
    counts = tally.counts()
    assert counts["finite_differences"] > 0.8 * counts["programs"]
    assert min(counts[costly], counts["compiled"], counts["eager"]) >= 0.2 * counts["programs"] > 0
