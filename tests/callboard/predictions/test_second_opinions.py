"""The budget of second opinions, with the replicas' answers given by the test."""

from types import SimpleNamespace

import pytest

from callboard.common.errors import PredictionFailed, TimedOut
from callboard.models.rollout.answers import Verdict
from callboard.predictions.routes import Route
from callboard.predictions.second_opinions import Budget, seek
from callboard.protocol.prediction_wire import Source
from tests.support.rollouts import deployed


def time_out(target):
    raise TimedOut("no answer")


@pytest.mark.parametrize(("has_loaded", "last"), [(False, Verdict.FAILED), (True, Verdict.EXCUSED)])
def test_waiting_for_the_good_version_to_load_does_not_spend_the_budget(has_loaded, last):
    rollout = deployed(1).deploy(2, 1)
    rollout.settle()
    (new,) = rollout.ready(2)
    rollout.report(awaits_fallback=True)
    if has_loaded:
        rollout.settle()
    call = SimpleNamespace(
        route=Route(rollout.model), version=None, runs=1, reread_route=lambda: True, ask=time_out
    )
    failed, budget = Source(new.worker, 2, replica=new.id), Budget()

    verdicts = [seek(call, failed, PredictionFailed.code, budget).verdict for _ in range(100)]

    assert max(set(verdicts), key=verdicts.count) is last
