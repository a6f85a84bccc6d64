"""How long a waiting job can expect to wait, and which jobs wait for a worker that is missing."""

from dataclasses import dataclass, field
from statistics import fmean
from typing import TypedDict

from callboard.fleet import conditions, workers
from callboard.jobs import jobs, positions, queue
from callboard.jobs.leases import RUNNING
from callboard.protocol import abilities
from callboard.protocol.job_states import JobState, Status
from callboard.protocol.worker_states import Condition
from callboard.store import Query, Store
from callboard.store.records.jobs import Job
from callboard.store.records.workers import Worker

_SAMPLE_RUNS = 20
_SAMPLE_JOBS = 100
_GRADED = {"result.status": Status.GRADED}
_NEWEST_FIRST = [("finished_at", -1)]


@dataclass
class Pool:
    """What a pool's active workers offer, and how much of it is in use."""

    name: str
    workers: int = 0
    slots: int = 0
    running: int = 0
    runs: list[str] = field(default_factory=list)  # some of those whose jobs are running


class Outlook(TypedDict):
    """Both are None for a job that is not waiting."""

    position: int | None  # among all waiting jobs that its workers can run
    expected_wait: float | None  # in seconds, if that can be told


def count_pools(store: Store) -> list[Pool]:
    """Reads every active worker and running job."""
    pools: dict[str, Pool] = {}
    by_worker = {}
    active = conditions.MATCHING[Condition.ACTIVE]
    for worker in store.workers.find(active, ["pool", "slots", "health.listed_slots"]):
        pool = by_worker[worker["_id"]] = pools.setdefault(worker["pool"], Pool(worker["pool"]))
        pool.workers += 1
        pool.slots += slots_of(worker)
    for job in store.jobs.find(RUNNING, ["run", "lease.worker"]):
        if holder := by_worker.get(jobs.lease(job)["worker"]):
            holder.running += 1
            if len(holder.runs) < _SAMPLE_RUNS and job["run"] not in holder.runs:
                holder.runs.append(job["run"])
    return list(pools.values())


def outlook(store: Store, job: Job, pools: list[Pool], limit: int | None = None) -> Outlook:
    """Of a waiting job. With a `limit`, the position is counted no further."""
    able = [pool for pool in pools if abilities.cover(pool.name, job["needs"])]
    ahead = _position(store, job, able, limit)
    can_start = queue.has_other_worker(store, job, [])
    wait = _seconds_until_start(store, able, ahead) if can_start else None
    return {"position": ahead, "expected_wait": wait}


def count_stranded(store: Store) -> int:
    """The waiting jobs whose needs no active worker meets."""
    stranded = {**queue.QUEUED, "needs": {"$in": queue.stranded_needs(store)}}
    return store.jobs.count_documents(stranded)


def run_waiting_for(store: Store, run_id: str) -> str | None:
    """As `queue.waiting_for`, of one of the run's waiting jobs."""
    job = store.jobs.find_one({"run": run_id, **queue.QUEUED}, queue.WHO_MAY_RUN)
    return queue.waiting_for(store, job) if job else None


def _position(store: Store, job: Job, able: list[Pool], limit: int | None) -> int:
    shared = [
        needs
        for needs in queue.waiting_needs(store)
        if any(abilities.cover(pool.name, needs) for pool in able)
    ]
    rivals = {"needs": {"$in": shared or [job["needs"]]}}
    counting: Query = {"limit": limit} if limit else {}
    return store.jobs.count_documents(positions.ahead_of(job, rivals), **counting)


def _seconds_until_start(store: Store, able: list[Pool], ahead: int) -> float | None:
    """For a job behind `ahead` others. `None` with no slot, or no job yet to judge by."""
    slots = sum(pool.slots for pool in able)
    if not slots:
        return None
    ends_needed = ahead + sum(pool.running for pool in able) + 1 - slots
    if ends_needed <= 0:
        return 0
    seconds = typical_seconds(store, able)
    return None if seconds is None else round(ends_needed * seconds / slots, 1)


def typical_seconds(store: Store, able: list[Pool]) -> float | None:
    """Of a job. The runs that hold the slots now say most about how soon those come free."""
    of_those = {"run": {"$in": [run for pool in able for run in pool.runs][:_SAMPLE_RUNS]}}
    return _mean_seconds(store, of_those) or _mean_seconds(store, _GRADED, _NEWEST_FIRST)


def slots_of(worker: Worker) -> int:
    """Broadway's graders state none, and take one job at a time."""
    slots = workers.usable_slots(worker)
    return 1 if slots is None else slots


def _mean_seconds(
    store: Store, which: Query, order: list[tuple[str, int]] | None = None
) -> float | None:
    finished = {**which, "state": JobState.FINISHED}
    taken = [
        (attempt["finished_at"] - attempt["started_at"]).total_seconds()
        for job in store.jobs.find(finished, ["attempts"], sort=order, limit=_SAMPLE_JOBS)
        for attempt in job["attempts"][-1:]
        if attempt["status"] != Status.CANCELLED
    ]
    return fmean(taken) if taken else None
