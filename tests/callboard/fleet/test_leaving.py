import pytest

from callboard.common.errors import Conflict
from callboard.common.messages import Nudge
from callboard.protocol.worker_states import Departure
from callboard.upkeep import worker_lifecycle
from callboard.upkeep.worker_lifecycle import Heartbeat
from tests.support.health import BROKE, drain, events, resume, row, standing, wait, work

SOUND = {"abilities": ["bubblewrap"], "limits": {"bubblewrap": {}}, "problems": {}}


def say(board, worker_id, **news):
    beat = Heartbeat(board.worker(worker_id)["incarnation"], **news)
    return worker_lifecycle.heartbeat(board.store, worker_id, beat, now=board.clock()).value


def test_a_draining_worker_finishes_its_job_gets_no_other_and_frees_its_id(board):
    board.join("w1")
    board.submit(2)
    job = board.claim("w1")

    drain(board, "w1", 60)

    assert Nudge("w1") in board.messages
    assert board.claim("w1") is None
    assert board.heartbeat("w1")["leave_within"] == 60
    board.finish(job)
    worker_lifecycle.leave(board.store, board.worker("w1"), Departure.SIGNED_OFF, now=board.clock())
    board.join("w1")
    assert standing(board, "w1") == ("active", 0)
    assert board.heartbeat("w1")["leave_within"] is None


def test_jobs_handed_back_at_the_deadline_lose_no_attempt(board):
    board.join("w1")
    board.submit()

    for _ in range(board.store.settings.max_attempts + 1):
        job = board.claim("w1")
        drain(board, "w1", 7)
        wait(board, 6)
        assert board.job(job["_id"])["state"] == "running"
        wait(board, 1)
        assert board.heartbeat("w1", [job["lease"]["id"]])["revoked"] == [job["lease"]["id"]]
        assert board.worker("w1")["check_at"] is None
        resume(board, "w1")

    assert board.job(job["_id"])["state"] == "queued"
    assert standing(board, "w1") == ("active", 0)


def test_a_drain_that_is_called_off_takes_no_job_back(board):
    board.join("w1")
    board.submit()
    job = board.claim("w1")

    drain(board, "w1", 7)
    resume(board, "w1")
    wait(board, 10)

    assert board.job(job["_id"])["state"] == "running"


def test_a_worker_killed_while_it_drains_is_not_blamed(board):
    board.join("w1")
    board.submit()
    job = board.claim("w1")
    say(board, "w1", leases=[job["lease"]["id"]], leaving_within=300)

    board.wait(30)

    assert events(board, "w1") == ["joined", "draining", "expired"]
    assert board.job(job["_id"])["attempts"][0]["excused"]


def test_a_worker_that_was_told_to_stop_can_be_hurried_but_not_called_back(board):
    board.join("w1")
    assert say(board, "w1", leaving_within=100)["status"] == "draining"

    with pytest.raises(Conflict, match="told to stop"):
        resume(board, "w1")
    drain(board, "w1", 500)
    assert board.heartbeat("w1")["leave_within"] == 100
    drain(board, "w1", 5)
    assert say(board, "w1", leaving_within=100)["leave_within"] == 5


def test_leaving_does_not_escape_a_cooldown(board):
    board.join("w1")
    board.submit()
    work(board, "w1", BROKE)

    drain(board, "w1")
    worker_lifecycle.leave(board.store, board.worker("w1"), Departure.SIGNED_OFF, now=board.clock())
    board.join("w1")

    assert standing(board, "w1") == ("cooling", 1)


def test_a_worker_short_of_disk_takes_no_work_until_it_has_some(board):
    board.join("w1")
    board.submit()

    reply = say(board, "w1", checks=SOUND | {"problems": {"disk": "it is full"}})
    resume(board, "w1")

    assert (reply["work_waiting"], board.claim("w1")) == (False, None)
    assert (row(board, "w1")["reason"], row(board, "w1")["failures"]) == ("it is full", 0)
    assert say(board, "w1", checks=SOUND)["work_waiting"]
    assert events(board, "w1") == ["joined", "check_failed", "check_passed"]


def test_a_broken_runner_is_withdrawn_and_the_labels_stay(board):
    board.join("w1", labels={"gpu": "true"})
    board.submit()
    broken = {"abilities": [], "limits": {}, "problems": {"bubblewrap": "no namespaces"}}

    assert say(board, "w1", checks=broken)["pool"] == "gpu=true"

    assert board.claim("w1") is None
    assert row(board, "w1")["reason"] == "no runner works; bubblewrap: no namespaces"
    assert say(board, "w1", checks=SOUND)["pool"] == "bubblewrap gpu=true"
    assert board.claim("w1")
