"""Jobs that went down with a worker together, one of which may have killed it.

They are next in line together, so they would meet again and again. On its last attempt a job
therefore shares no worker with those that it was last lost with.
"""

from collections.abc import Callable

from callboard.jobs import queue
from callboard.protocol.job_states import JobState
from callboard.store import Doc, Store


def take_apart(store: Store, take: Callable[[Doc], Doc | None], claimable: Doc) -> Doc | None:
    """`take` claims the best job that matches. One that may not run here yet is put back."""
    while (job := take(claimable)) and (death := _shared_with_running(store, job)):
        queue.put_back(store, job)
        claimable = {"$and": [claimable, {"$nor": [{"attempts.death": death}]}]}
    return job


def _shared_with_running(store: Store, job: Doc) -> str | None:
    """Asked after the claim, so that of two slots that claim at once, one sees the other."""
    deaths: list[str] = [attempt["death"] for attempt in job["attempts"] if "death" in attempt]
    if not deaths or len(deaths) < store.settings.max_attempts - 1:
        return None
    companion = {
        "state": JobState.RUNNING,
        "lease.worker": job["lease"]["worker"],
        "attempts.death": deaths[-1],
        "_id": {"$ne": job["_id"]},
    }
    return deaths[-1] if store.jobs.find_one(companion, ["_id"]) else None
