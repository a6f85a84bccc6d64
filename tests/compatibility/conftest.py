import pytest

from tests.compatibility.release import LAST_RELEASE, Release


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    return Release(LAST_RELEASE, tmp_path_factory.mktemp("release"))
