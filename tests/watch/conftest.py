import pytest

from tests.support.project import Project
from tests.support.stand_in import StandIn


@pytest.fixture
def server():
    with StandIn({"score": 1}) as server:
        yield server


@pytest.fixture
def project(tmp_path, server):
    return Project(tmp_path, server.environment)
