"""Reading jobs and their logs."""

from collections.abc import Iterator

from callboard.errors import Conflict, NotFound
from callboard.grading.states import JobState, Status
from callboard.store import Doc, Store, within
from callboard.store.paging import Cursor, Page, page
from callboard.text import quoted

WITHOUT_BULK = dict.fromkeys(
    ("stages", "autograder.spec", "submission.previous", "result.grade"), False
)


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
) -> Page:
    filters = {"run": run_id, "state": state, "result.status": status, "attempts.worker": worker}
    query = {name: value for name, value in filters.items() if value}
    return page(store.jobs, query, cursor, projection=WITHOUT_BULK)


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
    entry = (log_id and store.logs.find_one({"_id": log_id})) or {}
    return {"stdout": entry.get("stdout", ""), "stderr": entry.get("stderr", "")}
