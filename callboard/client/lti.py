from collections.abc import Iterator, Sequence
from typing import TypedDict, Unpack, cast

from callboard.client.roster import RosterChanges
from callboard.client.transport import UPLOAD_SECONDS, Transport, path
from callboard.common.documents import Json


class Tool(TypedDict):
    login_url: str
    launch_url: str  # also its redirect URI
    keys_url: str
    canvas_url: str  # a developer key's configuration


class Platform(TypedDict):
    name: str
    kind: str
    issuer: str
    client_id: str
    deployments: list[str]
    auth_url: str
    token_url: str
    keys_url: str
    service_urls: list[str]
    vouches_for: list[str]


class PlatformDetails(TypedDict, total=False):
    kind: str  # `canvas`, `moodle` or `other`
    site: str  # a Canvas's or Moodle's implies the next four
    issuer: str
    auth_url: str
    token_url: str
    keys_url: str
    deployments: Sequence[str]
    service_urls: Sequence[str]  # its other hosts
    vouches_for: Sequence[str]  # of `login`, `number` and `email`


class Tie(TypedDict):
    id: str
    platform: str
    title: str
    assignments: list[str]  # those that have a column in its gradebook
    trouble: str | None


class Overview(TypedDict):
    ties: list[Tie]
    waiting: int
    failing: int
    arrived: int
    unlinked: int  # students whose grades can't be sent, since the LMS has not named them
    unlinked_ids: list[str]


class Points(TypedDict):
    score: float
    maximum: float


class Score(TypedDict):
    tie: str
    assignment: str
    student: str
    points: Points | None  # None takes back what was sent
    state: str  # `waiting`, `failing` or `arrived`
    tries: int
    error: str | None
    next_try_at: str | None


class Which(TypedDict, total=False):
    assignment: str | None
    student: str | None
    everything: bool  # also those that have arrived


class Resent(TypedDict):
    scores: int


class LmsRosterChanges(RosterChanges):
    fingerprint: str


class Lti:
    def __init__(self, transport: Transport) -> None:
        self._http = transport

    def tool(self) -> Tool:
        """The addresses that an LMS must be given."""
        return cast(Tool, self._http.call("GET", "/lti/tool"))

    def replace_key(self) -> None:
        """Sign with a new key from now on, and withdraw the old one."""
        self._http.call("POST", "/lti/tool/key", repeatable=True)

    def register(self, name: str, client_id: str, **details: Unpack[PlatformDetails]) -> Platform:
        """Add an LMS, or replace the one of that name."""
        route, body = path("lti", "platforms", name), {"client_id": client_id, **details}
        return cast(Platform, self._http.call("PUT", route, body, repeatable=True))

    def platforms(self) -> Iterator[Platform]:
        return self._http.pages("/lti/platforms", {})

    def remove(self, name: str) -> None:
        self._http.call("DELETE", path("lti", "platforms", name))

    def overview(self, course: str) -> Overview:
        return cast(Overview, self._http.call("GET", path("courses", course, "lti")))

    def untie(self, course: str, tie_id: str) -> None:
        self._http.call("DELETE", path("courses", course, "lti", "ties", tie_id))

    def unlink(self, course: str, person: str) -> None:
        """Forget which of the LMS's accounts is theirs."""
        route = path("courses", course, "lti", "unlink")
        self._http.call("POST", route, {"person": person}, repeatable=True)

    def preview_roster(self, course: str, *, keep: bool = False) -> LmsRosterChanges:
        """What `load_roster` would do."""
        return self._roster(path("courses", course, "lti", "roster", "preview"), {"keep": keep})

    def load_roster(
        self, course: str, *, keep: bool = False, seen: str | None = None
    ) -> LmsRosterChanges:
        """Students whom the LMS omits are dropped, unless `keep`. `seen` is a `fingerprint`."""
        body = {"keep": keep, **({"seen": seen} if seen else {})}
        return self._roster(path("courses", course, "lti", "roster"), body)

    def scores(self, course: str, **which: Unpack[Which]) -> Iterator[Score]:
        """Those that have not arrived."""
        return self._http.pages(path("courses", course, "lti", "scores"), dict(which))

    def resend(self, course: str, **which: Unpack[Which]) -> Resent:
        """Send those of `scores` again now."""
        body = {name: value for name, value in which.items() if value is not None}
        route = path("courses", course, "lti", "resend")
        return cast(Resent, self._http.call("POST", route, body, repeatable=True))

    def _roster(self, route: str, body: Json) -> LmsRosterChanges:
        return cast(LmsRosterChanges, self._http.call("POST", route, body, timeout=UPLOAD_SECONDS))
