"""Second opinions and their budget, with the replicas' answers given by the test."""

import copy
from types import SimpleNamespace
from unittest.mock import patch

import pytest

from callboard.common.errors import PredictionFailed, TimedOut
from callboard.models.rollout.answers import Verdict
from callboard.predictions.calls import Call
from callboard.predictions.recent import Recent
from callboard.predictions.routes import Route, Target
from callboard.predictions.second_opinions import Budget, seek
from callboard.protocol.prediction_wire import OK, Answer, Form, Source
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


def test_a_failure_of_a_version_that_is_news_to_web_is_put_to_the_good_one():
    rollout = deployed(1)
    routes = Recent(lambda name: Route(copy.deepcopy(rollout.model)))
    call = Call(None, routes, routes.get("m"), b"", Form.JSON, None, 1, 1, bool, 0, runs=1)
    rollout.deploy(2, 1).settle()
    (new,) = rollout.ready(2)

    with patch.object(Call, "ask", return_value=(Source("w", 1), Answer("id", OK))) as ask:
        opinion = seek(call, Source(new.worker, 2, replica=new.id), PredictionFailed.code, Budget())

    assert (opinion.verdict, ask.call_args.args) == (Verdict.VERSIONS_FAULT, (Target(1),))
