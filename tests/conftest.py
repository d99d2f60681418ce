import pytest

from evaltui.analysis.pricing import use_prices
from tests.support.project import Project
from tests.support.stand_in import StandIn


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture
def server():
    """A judge that gives full marks."""
    with StandIn({"score": 1}) as server:
        yield server


@pytest.fixture(autouse=True)
def _no_prices_left_behind():
    yield
    use_prices({})
