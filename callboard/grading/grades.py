"""Students' grades. Every submission stays on record as a job; a grade is derived from them."""

import math
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import cast

from callboard.access.viewers import Viewer
from callboard.common import limits
from callboard.common.documents import unpack
from callboard.common.errors import Conflict, NotFound
from callboard.common.text import quoted
from callboard.common.wording import spell_points
from callboard.courses import assignments
from callboard.formats.autograders import feedback
from callboard.formats.autograders.feedback import StaffView, StudentView
from callboard.formats.autograders.maxima import OutOf, class_maximum
from callboard.formats.autograders.results import gradescope
from callboard.formats.autograders.spec import Counts
from callboard.formats.gradebooks.lines import Line, above_maximum
from callboard.formats.submissions.records import EarlierSubmission
from callboard.grading import overrides, regrade_history
from callboard.jobs import jobs, runs
from callboard.protocol.job_reports import ReportFields
from callboard.protocol.job_states import RAN_WELL, JobState, Phase, Status
from callboard.store import Query, Store
from callboard.store.paging import Cursor, Page, page_of_list
from callboard.store.records.courses import Override
from callboard.store.records.jobs import Job

_STUDENT = "submission.students.id"
_BY_STUDENT = [("course", 1), ("assignment", 1), (_STUDENT, 1)]
_NEWEST_FIRST = [("submission.received_at", -1), ("queued_at", -1)]


class GradeLine(Line):
    job: str  # the id of the one behind it


def history(store: Store, course: str, assignment: str, student: str) -> list[Job]:
    """The jobs of one student's submissions, newest first."""
    assignments.get(store, course, assignment)
    query = {"course": course, "assignment": assignment, _STUDENT: student}
    return list(store.jobs.find(query, jobs.WITHOUT_BULK, sort=_NEWEST_FIRST))


def earlier_submissions(
    store: Store, course: str, assignment: str, student: str
) -> list[EarlierSubmission]:
    """As Gradescope's autograders expect them, which use them to limit attempts."""
    works = regrade_history.by_work(history(store, course, assignment, student))
    handed_in = list(filter(_has_work, map(regrade_history.counted, works)))
    scored = (job for job in handed_in if (it := job.get("result")) and it["score"] is not None)
    newest_scored = next(scored, None)
    earlier: list[EarlierSubmission] = []
    for job in reversed(handed_in[: limits.EARLIER_SUBMISSIONS]):
        result = job.get("result")
        score = (result and result["score"]) or 0.0
        earlier.append(
            {
                "submission_time": job["submission"]["submitted_at"]
                or job["submission"]["received_at"],
                "score": score,
                "autograder_error": result is not None and result["status"] not in RAN_WELL,
                "results": {"score": score},
            }
        )
        if job is newest_scored:
            whole = store.jobs.find_one({"_id": job["_id"]}, ["result.grade"])
            if whole and (grade := jobs.result(whole)["grade"]):
                earlier[-1]["packed_results"] = gradescope.packed(unpack(grade))
    return earlier


def current(
    store: Store, course: str, assignment: str, run_id: str | None = None
) -> list[GradeLine]:
    """Every student's line, in order of id. One run's lines are never overridden."""
    return _Grades(store, course, assignment, run_id).lines(_Span())


def listing(
    store: Store,
    course: str,
    assignment: str,
    cursor: Cursor,
    *,
    run_id: str | None = None,
    student: str | None = None,
) -> Page[GradeLine]:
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
    def condition(self) -> Query:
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
        self._run = None if run_id is None else runs.get(store, run_id, Viewer(frozenset([course])))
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

    def lines(self, span: _Span) -> list[GradeLine]:
        works = regrade_history.by_work(self._jobs(span))
        works.sort(key=partial(_precedence, self._best_counts))
        lines = _last_lines(self._store, map(regrade_history.counted, works))
        if self._run is None:
            named = self._course, self._assignment
            for whose, override in overrides.in_force(self._store, *named, span.condition).items():
                lines[whose] = _overridden(lines.get(whose) or self._waiting(whose), override)
        return [line for whose, line in sorted(lines.items()) if whose in span]

    def _jobs(self, span: _Span) -> Iterable[Job]:
        # `$exists` admits the partial index, and `$elemMatch` bounds it at both ends.
        theirs: Query = {_STUDENT: {"$exists": True}}
        theirs["submission.students"] = {"$elemMatch": {"id": span.condition}}
        found = self._store.jobs.find({**self._finished, **theirs}, jobs.WITHOUT_BULK)
        return found if self._run and span.last is None else found.hint(_BY_STUDENT)

    def _waiting(self, student: str) -> GradeLine:
        """The line of a student none of whose jobs has finished."""
        job = history(self._store, self._course, self._assignment, student)[0]
        return _last_lines(self._store, [job])[student]


def _overridden(line: GradeLine, override: Override) -> GradeLine:
    was = line["status"] if line["score"] is None else spell_points(line["score"])
    detail = f"overridden by {override['by']} (was {was}): {override['reason']}"
    if flag := above_maximum(override["score"], line["max_score"]):
        detail += f"; {flag}"
    return {**line, "status": Status.GRADED, "score": override["score"], "detail": detail}


def _precedence(best_counts: bool, work: list[Job]) -> tuple[object, ...]:
    """By time of receipt, never of grading. Being absent or cancelled later takes nothing away."""
    job = regrade_history.counted(work)
    score = jobs.result(job)["score"] if best_counts else None
    was_tried = jobs.result(job)["status"] != Status.CANCELLED
    received = job["submission"]["received_at"], work[0]["queued_at"]
    return _has_work(job), was_tried, -math.inf if score is None else score, received


def _last_lines(store: Store, in_order: Iterable[Job]) -> dict[str, GradeLine]:
    """By student, the line of the last of these jobs that is theirs."""
    lines: dict[str, GradeLine] = {}
    maxima: dict[tuple[str, float | None], float | None] = {}
    for job in in_order:
        autograder = job["autograder"]["file"]["id"], job["autograder"]["max_score"]
        if autograder not in maxima:
            maxima[autograder] = max_score(store, job)
        for line in feedback.lines(_scored(job, maxima[autograder])):
            lines[line["student"]] = {**line, "job": job["_id"]}
    return lines


def _scored(job: Job, maximum: float | None) -> feedback.Scored:
    submission, result = job["submission"], job.get("result")
    return {
        "students": submission["students"],
        "late": submission["late"],
        "notes": submission["notes"],
        "status": result["status"] if result else cast(Status, job["state"]),
        "score": result["score"] if result else None,
        "detail": result["detail"] if result else "",
        "max_score": maximum,
    }


def _has_work(job: Job) -> bool:
    return (result := job.get("result")) is None or result["status"] != Status.MISSING


def max_score(store: Store, job: Job) -> float | None:
    """The stated maximum, or else what the results of the same autograder agree on."""
    stated = job["autograder"]["max_score"]
    if stated is not None:
        return stated
    same = {"autograder.file.id": job["autograder"]["file"]["id"], "result.possible": {"$gt": 0}}
    fields, highest_first = ["result.possible", "result.score", _STUDENT], [("result.possible", -1)]
    with closing(store.jobs.find(same, fields, sort=highest_first, batch_size=10)) as found:
        return class_maximum(map(_out_of, found))


def _out_of(job: Job) -> OutOf:
    result = jobs.result(job)
    return OutOf(result["possible"] or 0, result["score"] or 0, jobs.student_ids(job))


def result_of(store: Store, job: Job) -> StaffView:
    """All that staff may see of a finished job's result."""
    if "submission" not in job:
        raise Conflict(f"job {job['_id']} graded no submission, so it has only a log")
    log, result = jobs.log_of(store, job), jobs.result(job)
    report: ReportFields = {
        "status": result["status"],
        "detail": result["detail"],
        "grade": unpack(result["grade"] or "null"),
        "stages": unpack(result["stages"]),
        "stdout": log["stdout"],
        "stderr": log["stderr"],
    }
    return feedback.staff_view(job["submission"], report, max_score(store, job))


def feedback_of(
    store: Store, job_id: str, viewer: Viewer, *, published: bool, now: datetime
) -> StudentView:
    """What its student may see of a finished job's result."""
    job = jobs.get_whole(store, job_id, viewer)
    result = result_of(store, job)
    due = unpack(job["autograder"]["spec"])["due"]
    return feedback.student_view(result, feedback.released(due, now, published=published))
