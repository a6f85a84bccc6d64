import os
from collections.abc import Iterator
from pathlib import Path
from typing import TypedDict, cast

from callboard.client.transport import DELETE_SECONDS, Transport, path


class Course(TypedDict):
    name: str
    created_at: str
    time_zone: str
    slip_days: int  # each student's, for the whole term
    archived_at: str | None


class CreatedCourse(Course):
    token: str


class Contents(TypedDict):
    records: dict[str, int]  # by kind


class Courses:
    def __init__(self, transport: Transport) -> None:
        self._http = transport

    def create(self, name: str) -> CreatedCourse:
        """Needs the operator's token. The course's own token is shown only in this reply."""
        return cast(CreatedCourse, self._http.call("POST", "/courses", {"name": name}))

    def list(self) -> Iterator[Course]:
        return self._http.pages("/courses")

    def get(self, name: str) -> Course:
        return cast(Course, self._http.call("GET", path("courses", name)))

    def edit(
        self, name: str, *, time_zone: str | None = None, slip_days: int | None = None
    ) -> Course:
        """Change only what is given."""
        changes = {"time_zone": time_zone, "slip_days": slip_days}
        given = {setting: value for setting, value in changes.items() if value is not None}
        return cast(Course, self._http.call("PATCH", path("courses", name), given, repeatable=True))

    def archive(self, name: str) -> Course:
        """It takes no more work or changes, and can still be read, exported and deleted."""
        route = path("courses", name, "archive")
        return cast(Course, self._http.call("POST", route, repeatable=True))

    def unarchive(self, name: str) -> Course:
        route = path("courses", name, "unarchive")
        return cast(Course, self._http.call("POST", route, repeatable=True))

    def download(
        self,
        name: str,
        file: str | os.PathLike[str],
        *,
        assignment: str | None = None,
        counted: bool = False,
    ) -> None:
        """Write a zip of every submission or, with `counted`, of those that count."""
        query = {"assignment": assignment, "counted": counted}
        self._http.save(path("courses", name, "submissions.zip"), Path(file), query)

    def contents(
        self, name: str, *, assignment: str | None = None, person: str | None = None
    ) -> Contents:
        """What would go with the course, or with an assignment or a person of it."""
        route, query = (
            path("courses", name, "contents"),
            {"assignment": assignment, "person": person},
        )
        return cast(Contents, self._http.call("GET", route, query=query, timeout=DELETE_SECONDS))

    def delete(self, name: str, *, confirm: str) -> None:
        """For good, with all that it holds. `confirm` repeats the name. Needs the operator."""
        route = path("courses", name)
        self._http.call("DELETE", route, query={"confirm": confirm}, timeout=DELETE_SECONDS)
