"""How long a waiting job can expect to wait."""

from statistics import fmean

from callboard.fleet import abilities, workers
from callboard.grading import positions, queue
from callboard.grading.leases import RUNNING
from callboard.grading.states import JobState, Status
from callboard.store import Doc, Store

_SAMPLE_RUNS = 20
_SAMPLE_JOBS = 100
_GRADED = {"result.status": Status.GRADED}
_NEWEST_FIRST = [("finished_at", -1)]


def outlook(store: Store, job: Doc) -> Doc:
    """Its `position` among all the jobs that its workers can run, and its `expected_wait`."""
    if job["state"] != JobState.QUEUED:
        return {"position": None, "expected_wait": None}
    pools = workers.pools_for(store, job["needs"])
    ahead = position(store, job, pools)
    can_start = queue.has_other_worker(store, job, [])
    wait = seconds_until_start(store, pools, ahead) if can_start else None
    return {"position": ahead, "expected_wait": wait}


def position(store: Store, job: Doc, pools: list[str], limit: int | None = None) -> int:
    """`pools` are those that can run the job. With a `limit`, it counts no further."""
    shared = [
        needs
        for needs in queue.waiting_needs(store)
        if any(abilities.cover(pool, needs) for pool in pools)
    ]
    rivals = {"needs": {"$in": shared or [job["needs"]]}}
    counting: Doc = {"limit": limit} if limit else {}
    return store.jobs.count_documents(positions.ahead_of(job, rivals), **counting)


def seconds_until_start(store: Store, pools: list[str], ahead: int) -> float | None:
    """For a job behind `ahead` others. `None` with no worker, or no job yet to judge by."""
    able = list(store.workers.find({**workers.AVAILABLE, "pool": {"$in": pools}}, workers.BRIEF))
    slots = sum(_slots_of(worker) for worker in able)
    if not slots:
        return None
    on_those = {**RUNNING, "lease.worker": {"$in": [worker["_id"] for worker in able]}}
    running = [job["run"] for job in store.jobs.find(on_those, ["run"])]
    ends_needed = ahead + len(running) + 1 - slots
    if ends_needed <= 0:
        return 0
    # The runs that hold the slots now say most about how soon those come free.
    of_those = {"run": {"$in": list(set(running))[:_SAMPLE_RUNS]}}
    seconds = _mean_seconds(store, of_those) or _mean_seconds(store, _GRADED, _NEWEST_FIRST)
    return None if seconds is None else round(ends_needed * seconds / slots, 1)


def _slots_of(worker: Doc) -> int:
    """Broadway's graders state none, and take one job at a time."""
    slots = workers.usable_slots(worker)
    return 1 if slots is None else slots


def _mean_seconds(
    store: Store, jobs: Doc, order: list[tuple[str, int]] | None = None
) -> float | None:
    finished = {**jobs, "state": JobState.FINISHED}
    taken = [
        (attempt["finished_at"] - attempt["started_at"]).total_seconds()
        for job in store.jobs.find(finished, ["attempts"], sort=order, limit=_SAMPLE_JOBS)
        for attempt in job["attempts"][-1:]
        if attempt["status"] != Status.CANCELLED
    ]
    return fmean(taken) if taken else None
