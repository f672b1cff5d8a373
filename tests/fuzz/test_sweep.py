import random

import pytest

from tests.fuzz.sweep import python_files, sweep

pytestmark = pytest.mark.slow


def test_library_code_lowers_or_is_declined():
    small = [path for path in python_files() if path.stat().st_size < 40_000]
    counts, faults = sweep(random.Random(0).sample(small, 40))
    assert not faults, faults[0]
    assert counts["differentiated"] > 10 and counts["rewritten"] + counts["async"] > 0.99 * counts["functions"]
