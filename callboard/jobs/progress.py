"""How far jobs have come, for those who follow them."""

from collections.abc import Iterable
from typing import NamedTuple, Self

from callboard.jobs.positions import ORDER_FIELDS
from callboard.protocol.job_states import JobState
from callboard.store import Store
from callboard.store.records.jobs import Job

FIELDS = ["course", "state", "attempts.worker", "result.success", *ORDER_FIELDS]


class Progress(NamedTuple):
    state: JobState
    attempts: int  # begun so far; it tells of a start that fell between two looks
    success: bool
    position: int | None

    @classmethod
    def of(cls, job: Job, position: int | None) -> Self:
        success = bool((result := job.get("result")) and result["success"])
        return cls(JobState(job["state"]), len(job.get("attempts", ())), success, position)


def read(store: Store, job_ids: Iterable[str]) -> list[Job]:
    """Enough of these jobs for their `Progress` and their positions."""
    return list(store.jobs.find({"_id": {"$in": list(job_ids)}}, FIELDS))
