import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NotRequired, TypedDict, Unpack, cast

from callboard.client.assignments import Dates
from callboard.client.submissions import assignment_path
from callboard.client.transport import UPLOAD_SECONDS, Transport, path
from callboard.formats.gradebooks.lines import Line, Mark
from callboard.protocol.file_refs import FileRef

if TYPE_CHECKING:  # these would slow the client's start
    from callboard.formats.autograders.feedback import StaffView, StudentView


class Step(TypedDict):
    kind: str
    text: str
    points: float | None
    by: str | None
    reason: str | None
    at: str | None


class Grade(Line):
    job: str | None  # None for a student on the roster who has none
    state: str  # `graded`, `pending`, `error` or `missing`
    raw_score: float | None
    steps: list[Step]  # from that to `score`; one run's grades have none
    tests: NotRequired[list[Mark]]  # with `per_test`


class Tally(TypedDict):
    graded: int
    pending: int
    error: int
    missing: int


class Allowance(TypedDict):
    used: int
    left: int | None  # None where there is no quota
    left_today: int | None
    refusal: str | None  # why an upload would be refused now


class HandedIn(TypedDict):
    id: str
    students: list[str]
    origin: str
    source: str
    commit: str | None  # its hash, if it came from git
    file: FileRef | None
    received_at: str
    submitted_at: str | None
    jobs: list[str]
    job: str  # the one of them whose result it has
    status: str
    raw_score: float | None
    late: bool
    days_late: int
    score: float | None  # after penalties
    counts: bool
    uses_quota: bool


class Standing(TypedDict):
    grade: Grade
    dates: Dates
    allowance: Allowance
    submissions: list[HandedIn]  # newest first


class GradebookRow(TypedDict):
    student: str
    name: str
    section: str
    group: str
    total: float
    slip_days_left: int
    grades: dict[str, Grade]  # by assignment


class Which(TypedDict, total=False):
    """Which students are wanted."""

    section: str | None
    group: str | None
    search: str | None  # any parts of an id or a name
    dropped: bool | None  # only those who have


class Adjustment(TypedDict):
    student: str
    points: float
    reason: str
    by: str
    at: str


class Override(TypedDict):
    student: str
    score: float | None
    reason: str
    by: str
    at: str


class Grades:
    def __init__(self, transport: Transport) -> None:
        self._http = transport

    def list(
        self,
        course: str,
        assignment: str,
        *,
        run: str | None = None,
        student: str | None = None,
        per_test: bool = False,
        state: str | None = None,
        **which: Unpack[Which],
    ) -> Iterator[Grade]:
        """Each student's grade, or with `run` the raw score that that run gave them."""
        route = assignment_path(course, assignment, "grades")
        query = {"run": run, "student": student, "per_test": per_test or None, "state": state}
        return self._http.pages(route, {**query, **which})

    def tally(self, course: str, assignment: str, **which: Unpack[Which]) -> Tally:
        route = assignment_path(course, assignment, "tally")
        return cast(Tally, self._http.call("GET", route, query=which))

    def standing(self, course: str, assignment: str, student: str) -> Standing:
        """One student's grade, dates and quota, and what each of their submissions is worth."""
        route = assignment_path(course, assignment, "standing")
        return cast(Standing, self._http.call("GET", route, query={"student": student}))

    def gradebook(
        self, course: str, *, student: str | None = None, **which: Unpack[Which]
    ) -> Iterator[GradebookRow]:
        """Each student's grades on all the course's assignments."""
        return self._http.pages(
            path("courses", course, "gradebook"), {"student": student, "limit": 100, **which}
        )

    def save_gradebook(
        self, course: str, file: str | os.PathLike[str], **which: Unpack[Which]
    ) -> None:
        """Write the same as CSV, with a column for each assignment."""
        route = path("courses", course, "gradebook.csv")
        reply = self._http.open("GET", route, query=which, timeout=UPLOAD_SECONDS, stream=False)
        Path(file).write_bytes(reply.data)

    def result(self, job_id: str) -> "StaffView":
        """A graded submission's whole result, with hidden tests and the log."""
        return cast("StaffView", self._http.call("GET", path("jobs", job_id, "result")))

    def feedback(self, job_id: str, *, published: bool = False) -> "StudentView":
        """The result as its student may see it."""
        route = path("jobs", job_id, "feedback")
        return cast("StudentView", self._http.call("GET", route, query={"published": published}))

    def override(
        self, course: str, assignment: str, student: str, score: float | None, *, reason: str
    ) -> Override:
        """Set a student's score by hand or, with `None`, go back to the autograder's."""
        route = assignment_path(course, assignment, "overrides")
        body = {"student": student, "score": score, "reason": reason}
        return cast(Override, self._http.call("POST", route, body))

    def overrides(
        self, course: str, assignment: str, *, student: str | None = None
    ) -> Iterator[Override]:
        """Every override and withdrawal, newest first."""
        route = assignment_path(course, assignment, "overrides")
        return self._http.pages(route, {"student": student})

    def adjust(
        self, course: str, assignment: str, student: str, points: float, *, reason: str
    ) -> Adjustment:
        """Add points to a student's score after penalties, or take some off."""
        route = assignment_path(course, assignment, "adjustments")
        body = {"student": student, "points": points, "reason": reason}
        return cast(Adjustment, self._http.call("POST", route, body))

    def adjustments(
        self, course: str, assignment: str, *, student: str | None = None
    ) -> Iterator[Adjustment]:
        """Newest first."""
        route = assignment_path(course, assignment, "adjustments")
        return self._http.pages(route, {"student": student})
