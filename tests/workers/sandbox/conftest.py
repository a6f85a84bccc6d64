import pytest

from callboard.processes import programs
from workers.sandbox import Sandbox, cgroups


@pytest.fixture(scope="session")
def bwrap():
    return programs.find("bwrap")


@pytest.fixture
def sandbox(tmp_path, bwrap):
    return Sandbox(tmp_path / "jobs", owner="worker-1", bwrap=bwrap)


@pytest.fixture
def without_cgroups(monkeypatch):
    monkeypatch.setattr(cgroups, "find", lambda: cgroups.Cgroups({}))


@pytest.fixture(params=["as this host allows", "without cgroups"])
def either_way(request):
    if request.param == "without cgroups":
        request.getfixturevalue("without_cgroups")
