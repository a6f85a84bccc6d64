import dataclasses
import shlex
import sys

import pytest

from benchmarks._records import add_model
from callboard.cli import status
from callboard.common.errors import Invalid
from callboard.jobs import demand, waits
from callboard.local import folder
from callboard.protocol.worker_states import Departure
from callboard.upkeep import scaling, worker_lifecycle
from tests.support.fleet import Fleet
from tests.support.paths import ROOT
from tests.support.waiting import wait_until

PLAIN, GPU = "bubblewrap", "bubblewrap gpu=yes"


@pytest.fixture
def wanted(store, clock):
    def read():
        pools = demand.by_pool(store, waits.count_pools(store), now=clock())
        return {each["pool"]: each["wanted"] for each in pools}

    return read


@pytest.fixture
def turn(store, clock):
    """Lets `seconds` pass, and gives what a script which runs `own` is then told."""

    def take(*own, seconds=10, **settings):
        store.settings = dataclasses.replace(store.settings, **settings)
        clock.advance(seconds)
        told = []
        scaling.take_turn(store, lambda request: told.append(request) or list(own), clock)
        return told[0] if told else None

    return take


def jobs_take(board, seconds, worker="w"):
    board.submit(1)
    job = board.claim(worker)
    board.clock.advance(seconds)
    board.finish(job)


def draining(board):
    return board.store.workers.distinct("_id", {"status": "draining", "alive": True})


def test_the_wanted_slots_are_the_fewest_that_start_every_job_within_the_wait(board, wanted):
    board.join("w", slots=1)
    assert wanted() == {PLAIN: 0}
    jobs_take(board, 20)
    board.submit(200)
    assert wanted() == {PLAIN: 50}  # each starts a job at 0, 20, 40 and 60 seconds


def test_jobs_that_are_slower_than_any_before_raise_it_while_they_run(board, clock, wanted):
    board.join("w", slots=1)
    jobs_take(board, 1)
    board.submit(100)
    board.claim("w")
    assert wanted() == {PLAIN: 2}
    clock.advance(60)
    assert wanted() == {PLAIN: 50}


def test_shared_work_uses_a_labelled_pools_room_and_grows_only_the_plain_one(board, wanted):
    board.join("w", slots=1)
    board.join("g", slots=10, labels={"gpu": "yes"})
    jobs_take(board, 60)
    board.assign(assignment="cuda", labels={"gpu": "yes"})
    board.submit(8, assignment="cuda")
    board.submit(100)
    assert wanted() == {GPU: 10, PLAIN: 44}


def test_a_pool_with_no_worker_is_wanted_under_the_name_that_it_had(board, store, clock, wanted):
    board.submit(10)
    assert list(wanted().values()) == [5]
    worker = board.join("w", abilities=["bubblewrap", "files"])
    worker_lifecycle.leave(store, worker, Departure.SIGNED_OFF, now=clock())
    assert wanted() == {"bubblewrap files": 5}


def test_the_status_shows_it(board, operator):
    board.join("w", slots=2, abilities=["autograder-tests", PLAIN])
    board.submit(10)
    found = operator.get("/api/v2/status").json
    assert found["pools"] == [{"pool": f"autograder-tests {PLAIN}", "slots": 2, "wanted": 5}]
    assert "Pool      2 slots, 5 wanted: bubblewrap\n" in status._page(found)


def test_the_script_is_told_within_bounds_and_by_one_control(board, turn):
    assert turn(scale_min_slots=3)["pools"] == [{"pool": "", "slots": 0, "wanted": 3}]
    assert turn(seconds=0) is None
    board.join("w", slots=1)
    board.join("g", slots=1, labels={"gpu": "yes"})
    board.assign(assignment="cuda", labels={"gpu": "yes"})
    board.submit(4, assignment="cuda")
    board.submit(200)
    told = turn("new", scale_max_slots=10)
    assert [pool["wanted"] for pool in told["pools"]] == [8, 2]
    assert (told["slots"], told["wanted"], turn("new")["absent"]) == (2, 10, ["new"])


def test_only_its_own_idle_workers_drain_and_are_named_once_they_have_left(
    board, store, clock, turn
):
    for name in ("foreign", "busy", "idle"):
        board.join(name, slots=1)
    board.submit(1)
    board.claim("busy")
    turn("busy", "idle")
    turn("busy", "idle", seconds=290)
    assert draining(board) == []
    turn("busy", "idle")
    assert draining(board) == ["idle"]
    assert "no longer needs" in store.workers.find_one({"_id": "idle"})["history"][-1]["why"]
    assert turn("busy", "idle")["remove"] == []
    worker_lifecycle.leave(store, board.worker("idle"), Departure.SIGNED_OFF, now=clock())

    def fail(_):
        raise Invalid("it exited with status 1")

    clock.advance(10)
    scaling.take_turn(store, fail, clock)
    assert turn("busy")["remove"] == ["idle"]
    assert turn("busy")["remove"] == []


def test_the_least_slots_and_workers_with_replicas_stay(board, turn):
    for name in "abc":
        board.clock.advance(1)
        board.join(name, slots=2)
    add_model(board.store, "m", ["c"], board.clock())
    turn("a", "b", "c", scale_min_slots=3, scale_down_after=0)
    assert draining(board) == ["b"]


def test_a_model_on_every_worker_keeps_only_its_last(board, turn):
    for name in "abc":
        board.clock.advance(1)
        board.join(name, slots=2)
    add_model(board.store, "m", ["a", "b", "c"], board.clock())
    board.store.models.update_one({}, {"$set": {"wanted.placement.replicas": None}})
    for _ in range(2):
        turn(*"abc", scale_min_slots=0, scale_down_after=0)
        assert sorted(draining(board)) == ["b", "c"]


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_a_burst_grows_the_fleet_by_the_example_script_and_it_shrinks_again(mongodb_server):
    fleet = Fleet(
        mongodb_server, heartbeat_interval=3, target_wait=1, scale_max_slots=5, scale_down_after=2
    )
    script = [sys.executable, ROOT / "examples/scaling/local_workers.py", fleet.folder]
    fleet.env["CALLBOARD_SCALE_SCRIPT"] = shlex.join(map(str, script))
    with fleet, folder.env_file(fleet.folder, fleet.env):
        fleet.start_worker("first")
        client = fleet.client
        client.courses.create("cs1")
        stage = {"image": "host", "entrypoint": ["sleep", "0.2"]}
        client.assignments.put("cs1", "hw", {"student_pipeline": [stage]})
        run = client.runs.submit("cs1", "hw", [{}] * 200)
        assert client.runs.wait(run["id"], timeout=400)["state"] == "complete"
        wait_until(lambda: not list((fleet.folder / "scaled").iterdir()), "removal", timeout=120)

        rows = list(client.workers.list())
        assert [row["id"] for row in rows if row["alive"]] == ["first"]
        assert [(row["jobs_handed"] > 0, row["failures"]) for row in rows] == [(True, 0)] * 3
        for row in rows[1:]:
            history = client.workers.get(row["id"])["history"]
            assert [line["event"] for line in history[-2:]] == ["draining", "signed_off"]
        ended = [
            (len(job["attempts"]), job["result"]["success"]) for job in fleet.store.jobs.find()
        ]
        assert ended == [(1, True)] * 200
