"""Cancelling jobs and runs. A cancel and a result are both conditional updates, so one wins.

A cancelled run starts no post job. A cancelled job's run goes on, unless that was its pre or post
job: then the run has failed. A job ends at once, and its worker kills it when it hears, by a nudge
or, with Redis down, at its next heartbeat. No worker is blamed.
"""

import logging
from datetime import datetime

from callboard.common.errors import Conflict
from callboard.common.messages import JobChanged, Message, Nudge
from callboard.jobs import attempts, jobs, phases, queue
from callboard.protocol.job_reports import Report
from callboard.protocol.job_states import UNFINISHED, JobState, RunState, Status
from callboard.store import Query, Store
from callboard.store.records.jobs import Job
from callboard.store.records.runs import Run

log = logging.getLogger(__name__)

_BATCH = 20


def cancel_job(store: Store, job: Job, by: str, *, now: datetime) -> list[Message]:
    """Cancelling it again is harmless. One that has a result keeps it, and the call is refused."""
    messages = _stop_all(store, {"_id": job["_id"]}, by, now)
    (ended,) = store.jobs.find({"_id": job["_id"]}, ["result.status"])
    if (status := jobs.result(ended)["status"]) != Status.CANCELLED:
        raise Conflict(f"job {job['_id']} has already finished as {status}")
    log.info("job.cancelled", extra={"job": job["_id"], "by": by})
    return [*messages, *phases.advance(store, job["run"], now=now)]


def cancel_run(store: Store, run_id: str, by: str, *, now: datetime) -> list[Message]:
    """End the run and its unfinished jobs. Results that it already has stay."""
    cancelled = {
        "state": RunState.CANCELLED,
        "finished_at": now,
        "checked_at": None,
        "cancelled_by": by,
        "cancelling": True,  # until its jobs have ended too
    }
    store.runs.update_one({"_id": run_id, "state": RunState.RUNNING}, {"$set": cancelled})
    (run,) = store.runs.find({"_id": run_id})
    if run["state"] != RunState.CANCELLED:
        raise Conflict(f"run {run_id} has already ended as {run['state']}")
    log.info("run.cancelled", extra={"run": run_id, "by": by})
    return _empty(store, run, now)


def sweep(store: Store, *, now: datetime) -> list[Message]:
    """Finish the cancels that a crash cut short."""
    cut_short = list(store.runs.find({"cancelling": True}, limit=_BATCH))
    return [message for run in cut_short for message in _empty(store, run, now)]


def _empty(store: Store, run: Run, now: datetime) -> list[Message]:
    phase = {"run": run["_id"], "phase": run["phase"]}
    if store.jobs.count_documents(phase) < run["sizes"][run["phase"]]:
        # Someone may be queueing the phase right now. Once its jobs exist, that adds none.
        phases.fill(store, run, now=now)
    messages = _stop_all(store, {"run": run["_id"]}, run["cancelled_by"], now)
    store.runs.update_one({"_id": run["_id"]}, {"$unset": {"cancelling": True}})
    return messages


def _stop_all(store: Store, which: Query, by: str, now: datetime) -> list[Message]:
    """Goes round again for a job that was claimed or requeued between two of the steps."""
    report = Report(Status.CANCELLED, detail=f"cancelled by {by}")
    messages: list[Message] = []
    while first := store.jobs.find_one({**which, **UNFINISHED}, ["course"]):
        store.jobs.update_many(
            {**which, **queue.QUEUED},
            {"$set": attempts.without_attempt(report, now), "$unset": queue.WHILE_WAITING},
        )
        messages.append(JobChanged(first["course"], first["_id"], JobState.FINISHED))
        for job in list(store.jobs.find({**which, "state": JobState.RUNNING})):
            messages += [
                Nudge(jobs.lease(job)["worker"]),
                *attempts.cut_off(store, job, report, now),
            ]
    return list(dict.fromkeys(messages))
