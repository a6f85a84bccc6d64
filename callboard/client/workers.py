from collections.abc import Iterator
from typing import TypedDict, cast

from callboard.client.transport import Transport, path


class Worker(TypedDict):
    id: str
    hostname: str
    kind: str
    alive: bool
    status: str
    slots: int | None
    labels: dict[str, str]
    abilities: list[str]
    limits: dict[str, dict[str, str]]
    jobs_handed: int
    registered_at: str
    last_seen: str


class Workers:
    def __init__(self, transport: Transport) -> None:
        self._http = transport

    def get(self, worker_id: str) -> Worker:
        return cast(Worker, self._http.call("GET", path("workers", worker_id)))

    def list(self, *, alive: bool | None = None) -> Iterator[Worker]:
        """One row for each id, dead ones included."""
        return cast(Iterator[Worker], self._http.pages("/workers", {"alive": alive}))
