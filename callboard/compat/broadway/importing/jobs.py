"""One of Broadway's jobs as one of ours."""

from dataclasses import replace
from datetime import datetime
from typing import cast

from callboard.common import limits, schemas
from callboard.common.documents import pack
from callboard.common.errors import Invalid
from callboard.common.text import cut_middle
from callboard.compat.broadway import results
from callboard.compat.broadway.importing import source
from callboard.compat.broadway.importing.documents import BroadwayJob, BroadwayRun, Unchecked
from callboard.courses.assignments import ConfigSchema
from callboard.jobs import attempts, priorities
from callboard.protocol.job_reports import Report, StageEnding
from callboard.protocol.job_states import JobState, Priority, Status
from callboard.store.records.jobs import Attempt, AttemptEnding, Job, NewJob

_DIED = [{"result": "worker died while executing job"}]
_STRANDED = "Broadway left it unfinished"
_PIPELINE = ConfigSchema(only=["student_pipeline"])


def read(stored: Unchecked, run: BroadwayRun, index: int) -> BroadwayJob:
    """The job, checked, with its phase and with its dates in UTC. Raises `Invalid`."""
    job = source.JOB.read(stored)
    offset = source.zone_offset(job["_id"], job["queued_at"])
    for key in ("queued_at", "started_at", "finished_at"):
        if at := job[key]:
            job[key] = at - offset
    queued_at, phase = job["queued_at"] or run["started_at"], source.PHASES[job["type"]]
    return {**job, "_id": str(job["_id"]), "queued_at": queued_at, "phase": phase, "index": index}


def can_run(job: BroadwayJob) -> bool:
    try:
        schemas.load(_PIPELINE, {"student_pipeline": job["stages"]})
    except Invalid:
        return False
    return True


def waiting(job: BroadwayJob, run: BroadwayRun, now: datetime) -> NewJob:
    """What `queue.enqueue` takes. An attempt that Broadway lost counts against nobody."""
    lost = AttemptEnding(status=Status.HOST_ERROR, detail=_STRANDED, excused=True, finished_at=now)
    return {
        "_id": job["_id"],
        "assignment": run["assignment"],
        "run": run["_id"],
        "phase": job["phase"],
        "index": job["index"],
        "stages": pack(job["stages"]),
        "state": JobState.QUEUED,
        "attempts": _attempts(job, lost),
        "result": None,
    }


def closed(job: BroadwayJob, run: BroadwayRun, now: datetime) -> Job:
    ending = attempts.without_attempt(Report(Status.CANCELLED, detail=_STRANDED), now)
    return {**_out_of_the_queue(job, run, now), **ending, "stranded": True}


def finished(job: BroadwayJob, run: BroadwayRun, at: datetime, log: Unchecked | None) -> Job:
    report = _report(job, log or {})
    ending = attempts.without_attempt(report, at)
    log_id = job["_id"] if log else None
    ending["result"] |= {"worker": job["worker_id"], "log": log_id}
    attempt = AttemptEnding(status=report.status, detail=report.detail, log=log_id, finished_at=at)
    return {**_out_of_the_queue(job, run, at), **ending, "attempts": _attempts(job, attempt)}


def _report(job: BroadwayJob, log: Unchecked) -> Report:
    if job["results"] == _DIED:
        endings = cast(list[StageEnding], _DIED)
        return Report(Status.HOST_ERROR, detail="the worker died while running it", stages=endings)
    result = results.GraderResult(
        grading_job_id=job["_id"], success=job["success"], results=job["results"], logs=log
    )
    report = results.as_report(result, stages=[])
    return replace(report, detail=cut_middle(report.detail, limits.TEXT_LENGTH))


def _out_of_the_queue(job: BroadwayJob, run: BroadwayRun, now: datetime) -> Job:
    return {
        **waiting(job, run, now),
        "course": run["course"],
        "needs": "",
        "priority": priorities.LEVELS[Priority.BULK],
        "rank": 0,
        "queued_at": job["queued_at"],
        "lease": None,
    }


def _attempts(job: BroadwayJob, ending: AttemptEnding) -> list[Attempt]:
    if job["worker_id"] is None:
        return []
    started_at = job["started_at"] or job["queued_at"]
    attempt = Attempt(lease=job["_id"], worker=job["worker_id"], started_at=started_at)
    return [cast(Attempt, {**attempt, **ending})]
