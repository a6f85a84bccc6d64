from collections.abc import Iterator
from typing import TYPE_CHECKING, NotRequired, TypedDict, cast

from callboard.client.submissions import assignment_path
from callboard.client.transport import Transport, path
from callboard.formats.gradebooks.lines import Line, Mark

if TYPE_CHECKING:  # these would slow the client's start
    from callboard.formats.autograders.feedback import StaffView, StudentView


class Grade(Line):
    job: str
    tests: NotRequired[list[Mark]]  # with `per_test`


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
    ) -> Iterator[Grade]:
        """Each student's grade, or with `run` what that run gave them."""
        route = assignment_path(course, assignment, "grades")
        return self._http.pages(
            route, {"run": run, "student": student, "per_test": per_test or None}
        )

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
