from collections.abc import Iterator, Mapping
from typing import Any, TypedDict, cast

from callboard.client.transport import Transport, path
from callboard.common.documents import Json


class Assignment(TypedDict):
    course: str
    name: str
    config: Json  # as staff wrote it
    updated_at: str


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

    def list(self, course: str) -> Iterator[Assignment]:
        return self._http.pages(path("courses", course, "assignments"))
