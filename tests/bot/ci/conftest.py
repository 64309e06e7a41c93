import pytest

from tests.support.ci import Project


@pytest.fixture
def project(github, tmp_path):
    return Project(github, tmp_path / "widgets")
