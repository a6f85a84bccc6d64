"""Students' grades. Every submission stays on record as a job; a grade is derived from them."""

from callboard import limits
from callboard.autograders import feedback
from callboard.errors import Conflict, NotFound
from callboard.gradebooks.exports import Line
from callboard.grading import assignments, jobs, runs
from callboard.grading.states import RAN_WELL, JobState, Status
from callboard.store import Doc, Store
from callboard.text import quoted, unpack

_NEWEST_FIRST = [("submission.received_at", -1), ("queued_at", -1)]


def history(store: Store, course: str, assignment: str, student: str) -> list[Doc]:
    """The jobs of one student's submissions, newest first."""
    assignments.get(store, course, assignment)
    query = {"course": course, "assignment": assignment, "submission.students.id": student}
    return list(store.jobs.find(query, jobs.WITHOUT_BULK, sort=_NEWEST_FIRST))


def earlier_submissions(store: Store, course: str, assignment: str, student: str) -> list[Doc]:
    """As Gradescope's autograders expect them, which use them to limit attempts."""
    handed_in = [job for job in history(store, course, assignment, student) if _has_work(job)]
    earlier = []
    for job in reversed(handed_in[: limits.EARLIER_SUBMISSIONS]):
        result = job.get("result") or {}
        score = result.get("score") or 0.0
        earlier.append(
            {
                "submission_time": job["submission"]["submitted_at"]
                or job["submission"]["received_at"],
                "score": score,
                "autograder_error": bool(result) and result["status"] not in RAN_WELL,
                "results": {"score": score},
            }
        )
    return earlier


def current(store: Store, course: str, assignment: str, run_id: str | None = None) -> list[Doc]:
    """Each student's `Line`, with the `job` behind it: their newest finished submission."""
    assignments.get(store, course, assignment)
    query: Doc = {"course": course, "assignment": assignment, "state": JobState.FINISHED}
    query["submission.students.id"] = {"$exists": True}
    if run_id is not None:
        if runs.get(store, run_id, [course])["assignment"] != assignment:
            raise NotFound(f"run {run_id} is not of assignment {quoted(assignment)}")
        query["run"] = run_id

    counted: dict[str, tuple[Doc, Line]] = {}
    maxima: dict[str, float | None] = {}
    for job in store.jobs.find(query, jobs.WITHOUT_BULK):
        if (bundle := job["autograder"]["file"]["id"]) not in maxima:
            maxima[bundle] = max_score(store, job)
        result = {**job["submission"], **job["result"], "max_score": maxima[bundle]}
        for line in feedback.lines(result):
            rival = counted.get(line["student"])
            if rival is None or _precedence(job) > _precedence(rival[0]):
                counted[line["student"]] = (job, line)
    return [{**line, "job": job["_id"]} for _, (job, line) in sorted(counted.items())]


def _precedence(job: Doc) -> tuple[object, ...]:
    """Being absent from a later download takes nothing away."""
    return _has_work(job), job["submission"]["received_at"], job["queued_at"]


def _has_work(job: Doc) -> bool:
    return (job.get("result") or {}).get("status") != Status.MISSING


def max_score(store: Store, job: Doc) -> float | None:
    """The stated maximum, or else the most that any result of the same autograder was out of."""
    stated: float | None = job["autograder"]["max_score"]
    if stated is not None:
        return stated
    same = {"autograder.file.id": job["autograder"]["file"]["id"], "result.possible": {"$gt": 0}}
    fullest = store.jobs.find_one(same, ["result.possible"], sort=[("result.possible", -1)])
    return fullest["result"]["possible"] if fullest else None


def result_of(store: Store, job: Doc) -> Doc:
    """All that staff may see of a finished job's result."""
    if "submission" not in job:
        raise Conflict(f"job {job['_id']} graded no submission, so it has only a log")
    log = jobs.log_of(store, job)
    report = {**job["result"], **log, "grade": unpack(job["result"]["grade"] or "null")}
    return feedback.staff_view(job["submission"], report, max_score(store, job))
