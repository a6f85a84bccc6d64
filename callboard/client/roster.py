import builtins
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TypedDict, Unpack, cast

from callboard.client.transport import DELETE_SECONDS, UPLOAD_SECONDS, Transport, path


class Person(TypedDict):
    id: str
    name: str
    email: str
    aliases: list[str]
    canvas_id: str
    github: str
    role: str  # `student`, `ta` or `instructor`
    section: str
    group: str
    added_at: str
    dropped_at: str | None


class PersonChange(TypedDict):
    before: Person
    after: Person
    differing: list[str]  # the names of fields


class RosterChanges(TypedDict):
    added: list[Person]
    returned: list[PersonChange]  # they had dropped
    changed: list[PersonChange]
    dropped: list[Person]
    unchanged: int
    notes: list[str]  # on rows that were passed over


class Details(TypedDict, total=False):
    name: str
    email: str
    github: str
    role: str
    section: str
    group: str


class Link(TypedDict):
    id: str
    name: str
    email: str
    url: str
    expires_at: str


class Links(TypedDict):
    items: list[Link]
    kept: int  # how many students were passed over, since they have a link that works


RosterFile = str | os.PathLike[str] | bytes  # its path, or its content


class Roster:
    def __init__(self, transport: Transport) -> None:
        self._http = transport

    def preview(self, course: str, file: RosterFile, *, keep: bool = False) -> RosterChanges:
        """What `load` would do."""
        return self._send("POST", path("courses", course, "roster", "preview"), file, keep)

    def load(self, course: str, file: RosterFile, *, keep: bool = False) -> RosterChanges:
        """Make the roster match a file. Students whom it leaves out are dropped, unless `keep`."""
        return self._send("PUT", path("courses", course, "roster"), file, keep)

    def list(
        self,
        course: str,
        search: str | None = None,
        *,
        role: str | None = None,
        section: str | None = None,
        group: str | None = None,
        dropped: bool = False,
    ) -> Iterator[Person]:
        """`search` is any parts of an id or a name. With `dropped`, only those who have."""
        query = {
            "search": search,
            "role": role,
            "section": section,
            "group": group,
            "dropped": dropped,
        }
        return self._http.pages(path("courses", course, "roster"), query)

    def add(self, course: str, person: str, **details: Unpack[Details]) -> Person:
        """Add someone by their id, or change what is given of someone who is listed."""
        route, body = path("courses", course, "roster"), {"id": person, **details}
        return cast(Person, self._http.call("POST", route, body, repeatable=True))

    def drop(self, course: str, *people: str) -> builtins.list[Person]:
        """Their work is kept, and `add` brings them back."""
        route = path("courses", course, "roster", "drop")
        dropped = self._http.call("POST", route, {"ids": people}, repeatable=True)
        return cast(builtins.list[Person], dropped["items"])

    def link(
        self, course: str, *people: str, replace: bool = False, expires_in: float | None = None
    ) -> Links:
        """Sign-in links, shown only in this reply. A new link ends its person's old one.

        With no `people`, they are for each student who has none, or with `replace` for all.
        """
        given = {"people": people or None, "replace": replace, "expires_in": expires_in}
        body = {key: value for key, value in given.items() if value is not None}
        route = path("courses", course, "roster", "links")
        return cast(Links, self._http.call("POST", route, body, timeout=UPLOAD_SECONDS))

    def delete(self, course: str, person: str, *, confirm: str) -> None:
        """Delete for good all that the course holds of someone. `confirm` repeats their id."""
        route, query = path("courses", course, "roster"), {"person": person, "confirm": confirm}
        self._http.call("DELETE", route, query=query, timeout=DELETE_SECONDS)

    def _send(self, method: str, route: str, file: RosterFile, keep: bool) -> RosterChanges:
        body = file if isinstance(file, bytes) else Path(file).read_bytes()
        options = {"body": body, "query": {"keep": keep}, "timeout": UPLOAD_SECONDS}
        return cast(RosterChanges, self._http.call(method, route, repeatable=True, **options))
