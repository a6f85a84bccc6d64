from dataclasses import replace

import pytest

from callboard.common.errors import Invalid
from callboard.models.desired_state import RolloutPace
from callboard.models.rollout.failures import back_off
from tests.support.rollouts import Rollout, deployed


@pytest.mark.parametrize(
    ("target", "batch"), [(1, 1), (4, 1), (5, 1), (9, 1), (10, 2), (14, 2), (15, 3), (100, 20)]
)
def test_an_update_begins_by_stopping_a_fifth_and_starts_nothing_yet(target, batch):
    counts = deployed(target).deploy(2, target).counts()

    assert counts.pop("v1 STOPPING") == batch
    assert set(counts) <= {"v1 READY"}


@pytest.mark.parametrize(
    ("target", "unavailable", "surge", "bounds"),
    [
        (1, "25%", "25%", (0, 1)),
        (3, "25%", "25%", (0, 1)),
        (4, "25%", "25%", (1, 1)),
        (10, "25%", "25%", (2, 3)),
        (10, "30%", "30%", (3, 3)),
        (5, "10%", "0", (1, 0)),
        (10, None, "1", (0, 1)),
        (10, "3", None, (3, 0)),
        (10, "0", None, (0, 1)),
        (1, "0%", None, (0, 1)),
    ],
)
def test_surge_rounds_up_and_unavailable_rounds_down(target, unavailable, surge, bounds):
    assert RolloutPace(unavailable, surge).bounds(target) == bounds


@pytest.mark.parametrize("pace", [("0", "0%"), ("-1", None), (None, "101%"), ("1.5", None)])
def test_a_pace_that_is_malformed_or_could_never_move_is_refused(pace):
    with pytest.raises(Invalid, match="max_"):
        RolloutPace(*pace)


def mid_update():
    rollout = deployed(10).deploy(2, 10)
    for replica in rollout.in_transition():
        rollout.finish(replica)
    assert rollout.counts() == {"v1 READY": 8, "v2 STARTING": 2}
    return rollout


def test_each_new_replica_that_turns_ready_lets_one_more_old_one_stop():
    rollout = mid_update()

    rollout.finish(rollout.in_transition()[0])

    assert rollout.counts() == {"v1 READY": 7, "v1 STOPPING": 1, "v2 READY": 1, "v2 STARTING": 1}


def test_the_history_counts_only_the_wanted_version_as_ready():
    line = deployed(10).deploy(2, 10).model.events[-1]

    assert (line["event"], line["cause"]) == ("DEPLOYING", "0 of 10 replicas are ready")


def test_a_third_version_first_stops_those_that_have_not_started():
    assert mid_update().deploy(3, 10).counts() == {"v1 READY": 8, "v2 STOPPING": 2}


def test_an_update_that_scales_up_starts_the_difference_and_stops_nothing():
    assert deployed(2).deploy(2, 10).counts() == {"v1 READY": 2, "v2 STARTING": 8}


def test_an_update_that_scales_down_replaces_nothing_until_the_surplus_is_gone():
    rollout = deployed(10).deploy(2, 2)
    *first, last = rollout.in_transition()
    for replica in first:
        rollout.finish(replica)
    assert rollout.counts() == {"v1 READY": 2, "v1 STOPPING": 1}

    rollout.finish(last)

    assert rollout.counts() == {"v1 READY": 1, "v1 STOPPING": 1}


@pytest.mark.parametrize(("replicas", "workers"), [(1, "a"), (None, "abc")])
def test_a_surge_leaves_no_gap(replicas, workers):
    rollout = deployed(replicas, workers).deploy(2, replicas, pace=RolloutPace(max_surge="1"))

    assert rollout.settle() == len(workers)
    assert (rollout.spread(), rollout.counts()) == (workers, {"v2 READY": len(workers)})


@pytest.mark.parametrize(
    ("replicas", "workers", "fewest"), [(10, "abc", 8), (None, "abc", 2), (1, "ab", 0), (2, "a", 1)]
)
def test_a_broken_version_is_rolled_back(replicas, workers, fewest):
    rollout = deployed(replicas, workers)
    before = rollout.counts()
    rollout.broken_versions = {2}

    assert rollout.deploy(2, replicas).settle() == fewest
    assert (rollout.model.state, rollout.counts()) == ("DEPLOYED", before)
    assert "version 2 failed" in rollout.model.wanted.error
    assert len({f.worker for f in rollout.model.failures}) == min(2, len(workers))


def test_a_version_that_turns_unhealthy_during_its_rollout_is_rolled_back():
    rollout = mid_update()
    first, second = rollout.in_transition()
    for replica in (first, second):
        rollout.finish(replica)

    rollout.fail(first)
    assert rollout.model.wanted.version == 2
    rollout.fail(second)
    assert rollout.model.wanted.version == 1


def test_a_rollback_that_fails_too_is_retried_and_not_rolled_back_again():
    rollout = deployed(1, "a")
    rollout.broken_versions = {1, 2}
    rollout.deploy(2, 1).settle()
    assert (rollout.model.state, rollout.model.wanted.version) == ("DEPLOY_FAILED", 1)

    rollout.broken_versions = {2}
    rollout.wait(1)
    rollout.settle()

    assert (rollout.model.state, rollout.counts()) == ("DEPLOYED", {"v1 READY": 1})


def test_a_halted_update_keeps_its_old_replicas_even_through_a_restart_of_the_fleet():
    rollout = deployed(10)
    rollout.broken_versions = {2}
    rollout.deploy(2, 10, rollback=False).settle()
    assert (rollout.model.state, rollout.counts()) == ("DEPLOY_FAILED", {"v1 READY": 8})

    for worker in "abc":
        rollout.join(worker)
    rollout.settle()

    assert (rollout.model.state, rollout.counts()) == ("DEPLOY_FAILED", {"v1 READY": 8})


def test_a_broken_first_version_fails_and_is_not_tried_again():
    rollout = Rollout()
    rollout.broken_versions = {1}
    rollout.deploy(1).settle()
    rollout.wait(600)

    assert (rollout.model.state, rollout.model.replicas) == ("DEPLOY_FAILED", [])
    assert "it broke" in rollout.model.reason


def test_one_bad_worker_neither_halts_nor_blocks_an_update():
    rollout = deployed()
    rollout.broken_workers = {"a"}

    assert rollout.deploy(2).settle() == 2
    assert (rollout.model.state, rollout.counts()) == ("PARTIALLY_DEPLOYED", {"v2 READY": 2})
    assert rollout.model.reason == "2 of 3 replicas are ready: worker a: it broke"


def test_the_hosts_failures_never_halt_a_version():
    rollout = Rollout("ab").deploy(1)
    for replica in rollout.in_transition():
        rollout.fail(replica, fault="host")
    assert rollout.model.state == "DEPLOY_FAILED"

    rollout.wait(1)
    rollout.settle()

    assert rollout.model.state == "DEPLOYED"


def test_a_crashed_replica_restarts_at_once_and_then_with_back_off():
    rollout = deployed(1, "a")
    delays = []
    for _ in range(4):
        rollout.fail(rollout.model.replicas[0])
        failed_at = rollout.clock()
        while not rollout.model.replicas:
            rollout.wait(0.5)
        delays.append((rollout.clock() - failed_at).total_seconds())
        rollout.settle()

    assert delays == [0, 1, 2, 4]
    assert back_off(10_000).total_seconds() == 60


def test_a_dead_workers_replicas_move_and_it_gets_its_share_on_returning():
    rollout = deployed(6)
    rollout.lose("a")
    rollout.settle()
    assert rollout.spread() == "bbbccc"

    rollout.join("a")

    assert rollout.settle() == 6
    assert rollout.spread() == "aabbcc"


def test_a_draining_workers_replica_serves_until_its_successor_is_ready():
    rollout = deployed(1, "ab")

    rollout.set_status("a", "draining")

    assert rollout.settle() == 1
    assert rollout.spread() == "b"


@pytest.mark.parametrize("replicas", [1, None])
def test_the_only_workers_replica_serves_through_its_drain_until_it_has_a_successor(replicas):
    rollout = deployed(replicas, "a")

    rollout.set_status("a", "draining")
    rollout.wait(3600)
    assert (rollout.model.state, rollout.counts()) == ("PARTIALLY_DEPLOYED", {"v1 READY": 1})

    rollout.join("b")
    assert rollout.settle() == 1
    assert (rollout.model.state, rollout.spread()) == ("DEPLOYED", "b")


def test_a_worker_that_is_told_to_stop_does_not_wait_for_a_successor_that_has_no_place():
    rollout = deployed(1, "a")
    rollout.hosts["a"] = replace(rollout.hosts["a"], told_to_stop=True)

    rollout.set_status("a", "draining")

    assert rollout.counts() == {"v1 STOPPING": 1}


def test_a_cooling_worker_keeps_its_replica_and_gets_no_more():
    rollout = deployed(2, "ab")
    rollout.set_status("a", "cooling")

    rollout.deploy(1, 4).settle()

    assert rollout.spread() == "abbb"


def test_an_update_that_waits_for_a_cooling_worker_names_it():
    rollout = deployed(None, "ab")
    rollout.set_status("b", "cooling")

    rollout.deploy(2).settle()

    assert rollout.model.reason == "1 of 2 replicas are ready: worker b is cooling"


def test_what_does_not_fit_says_so_and_is_placed_when_it_can_be():
    rollout = Rollout("")
    rollout.join("a", room=2)
    rollout.deploy(1, 3).settle()
    assert rollout.model.state == "PARTIALLY_DEPLOYED"
    assert "needs 100 bytes of memory, and the most free is 0 bytes" in rollout.model.reason

    rollout.join("b", room=1)
    rollout.settle()

    assert (rollout.model.state, rollout.spread()) == ("DEPLOYED", "aab")


def test_an_update_that_fits_nowhere_stops_nothing():
    rollout = deployed(3)
    rollout.model.version(2).memory_bytes = 10**9

    assert rollout.deploy(2, 3).counts() == {"v1 READY": 3}
    assert "memory" in rollout.model.reason


@pytest.mark.parametrize(("replicas", "spread"), [(2, "gg"), (None, "g")])
def test_a_label_that_no_worker_has_takes_no_model_down(replicas, spread):
    rollout = deployed(2)
    rollout.deploy(1, replicas, labels=["gpu=true"])
    assert rollout.counts() == {"v1 READY": 2}
    assert "no active worker has the labels gpu=true" in rollout.model.reason

    rollout.join("g", labels=["gpu=true"])

    assert rollout.settle() == len(spread)
    assert (rollout.model.state, rollout.spread()) == ("DEPLOYED", spread)


def test_a_named_worker_that_is_dead_is_named_and_blocks_no_update():
    rollout = Rollout().deploy(1, workers="abc")
    rollout.lose("c")
    rollout.settle()

    rollout.deploy(2, workers="abc").settle()

    assert rollout.counts() == {"v2 READY": 2}
    assert rollout.model.reason == "2 of 3 replicas are ready: worker c is not alive"
