import pytest


@pytest.fixture(params=["source", "eager"])
def mode(request):
    return request.param
