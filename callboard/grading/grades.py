"""Students' grades. Every submission stays on record as a job; a grade is derived from them."""

import math
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import cast

from callboard.common import limits
from callboard.common.documents import unpack
from callboard.common.errors import Conflict, NotFound
from callboard.common.text import quoted
from callboard.courses import assignments
from callboard.formats.autograders import feedback
from callboard.formats.autograders.spec import Counts
from callboard.formats.gradebooks.lines import Line
from callboard.grading import overrides, regrade_history
from callboard.jobs import jobs, runs
from callboard.protocol.job_states import RAN_WELL, JobState, Phase, Status
from callboard.store import Doc, Store
from callboard.store.paging import Cursor, Page, page_of_list

_STUDENT = "submission.students.id"
_BY_STUDENT = [("course", 1), ("assignment", 1), (_STUDENT, 1)]
_NEWEST_FIRST = [("submission.received_at", -1), ("queued_at", -1)]


def history(store: Store, course: str, assignment: str, student: str) -> list[Doc]:
    """The jobs of one student's submissions, newest first."""
    assignments.get(store, course, assignment)
    query = {"course": course, "assignment": assignment, _STUDENT: student}
    return list(store.jobs.find(query, jobs.WITHOUT_BULK, sort=_NEWEST_FIRST))


def earlier_submissions(store: Store, course: str, assignment: str, student: str) -> list[Doc]:
    """As Gradescope's autograders expect them, which use them to limit attempts."""
    works = regrade_history.by_work(history(store, course, assignment, student))
    handed_in = list(filter(_has_work, map(regrade_history.standing, works)))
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


def current(store: Store, course: str, assignment: str, run_id: str | None = None) -> list[Line]:
    """Every student's line, in order of id. One run's lines are never overridden."""
    return cast(list[Line], _Grades(store, course, assignment, run_id).lines(_Span()))


def listing(
    store: Store,
    course: str,
    assignment: str,
    cursor: Cursor,
    *,
    run_id: str | None = None,
    student: str | None = None,
) -> Page:
    """A page of `current`, each line with the `job` behind it. It reads only that page's jobs."""
    grades = _Grades(store, course, assignment, run_id)
    span = grades.span_of(cursor) if student is None else _Span(student, student)
    return page_of_list(grades.lines(span), "student", cursor)


@dataclass(frozen=True)
class _Span:
    """Students' ids from `first` to `last`, with both."""

    first: str = ""
    last: str | None = None

    def __contains__(self, student: str) -> bool:
        return self.first <= student and (self.last is None or student <= self.last)

    @property
    def condition(self) -> Doc:
        return {"$gte": self.first} | ({} if self.last is None else {"$lte": self.last})


class _Grades:
    """Those of one assignment, or of one of its runs."""

    def __init__(self, store: Store, course: str, assignment: str, run_id: str | None) -> None:
        config = unpack(assignments.get(store, course, assignment)["config"])
        self._best_counts = (
            config.get("autograder", {}).get("spec", {}).get("counts") == Counts.BEST
        )
        self._store, self._course, self._assignment = store, course, assignment
        self._finished = {"course": course, "assignment": assignment, "state": JobState.FINISHED}
        self._run = None if run_id is None else runs.get(store, run_id, [course])
        if self._run:
            if self._run["assignment"] != assignment:
                raise NotFound(f"run {run_id} is not of assignment {quoted(assignment)}")
            self._finished["run"] = self._run["_id"]

    def span_of(self, cursor: Cursor) -> _Span:
        """Ids that take in the page, and one more that tells whether another page follows.

        Jobs in any order give such a span. The index gives them by id, which keeps it narrow.
        """
        after, leads = cursor.after or "", set()
        if self._run and self._run["sizes"][Phase.STUDENT] <= cursor.limit:
            return _Span(after)
        later = {**self._finished, _STUDENT: {"$gt": after}}
        found = self._store.jobs.find(later, [_STUDENT], batch_size=cursor.limit + 1)
        with closing(found.hint(_BY_STUDENT)):
            for job in found:
                # Only the first of a group: its last may be at the far end of the class.
                leads.add(min(whose for whose in jobs.student_ids(job) if whose > after))
                if len(leads) > cursor.limit:
                    return _Span(after, max(leads))
        return _Span(after)

    def lines(self, span: _Span) -> list[Doc]:
        works = regrade_history.by_work(self._jobs(span))
        works.sort(key=partial(_precedence, self._best_counts))
        lines = _last_lines(self._store, map(regrade_history.standing, works))
        if self._run is None:
            named = self._course, self._assignment
            for whose, override in overrides.in_force(self._store, *named, span.condition).items():
                lines[whose] = overrides.applied(override, lines.get(whose) or self._waiting(whose))
        return [line for whose, line in sorted(lines.items()) if whose in span]

    def _jobs(self, span: _Span) -> Iterable[Doc]:
        # `$exists` admits the partial index, and `$elemMatch` bounds it at both ends.
        theirs: Doc = {_STUDENT: {"$exists": True}}
        theirs["submission.students"] = {"$elemMatch": {"id": span.condition}}
        found = self._store.jobs.find({**self._finished, **theirs}, jobs.WITHOUT_BULK)
        return found if self._run and span.last is None else found.hint(_BY_STUDENT)

    def _waiting(self, student: str) -> Doc:
        """The line of a student none of whose jobs has finished."""
        job = history(self._store, self._course, self._assignment, student)[0]
        unfinished = {"status": job["state"], "score": None, "detail": ""}
        return _last_lines(self._store, [{**job, "result": unfinished}])[student]


def _precedence(best_counts: bool, work: list[Doc]) -> tuple[object, ...]:
    """By time of receipt, never of grading. Being absent or cancelled later takes nothing away."""
    job = regrade_history.standing(work)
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


def feedback_of(store: Store, job: Doc, *, published: bool, now: datetime) -> Doc:
    """What its student may see of a finished job's result."""
    result = result_of(store, job)
    due = unpack(job["autograder"]["spec"])["due"]
    return feedback.student_view(result, feedback.released(due, now, published=published))
