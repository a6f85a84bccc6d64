import uuid
from collections.abc import Iterator, Sequence
from typing import TypedDict, Unpack, cast

from callboard.client.runs import Run
from callboard.client.transport import Transport, path

_SELECT_SECONDS = 300


class Selection(TypedDict, total=False):
    """Work must match every list that is not empty, and any one entry of each."""

    runs: Sequence[str]
    course: str | None
    assignment: str | None
    students: Sequence[str]
    statuses: Sequence[str]
    workers: Sequence[str]


class Verdict(TypedDict):
    job: str
    status: str
    success: bool
    score: float | None


class SelectedWork(TypedDict):
    students: list[str]
    before: Verdict


class Change(SelectedWork):
    after: Verdict | None
    changed: bool


class Regrades:
    def __init__(self, transport: Transport) -> None:
        self._http = transport

    def start(
        self,
        *,
        autograder: str = "same",
        idempotency_key: str | None = None,
        **selection: Unpack[Selection],
    ) -> Run:
        """Grade the selected work again, with the `same` autograder or the `current` one."""
        key = idempotency_key or uuid.uuid4().hex
        body = {**selection, "autograder": autograder, "idempotency_key": key}
        run = self._http.call("POST", "/regrades", body, repeatable=True, timeout=_SELECT_SECONDS)
        return cast(Run, run)

    def preview(self, **selection: Unpack[Selection]) -> list[SelectedWork]:
        """What `start` would grade again."""
        route = "/regrades/preview"
        found = self._http.call("POST", route, selection, repeatable=True, timeout=_SELECT_SECONDS)
        return cast(list[SelectedWork], found["items"])

    def changes(self, run_id: str) -> Iterator[Change]:
        """A regrade's results, each beside the one that stood before."""
        return self._http.pages(path("runs", run_id, "changes"))
