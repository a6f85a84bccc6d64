from collections.abc import Iterator
from typing import TypedDict, cast

from callboard.client.transport import Transport, path


class Worker(TypedDict):
    id: str
    hostname: str
    kind: str
    alive: bool
    status: str
    reason: str | None
    failures: int
    cooldown_left: float
    probation: bool
    problems: dict[str, str]
    flag: str | None
    slots: int | None
    slots_in_use: int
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


class WorkerDetail(Worker):
    history: list[HistoryLine]
    outcomes: list[Comparison]


class Workers:
    def __init__(self, transport: Transport) -> None:
        self._http = transport

    def get(self, worker_id: str) -> WorkerDetail:
        return cast(WorkerDetail, self._http.call("GET", path("workers", worker_id)))

    def drain(self, worker_id: str, *, deadline: float | None = None) -> Worker:
        """Returns at once. Jobs still running after `deadline` seconds are handed back."""
        route = path("workers", worker_id, "drain")
        return cast(Worker, self._http.call("POST", route, {"deadline": deadline}))

    def resume(self, worker_id: str) -> Worker:
        """End a cooldown or a drain."""
        route = path("workers", worker_id, "resume")
        return cast(Worker, self._http.call("POST", route, repeatable=True))

    def list(self, *, alive: bool | None = None) -> Iterator[Worker]:
        """One row for each id, dead ones included."""
        return self._http.pages("/workers", {"alive": alive})
