from collections.abc import Iterator
from typing import TypedDict, cast

from callboard.client.transport import Transport


class Course(TypedDict):
    name: str
    created_at: str


class CreatedCourse(Course):
    token: str


class Courses:
    def __init__(self, transport: Transport) -> None:
        self._http = transport

    def create(self, name: str) -> CreatedCourse:
        """Needs the operator's token. The course's own token is shown only in this reply."""
        return cast(CreatedCourse, self._http.call("POST", "/courses", {"name": name}))

    def list(self) -> Iterator[Course]:
        return self._http.pages("/courses")
