"""Jobs that went down with a worker together, one of which may have killed it.

They are next in line together, so they would meet again and again. On its last attempt a job
therefore shares no worker with those that it was last lost with.
"""

from callboard.jobs import jobs, queue
from callboard.jobs.queue import Take
from callboard.protocol.job_states import JobState
from callboard.store import Query, Store
from callboard.store.records.jobs import Job


def take_apart(store: Store, take: Take, claimable: Query) -> Job | None:
    """Claim the best job that matches. One that may not run here yet is put back."""
    while (job := take(claimable)) and (death := _shared_with_running(store, job)):
        queue.put_back(store, job)
        claimable = {"$and": [claimable, {"$nor": [{"attempts.death": death}]}]}
    return job


def _shared_with_running(store: Store, job: Job) -> str | None:
    """Asked after the claim, so that of two slots that claim at once, one sees the other."""
    deaths = [attempt["death"] for attempt in job["attempts"] if "death" in attempt]
    if not deaths or len(deaths) < store.settings.max_attempts - 1:
        return None
    companion = {
        "state": JobState.RUNNING,
        "lease.worker": jobs.lease(job)["worker"],
        "attempts.death": deaths[-1],
        "_id": {"$ne": job["_id"]},
    }
    return deaths[-1] if store.jobs.find_one(companion, ["_id"]) else None
