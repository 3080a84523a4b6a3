import pytest

from tests.servers.receivers import Receivers


@pytest.fixture(scope="module", params=["duckdb", "postgres"])
def engine(request):
    return request.param


@pytest.fixture(scope="module")
def receivers(engine):
    with Receivers() as running:
        yield running


@pytest.fixture
def upgraded(pipeline, stored_by_the_release):
    """Return a pipeline with what the release left, which today's code has not opened yet."""
    return stored_by_the_release.copy_to(pipeline)
