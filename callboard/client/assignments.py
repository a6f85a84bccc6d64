import builtins
from collections.abc import Iterator, Mapping
from typing import Any, TypedDict, Unpack, cast

from callboard.client.transport import DELETE_SECONDS, Transport, path
from callboard.common.documents import Json


class Assignment(TypedDict):
    course: str
    name: str
    config: Json  # as staff wrote it
    updated_at: str


class Dates(TypedDict):
    opens: str | None
    due: str | None
    closes: str | None


class Policy(Dates):
    grace_seconds: int
    late_penalty: str | None
    slip_days: int | None
    max_submissions: int | None
    per_day: int | None
    free_submissions: int | None
    extra_penalty: str | None
    counts: str
    groups: bool
    published: bool
    repository: str | None
    branch: str | None
    folder: str | None
    time_zone: str  # the course's
    ends_at: str | None  # when the last extension has run out too
    released: list[str]  # the visibilities that students see now


class PolicyChanges(TypedDict, total=False):
    """`None` removes a date, a penalty or a limit. A time with no offset is the course's."""

    opens: str | None
    due: str | None
    closes: str | None
    grace_seconds: int
    late_penalty: str | None  # such as `10%/day` or `2 points/hour`
    slip_days: int | None
    max_submissions: int | None
    per_day: int | None
    free_submissions: int | None
    extra_penalty: str | None
    counts: str
    groups: bool
    repository: str | None  # such as `https://git.example.edu/cs101/{student}.git`
    branch: str | None
    folder: str | None


class Grant(TypedDict, total=False):
    """What is left out stays as the student's last extension had it."""

    days: int | None
    opens: str | None
    due: str | None
    closes: str | None
    extra_submissions: int | None
    withdraw: bool
    reason: str


class Extension(Dates):
    student: str
    group: str
    extra_submissions: int
    reason: str
    by: str
    at: str


class Assignments:
    def __init__(self, transport: Transport) -> None:
        self._http = transport

    def put(self, course: str, name: str, config: Mapping[str, Any]) -> Assignment:
        """Create or replace an assignment. Runs that have started keep what they had."""
        route = path("courses", course, "assignments", name)
        return cast(Assignment, self._http.call("PUT", route, config))

    def get(self, course: str, name: str) -> Assignment:
        route = path("courses", course, "assignments", name)
        return cast(Assignment, self._http.call("GET", route))

    def delete(self, course: str, name: str, *, confirm: str) -> None:
        """For good, with its submissions, runs and grades. `confirm` repeats the name."""
        route = path("courses", course, "assignments", name)
        self._http.call("DELETE", route, query={"confirm": confirm}, timeout=DELETE_SECONDS)

    def list(self, course: str) -> Iterator[Assignment]:
        return self._http.pages(path("courses", course, "assignments"))

    def policy(self, course: str, name: str) -> Policy:
        route = path("courses", course, "assignments", name, "policy")
        return cast(Policy, self._http.call("GET", route))

    def edit(self, course: str, name: str, **changes: Unpack[PolicyChanges]) -> Policy:
        """Change only what is named, and every grade with it. Creates the assignment if need be."""
        route = path("courses", course, "assignments", name, "policy")
        return cast(Policy, self._http.call("PATCH", route, changes, repeatable=True))

    def publish(self, course: str, name: str, published: bool = True) -> Policy:
        """Show students their totals and all but the hidden tests, or stop doing so."""
        route, body = (
            path("courses", course, "assignments", name, "publish"),
            {"published": published},
        )
        return cast(Policy, self._http.call("POST", route, body, repeatable=True))

    def extend(
        self,
        course: str,
        name: str,
        student: str | None = None,
        *,
        group: str | None = None,
        **grant: Unpack[Grant],
    ) -> builtins.list[Extension]:
        """Give a student, or each member of a group, more time or more submissions."""
        route = path("courses", course, "assignments", name, "extensions")
        granted = self._http.call("POST", route, {"student": student, "group": group, **grant})
        return cast(builtins.list[Extension], granted["items"])

    def extensions(
        self, course: str, name: str, *, student: str | None = None
    ) -> Iterator[Extension]:
        """Every extension and withdrawal, newest first. A student's newest is in force."""
        route = path("courses", course, "assignments", name, "extensions")
        return self._http.pages(route, {"student": student})
