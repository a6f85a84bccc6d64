"""Reading jobs and their logs."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import NotRequired

from callboard.access.viewers import Viewer
from callboard.common.documents import unpack
from callboard.common.errors import Conflict, Invalid, NotFound
from callboard.common.text import quoted
from callboard.protocol.job_states import JobState, Status
from callboard.protocol.stages import StageConfig
from callboard.store import Query, Store
from callboard.store.paging import Cursor, Page, page
from callboard.store.records.jobs import Attempt, Job, Lease, Output, Result

WITHOUT_BULK = dict.fromkeys(
    ("stages", "autograder.spec", "submission.previous", "result.grade", "doubt"), False
)
_EPOCH = datetime.fromtimestamp(0, UTC)
_MILLISECOND = timedelta(milliseconds=1)
_KILL_TIME = timedelta(seconds=30)
_REMOVED = "[this log was removed by retention]\n"


class ShownLog(Output):
    removed: NotRequired[bool]  # by retention


def get(store: Store, job_id: str, viewer: Viewer) -> Job:
    """A job of another course is as unknown as one that never was."""
    return as_seen_by(viewer, get_whole(store, job_id, viewer))


def get_whole(store: Store, job_id: str, viewer: Viewer) -> Job:
    """With nothing hidden, for a rule that works out by itself what the viewer may see of it."""
    job = store.jobs.find_one({"_id": job_id, **viewer.filter()})
    if job is None:
        raise NotFound(f"there is no job {quoted(job_id)}")
    return job


def as_seen_by(viewer: Viewer, job: Job) -> Job:
    """The score includes hidden tests, so it is for staff alone."""
    if viewer.is_staff_of(job["course"]):
        return job
    seen = job.copy()
    seen.pop("doubt", None)
    seen["attempts"] = [
        {**attempt, "score": None} if "score" in attempt else attempt for attempt in job["attempts"]
    ]
    if whole := job.get("result"):
        seen["result"] = {**whole, "score": None, "possible": None, "grade": None}
    return seen


def lease(job: Job) -> Lease:
    """Of a job that was read as running."""
    assert job["lease"] is not None
    return job["lease"]


def result(job: Job) -> Result:
    """Of a job that was read as finished."""
    assert job["result"] is not None
    return job["result"]


def stages_of(job: Job) -> list[StageConfig]:
    stages: list[StageConfig] = unpack(job["stages"])
    return stages


def listing(
    store: Store,
    run_id: str,
    viewer: Viewer,
    cursor: Cursor,
    *,
    state: JobState | None = None,
    status: Status | None = None,
    worker: str | None = None,
    student: str | None = None,
) -> Page[Job]:
    """`student` is any part of an id or a name, in either case."""
    filters = {"run": run_id, "state": state, "result.status": status, "attempts.worker": worker}
    query = viewer.filter() | {name: value for name, value in filters.items() if value}
    if student:
        part = {"$regex": re.escape(student).replace("\0", r"\x00"), "$options": "i"}
        query["$or"] = [{f"submission.students.{field}": part} for field in ("id", "name")]
    found = page(store.jobs, query, cursor, projection=WITHOUT_BULK)
    return Page([as_seen_by(viewer, job) for job in found.items], found.next)


def finished_on(store: Store, worker_id: str, viewer: Viewer, cursor: Cursor) -> Page[Job]:
    """The finished jobs that had an attempt on the worker, as they ended there. The latest first.

    `after` is a time in milliseconds, and how many jobs that ended just then were listed already.
    """
    query: Query = {"state": JobState.FINISHED, "attempts.worker": worker_id, **viewer.filter()}
    until, listed = None, 0
    if cursor.after is not None:
        if not re.fullmatch(r"[0-9]{1,14}-[0-9]{1,6}", cursor.after):
            raise Invalid("after must be the `next` of the page before")
        milliseconds, listed = map(int, cursor.after.split("-"))
        until = _EPOCH + milliseconds * _MILLISECOND
        query["finished_at"] = {"$lte": until}
    latest = store.jobs.find(query, WITHOUT_BULK, sort=[("finished_at", -1)])
    found = list(latest.skip(listed).limit(cursor.limit + 1))
    items = [as_seen_by(viewer, job) for job in found[: cursor.limit]]
    there = [_as_ended_on(worker_id, job) for job in items]
    if len(found) == len(items):
        return Page(there, None)
    last = items[-1]["finished_at"]
    ties = sum(job["finished_at"] == last for job in items) + (listed if last == until else 0)
    return Page(there, f"{(last - _EPOCH) // _MILLISECOND}-{ties}")


def _as_ended_on(worker_id: str, job: Job) -> Job:
    """With only that worker's attempts, and with its last one's ending if the result is not its."""
    own = [attempt for attempt in job["attempts"] if attempt["worker"] == worker_id]
    last, ending = own[-1], result(job)
    if ending["worker"] != worker_id:
        status = last.get("status", Status.HOST_ERROR)
        ending = ending | {"status": status, "success": False, "worker": worker_id}
        ending |= {"detail": last.get("detail", ""), "score": last.get("score")}
    finished_at = last.get("finished_at", job["finished_at"])
    return {**job, "attempts": own, "result": ending, "finished_at": finished_at}


def of_run(store: Store, run_id: str, *fields: str) -> Iterator[Job]:
    """These fields of all the run's jobs, in the order of its phases and roster."""
    return store.jobs.find({"run": run_id}, fields, sort=[("_id", 1)])


def student_ids(job: Job) -> list[str]:
    """Whose submission it grades. A pipeline's job has none."""
    return (
        [student["id"] for student in job["submission"]["students"]] if "submission" in job else []
    )


def deciding_attempt(job: Job) -> Attempt | None:
    """The one that gave the result, if any did."""
    worker = result(job)["worker"] if job["state"] == JobState.FINISHED else None
    return next((each for each in reversed(job["attempts"]) if each["worker"] == worker), None)


def is_log_awaited(store: Store, attempt: Attempt, *, now: datetime) -> bool:
    """A worker hears that its attempt was stopped, kills it, and only then sends its log."""
    ended_at = attempt.get("finished_at")
    if ended_at is None or "log" in attempt or attempt.get("status") != Status.CANCELLED:
        return False
    return now - ended_at < 2 * store.settings.interval + _KILL_TIME


def log_of(store: Store, job: Job, attempt: int | None = None) -> ShownLog:
    """What an attempt printed, counted from 1. By default, the one that gave the result."""
    if attempt is not None:
        if attempt > len(job["attempts"]):
            raise NotFound(f"job {job['_id']} has had no attempt {attempt}")
        log_id = job["attempts"][attempt - 1].get("log")
    elif job["state"] == JobState.FINISHED:
        log_id = result(job)["log"]
    else:
        raise Conflict(f"job {job['_id']} has not finished")
    if not log_id:
        return {"stdout": "", "stderr": ""}
    if (
        entry := store.logs.find_one({"_id": log_id})
    ) is None:  # it was written before it was named
        return {"stdout": _REMOVED, "stderr": "", "removed": True}
    return {"stdout": entry["stdout"], "stderr": entry["stderr"]}
