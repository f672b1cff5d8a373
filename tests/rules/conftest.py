import gc

import pytest


@pytest.fixture(autouse=True, scope="module")
def rare_collections():
    """Syntax trees of whole libraries stay cached, and walking them costs the collector a tenth of the run."""
    before = gc.get_threshold()
    gc.set_threshold(100_000, *before[1:])
    yield
    gc.set_threshold(*before)
