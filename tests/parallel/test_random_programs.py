"""Seeded random programs with random strategies agree with one process."""

import pytest

from tests.parallel import programs, ranks

pytestmark = pytest.mark.slow

CHECKS = programs.seeded(3, 23)


@pytest.mark.parametrize("name", CHECKS)
def test_on_four_ranks(name):
    ranks.require_passed(4, "tests.parallel.test_random_programs", name)
