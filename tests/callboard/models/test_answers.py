"""Sick replicas, watched rollouts, canaries and autoscaling, through the pure rules."""

import pytest

from callboard.common.errors import Conflict
from callboard.models.desired_state import DEFAULT_WATCH_SECONDS, Autoscaling, RolloutPace
from callboard.models.rollout import deploys
from callboard.models.rollout.answers import Report, Verdict, hear
from callboard.models.rollout.replica_sync import apply_report
from callboard.predictions.routes import Route, Target
from tests.support.rollouts import Rollout, deployed

ANSWERED, EXCUSED, FAILED, REPLICAS_FAULT, VERSIONS_FAULT, CRASHED = Verdict


def updated(replicas=3):
    rollout = deployed(replicas).deploy(2, replicas)
    rollout.settle()
    return rollout


def in_use_with_one_new_replica(replicas=3, **options):
    rollout = deployed(replicas)
    rollout.report()
    rollout.deploy(2, replicas, **options).settle()
    (new,) = rollout.ready(2)
    return rollout, new


@pytest.mark.parametrize("replicas", [3, None])
@pytest.mark.parametrize(("pace", "fewest"), [(RolloutPace(), 2), (RolloutPace("0"), 3)])
def test_sick_replicas_get_no_requests_and_are_replaced_within_the_pace(replicas, pace, fewest):
    rollout = Rollout().deploy(1, replicas, pace=pace)
    rollout.settle()
    first, second, well = rollout.ready(1)

    rollout.report((first, REPLICAS_FAULT, 5), (second, REPLICAS_FAULT, 5), (second, ANSWERED, 900))

    assert Route(rollout.model).target(None) == Target(1, well.id)
    assert rollout.settle() == fewest
    assert {first.id, second.id}.isdisjoint(replica.id for replica in rollout.model.replicas)
    assert (rollout.model.state, rollout.spread()) == ("DEPLOYED", "abc")
    assert all(failure.replica in failure.reason for failure in rollout.model.failures)
    assert len(rollout.model.failures) == 2


def test_rare_faults_and_any_amount_of_bad_input_restart_nothing():
    rollout = updated()
    before = rollout.ready(2)

    for _ in range(50):
        rollout.report((before[0], REPLICAS_FAULT, 1), (before[0], ANSWERED, 9))
        rollout.report((before[1], EXCUSED, 1000), (before[2], FAILED, 1000))

    assert (rollout.model.replicas, rollout.model.failures) == (before, [])


def test_a_rollout_in_use_waits_for_answers_and_goes_on_with_them():
    rollout, new = in_use_with_one_new_replica()
    assert rollout.counts() == {"v1 READY": 2, "v2 READY": 1}
    assert rollout.model.state == "DEPLOYING"

    rollout.report((new, ANSWERED, 5))

    rollout.settle()
    assert (rollout.model.state, rollout.counts()) == ("DEPLOYED", {"v2 READY": 3})


def test_a_rollout_whose_requests_have_stopped_waits_only_three_seconds():
    rollout, _ = in_use_with_one_new_replica(1)
    assert rollout.model.state == "DEPLOYING"

    rollout.wait(3)

    assert rollout.model.state == "DEPLOYED"


def test_a_version_that_fails_what_the_last_answers_is_rolled_back_and_marked():
    rollout, new = in_use_with_one_new_replica()

    rollout.report((new, VERSIONS_FAULT, 5))

    assert rollout.settle() == 2
    assert (rollout.model.state, rollout.counts()) == ("DEPLOYED", {"v1 READY": 3})
    why = "it gave errors for 5 requests that another version answered"
    assert rollout.model.version(2).rejected.startswith(why)
    assert rollout.model.wanted.error.startswith(f"version 2 failed: {why}")


def test_without_rollback_the_rollout_halts_and_requests_go_to_the_good_replicas():
    rollout, new = in_use_with_one_new_replica(rollback=False)

    rollout.report((new, VERSIONS_FAULT, 5))

    assert rollout.model.state == "DEPLOY_FAILED"
    assert {Route(rollout.model).target(None).version for _ in range(50)} == {1}


def test_one_sick_replica_does_not_condemn_a_version_whose_others_answer():
    rollout = updated()
    sick, well, _ = rollout.ready(2)

    rollout.report((sick, VERSIONS_FAULT, 50), (well, ANSWERED, 3))

    rollout.settle()
    assert sick not in rollout.model.replicas
    assert (rollout.model.wanted.error, rollout.counts()) == (None, {"v2 READY": 3})


def test_the_watch_outlasts_the_rollout_and_starts_the_good_version_to_ask_it():
    rollout = updated()
    rollout.wait(DEFAULT_WATCH_SECONDS - 1)

    rollout.report(awaits_fallback=True)
    rollout.settle()
    assert (rollout.model.state, rollout.counts()) == ("DEPLOYED", {"v2 READY": 3, "v1 READY": 1})
    assert Route(rollout.model).target(None) == Target(2)

    rollout.report(*((replica, VERSIONS_FAULT, 2) for replica in rollout.ready(2)))
    rollout.settle()
    assert rollout.counts() == {"v1 READY": 3}
    assert deploys.rollback_version(rollout.model) is None


def test_the_watch_waits_for_a_good_version_that_is_slow_to_load():
    rollout = updated()
    rollout.report(awaits_fallback=True)
    rollout.wait(DEFAULT_WATCH_SECONDS + 60)
    rollout.settle()
    rollout.wait(5)

    rollout.report(*((replica, VERSIONS_FAULT, 2) for replica in rollout.ready(2)))

    rollout.settle()
    assert rollout.counts() == {"v1 READY": 3}


def test_the_good_versions_replica_goes_when_the_watch_ends():
    rollout = updated()
    rollout.report(awaits_fallback=True)
    rollout.settle()

    rollout.wait(DEFAULT_WATCH_SECONDS)

    rollout.settle()
    assert (rollout.model.wanted.watch, rollout.counts()) == (None, {"v2 READY": 3})


def test_with_no_room_for_a_second_opinion_a_version_that_answers_nothing_is_rolled_back():
    rollout = Rollout("")
    rollout.join("a", room=1)
    rollout.deploy(1, 1).settle()
    rollout.deploy(2, 1).settle()

    rollout.report((rollout.ready(2)[0], FAILED, 20), awaits_fallback=True)

    rollout.settle()
    assert rollout.counts() == {"v1 READY": 1}


@pytest.mark.parametrize(("crashed", "answered", "left"), [(1, 0, 2), (4, 1, 2), (2, 0, 1)])
def test_a_version_that_only_crashes_on_requests_is_rolled_back(crashed, answered, left):
    rollout = updated()
    replica = rollout.ready(2)[0]

    rollout.report((replica, CRASHED, crashed), (replica, ANSWERED, answered))

    rollout.settle()
    assert rollout.counts() == {f"v{left} READY": 3}


@pytest.mark.parametrize("failure", [FAILED, CRASHED, EXCUSED])
def test_bad_input_does_not_keep_a_rollback_from_a_version_that_answers(failure):
    rollout = deployed(3)
    replica = rollout.ready(1)[0]
    for run in ((failure, 1000), (ANSWERED, 1), (failure, 1000)):
        rollout.report((replica, *run))
    rollout.broken_versions = {2}

    rollout.deploy(2, 3).settle()

    assert not rollout.model.version(1).mostly_failed
    assert (rollout.model.wanted.version, rollout.counts()) == (1, {"v1 READY": 3})


@pytest.mark.parametrize(("failure", "answered"), [(FAILED, 0), (CRASHED, 0), (VERSIONS_FAULT, 40)])
def test_a_version_that_mostly_failed_is_never_rolled_back_to(failure, answered):
    rollout = updated()
    rollout.wait(DEFAULT_WATCH_SECONDS)
    rollout.report((rollout.ready(2)[0], failure, 60), (rollout.ready(2)[1], ANSWERED, answered))
    rollout.broken_versions = {3}

    rollout.deploy(3, 3).settle()

    assert rollout.counts() == {"v1 READY": 3}
    assert deploys.rollback_version(rollout.model) is None


@pytest.mark.parametrize(
    "report",
    [
        {"fault": "request", "reason": "it overran"},
        {
            "fault": "version",  # as the last release's workers say it
            "reason": "the model hung in a prediction or a health check, and was killed",
        },
    ],
)
def test_one_slow_request_is_not_the_versions_fault_but_never_answering_is(report):
    rollout = deployed(1, "a")
    rollout.report()
    rollout.deploy(2, 1).settle()

    for version in (2, 1):
        (replica,) = rollout.ready(2)
        apply_report(rollout.model, replica, {"state": "failed", **report}, rollout.clock())
        rollout.reconcile()
        rollout.settle()
        assert rollout.model.wanted.version == version


@pytest.mark.parametrize("replicas", [3, None])
def test_a_canary_runs_beside_the_stable_replicas_until_it_is_promoted(replicas):
    rollout = deployed(replicas).deploy(2, replicas, canary=10)
    assert rollout.model.state == "DEPLOYING"

    assert rollout.settle() == 3
    rollout.wait(86_400)
    assert (rollout.model.state, rollout.counts()) == ("DEPLOYED", {"v1 READY": 3, "v2 READY": 1})
    assert rollout.model.deployed_versions == [1]

    assert rollout.promote().settle() == 2
    assert (rollout.counts(), rollout.spread()) == ({"v2 READY": 3}, "abc")


def test_a_canary_that_fails_is_ended_and_no_stable_replica_is_touched():
    rollout = deployed(3)
    stable = rollout.ready(1)
    rollout.deploy(2, 3, canary=10).settle()

    rollout.report((rollout.ready(2)[0], VERSIONS_FAULT, 5))

    rollout.settle()
    assert rollout.model.replicas == stable
    with pytest.raises(Conflict, match="no canary to promote: version 2 failed"):
        rollout.promote()


def test_a_canary_with_no_room_says_so():
    rollout = Rollout("")
    rollout.join("a", room=1)
    rollout.deploy(1, 1).settle()

    rollout.deploy(2, 1, canary=10)

    assert rollout.model.reason.startswith("the canary is not ready: a replica needs")


def test_a_canary_needs_another_version_that_is_deployed():
    with pytest.raises(Conflict, match="deploy it first"):
        Rollout().deploy(1, canary=10)
    with pytest.raises(Conflict, match="a canary needs another"):
        deployed().deploy(1, canary=10)
    with pytest.raises(Conflict, match="has not been DEPLOYED"):
        Rollout().deploy(1).deploy(2, canary=10)


def test_a_report_that_is_stored_late_does_not_bring_scaling_down_forward():
    rollout = Rollout().deploy(1, autoscaling=Autoscaling(3, scale_down_after=60))
    rollout.settle()
    received_at = rollout.clock()
    rollout.wait(50)
    rollout.report(requests=6)
    rollout.settle()

    hear(rollout.model, Report("another web", requests=6), received_at)
    rollout.reconcile()

    rollout.wait(59)
    assert rollout.model.target == 3
    rollout.wait(2)
    assert rollout.model.target == 1


def test_autoscaling_adds_up_the_web_processes_and_lets_a_slow_replica_load():
    rollout = Rollout().deploy(1, autoscaling=Autoscaling(4, 0))
    rollout.settle()
    rollout.wait(60)
    rollout.settle()
    assert (rollout.model.state, rollout.model.replicas) == ("DEPLOYED", [])
    assert Route(rollout.model).serves(None)

    rollout.report(sender="one", requests=3)
    rollout.report(sender="two", requests=3)
    rollout.wait(200)

    assert (rollout.model.state, rollout.counts()) == ("DEPLOYING", {"v1 STARTING": 3})
