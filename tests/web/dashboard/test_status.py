import pytest

from callboard.access import tokens
from callboard.common import limits
from callboard.common.wording import spell_seconds
from callboard.fleet import liveness
from callboard.jobs import cancelling, waits
from callboard.protocol.job_reports import Report
from callboard.protocol.job_states import Status
from callboard.protocol.scopes import Scope
from callboard.protocol.worker_states import Departure
from callboard.status import minutes, readings, totals
from callboard.upkeep import worker_lifecycle
from tests.support.api import client_with


@pytest.fixture
def status(operator):
    return lambda: operator.get("/api/v2/status").json


def concerns(status):
    return [concern["text"] for concern in status()["attention"]]


def test_an_empty_fleet_is_calm(board, status):
    found = status()

    assert set(found["workers"].values()) == {0}
    assert (found["queued"], found["expected_wait"], found["attention"]) == (0, 0, [])
    assert len(found["minutes"]) == 60


def test_each_worker_counts_once_and_only_active_ones_offer_slots(board, store, clock, status):
    for name in "abcd":
        board.join(name, slots=2)
    board.submit(1)
    board.finish(board.claim("a"), Report(Status.HOST_ERROR, detail="the disk is read-only"))
    worker_lifecycle.drain(store, "b", 60, now=clock())
    worker_lifecycle.leave(store, board.worker("c"), Departure.SIGNED_OFF, now=clock())

    counted = {"active": 1, "draining": 1, "cooling": 1, "no_sandbox": 0, "dead": 0, "left": 1}
    assert status()["workers"] == counted
    assert status()["slots"] == 2
    assert concerns(status) == ["Worker a is cooling down: the disk is read-only."]


def test_the_hour_shows_the_queue_and_what_finished_minute_by_minute(board, store, clock, status):
    board.join("w")
    run = board.submit(5)
    board.sweep()
    for _ in range(2):
        board.finish(board.claim("w"))
    board.wait(60, beating=["w"])
    board.finish(board.claim("w"))
    cancelling.cancel_run(store, run, "ada", now=clock())
    board.sweep()
    board.sweep()

    last = [(minute["queued"], minute["finished"]) for minute in status()["minutes"][-3:]]
    assert last == [(None, 0), (5, 2), (3, 1)]
    assert status()["finished_last_hour"] == 3

    minutes.sweep(store, now=clock.advance(3700))
    assert status()["finished_last_hour"] == 0
    assert store.minutes.count_documents({}) == 1


def test_a_job_shows_as_finished_as_soon_as_it_stops_running(app, board, store, clock, status):
    board.join("w")
    board.submit(2, course="cs.2")
    board.finish(board.claim("w"))
    board.sweep()
    board.finish(board.claim("w"))
    board.submit(1, course="cs1")
    tokens.grant(store, "staff", Scope.ADMIN, "cs1", now=clock())

    found = status()

    assert (found["queued"], found["running"], found["finished_last_hour"]) == (1, 0, 2)
    assert client_with(app, "staff").get("/api/v2/status").json["finished_last_hour"] == 0


def test_jobs_that_finished_while_control_was_down_are_counted_later(board, store, clock, status):
    board.join("w")
    board.submit(1)
    board.sweep()
    clock.advance(300)
    board.finish(board.claim("w"))

    minutes.sweep(store, now=clock.advance(300))

    assert status()["minutes"][-6] | {"at": 0} == {"at": 0, "queued": None, "finished": 1}


def test_a_long_wait_is_worked_out_from_the_jobs_so_far(board, clock, status):
    board.join("w", slots=1)
    board.submit(22)
    job = board.claim("w")
    board.wait(30, beating=["w"])
    board.finish(job)
    board.claim("w")

    assert status()["expected_wait"] == 600
    assert "will wait about 10 min" in concerns(status)[0]


def test_jobs_that_nobody_can_run_come_first(board, status):
    board.join("gone")
    board.join("w")
    board.assign(labels={"gpu": "yes"})
    run = board.submit(1)
    board.wait(30, beating=["w"])

    stranded, lost = status()["attention"]
    assert stranded == {
        "severity": "problem",
        "text": "Jobs of cs1/hw can't start: no live worker has gpu=yes.",
        "subject": "run",
        "id": run,
    }
    assert lost["text"] == "Worker gone was lost 10 s ago: the worker stopped sending heartbeats."
    assert status()["expected_wait"] is None


def test_many_lost_workers_are_summed_up_and_forgotten_after_an_hour(board, store, clock, status):
    for number in range(limits.CONCERNS_OF_A_KIND + 2):
        board.join(f"w{number}")
    board.wait(30)
    assert concerns(status)[limits.CONCERNS_OF_A_KIND :] == [
        "And 2 more workers: lost in the last hour."
    ]

    clock.advance(3600)
    assert concerns(status) == []


def test_it_says_within_two_intervals_that_the_sweeps_have_stopped(board, store, clock, status):
    board.sweep()
    for _ in range(3):
        liveness.stamp(store, now=clock.advance(5))
    assert concerns(status) == []

    liveness.stamp(store, now=clock.advance(1))

    assert concerns(status)[0].startswith("Control or beat is down: no sweep has run for 16 s")
    board.sweep()
    assert concerns(status) == []


def test_a_course_sees_only_its_own_jobs(app, board, store, clock, status):
    board.join("w")
    board.submit(3, course="cs.2")
    board.finish(board.claim("w"), Report(Status.GRADER_ERROR))
    board.submit(1, course="cs1")
    board.sweep()
    tokens.grant(store, "staff", Scope.ADMIN, "cs1", now=clock())

    own = client_with(app, "staff").get("/api/v2/status").json

    assert (own["queued"], own["minutes"][-1]["queued"], own["finished_last_hour"]) == (1, 1, 0)
    assert (own["attention"], own["workers"]["active"]) == ([], 1)
    assert (status()["queued"], status()["finished_last_hour"]) == (3, 1)
    assert concerns(status)[0].startswith("1 job of cs.2/hw got no score in the last hour")


def test_a_large_fleet_shares_the_sweeps_count_while_that_is_fresh(
    board, clock, status, monkeypatch
):
    monkeypatch.setattr(limits, "COUNTED_LIVE", 3)
    board.submit(3)
    board.sweep()
    board.submit(1)
    assert status()["queued"] == 3

    clock.advance(21)
    assert status()["queued"] == 4


@pytest.fixture
def large_fleet(board, monkeypatch):
    """Jobs take 30 s in its one slot, and ten of them wait."""
    monkeypatch.setattr(limits, "COUNTED_LIVE", 6)
    board.join("w", slots=1)
    board.submit(12)
    first = board.claim("w")
    board.wait(30, beating=["w"])
    board.finish(first)
    board.claim("w")
    board.sweep()


def test_a_large_fleet_is_not_counted_for_a_jobs_wait(
    large_fleet, board, boss, operator, store, monkeypatch
):
    monkeypatch.delattr(waits, "count_pools")
    since_the_sweep = store.jobs.find_one({"run": board.submit(1)})["_id"]

    job = operator.get(f"/api/v2/jobs/{since_the_sweep}").json

    assert (job["position"], job["expected_wait"]) == (10, 330)
    page = boss.text(f"/jobs/{since_the_sweep}")
    assert "behind at least 6 jobs. Expected wait: about 4 min or more." in page


def test_a_reading_that_was_kept_without_its_pools_still_gives_a_wait(large_fleet, store, clock):
    store.meta.delete_one({"_id": "pools"})

    found = readings.outlook(store, store.jobs.find_one({"index": 6}), now=clock())

    assert found == {"position": 4, "expected_wait": 150}


def test_a_course_with_nothing_queued_is_told_the_whole_queues_wait(large_fleet, app, store, clock):
    tokens.grant(store, "staff", Scope.ADMIN, "cs2", now=clock())

    own = client_with(app, "staff").get("/api/v2/status").json

    assert (own["queued"], own["expected_wait"]) == (0, 300)


def test_a_grader_that_states_no_slots_has_one(board, status):
    board.join("broadway", slots=None)

    assert status()["slots"] == 1


def test_a_course_is_told_of_its_stranded_jobs_however_many_others_have_some(app, board, clock):
    courses = [f"cs{number}" for number in range(limits.CONCERNS_OF_A_KIND + 1)]
    for course in courses:
        board.assign(course, labels={"lab": course})
        board.submit(course=course)
        tokens.grant(board.store, course, Scope.ADMIN, course, now=clock())

    told = [client_with(app, course).get("/api/v2/status").json["attention"] for course in courses]

    assert list(map(len, told)) == [1] * len(courses)


def test_totals_count_each_job_once_however_often_the_sweep_runs(board, store, clock):
    board.join("w")
    board.submit(2)
    board.sweep()
    for _ in range(2):
        board.finish(board.claim("w"))
        board.wait(15, beating=["w"])
        board.sweep()

    assert totals.finished(store) == dict.fromkeys(Status, 0) | {Status.GRADED: 2}


@pytest.mark.parametrize(
    ("seconds", "spelled"), [(-1, "0 s"), (119, "119 s"), (120, "2 min"), (9e5, "10 d")]
)
def test_spans_of_time_are_spelled_roughly(seconds, spelled):
    assert spell_seconds(seconds) == spelled
