import pytest

import ast2grad as ag


@pytest.fixture(autouse=True)
def _fresh_cache():
    """The tests share one loss function, which would soon use up its signatures and no longer be compiled."""
    ag.clear_cache()


@pytest.fixture(params=["source", "eager"])
def mode(request):
    return request.param
