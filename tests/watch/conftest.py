import pytest

from tests.support.project import Project


@pytest.fixture
def project(tmp_path, server):
    return Project(tmp_path, server.environment)
