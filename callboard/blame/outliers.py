"""A worker's recent outcomes beside the fleet's, to find a bad machine that reports no fault."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import partial

from callboard.common.messages import Message
from callboard.fleet import health_updates
from callboard.fleet.health import Health
from callboard.protocol.job_states import JobState, Status
from callboard.protocol.worker_states import Event
from callboard.store import Query, Store
from callboard.store.records.jobs import Attempt, Job, Result

_FINISHED = {"state": JobState.FINISHED}
_NEWEST_FIRST = [("finished_at", -1)]
_FIELDS = ["course", "assignment", "attempts", "result.success", "result.score"]
_OWN_JOBS = 50
_FLEET_JOBS = 200  # of each assignment
_REVIEWED_EVERY = 3  # heartbeat intervals
_BATCH = 50

# By chance alone, a worker passes at most 1 where 8 were expected about 3 times in 1,000.
_LEAST_EXPECTED = 8
_FLAGGED_SHARE = 0.15


@dataclass(frozen=True)
class Tally:
    attempts: int
    passed: int
    host_errors: int


@dataclass(frozen=True)
class Comparison:
    course: str
    assignment: str
    worker: Tally
    others: Tally


def compare(store: Store, worker_id: str) -> list[Comparison]:
    """One for each assignment among the worker's latest jobs."""
    own = _latest(store, {"attempts.worker": worker_id}, _OWN_JOBS)
    return _beside_fleet(store, worker_id, own)


def flag_for(compared: list[Comparison]) -> str | None:
    comparable = [each for each in compared if each.others.attempts]
    attempts = sum(each.worker.attempts for each in comparable)
    passed = sum(each.worker.passed for each in comparable)
    expected = sum(
        each.worker.attempts * each.others.passed / each.others.attempts for each in comparable
    )
    if expected < _LEAST_EXPECTED or passed > _FLAGGED_SHARE * expected:
        return None
    return f"it passed {passed} of its last {attempts} jobs, where others pass {expected:.0f}"


def review_due(store: Store, now: datetime) -> Query:
    """The part of a claim's update that has `review` look at the worker soon."""
    return {"$min": {"review_at": now + _REVIEWED_EVERY * store.settings.interval}}


def review(store: Store, *, now: datetime) -> list[Message]:
    """Bring the flags of workers that have had jobs up to date, so that listings can show them."""
    due = {"review_at": {"$lte": now}}
    for worker in list(store.workers.find(due, sort=[("review_at", 1)], limit=_BATCH)):
        this = {"_id": worker["_id"]}
        store.workers.update_one(this, {"$unset": {"review_at": True}})
        if store.jobs.find_one({"state": JobState.RUNNING, "lease.worker": worker["_id"]}, ["_id"]):
            store.workers.update_one(this, review_due(store, now))
        flag = _current_flag(store, worker["_id"])
        health_updates.change(store, worker, partial(_set_flag, flag, now), now=now)
    return []


def _current_flag(store: Store, worker_id: str) -> str | None:
    own = _latest(store, {"attempts.worker": worker_id}, _OWN_JOBS)
    tally = _tally(own, worker_id, on_it=True)
    if tally.attempts < _LEAST_EXPECTED:  # spares the queries for the fleet's side
        return None
    return flag_for(_beside_fleet(store, worker_id, own))


def _set_flag(flag: str | None, now: datetime, health: Health) -> None:
    if bool(flag) != bool(health.flag):
        event = Event.FLAGGED if flag else Event.UNFLAGGED
        health.note(event, flag or "its outcomes are like the fleet's again", now)
    health.flag = flag


def _latest(store: Store, query: Query, limit: int) -> list[Job]:
    return list(store.jobs.find({**_FINISHED, **query}, _FIELDS, sort=_NEWEST_FIRST, limit=limit))


def _beside_fleet(store: Store, worker_id: str, own: list[Job]) -> list[Comparison]:
    compared = []
    for course, assignment in dict.fromkeys((job["course"], job["assignment"]) for job in own):
        here = (job for job in own if (job["course"], job["assignment"]) == (course, assignment))
        # A worker that fails fast takes most jobs, and must not crowd the others out.
        others = {"course": course, "assignment": assignment, "result.worker": {"$ne": worker_id}}
        elsewhere = _tally(_latest(store, others, _FLEET_JOBS), worker_id, on_it=False)
        compared.append(
            Comparison(course, assignment, _tally(here, worker_id, on_it=True), elsewhere)
        )
    return compared


def _tally(jobs: Iterable[Job], worker_id: str, *, on_it: bool) -> Tally:
    attempts = passed = host_errors = 0
    for job in jobs:
        for attempt in job["attempts"]:
            status = attempt.get("status")
            has_verdict = status not in (None, Status.CANCELLED) and not attempt.get("excused")
            if has_verdict and (attempt["worker"] == worker_id) == on_it:
                attempts += 1
                passed += status == Status.GRADED and _is_pass(attempt, job["result"])
                host_errors += status == Status.HOST_ERROR
    return Tally(attempts, passed, host_errors)


def _is_pass(attempt: Attempt, result: Result | None) -> bool:
    """An autograder exits 0 whatever it finds, so where there is a score, that decides."""
    if result is None:
        return False
    score = attempt.get("score", result.get("score"))  # an opinion may have been overruled
    return result["success"] if score is None else score > 0
