from collections.abc import Iterator
from typing import TypedDict, cast

from callboard.client.submissions import assignment_path
from callboard.client.transport import Transport


class OwnFetch(TypedDict):
    id: str
    students: list[str]
    origin: str
    url: str
    ref: str
    asked_at: str  # when it counts as handed in
    commit: str | None
    fixed_at: str | None  # from when its files could no longer change
    state: str  # `asked`, `fixed`, and then `taken`, `skipped`, `refused` or `failed`
    problem: str  # why it was not taken, or why the last try failed
    lacks_files: bool  # that is the problem, so asking `anyway` would have it taken
    notes: list[str]  # on what was left out
    submission: str | None  # its id, once it is taken


class Fetch(OwnFetch):
    fixed_late: bool  # its commit may have been pushed after the deadline
    needs_attention: bool


class Count(TypedDict):
    count: int


class Fetches:
    """Hand-ins from git, as staff see them."""

    def __init__(self, transport: Transport) -> None:
        self._http = transport

    def list(
        self, course: str, assignment: str, *, student: str | None = None, attention: bool = False
    ) -> Iterator[Fetch]:
        """Newest first. With `attention`, only those that need it."""
        query = {"student": student, "attention": attention or None}
        return self._http.pages(assignment_path(course, assignment, "fetches"), query)

    def retry(
        self,
        course: str,
        assignment: str,
        fetch_id: str | None = None,
        *,
        current_tip: bool = False,
    ) -> Count:
        """One, or all that need attention and went wrong. Each keeps its time."""
        route = assignment_path(course, assignment, "fetches", "retry")
        body = {"id": fetch_id, "current_tip": current_tip}
        return cast(Count, self._http.call("POST", route, body))

    def dismiss(self, course: str, assignment: str, fetch_id: str | None = None) -> Count:
        """One, or all that have ended, no longer need attention."""
        route = assignment_path(course, assignment, "fetches", "dismiss")
        return cast(Count, self._http.call("POST", route, {"id": fetch_id}, repeatable=True))
