"""A Broadway grader as a worker. It knows no lease or incarnation: its id stands for both."""

from datetime import datetime

from callboard.access.viewers import OPERATOR
from callboard.common.errors import LeaseLost, NotFound
from callboard.common.messages import Message, Outcome
from callboard.common.text import quoted
from callboard.compat.broadway import results
from callboard.compat.broadway.results import GraderResult
from callboard.fleet import liveness
from callboard.fleet.registration import Offer
from callboard.fleet.workers import BRIEF
from callboard.jobs import attempts, jobs
from callboard.protocol.job_states import JobState, Status
from callboard.protocol.stages import DOCKER, PRIVILEGED, StageConfig
from callboard.protocol.worker_states import Kind
from callboard.store import Store
from callboard.store.records.jobs import Job
from callboard.store.records.workers import Worker
from callboard.upkeep import worker_lifecycle

ABILITIES = [DOCKER, PRIVILEGED]
PING_SECONDS = 10  # of a WebSocket grader, whatever our interval is
# Polls show life too. One is written down only this often in an interval, to spare the writes.
_NOTED_POLLS = 4


def offer(hostname: str, kind: Kind) -> Offer:
    pace = PING_SECONDS if kind is Kind.BROADWAY_SOCKET else 0
    return Offer(hostname, kind, ABILITIES, least_interval=pace)


def join(
    store: Store, worker_id: str, hostname: str, kind: Kind, *, now: datetime
) -> Outcome[Worker]:
    return worker_lifecycle.join(store, worker_id, offer(hostname, kind), now=now)


def get(store: Store, worker_id: str) -> Worker:
    """Alive or not. Nobody may act for one of Callboard's own workers by its id alone."""
    grader = store.workers.find_one({"_id": worker_id, "kind": {"$ne": Kind.CALLBOARD}}, BRIEF)
    if grader is None:
        raise NotFound(f"there is no Broadway grader {quoted(worker_id)}")
    return grader


def heartbeat(store: Store, grader: Worker, kind: Kind, *, now: datetime) -> Outcome[Worker]:
    """Note that the grader lives, and revive it if it had been given up.

    Raises `DuplicateWorker` if its id has been registered again since `grader` was read.
    """
    if touched := _touch(store, grader, now):
        return Outcome(touched, [])
    return join(store, grader["_id"], grader["hostname"], kind, now=now)


def poll(store: Store, grader: Worker, *, now: datetime) -> Outcome[Job | None]:
    """A poll revives nobody: a grader that has stopped its heartbeats would lose each long job."""
    if grader["alive"] and not seen_lately(grader, now):
        if (touched := _touch(store, grader, now)) is None:
            return Outcome(None, [])
        grader = touched
    return attempts.claim(store, grader, now=now)


def held_job(store: Store, grader: Worker) -> Job | None:
    mine = {"lease.worker": grader["_id"], "lease.incarnation": grader["incarnation"]}
    return store.jobs.find_one({"state": JobState.RUNNING, **mine})


def seen_lately(grader: Worker, now: datetime) -> bool:
    return (now - grader["last_seen"]).total_seconds() < grader["interval"] / _NOTED_POLLS


def finish(store: Store, worker_id: str, result: GraderResult, *, now: datetime) -> list[Message]:
    """Take a result from the grader whose id is on the running job."""
    job = jobs.get(store, result["grading_job_id"], OPERATOR)
    if job["attempts"] and (last := job["attempts"][-1])["worker"] == worker_id:
        get(store, worker_id)  # refuses an id that has passed to one of Callboard's own workers
        if job["state"] == JobState.RUNNING:
            report = results.as_report(result, jobs.stages_of(job))
            if (messages := attempts.finish_once(store, job, report, now=now)) is not None:
                return messages
            return finish(store, worker_id, result, now=now)  # to see what ended it first
        if last.get("status") == Status.CANCELLED:
            return []  # nothing told it of the cancel, and a refusal would stop it for good
    raise LeaseLost(f"job {job['_id']} is not running on worker {quoted(worker_id)}")


def stages_for(grader: Worker, job: Job) -> list[StageConfig]:
    """The job's stages, less what would crash the grader: `logs`, which over HTTP may be true."""
    stages = jobs.stages_of(job)
    for stage in stages:
        if grader["kind"] == Kind.BROADWAY_SOCKET or not stage.get("logs"):
            stage.pop("logs", None)
    return stages


def _touch(store: Store, grader: Worker, now: datetime) -> Worker | None:
    """It keeps the interval that it was told on registering, whatever ours is by now."""
    heard = liveness.Heard(grader["_id"], grader["incarnation"], now)
    return liveness.touch(store, heard, grader["interval"])
