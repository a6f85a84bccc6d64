"""One of Broadway's jobs as one of ours."""

from dataclasses import replace
from datetime import datetime

from callboard.common import limits, schemas
from callboard.common.documents import pack
from callboard.common.errors import Invalid
from callboard.common.text import cut_middle
from callboard.compat.broadway import results
from callboard.compat.broadway.importing import source
from callboard.courses.assignments import ConfigSchema
from callboard.jobs import attempts, priorities
from callboard.protocol.job_reports import Report
from callboard.protocol.job_states import Priority, Status
from callboard.store import Doc

_DIED = [{"result": "worker died while executing job"}]
_STRANDED = "Broadway left it unfinished"
_PIPELINE = ConfigSchema(only=["student_pipeline"])


def read(stored: Doc, run: Doc) -> Doc:
    """The job, checked, with its phase and with its dates in UTC. Raises `Invalid`."""
    job = source.JOB.read(stored)
    offset = source.zone_offset(job["_id"], job["queued_at"])
    for key in ("queued_at", "started_at", "finished_at"):
        job[key] = job[key] and job[key] - offset
    job["queued_at"] = job["queued_at"] or run["started_at"]
    return {**job, "_id": str(job["_id"]), "phase": source.PHASES[job["type"]]}


def can_run(job: Doc) -> bool:
    try:
        schemas.load(_PIPELINE, {"student_pipeline": job["stages"]})
    except Invalid:
        return False
    return True


def waiting(job: Doc, run: Doc, now: datetime) -> Doc:
    """What `queue.enqueue` takes. An attempt that Broadway lost counts against nobody."""
    lost = {"status": Status.HOST_ERROR, "detail": _STRANDED, "excused": True, "finished_at": now}
    return {
        "_id": job["_id"],
        "assignment": run["assignment"],
        "run": run["_id"],
        "phase": job["phase"],
        "index": job["index"],
        "stages": pack(job["stages"]),
        "attempts": _attempts(job, lost),
    }


def closed(job: Doc, run: Doc, now: datetime) -> Doc:
    ending = attempts.without_attempt(Report(Status.CANCELLED, detail=_STRANDED), now)
    return {**_out_of_the_queue(job, run, now), **ending, "stranded": True}


def finished(job: Doc, run: Doc, log: Doc | None) -> Doc:
    report = _report(job, log or {})
    at = job["finished_at"]
    ending = attempts.without_attempt(report, at)
    log_id = job["_id"] if log else None
    ending["result"] |= {"worker": job["worker_id"], "log": log_id}
    attempt = {"status": report.status, "detail": report.detail, "log": log_id, "finished_at": at}
    return {**_out_of_the_queue(job, run, at), **ending, "attempts": _attempts(job, attempt)}


def _report(job: Doc, log: Doc) -> Report:
    if job["results"] == _DIED:
        return Report(Status.HOST_ERROR, detail="the worker died while running it", stages=_DIED)
    report = results.as_report({**job, "logs": log}, stages=[])
    return replace(report, detail=cut_middle(report.detail, limits.TEXT_LENGTH))


def _out_of_the_queue(job: Doc, run: Doc, now: datetime) -> Doc:
    return {
        **waiting(job, run, now),
        "course": run["course"],
        "needs": "",
        "priority": priorities.LEVELS[Priority.BULK],
        "rank": 0,
        "queued_at": job["queued_at"],
        "lease": None,
    }


def _attempts(job: Doc, ending: Doc) -> list[Doc]:
    if job["worker_id"] is None:
        return []
    started_at = job["started_at"] or job["queued_at"]
    return [{"lease": job["_id"], "worker": job["worker_id"], "started_at": started_at, **ending}]
