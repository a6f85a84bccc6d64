"""Reading jobs and their logs."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from callboard.common.errors import Conflict, Invalid, NotFound
from callboard.common.text import quoted
from callboard.protocol.job_states import JobState, Status
from callboard.store import Doc, Store, within
from callboard.store.paging import Cursor, Page, page

WITHOUT_BULK = dict.fromkeys(
    ("stages", "autograder.spec", "submission.previous", "result.grade"), False
)
_EPOCH = datetime.fromtimestamp(0, UTC)
_MILLISECOND = timedelta(milliseconds=1)
_REMOVED = "[this log was removed by retention]\n"


def get(store: Store, job_id: str, courses: list[str] | None) -> Doc:
    """A job of another course is as unknown as one that never was."""
    job = store.jobs.find_one({"_id": job_id, **within(courses)})
    if job is None:
        raise NotFound(f"there is no job {quoted(job_id)}")
    return job


def listing(
    store: Store,
    run_id: str,
    cursor: Cursor,
    *,
    state: JobState | None = None,
    status: Status | None = None,
    worker: str | None = None,
    student: str | None = None,
) -> Page:
    """`student` is any part of an id or a name, in either case."""
    filters = {"run": run_id, "state": state, "result.status": status, "attempts.worker": worker}
    query: Doc = {name: value for name, value in filters.items() if value}
    if student:
        part = {"$regex": re.escape(student).replace("\0", r"\x00"), "$options": "i"}
        query["$or"] = [{f"submission.students.{field}": part} for field in ("id", "name")]
    return page(store.jobs, query, cursor, projection=WITHOUT_BULK)


def finished_on(store: Store, worker_id: str, courses: list[str] | None, cursor: Cursor) -> Page:
    """The finished jobs that had an attempt on the worker, the latest first.

    `after` is a time in milliseconds, and how many jobs that ended just then were listed already.
    """
    query: Doc = {"state": JobState.FINISHED, "attempts.worker": worker_id, **within(courses)}
    until, listed = None, 0
    if cursor.after is not None:
        if not re.fullmatch(r"[0-9]{1,14}-[0-9]{1,6}", cursor.after):
            raise Invalid("after must be the `next` of the page before")
        milliseconds, listed = map(int, cursor.after.split("-"))
        until = _EPOCH + milliseconds * _MILLISECOND
        query["finished_at"] = {"$lte": until}
    latest = store.jobs.find(query, WITHOUT_BULK, sort=[("finished_at", -1)])
    found = list(latest.skip(listed).limit(cursor.limit + 1))
    items = found[: cursor.limit]
    if len(found) == len(items):
        return Page(items, None)
    last = items[-1]["finished_at"]
    ties = sum(job["finished_at"] == last for job in items) + (listed if last == until else 0)
    return Page(items, f"{(last - _EPOCH) // _MILLISECOND}-{ties}")


def of_run(store: Store, run_id: str, *fields: str) -> Iterator[Doc]:
    """These fields of all the run's jobs, in the order of its phases and roster."""
    return store.jobs.find({"run": run_id}, fields, sort=[("_id", 1)])


def student_ids(job: Doc) -> list[str]:
    """Whose submission it grades. A pipeline's job has none."""
    return [student["id"] for student in job.get("submission", {}).get("students", [])]


def log_of(store: Store, job: Doc, attempt: int | None = None) -> Doc:
    """What an attempt printed, counted from 1. By default, the one that gave the result."""
    if attempt is not None:
        if attempt > len(job["attempts"]):
            raise NotFound(f"job {job['_id']} has had no attempt {attempt}")
        log_id = job["attempts"][attempt - 1].get("log")
    elif job["state"] == JobState.FINISHED:
        log_id = job["result"]["log"]
    else:
        raise Conflict(f"job {job['_id']} has not finished")
    entry = store.logs.find_one({"_id": log_id}) if log_id else {}
    if entry is None:  # a log is written before anything names it
        return {"stdout": _REMOVED, "stderr": "", "removed": True}
    return {"stdout": entry.get("stdout", ""), "stderr": entry.get("stderr", "")}
