import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict, Unpack, cast

from callboard.client.assignments import Assignment
from callboard.client.submissions import Source, assignment_path
from callboard.client.transport import Transport

if TYPE_CHECKING:  # it would slow the client's start
    from callboard.formats.autograders.spec import Overrides


class Schedule(TypedDict):
    id: str
    at: str | None  # None is the assignment's close
    by: str
    created_at: str
    next_at: str | None
    problem: str  # why it can't grade, if it can't
    runs: list[str]  # that it has started


class Schedules:
    def __init__(self, transport: Transport) -> None:
        self._http = transport

    def add(self, course: str, assignment: str, *, at: str | None = None) -> Schedule:
        """Grade everyone at the close or `at` a set time, and again as each extension ends."""
        route = assignment_path(course, assignment, "schedules")
        return cast(Schedule, self._http.call("POST", route, {"at": at}, repeatable=True))

    def list(self, course: str, assignment: str) -> Iterator[Schedule]:
        route = assignment_path(course, assignment, "schedules")
        yield from self._http.call("GET", route)["items"]

    def remove(self, course: str, assignment: str, schedule_id: str) -> None:
        self._http.call("DELETE", assignment_path(course, assignment, "schedules", schedule_id))

    def put_final_autograder(
        self, course: str, assignment: str, autograder: Source, **overrides: "Unpack[Overrides]"
    ) -> Assignment:
        """Set the folder or zip that scheduled grading uses in place of the assignment's own."""
        from callboard.formats.autograders.bundles import (
            write_bundle,  # loads the archive libraries
        )

        route = assignment_path(course, assignment, "final-autograder")
        with tempfile.TemporaryFile() as bundle:
            write_bundle(Path(autograder), bundle)
            return cast(Assignment, self._http.send_file("PUT", route, bundle, overrides))

    def remove_final_autograder(self, course: str, assignment: str) -> Assignment:
        route = assignment_path(course, assignment, "final-autograder")
        return cast(Assignment, self._http.call("DELETE", route, repeatable=True))
