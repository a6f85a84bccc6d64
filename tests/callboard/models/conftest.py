import pytest

from callboard.models.rollout import undeploys
from tests.support.model_stage import Stage


@pytest.fixture
def stage(store, clock, operator, cluster, monkeypatch):
    monkeypatch.setattr(undeploys, "WAIT_SECONDS", 0)
    return Stage(store, clock, operator, cluster)
