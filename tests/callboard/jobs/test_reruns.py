"""What the server does with an attempt that a shortage voided, or that had to wait."""

import pytest

from callboard.access.viewers import OPERATOR
from callboard.common.limits import GIB
from callboard.jobs import leases, queue
from callboard.protocol.job_reports import Report
from callboard.protocol.job_states import Status
from callboard.protocol.room import Room, Void
from callboard.status import attention
from callboard.upkeep import worker_lifecycle
from callboard.upkeep.worker_lifecycle import Heartbeat
from tests.support.health import standing, work

LARGE = Room(memory=8 * GIB, host_memory=8 * GIB, disk=8 * GIB, processes=4096)
DEFAULT = Room(memory=2 * GIB, host_memory=2 * GIB, disk=GIB, processes=512)


def beat(board, worker_id, **news):
    held = [job["lease"]["id"] for job in leases.held_by(board.store, worker_id)]
    heartbeat = Heartbeat(board.worker(worker_id)["incarnation"], held, **news)
    return worker_lifecycle.heartbeat(board.store, worker_id, heartbeat, now=board.clock()).value


def voided(cause):
    return Report(Status.HOST_ERROR, detail="it ran short", void=cause)


@pytest.fixture
def board(board):
    board.join("w1")
    beat(board, "w1", room=LARGE)
    board.submit()
    return board


@pytest.mark.parametrize("cause", [Void.MEMORY, Void.DISK, Void.PROCESSES])
def test_a_shortage_gives_a_job_its_room_then_the_worker_and_only_then_costs_attempts(board, cause):
    given = []
    while job := work(board, "w1", voided(cause)):
        given.append(job.get("rerun"))

    alone = [{"room": DEFAULT, "alone": True}] * board.store.settings.max_attempts
    assert given == [None, {"room": DEFAULT}, *alone]
    assert standing(board, "w1") == ("active", 0)


def test_a_worker_that_is_too_slow_for_one_job_alone_is_blamed(board):
    work(board, "w1", voided(Void.CPU))
    assert standing(board, "w1") == ("active", 0)

    assert work(board, "w1", voided(Void.CPU))["rerun"] == {"alone": True}
    assert standing(board, "w1") == ("cooling", 1)


def test_a_job_that_never_had_its_turn_or_was_killed_once_loses_nothing(board):
    for cause in [Void.NO_TURN] * 4 + [Void.KILLED]:
        work(board, "w1", voided(cause))

    assert work(board, "w1")["rerun"] == {"killed": True}
    assert standing(board, "w1") == ("active", 0)


@pytest.mark.parametrize("short_of", DEFAULT)
def test_a_job_that_no_worker_can_hold_waits_says_so_and_holds_up_nobody(board, short_of):
    board.join("released")  # it states no room
    job = work(board, "w1", voided(Void.DISK))

    beat(board, "w1", room=LARGE | {short_of: DEFAULT[short_of] // 2})

    assert [board.claim("w1"), board.claim("released")] == [None, None]
    why = queue.waiting_for(board.store, board.job(job["_id"]))
    assert "can reserve its 2 GiB of memory, 1 GiB of disk and 512 processes" in why
    assert any(why in each.text for each in attention._stranded_jobs(board.store, OPERATOR))
    board.submit(2)
    assert all(work(board, each) for each in ("w1", "released"))

    beat(board, "w1", room=LARGE)
    assert work(board, "w1")["_id"] == job["_id"]


@pytest.mark.parametrize(("waited", "state"), [(0, "queued"), (200, "running")])
def test_waiting_that_was_not_charged_puts_off_an_attempts_deadline(board, waited, state):
    job = board.claim("w1")
    beat(board, "w1", waited={job["lease"]["id"]: waited})

    board.clock.advance(board.store.settings.pull_allowance + 30 + 150)
    board.heartbeat("w1")
    board.wait(30, beating=["w1"])

    assert board.job(job["_id"])["state"] == state
