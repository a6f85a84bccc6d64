"""A worker back from a cooldown is given one job at a time, its trial, until one goes well.

The trial is unlike the work that it failed, where there is a choice. That is what tells a broken
host from a broken assignment.
"""

from datetime import datetime, timedelta
from functools import cache

from callboard.blame import attribution, early_return
from callboard.common.messages import Message
from callboard.fleet import workers
from callboard.fleet.health import Health
from callboard.jobs import queue
from callboard.jobs.queue import Take
from callboard.protocol import abilities
from callboard.protocol.job_states import JobState
from callboard.store import Query, Store
from callboard.store.records.jobs import Job
from callboard.store.records.workers import Worker

# How long a claim may take. After that, only a running job keeps the next trial back.
_CLAIM_TIME = timedelta(seconds=10)


def claim_trial(
    store: Store, worker: Worker, claimable: Query, take: Take, *, now: datetime
) -> Job | None:
    if store.jobs.find_one({"state": JobState.RUNNING, "lease.worker": worker["_id"]}, ["_id"]):
        return None
    # The worker's slots all ask at once, and one of them wins this.
    vacant = {"$or": [{"trial_at": None}, {"trial_at": {"$lte": now - _CLAIM_TIME}}]}
    seat = {"_id": worker["_id"], **workers.AVAILABLE, **vacant}
    if not store.workers.update_one(seat, {"$set": {"trial_at": now}}).matched_count:
        return None
    failed = _unanswered_work(Health.of(worker))
    for shunned in (failed, [work for work in failed if work.startswith("job ")], []):
        if job := take(_without(claimable, shunned)):
            return job
    end_trial(store, worker["_id"], now)
    return None


def end_trial(store: Store, worker_id: str, started_at: datetime) -> None:
    seat = {"_id": worker_id, "trial_at": started_at}
    store.workers.update_one(seat, {"$set": {"trial_at": None}})


def recall_doubtful(store: Store, *, now: datetime) -> list[Message]:
    """Cut a cooldown short when the work may be to blame, and other work has nobody to run it.

    A broken host gains one job by this, and then rests in full: that failure is in no doubt.
    """
    if not (unserved := [needs for needs in queue.waiting_needs(store) if _unserved(store, needs)]):
        return []

    @cache
    def other_work_waits(pool: str, shunned: tuple[str, ...]) -> bool:
        runnable = [needs for needs in unserved if abilities.cover(pool, needs)]
        waiting = {**queue.QUEUED, "needs": {"$in": runnable}}
        return bool(runnable and store.jobs.find_one(_without(waiting, list(shunned)), ["_id"]))

    messages: list[Message] = []
    for worker, doubted in early_return.cooling_in_doubt(store, now=now):
        if other_work_waits(worker["pool"], _shunned_on_recall(Health.of(worker), doubted)):
            messages += early_return.recall(store, worker, doubted, now=now)
    return messages


def _unserved(store: Store, needs: str) -> bool:
    pools = workers.pools_for(store, needs)
    trusted = {**workers.AVAILABLE, "pool": {"$in": pools}, "health.probation": False}
    return store.workers.find_one(trusted, ["_id"]) is None


def _shunned_on_recall(health: Health, doubted: list[str]) -> tuple[str, ...]:
    """If only a job is in doubt, the rest of its assignment counts as other work."""
    failed = _unanswered_work(health)
    assignments = {work for work in failed if work.startswith("assignment ")}
    if len(assignments) == 1 and assignments.isdisjoint(doubted):
        return tuple(work for work in failed if work not in assignments)
    return tuple(sorted(assignments))


def _unanswered_work(health: Health) -> list[str]:
    return sorted({work for each in health.failures if not each.answered for work in each.work})


def _without(query: Query, shunned: list[str]) -> Query:
    matches = [match for work in shunned if (match := attribution.jobs_of(work))]
    return {"$and": [query, {"$nor": matches}]} if matches else query
