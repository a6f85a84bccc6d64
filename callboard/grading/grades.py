"""Students' grades. Every submission stays on record as a job; a grade is derived from them."""

import math
from collections.abc import Iterable
from functools import partial

from callboard import limits
from callboard.autograders import feedback
from callboard.autograders.spec import Counts
from callboard.errors import Conflict, NotFound
from callboard.grading import assignments, gradings, jobs, overrides, runs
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
    works = gradings.by_work(history(store, course, assignment, student))
    handed_in = list(filter(_has_work, map(gradings.standing, works)))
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


def current(
    store: Store,
    course: str,
    assignment: str,
    run_id: str | None = None,
    student: str | None = None,
) -> list[Doc]:
    """Each student's `Line`, with the `job` behind it. One run's lines are never overridden."""
    config = unpack(assignments.get(store, course, assignment)["config"])
    best_counts = config.get("autograder", {}).get("spec", {}).get("counts") == Counts.BEST
    query: Doc = {"course": course, "assignment": assignment, "state": JobState.FINISHED}
    query["submission.students.id"] = {"$exists": True} if student is None else student
    if run_id is not None:
        if runs.get(store, run_id, [course])["assignment"] != assignment:
            raise NotFound(f"run {run_id} is not of assignment {quoted(assignment)}")
        query["run"] = run_id

    works = gradings.by_work(store.jobs.find(query, jobs.WITHOUT_BULK))
    works.sort(key=partial(_precedence, best_counts))
    lines = _last_lines(store, map(gradings.standing, works))
    by_hand = {} if run_id else overrides.in_force(store, course, assignment, student)
    for whose in by_hand.keys() - lines.keys():  # none of their jobs has finished yet
        waiting = history(store, course, assignment, whose)[0]
        unfinished = {"status": waiting["state"], "score": None, "detail": ""}
        lines[whose] = _last_lines(store, [{**waiting, "result": unfinished}])[whose]
    return [
        overrides.applied(by_hand[whose], line) if whose in by_hand else line
        for whose, line in sorted(lines.items())
        if student in (None, whose)
    ]


def _precedence(best_counts: bool, work: list[Doc]) -> tuple[object, ...]:
    """By time of receipt, never of grading. Being absent or cancelled later takes nothing away."""
    job = gradings.standing(work)
    score = job["result"]["score"] if best_counts else None
    was_tried = job["result"]["status"] != Status.CANCELLED
    received = job["submission"]["received_at"], work[0]["queued_at"]
    return _has_work(job), was_tried, -math.inf if score is None else score, received


def _last_lines(store: Store, in_order: Iterable[Doc]) -> dict[str, Doc]:
    """By student, the line of the last of these jobs that is theirs."""
    lines: dict[str, Doc] = {}
    maxima: dict[tuple[str, float | None], float | None] = {}
    for job in in_order:
        autograder = job["autograder"]["file"]["id"], job["autograder"]["max_score"]
        if autograder not in maxima:
            maxima[autograder] = max_score(store, job)
        result = {**job["submission"], **job["result"], "max_score": maxima[autograder]}
        lines |= {line["student"]: {**line, "job": job["_id"]} for line in feedback.lines(result)}
    return lines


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
