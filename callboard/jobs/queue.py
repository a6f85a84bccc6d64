"""The queue is the `jobs` collection, ordered by priority, rank and submission.

Ranks make courses take turns: a course's jobs count up one by one, so each rank holds at most
one job of each course.
"""

from collections.abc import Callable, Iterable
from datetime import datetime
from itertools import islice

from callboard.blame import standings
from callboard.common.messages import JobChanged, Message, Tickets
from callboard.fleet import workers
from callboard.jobs import jobs, reruns
from callboard.protocol import abilities
from callboard.protocol.job_states import JobState
from callboard.protocol.worker_states import Kind
from callboard.store import Query, Store, insert_missing
from callboard.store.records.jobs import Job, NewJob
from callboard.store.records.workers import Worker

QUEUED = {"state": JobState.QUEUED}
ORDER = [("priority", 1), ("rank", 1), ("queued_at", 1)]
# Matches the jobs that hold one result, and wait or run for a second opinion.
IN_DOUBT = {"doubt": {"$exists": True}, "doubt.result.worker": {"$gt": ""}}
# Matches the workers that take jobs. One may serve models alone.
WITH_SLOTS = {"slots": {"$ne": 0}, "health.listed_slots": {"$ne": 0}}
# The fields of a job that `waiting_for` and `has_other_worker` read.
WHO_MAY_RUN = ["state", "needs", "barred", "doubt.tried", "autograder.version", "rerun"]
# Those that a job loses when it finishes.
WHILE_WAITING = {"avoid": True, "doubt": True}

# Leases to one worker the best job that matches a query, if there is one.
Take = Callable[[Query], Job | None]

_INSERT_BATCH = 2000
# Each ticket's handler claims until it is refused, so a pool needs one for each slot at most.
_MOST_TICKETS = 256
_BATCH = 200


def enqueue(
    store: Store, new: Iterable[NewJob], course: str, needs: str, priority: int, *, now: datetime
) -> list[Message]:
    """Queue one course's jobs. Any that exist already stay as they are."""
    ranked = (
        Job(
            **job,
            course=course,
            needs=needs,
            priority=priority,
            rank=rank,
            queued_at=now,
            lease=None,
        )
        for rank, job in enumerate(new, _first_rank(store, course, needs, priority))
    )
    total, last = 0, None
    while batch := list(islice(ranked, _INSERT_BATCH)):
        insert_missing(store.jobs, batch)
        total, last = total + len(batch), batch[-1]
    return announce(store, last, total) if last else []


def _first_rank(store: Store, course: str, needs: str, priority: int) -> int:
    """One above the course's last waiting job, or else level with the head of the queue."""
    level = {**QUEUED, "priority": priority}
    if last := store.jobs.find_one({**level, "course": course}, ["rank"], sort=[("rank", -1)]):
        return last["rank"] + 1
    # Jobs that wait for a worker nobody has are at the head for ever, so prefer the same needs.
    present = waiting_needs(store)
    if not present:
        return 0
    rivals = {**level, "needs": {"$in": [needs] if needs in present else present}}
    head = store.jobs.find_one(rivals, ["rank"], sort=[("rank", 1)])
    return head["rank"] if head else 0


def waiting_needs(store: Store) -> list[str]:
    """The distinct needs of waiting jobs: one index probe for each, however long the queue."""
    return store.jobs.distinct("needs", QUEUED)


def stranded_needs(store: Store) -> list[str]:
    """The needs of waiting jobs that no available worker meets."""
    return [needs for needs in waiting_needs(store) if not workers.pools_for(store, needs)]


def claimable_by(store: Store, worker: Worker) -> Query | None:
    """Matches the waiting jobs that the worker can run; `None` if there is none."""
    if not workers.is_available(worker):
        return None
    runnable = runnable_by(worker, waiting_needs(store))
    return open_to(worker, runnable) if runnable else None


def runnable_by(worker: Worker, waiting: list[str]) -> list[str]:
    """Those of the waiting needs that the worker meets."""
    return [needs for needs in waiting if abilities.cover(worker["pool"], needs)]


def open_to(worker: Worker, runnable: list[str]) -> Query:
    """Matches the waiting jobs with these needs that may go to the worker."""
    # A job would rather `avoid` a worker that failed it. It never goes to one that is `barred`.
    others = {"$ne": worker["_id"]}
    query = {**QUEUED, "needs": {"$in": runnable}, **reruns.jobs_fitting(worker)}
    query |= {"avoid": others, "barred": others, "doubt.tried": others}
    if bars := standings.of(worker)["bars"]:
        query["autograder.version"] = {"$nin": [bar["version"] for bar in bars]}
    return query


def put_back(store: Store, job: Job) -> None:
    """Undo a claim that its worker has not been told of."""
    undo = {"$set": {**QUEUED, "lease": None}, "$pop": {"attempts": 1}}
    store.jobs.update_one({"_id": job["_id"], "lease.id": jobs.lease(job)["id"]}, undo)


def announce(store: Store, job: Job, how_many: int = 1) -> list[Message]:
    """The messages for `how_many` newly waiting jobs like this one."""
    changed = JobChanged(job["course"], job["_id"], JobState.QUEUED)
    return [*tickets(store, job["needs"], how_many), changed]


def tickets(store: Store, needs: str, waiting: int) -> list[Message]:
    wanted = min(waiting, _MOST_TICKETS)
    messages: list[Message] = []
    for pool in workers.pools_for(store, needs):
        consuming = {**workers.AVAILABLE, "pool": pool, "kind": Kind.CALLBOARD}
        slots = sum(
            each["slots"] or 0 for each in store.workers.find(consuming, ["slots"], limit=wanted)
        )
        if slots:
            messages.append(Tickets(pool, min(wanted, slots)))
    return messages


def resend_tickets(store: Store, *, now: datetime) -> list[Message]:
    """Make up for tickets that were lost, or never sent."""
    messages: list[Message] = []
    for needs in waiting_needs(store):
        waiting = store.jobs.count_documents({**QUEUED, "needs": needs}, limit=_MOST_TICKETS)
        messages += tickets(store, needs, waiting)
    return messages


def other_workers(store: Store, job: Job, avoided: list[str]) -> Query:
    """Matches the available workers that the job may go to, but for those `avoided`."""
    pools = workers.pools_for(store, job["needs"])
    tried = job["doubt"]["tried"] if "doubt" in job else []
    ruled_out = [*avoided, *job.get("barred", []), *tried]
    others = {**workers.AVAILABLE, **WITH_SLOTS, "pool": {"$in": pools}, "_id": {"$nin": ruled_out}}
    others |= reruns.workers_fitting(job)
    version = standings.version_of(job)
    return others | standings.not_fallen_short(version) if version else others


def has_other_worker(store: Store, job: Job, avoided: list[str]) -> bool:
    return store.workers.find_one(other_workers(store, job, avoided), ["_id"]) is not None


def stop_avoiding(store: Store, *, now: datetime) -> list[Message]:
    """Let a job go back to a worker that failed it, once no other is left to run it."""
    choosy = {**QUEUED, "avoid": {"$exists": True}}
    for job in list(store.jobs.find(choosy, ["avoid", *WHO_MAY_RUN], limit=_BATCH)):
        if not has_other_worker(store, job, job["avoid"]):
            store.jobs.update_one({"_id": job["_id"], **choosy}, {"$unset": {"avoid": True}})
    return []


def waiting_for(store: Store, job: Job) -> str | None:
    """Why no worker will take this job as things are, if that is so."""
    if job["state"] != JobState.QUEUED or has_other_worker(store, job, []):
        return None
    if reruns.workers_fitting(job) and has_other_worker(store, {**job, "rerun": {}}, []):
        return reruns.waiting_for_room(job)
    if fallen := _fallen_short(store, job):
        return f"no worker is left that has not fallen short on its autograder, as {fallen} did"
    if "barred" in job and workers.pools_for(store, job["needs"]):
        return "it is a regrade that needs a worker other than " + ", ".join(job["barred"])
    pools = store.workers.distinct("pool", {"alive": True})
    if not pools:
        return "no worker is alive"
    nearest = min((abilities.lacking(pool, job["needs"]) for pool in pools), key=len)
    if not nearest:
        return "no worker that can run it is taking work"
    return "no live worker has " + ", ".join(sorted(nearest))


def _fallen_short(store: Store, job: Job) -> str | None:
    """The id of a worker that would take the job, if it were not barred from the autograder."""
    if (version := standings.version_of(job)) is None:
        return None
    barred = {**workers.AVAILABLE, **standings.FALLEN_SHORT, "standing.bars.version": version}
    worker = store.workers.find_one(barred, ["_id"])
    return worker["_id"] if worker else None
