"""One piece of work may be graded many times: by its first job, and by each regrade of it."""

from collections import defaultdict
from collections.abc import Iterable

from callboard.formats.autograders.grades import Visibility
from callboard.protocol.job_states import RAN_WELL, Status
from callboard.store.records.jobs import Job


def first_job(job: Job) -> str:
    """The id of the job that first graded the same work."""
    return job["regrade"]["first_job"] if "regrade" in job else job["_id"]


def by_work(jobs: Iterable[Job]) -> list[list[Job]]:
    """Each work's jobs in the order that they were asked for, whenever they finished."""
    grouped = defaultdict(list)
    for job in jobs:
        grouped[first_job(job)].append(job)
    return [
        sorted(group, key=lambda job: (round_of(job), job["run"])) for group in grouped.values()
    ]


def counted(gradings: list[Job]) -> Job:
    """The one that counts: the last that ran well, since an error never replaces a score.

    Once the final autograder has had the work, only its results count. A score from before is of
    other tests, and work that crashes the final autograder must not keep it.
    """
    candidates = list(filter(_is_finals_verdict, gradings)) or gradings
    return next(filter(ran_well, reversed(candidates)), candidates[-1])


def has_failed_final(gradings: Iterable[Job]) -> bool:
    verdicts = list(filter(_is_finals_verdict, gradings))
    return bool(verdicts) and not any(map(ran_well, verdicts))


def _is_finals_verdict(job: Job) -> bool:
    result = job.get("result")
    return is_final(job) and result is not None and result["status"] != Status.CANCELLED


def ran_well(job: Job) -> bool:
    return (result := job.get("result")) is not None and result["status"] in RAN_WELL


def round_of(job: Job) -> int:
    return job["regrade"]["round"] if "regrade" in job else 0


def is_final(job: Job) -> bool:
    """Work that the final autograder has had stays with it, or a regrade would undo that."""
    return "regrade" in job and job["regrade"].get("final", False)


def shown_of(job: Job, shown: set[Visibility]) -> set[Visibility]:
    """Nothing of the final autograder's, whatever its tests say, while anyone's time runs."""
    return set() if is_final(job) and Visibility.AFTER_DUE_DATE not in shown else shown
