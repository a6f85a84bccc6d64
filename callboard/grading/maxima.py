"""What an autograder's scores are out of."""

from contextlib import closing

from callboard.formats.autograders.maxima import OutOf, class_maximum
from callboard.jobs import jobs
from callboard.store import Store
from callboard.store.records.jobs import Job


def of_job(store: Store, job: Job) -> float | None:
    return of_autograder(store, job["autograder"]["file"]["id"], job["autograder"]["max_score"])


def of_autograder(store: Store, file_id: str, stated: float | None) -> float | None:
    """The stated maximum, or else what the results of the same autograder agree on."""
    if stated is not None:
        return stated
    same = {"autograder.file.id": file_id, "result.possible": {"$gt": 0}}
    fields = ["result.possible", "result.score", "submission.students.id"]
    highest_first = [("result.possible", -1)]
    with closing(store.jobs.find(same, fields, sort=highest_first, batch_size=10)) as found:
        return class_maximum(map(_out_of, found))


def _out_of(job: Job) -> OutOf:
    result = jobs.result(job)
    return OutOf(result["possible"] or 0, result["score"] or 0, jobs.student_ids(job))
