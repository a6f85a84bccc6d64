"""A run ends with its last result and no sweep."""

from itertools import permutations

import pytest

from callboard.jobs import attempts, cancelling, phases
from callboard.protocol.job_reports import Report
from callboard.protocol.job_states import Status
from tests.support.grading import PASSED, Board
from tests.support.racing import race


@pytest.fixture(autouse=True)
def _a_worker(board):
    board.join("w1")


def finish_as_claimed(board, job):
    attempts.finish(board.store, job, job["lease"]["id"], PASSED, now=board.clock())


def test_jobs_may_end_in_any_order(board):
    for order in permutations(range(4)):
        run = board.submit(4)
        jobs = [board.claim("w1") for _ in order]
        states = []
        for index in order:
            finish_as_claimed(board, jobs[index])
            states.append(board.run(run)["state"])
        assert states == ["running", "running", "running", "complete"], order


def test_a_result_that_is_sent_again_ends_a_run_that_a_crash_left_open(board, monkeypatch):
    run = board.submit(1)
    last = board.claim("w1")
    with monkeypatch.context() as crashing:
        crashing.setattr(phases, "advance", lambda *_, **__: [])
        board.finish(last)
    assert board.run(run)["state"] == "running"

    board.finish(last)

    assert board.run(run)["state"] == "complete"


def test_the_last_job_in_line_may_be_cancelled_while_it_waits(board):
    run = board.submit(2)
    first = board.claim("w1")
    last = board.store.jobs.find_one({"state": "queued"})
    cancelling.cancel_job(board.store, last, "staff", now=board.clock())

    finish_as_claimed(board, first)

    assert board.run(run)["state"] == "complete"


def test_the_last_job_in_line_may_be_requeued(board):
    run = board.submit(2)
    first, last = board.claim("w1"), board.claim("w1")
    board.finish(last, Report(Status.HOST_ERROR, detail="it broke"))
    board.finish(first)
    board.join("w2")

    board.finish(board.claim("w2"))

    assert board.run(run)["state"] == "complete"


def test_jobs_that_format_1_marked_as_not_ending_their_run_still_do(board):
    run = board.submit(2)
    board.store.jobs.update_many({}, {"$set": {"closer": False}})
    first, last = board.claim("w1"), board.claim("w1")

    board.finish(last)
    board.finish(first)

    assert board.run(run)["state"] == "complete"


def test_of_results_that_race_one_ends_the_run(real_store, clock):
    board = Board(real_store, clock)
    board.join("w1", slots=8)
    for _ in range(10):
        run = board.submit(8)
        jobs = [board.claim("w1") for _ in range(8)]

        race(lambda number, jobs=jobs: finish_as_claimed(board, jobs[number]), len(jobs))

        assert board.run(run)["state"] == "complete"
