"""An assignment's reference solution, and what follows when no worker can pass it."""

from collections.abc import Mapping
from datetime import datetime
from typing import IO

from callboard.blame import standings
from callboard.common.messages import JobChanged, Message
from callboard.courses import assignments
from callboard.formats.submissions.solutions import pack_solution
from callboard.grading import autograders
from callboard.jobs import attempts, phases, queue
from callboard.protocol import abilities
from callboard.protocol.job_reports import Report
from callboard.protocol.job_states import JobState, Status
from callboard.store import Query, Store
from callboard.store.records.courses import Assignment
from callboard.store.records.workers import Bar

AT_FAULT = "the assignment's solution falls short on every worker, so nothing was graded"
_BATCH = 200


def put(
    store: Store, course: str, name: str, uploads: Mapping[str, IO[bytes]] | None, *, now: datetime
) -> Assignment:
    """Set it or, with `None`, remove it. Runs that have started keep what they had."""
    before = assignments.get(store, course, name)
    autograder = autograders.of(before)
    config = assignments.config_of(before)
    if uploads is None:
        config["autograder"].pop("solution", None)
    else:
        keep = autograders.keeper(store, course, now)
        config["autograder"]["solution"] = pack_solution(uploads, autograder, keep)
    return assignments.amend(store, before, config, now=now)


def is_assignments_fault(store: Store, bar: Bar) -> bool:
    """No worker has ever passed the solution, and no live one is left to try it."""
    if bar["expected"] is not None or standings.anyone_proven(store, bar["version"]):
        return False
    untried = {"alive": True, **queue.WITH_SLOTS, **standings.not_fallen_short(bar["version"])}
    pools = store.workers.distinct("pool", untried)
    return not any(abilities.cover(pool, bar["needs"]) for pool in pools)


def sweep(store: Store, *, now: datetime) -> list[Message]:
    """End the jobs of an assignment that is at fault. They are regraded if a worker passes yet."""
    fallen = store.workers.find(standings.FALLEN_SHORT, ["standing"], limit=_BATCH)
    bars = {bar["version"]: bar for each in fallen for bar in standings.of(each)["bars"]}
    return [
        message
        for bar in bars.values()
        if bar["why"] and is_assignments_fault(store, bar)
        for message in _end_waiting(store, bar, now)
    ]


def waiting_on(bar: Bar) -> Query:
    """Matches the waiting jobs that the bar keeps from its worker."""
    return {**queue.QUEUED, "needs": bar["needs"], "autograder.version": bar["version"]}


def _end_waiting(store: Store, bar: Bar, now: datetime) -> list[Message]:
    waiting = waiting_on(bar)
    if not (run_ids := store.jobs.distinct("run", waiting)):
        return []
    ending = attempts.without_attempt(Report(Status.GRADER_ERROR, detail=AT_FAULT), now)
    fields = {**ending, "unconfirmed": {"vouchers": []}}
    store.jobs.update_many(waiting, {"$set": fields, "$unset": queue.WHILE_WAITING})
    moves = (message for run in run_ids for message in phases.advance(store, run, now=now))
    return [JobChanged(bar["course"], bar["job"], JobState.FINISHED), *moves]
