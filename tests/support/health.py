"""Failing and mending workers on a `Board`."""

from callboard.access.viewers import OPERATOR
from callboard.protocol.job_reports import Report
from callboard.protocol.job_states import Status
from callboard.status import worker_overview
from callboard.upkeep import worker_lifecycle
from tests.support.grading import PASSED

BROKE = Report(Status.HOST_ERROR, detail="the sandbox is broken")


def row(board, worker_id):
    return worker_overview.detail(board.store, worker_id, OPERATOR, now=board.clock())


def standing(board, worker_id):
    found = row(board, worker_id)
    return found["status"], found["failures"]


def events(board, worker_id):
    return [line["event"] for line in row(board, worker_id)["history"]]


def work(board, worker_id, report=PASSED):
    """Have the worker claim a job and end it so. Gives the job, or `None` if it got none."""
    board.clock.advance(0.001)
    if job := board.claim(worker_id):
        board.clock.advance(0.001)
        board.finish(job, report(job) if callable(report) else report)
    return job


def wait(board, seconds):
    """Every live worker keeps up its heartbeats."""
    board.wait(seconds, beating=board.store.workers.distinct("_id", {"alive": True}))


def sit_out_cooldown(board, *worker_ids):
    wait(board, max(row(board, each)["cooldown_left"] for each in worker_ids) + 0.01)


def drain(board, worker_id, seconds=None):
    board.messages += worker_lifecycle.drain(
        board.store, worker_id, seconds, now=board.clock()
    ).messages


def resume(board, worker_id):
    board.messages += worker_lifecycle.resume(board.store, worker_id, now=board.clock()).messages
