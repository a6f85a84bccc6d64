"""What one run gave its students: raw scores, with no penalty, adjustment or override."""

import math
from contextlib import closing
from dataclasses import dataclass
from functools import cache, partial
from typing import cast

from callboard.access.viewers import Viewer
from callboard.common.errors import NotFound
from callboard.common.text import quoted
from callboard.courses import assignments, policy
from callboard.formats.autograders import feedback
from callboard.formats.autograders.spec import Counts
from callboard.grading import maxima, regrade_history, results
from callboard.grading.grade_lines import GradeLine, detail_of
from callboard.jobs import jobs, runs
from callboard.protocol.grade_states import GradeState
from callboard.protocol.job_states import Phase, Status
from callboard.store import Query, Store
from callboard.store.paging import Cursor, Page, page_of_list
from callboard.store.records.jobs import Job

_STUDENT = "submission.students.id"
_BY_STUDENT = [("course", 1), ("assignment", 1), (_STUDENT, 1)]


def every_line(store: Store, course: str, assignment: str, run_id: str) -> list[GradeLine]:
    return _Results(store, course, assignment, run_id).lines(_Span())


def listing(
    store: Store, course: str, assignment: str, run_id: str, cursor: Cursor, student: str | None
) -> Page[GradeLine]:
    """It reads only that page's jobs."""
    found = _Results(store, course, assignment, run_id)
    span = found.span_of(cursor) if student is None else _Span(student, student)
    return page_of_list(found.lines(span), "student", cursor)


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


class _Results:
    def __init__(self, store: Store, course: str, assignment: str, run_id: str) -> None:
        self._store = store
        self._counts = policy.of(assignments.get(store, course, assignment)).counts
        self._run = runs.get(store, run_id, Viewer(frozenset([course])))
        if self._run["assignment"] != assignment:
            raise NotFound(f"run {run_id} is not of assignment {quoted(assignment)}")
        self._own = {"course": course, "assignment": assignment, "run": run_id}

    def span_of(self, cursor: Cursor) -> _Span:
        """Ids that take in the page, and one more that tells whether another page follows.

        Jobs in any order give such a span. The index gives them by id, which keeps it narrow.
        """
        after, leads = cursor.after or "", set()
        if self._run["sizes"][Phase.STUDENT] <= cursor.limit:
            return _Span(after)
        later = {**self._own, _STUDENT: {"$gt": after}}
        found = self._store.jobs.find(later, [_STUDENT], batch_size=cursor.limit + 1)
        with closing(found.hint(_BY_STUDENT)):
            for job in found:
                # Only the first of a group: its last may be at the far end of the class.
                leads.add(min(whose for whose in jobs.student_ids(job) if whose > after))
                if len(leads) > cursor.limit:
                    return _Span(after, max(leads))
        return _Span(after)

    def lines(self, span: _Span) -> list[GradeLine]:
        """A regrade may hold several of one student's submissions, and then gives one line."""
        maximum = cache(partial(maxima.of_autograder, self._store))
        lines: dict[str, GradeLine] = {}
        found = sorted(self._jobs(span), key=self._precedence)
        late = results.late_students(self._store, found)
        for job in found:
            most = maximum(job["autograder"]["file"]["id"], job["autograder"]["max_score"])
            for line in feedback.lines(_scored(job, most)):
                line["late"] = line["student"] in late[job["_id"]]
                lines[line["student"]] = GradeLine(
                    **line, job=job["_id"], state=_state(job), raw_score=line["score"], steps=[]
                )
        return [line for whose, line in sorted(lines.items()) if whose in span]

    def _jobs(self, span: _Span) -> list[Job]:
        # `$exists` admits the partial index, and `$elemMatch` bounds it at both ends.
        theirs: Query = {_STUDENT: {"$exists": True}}
        theirs["submission.students"] = {"$elemMatch": {"id": span.condition}}
        found = self._store.jobs.find({**self._own, **theirs}, jobs.WITHOUT_BULK)
        return list(found if span.last is None else found.hint(_BY_STUDENT))

    def _precedence(self, job: Job) -> tuple[object, ...]:
        result = job.get("result")
        was_tried = result is None or result["status"] != Status.CANCELLED
        score = result["score"] if result and self._counts is Counts.BEST else None
        best = -math.inf if score is None else score
        return was_tried, result is not None, best, job["submission"]["received_at"], job["index"]


def _state(job: Job) -> GradeState:
    if (result := job.get("result")) is None:
        return GradeState.PENDING
    if result["status"] == Status.MISSING:
        return GradeState.MISSING
    return GradeState.GRADED if regrade_history.ran_well(job) else GradeState.ERROR


def _scored(job: Job, maximum: float | None) -> feedback.Scored:
    submission, result = job["submission"], job.get("result")
    return {
        "students": submission["students"],
        "late": submission["late"],
        "notes": submission["notes"],
        "status": result["status"] if result else cast(Status, job["state"]),
        "score": result["score"] if result else None,
        "detail": detail_of(job),
        "max_score": maximum,
    }
