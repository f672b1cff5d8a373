from tests.native.conftest import compiled  # noqa: F401
