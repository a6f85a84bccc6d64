from collections.abc import Iterator
from typing import TypedDict, cast

from callboard.client.transport import Transport, path
from callboard.common import limits


class Worker(TypedDict):
    id: str
    hostname: str
    kind: str
    alive: bool
    status: str
    condition: str
    reason: str | None
    resumable: bool
    failures: int
    cooldown_left: float
    probation: bool
    problems: dict[str, str]
    flag: str | None
    slots: int | None
    slots_in_use: int
    gpus: list[str]  # the name of each
    labels: dict[str, str]
    abilities: list[str]
    limits: dict[str, dict[str, str]]
    jobs_handed: int
    registered_at: str
    last_seen: str


class HistoryLine(TypedDict):
    at: str
    event: str
    why: str


class Tally(TypedDict):
    attempts: int
    passed: int
    host_errors: int


class Comparison(TypedDict):
    course: str
    assignment: str
    worker: Tally
    others: Tally


class Bar(TypedDict):
    worker: str
    course: str
    assignment: str
    why: str
    output: str
    since: str
    assignments_fault: bool


class WorkerDetail(Worker):
    history: list[HistoryLine]
    outcomes: list[Comparison]
    bars: list[Bar]


class Invite(TypedDict):
    id: str
    labels: dict[str, str]
    uses_left: int
    created_at: str
    expires_at: str


class CreatedInvite(Invite):
    line: str


class Workers:
    def __init__(self, transport: Transport) -> None:
        self._http = transport

    def get(self, worker_id: str) -> WorkerDetail:
        return cast(WorkerDetail, self._http.call("GET", path("workers", worker_id)))

    def drain(
        self, worker_id: str, *, deadline: float | None = None, registered_at: str | None = None
    ) -> Worker:
        """Returns at once. Jobs still running after `deadline` seconds are handed back.

        With its row's `registered_at`, a repeat does nothing, and a restart since is a `Conflict`.
        """
        route = path("workers", worker_id, "drain")
        return cast(
            Worker,
            self._http.call("POST", route, {"deadline": deadline, "registered_at": registered_at}),
        )

    def resume(self, worker_id: str, *, status: str | None = None) -> Worker:
        """End a cooldown or a drain. With `status`, only that one: the other is a `Conflict`."""
        route = path("workers", worker_id, "resume")
        return cast(Worker, self._http.call("POST", route, {"status": status}, repeatable=True))

    def invite(
        self,
        *,
        labels: dict[str, str] | None = None,
        uses: int = 1,
        expires_in: float = limits.INVITE_DEFAULT_SECONDS,
    ) -> CreatedInvite:
        """Its `line` joins up to `uses` machines, within `expires_in` seconds."""
        body = {"labels": labels or {}, "uses": uses, "expires_in": expires_in}
        return cast(CreatedInvite, self._http.call("POST", "/invites", body))

    def invites(self) -> Iterator[Invite]:
        """Those that can still be used."""
        return self._http.pages("/invites")

    def revoke_invite(self, invite_id: str) -> None:
        self._http.call("DELETE", path("invites", invite_id))

    def remove(self, worker_id: str) -> None:
        """Revoke the credential of a machine that joined with a code. Its row stays."""
        self._http.call("POST", path("workers", worker_id, "remove"), repeatable=True)

    def list(self, *, alive: bool | None = None) -> Iterator[Worker]:
        """One row for each id, dead ones included."""
        return self._http.pages("/workers", {"alive": alive})
