"""An attempt begins with a claim and ends once. Only the holder of its lease can finish it."""

import contextlib
import logging
from datetime import datetime, timedelta

from pymongo import ReturnDocument
from pymongo.errors import DuplicateKeyError

from callboard.blame import attribution, outliers, standings
from callboard.common import limits
from callboard.common.documents import pack
from callboard.common.errors import LeaseLost, NotFound, TooLarge
from callboard.common.ids import random_id
from callboard.common.messages import JobChanged, Message, Outcome
from callboard.common.text import cut_middle
from callboard.fleet import liveness, workers
from callboard.fleet.health import Health
from callboard.formats.autograders import crashes
from callboard.jobs import (
    crash_isolation,
    jobs,
    phases,
    priorities,
    probation,
    proofs,
    queue,
    reruns,
    second_opinions,
)
from callboard.jobs.queue import Take
from callboard.protocol.job_reports import Report, ReportedGrade
from callboard.protocol.job_states import RAN_WELL, JobState, Status
from callboard.store import Query, Store
from callboard.store.records.jobs import Attempt, AttemptEnding, Ending, Job, Lease, Log, Result
from callboard.store.records.workers import Worker

log = logging.getLogger(__name__)


def claim(store: Store, worker: Worker, *, now: datetime) -> Outcome[Job | None]:
    """Hand the worker the best job that it can run, if it may be given one."""
    for bar in proofs.due(worker, now):
        if proof := proofs.begin(store, worker, bar, _new_lease(store, worker, now), now=now):
            return Outcome(proof, [])
    claimable = queue.claimable_by(store, worker)
    job = _take(store, worker, claimable, now) if claimable else None
    if job is None:
        return Outcome(None, [])
    if (version := standings.version_of(job)) and not standings.is_proven(worker, version):
        if "solution" in job["autograder"]:
            return _solution_first(store, worker, job, now)
        held = {"_id": job["_id"], "lease.id": jobs.lease(job)["id"]}
        store.jobs.update_one(held, {"$set": {"lease.unproven": True}})
    store.workers.update_one({"_id": worker["_id"]}, _handed(store, worker, job, now))
    return _started(job)


def _solution_first(store: Store, worker: Worker, job: Job, now: datetime) -> Outcome[Job | None]:
    """The job goes back, and the worker is kept from its like until it has passed the solution."""
    queue.put_back(store, job)
    if Health.of(worker).probation:
        probation.end_trial(store, worker["_id"], now)
    standings.impose(store, worker, standings.new_bar(job, worker, now))
    barred = workers.current(store, worker["_id"], worker["incarnation"])
    instead, messages = claim(store, barred, now=now)
    return Outcome(instead, queue.announce(store, job) + messages)


def claim_again(
    store: Store, worker: Worker, runnable: list[str], *, now: datetime
) -> Outcome[Job | None]:
    """A claim with no read, for a worker as an earlier claim found it, and all that it can run.

    If the worker's health has changed since, the job goes back. On `None`, ask `claim`.
    """
    if Health.of(worker).probation:
        return Outcome(None, [])
    job = _take(store, worker, queue.open_to(worker, runnable), now)
    if job is None:
        return Outcome(None, [])
    unchanged = {"_id": worker["_id"], "revision": worker["revision"], **workers.AVAILABLE}
    if store.workers.update_one(unchanged, _handed(store, worker, job, now)).matched_count:
        return _started(job)
    queue.put_back(store, job)
    return Outcome(None, queue.announce(store, job))


def _take(store: Store, worker: Worker, claimable: Query, now: datetime) -> Job | None:
    take = _taker(store, worker, now)
    if Health.of(worker).probation:
        return probation.claim_trial(store, worker, claimable, take, now=now)
    starved = priorities.starved(store, worker, claimable, now=now)
    return (take(starved) if starved else None) or crash_isolation.take_apart(
        store, take, claimable
    )


def _handed(store: Store, worker: Worker, job: Job, now: datetime) -> Query:
    passed_over = {"bulk_passed_over": priorities.passed_over_after(worker, job)}
    return {"$inc": {"jobs_handed": 1}, "$set": passed_over, **outliers.review_due(store, now)}


def _started(job: Job) -> Outcome[Job | None]:
    return Outcome(job, [JobChanged(job["course"], job["_id"], JobState.RUNNING)])


def _new_lease(store: Store, worker: Worker, now: datetime) -> Lease:
    return {
        "id": random_id(),
        "worker": worker["_id"],
        "incarnation": worker["incarnation"],
        "started_at": now,
        # No attempt is overdue before this. The sweep then works out this job's own deadline.
        "expires_at": now + timedelta(seconds=store.settings.pull_allowance),
        "omitted": False,
    }


def _taker(store: Store, worker: Worker, now: datetime) -> Take:
    lease = _new_lease(store, worker, now)
    attempt: Attempt = {"lease": lease["id"], "worker": worker["_id"], "started_at": now}
    if Health.of(worker).probation:
        attempt["trial"] = True
    update = {
        "$set": {"state": JobState.RUNNING, "lease": lease},
        "$unset": {"avoid": True},
        "$push": {"attempts": attempt},
    }
    return lambda query: store.jobs.find_one_and_update(
        query, update, sort=queue.ORDER, return_document=ReturnDocument.AFTER
    )


def finish(
    store: Store, job: Job, lease_id: str, report: Report, *, now: datetime
) -> list[Message]:
    """Take a worker's report. Sending one again is harmless: its first reply may have been lost."""
    held = job["state"] == JobState.RUNNING and jobs.lease(job)["id"] == lease_id
    if held and (messages := finish_once(store, job, report, now=now)) is not None:
        return messages
    reported = {
        "_id": job["_id"],
        "attempts": {"$elemMatch": {"lease": lease_id, "reported": True}},
    }
    if store.jobs.find_one(reported, ["_id"]) is None:
        raise LeaseLost(f"job {job['_id']} is no longer held under this lease")
    return phases.advance(store, job["run"], now=now)


def finish_once(store: Store, job: Job, report: Report, *, now: datetime) -> list[Message] | None:
    """End the attempt that `job` was read in with its report. `None` if it has ended already."""
    if proofs.is_proof(job):
        return proofs.end(store, job, report, counts=True, now=now)
    if "solution" in job.get("autograder", {}):  # it passed on this worker
        report = crashes.as_students_zero(report)
    log_id = _write_log(store, job, jobs.lease(job)["id"], report, now)
    ending: AttemptEnding = {"reported": True, "log": log_id}
    charged: list[Message] = []
    if report.status is Status.HOST_ERROR:
        # It may have failed for want of a file that we could not serve.
        ending["excused"] = liveness.was_out_since(store, jobs.lease(job)["started_at"], now=now)
        blamed = not ending["excused"]
        if report.void:
            ruling = reruns.after(job, report.void)
            job = {**job, "rerun": ruling.rerun}
            ending["excused"] |= ruling.excused
            blamed &= ruling.blames_worker
        if blamed:
            charged = charge_worker(store, job, report.detail, now=now)
    messages = _end(store, job, report, ending, now)
    return None if messages is None else charged + messages


def take_back(
    store: Store, job: Job, why: str, *, excused: bool, death: str | None = None, now: datetime
) -> list[Message]:
    """End a running attempt that will bring no report. An excused one costs the job no attempt.

    `death` is the incarnation that went down with it.
    """
    ending: AttemptEnding = {"excused": excused, "death": death} if death else {"excused": excused}
    return _end(store, job, Report(Status.HOST_ERROR, detail=why), ending, now) or []


def charge_worker(store: Store, job: Job, why: str, *, now: datetime) -> list[Message]:
    """Count the running attempt against its worker."""
    lease, why = jobs.lease(job), cut_middle(why, limits.TEXT_LENGTH) or "it reported a host error"
    return attribution.charge(
        store, lease["worker"], lease["id"], attribution.work_of([job]), why, now=now
    )


def cut_off(store: Store, job: Job, report: Report, now: datetime) -> list[Message]:
    """End a running job with the server's own verdict, unless its attempt has ended meanwhile."""
    return _end(store, job, report, {}, now) or []


def without_attempt(report: Report, now: datetime) -> Ending:
    """The fields that finish a job which no worker holds."""
    return _finished(report, None, None, now)


def keep_log(store: Store, job: Job, lease_id: str, report: Report, *, now: datetime) -> None:
    """Store what an attempt had printed when it was stopped. That changes no result."""
    ended = {each["lease"]: n for n, each in enumerate(job["attempts"]) if "finished_at" in each}
    if (index := ended.get(lease_id)) is None:
        raise NotFound(f"job {job['_id']} has no ended attempt under this lease")
    if log_id := _write_log(store, job, lease_id, report, now):
        named = {f"attempts.{index}.log": log_id}
        if job["attempts"][index]["status"] == Status.CANCELLED:
            named["result.log"] = log_id
        store.jobs.update_one({"_id": job["_id"]}, {"$set": named})
    elif "log" not in job["attempts"][index]:  # so that nobody waits for one
        store.jobs.update_one({"_id": job["_id"]}, {"$set": {f"attempts.{index}.log": None}})


def _write_log(store: Store, job: Job, lease_id: str, report: Report, now: datetime) -> str | None:
    """Under the lease, so that a worker presumed dead can't overwrite its successor's."""
    if not report.stdout and not report.stderr:
        return None
    entry: Log = {
        "_id": lease_id,
        "job": job["_id"],
        "stdout": cut_middle(report.stdout, limits.LOG_BYTES),
        "stderr": cut_middle(report.stderr, limits.LOG_BYTES),
        "written_at": now,
    }
    with contextlib.suppress(DuplicateKeyError):  # a repeat leaves the log that may have counted
        store.logs.insert_one(entry)
    return lease_id


def _end(
    store: Store, job: Job, report: Report, ending: AttemptEnding, now: datetime
) -> list[Message] | None:
    """Close the attempt that `job` was read in. `None` if someone else closed it first."""
    if proofs.is_proof(job):
        counts = report.status is Status.HOST_ERROR and not ending.get("excused")
        return proofs.end(store, job, report, counts=counts, now=now)
    detail = cut_middle(report.detail, limits.TEXT_LENGTH)
    attempt: Attempt = {**job["attempts"][-1], **ending}
    attempt |= {"status": report.status, "detail": detail, "finished_at": now}
    if second_opinions.is_opinion(job, report.status):
        attempt["score"] = grade["score"] if (grade := _grade(report)) else None
    attempts = [*job["attempts"][:-1], attempt]
    change = _what_follows(store, job, attempts, report, now)
    retry = change["state"] == JobState.QUEUED

    held = {"_id": job["_id"], "lease.id": attempt["lease"]}
    update: Query = {"$set": {"lease": None, "attempts": attempts, **change}}
    if "rerun" in job:
        update["$set"]["rerun"] = job["rerun"]
    if "doubt" in job and not retry:
        update["$unset"] = queue.WHILE_WAITING
    if not store.jobs.update_one(held, update).matched_count:
        return None
    tried = _end_trial(store, attempt, now) if attempt.get("trial") else []
    fields = {"job": job["_id"], "worker": attempt["worker"], "status": report.status}
    if retry:
        log.info("job.requeued", extra={**fields, "why": detail})
        return [*tried, *queue.announce(store, job)]
    log.debug("job.finished", extra=fields)
    changed = JobChanged(job["course"], job["_id"], JobState.FINISHED)
    return [changed, *tried, *phases.advance(store, job["run"], now=now)]


def _what_follows(
    store: Store, job: Job, attempts: list[Attempt], report: Report, now: datetime
) -> Query:
    """The fields that finish the job, or queue it again."""
    last = attempts[-1]
    ending = _finished(report, last["worker"], last.get("log"), now)
    if "score" in last:
        return second_opinions.weigh(store, job, attempts, ending["result"], now)
    if report.status is not Status.HOST_ERROR:
        return dict(ending)
    may_retry = _may_retry(store, attempts)
    if "doubt" not in job:
        return _requeued(store, job, attempts) if may_retry else dict(ending)
    held = job["doubt"]["result"]
    asked = second_opinions.ask_another(store, job, attempts, held) if may_retry else None
    return asked or second_opinions.unconfirmed(store, job, attempts, held, now)


def _end_trial(store: Store, attempt: Attempt, now: datetime) -> list[Message]:
    worker_id, started_at = attempt["worker"], attempt["started_at"]
    went_well = attempt["status"] in RAN_WELL
    messages = attribution.credit(store, worker_id, started_at, now=now) if went_well else []
    probation.end_trial(store, worker_id, started_at)
    return messages


def _may_retry(store: Store, attempts: list[Attempt]) -> bool:
    spent = sum(not attempt.get("excused") and "score" not in attempt for attempt in attempts)
    return spent < store.settings.max_attempts or bool(attempts[-1].get("excused"))


def _requeued(store: Store, job: Job, attempts: list[Attempt]) -> Query:
    """It keeps its rank, so it is next in line, for another worker where there is one."""
    failed_on = sorted({attempt["worker"] for attempt in attempts if not attempt.get("excused")})
    if failed_on and queue.has_other_worker(store, job, failed_on):
        return {**queue.QUEUED, "avoid": failed_on}
    return dict(queue.QUEUED)


def _finished(report: Report, worker: str | None, log_id: str | None, now: datetime) -> Ending:
    grade = _grade(report)
    result: Result = {
        "status": report.status,
        "success": report.success and report.status is Status.GRADED,
        "detail": cut_middle(report.detail, limits.TEXT_LENGTH),
        "worker": worker,
        "log": log_id,
        "stages": _packed_stages(report),
        "score": grade["score"] if grade else None,
        "possible": grade["possible"] if grade else None,
        "grade": pack(grade) if grade else None,
    }
    return {"state": JobState.FINISHED, "result": result, "finished_at": now}


def _grade(report: Report) -> ReportedGrade | None:
    """Whatever a worker says, only the student's own doing has a score."""
    return report.grade if report.status in RAN_WELL else None


def _packed_stages(report: Report) -> str:
    try:
        return pack(report.stages, "the stages' results", limits.STAGE_RESULTS_BYTES)
    except TooLarge as error:
        return pack([{"dropped": str(error)}])  # they must not cost the result
