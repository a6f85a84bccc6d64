"""Results that no proven worker vouched for are looked at again, once there is such a worker.

One is confirmed if a worker that gave it proved itself soon after, and was never barred. The others
are regraded. That takes in all that a worker gave before it was found out, or was mended.

Work that was held with no score is also graded again when staff have mended the assignment.
"""

import logging
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import NamedTuple

from callboard.blame import standings
from callboard.common import limits
from callboard.common.errors import CallboardError, TooLarge
from callboard.common.ids import digest
from callboard.common.messages import Message
from callboard.courses import assignments, course_settings
from callboard.fleet import workers
from callboard.grading import regrade_history, regrades
from callboard.grading.regrade_selection import Selected, Work
from callboard.jobs import jobs, queue, second_opinions
from callboard.protocol.job_states import JobState, Version
from callboard.store import Query, Store
from callboard.store.records.jobs import Job

log = logging.getLogger(__name__)

UNCONFIRMED = {"unconfirmed": {"$exists": True}, "autograder.version": {"$gt": ""}}
# Matches work with no score: the solution fell short everywhere, or `setup.sh` was not run.
_HELD = {**UNCONFIRMED, "unconfirmed.vouchers": {"$size": 0}, "trial": {"$exists": False}}
# Staff may be replacing more, or be about to grade the class again themselves.
_MENDING = timedelta(minutes=1)
_FIELDS = ["regrade", "trial", "unconfirmed", "finished_at"]
_BATCH = 5000
_EVER = datetime.min.replace(tzinfo=UTC)


class _Review(NamedTuple):
    settled: list[str]  # the ids of the jobs whose result is confirmed, or was replaced
    to_regrade: list[Work]


def sweep(store: Store, *, now: datetime) -> list[Message]:
    recent = now - timedelta(seconds=limits.CONFIRM_SECONDS)
    messages: list[Message] = []
    for version in _reviewable(store, UNCONFIRMED):
        messages += _carry_out(store, _review(store, version, recent), Version.SAME, now)
    for version in store.jobs.distinct("autograder.version", _HELD):
        messages += _carry_out(store, _left_behind(store, version, now), Version.CURRENT, now)
        _ask_for_proof(store, version, now)
    return messages


def _carry_out(store: Store, review: _Review, autograder: Version, now: datetime) -> list[Message]:
    _unmark(store, review.settled)
    if not (works := review.to_regrade):
        return []
    first, ids = works[0].matched, sorted(work.matched["_id"] for work in works)
    selected = Selected(first["course"], first["assignment"], works)
    key = "review " + digest(" ".join(ids))
    try:
        run_id, messages = regrades.start_selected(store, selected, autograder, key, now=now)
    except CallboardError as error:
        if isinstance(error, TooLarge) and len(works) > 1:  # the next pass takes the rest
            return _carry_out(store, _Review([], works[: len(works) // 2]), autograder, now)
        # Such as an assignment that is being deleted. It must hold up no other's review.
        log.warning("review.refused", extra={"course": selected.course, "error": error})
        return []
    log.info("run.reviewing", extra={"run": run_id, "jobs": len(works)})
    _unmark(store, ids)
    return messages


def _unmark(store: Store, ids: list[str]) -> None:
    if ids:
        store.jobs.update_many({"_id": {"$in": ids}}, {"$unset": {"unconfirmed": True}})


def sweep_old(store: Store, *, now: datetime) -> list[Message]:
    """A grade that has stood for this long changes only if staff ask."""
    old = {**UNCONFIRMED, "finished_at": {"$lte": now - timedelta(days=limits.REVIEW_DAYS)}}
    store.jobs.update_many(old, {"$unset": {"unconfirmed": True}})
    return []


def is_due(store: Store, course: str, assignment: str) -> bool:
    """Whether a sweep is about to confirm or regrade some of the assignment's results."""
    own = {**UNCONFIRMED, "course": course, "assignment": assignment}
    return any(any(_review(store, version, _EVER)) for version in _reviewable(store, own))


def _reviewable(store: Store, which: Query) -> list[str]:
    return [
        version
        for version in store.jobs.distinct("autograder.version", which)
        if store.workers.find_one({**standings.proven_on(version), **workers.AVAILABLE}, ["_id"])
        and not _is_archived(store, version)
    ]


def _is_archived(store: Store, version: str) -> bool:
    """Such a course's results stay marked, and are reviewed if it is opened again in time."""
    one = store.jobs.find_one({**UNCONFIRMED, "autograder.version": version}, ["course"])
    course = one and store.courses.find_one({"_id": one["course"]}, ["archived_at"])
    return bool(course and course.get("archived_at"))


def _review(store: Store, version: str, recent: datetime) -> _Review:
    """A result from before `recent` may be of a host that has been mended since."""

    @cache
    def is_sound(worker_id: str) -> bool | None:
        """`None` while that is being found out. A verdict is stored before its job ends."""
        is_pending = second_opinions.has_points_in_doubt(store, version, worker_id)
        standing = standings.of(workers.get(store, worker_id))
        if version in standing["once_barred"]:
            return False
        return version in standing["proven"] or (None if is_pending else False)

    confirmed, doubted = [], []
    marked = {**UNCONFIRMED, "autograder.version": version}
    for job in list(store.jobs.find(marked, _FIELDS, limit=_BATCH)):
        found = set(map(is_sound, job["unconfirmed"]["vouchers"]))
        # A trial gives no grade, so it is never regraded.
        if "trial" in job or (True in found and job["finished_at"] >= recent):
            confirmed.append(job["_id"])
        elif None not in found:
            doubted.append(job)
    replaced, works = _still_standing(store, doubted) if doubted else ([], [])
    return _Review(confirmed + replaced, works)


def _left_behind(store: Store, version: str, now: datetime) -> _Review:
    """The held work of a version that staff have replaced, so that no worker will prove it."""
    held = {**_HELD, "autograder.version": version}
    one = store.jobs.find_one(held, ["course", "assignment"])
    if one is None or not _is_replaced(store, one, version, now):
        return _Review([], [])
    doubted = list(store.jobs.find(held, _FIELDS, limit=_BATCH))
    settled, works = _still_standing(store, doubted) if doubted else ([], [])
    review = _Review(settled, [])
    for work in works:
        if regrade_history.ran_well(regrade_history.counted(work.gradings)):
            review.settled.append(work.matched["_id"])  # only staff have a score regraded anew
        else:
            review.to_regrade.append(work)
    return review


def _ask_for_proof(store: Store, version: str, now: datetime) -> None:
    """Have one more worker try the solution, since no waiting job will make it.

    That is a worker that joined after the work was held, or one whose bar has run out.
    """
    held = {**_HELD, "autograder.version": version, "autograder.solution": {"$exists": True}}
    job = store.jobs.find_one(held, ["course", "assignment", *queue.WHO_MAY_RUN])
    if job is None or _is_archived(store, version):
        return
    untried = {**queue.other_workers(store, job, []), **standings.yet_to_try(version)}
    if worker := store.workers.find_one(untried):
        standings.impose(store, worker, standings.new_bar(job, worker, now))


def _is_replaced(store: Store, job: Job, version: str, now: datetime) -> bool:
    found = store.assignments.find_one({"_id": assignments.key(job["course"], job["assignment"])})
    if found is None or course_settings.get(store, job["course"]).archived_at:
        return False
    present = assignments.versions(found)
    return bool(present) and version not in present and abs(now - found["updated_at"]) >= _MENDING


def _still_standing(store: Store, doubted: list[Job]) -> _Review:
    """Work that is being regraded is left for later, and no regrade of staff's is undone."""
    ids = {job["_id"] for job in doubted}
    firsts = sorted(set(map(regrade_history.first_job, doubted)))
    # Not by student: a roster may have given them another id since. `$exists` admits the index.
    again = {"regrade.first_job": {"$exists": True, "$in": firsts}}
    found = store.jobs.find({"$or": [{"_id": {"$in": firsts}}, again]}, jobs.WITHOUT_BULK)
    review = _Review([], [])
    for gradings in regrade_history.by_work(found):
        if all(job["state"] == JobState.FINISHED for job in gradings):
            standing = (gradings[-1], regrade_history.counted(gradings))
            matched = next((job for job in standing if job["_id"] in ids), None)
            review.to_regrade.extend([Work(gradings, matched)] if matched else [])
            review.settled.extend(
                job["_id"] for job in gradings if job["_id"] in ids and job is not matched
            )
    return review
