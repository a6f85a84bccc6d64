import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypedDict, cast

from callboard.client.transport import Transport, path
from callboard.client.waiting import poll

Env = Mapping[str, Any]


class RunSummary(TypedDict):
    id: str
    course: str
    assignment: str
    state: str
    phase: str
    priority: str
    regrade: bool
    students: int
    created_at: str
    finished_at: str | None


class Progress(TypedDict):
    queued: int
    running: int
    finished: int
    total: int


class Run(RunSummary):
    jobs: Progress


class Runs:
    def __init__(self, transport: Transport) -> None:
        self._http = transport

    def submit(
        self,
        course: str,
        assignment: str,
        students_env: Sequence[Env],
        *,
        pre_processing_env: Env | None = None,
        post_processing_env: Env | None = None,
        idempotency_key: str | None = None,
        priority: str | None = None,
    ) -> Run:
        """Start a run. It always carries a key, so that a retry never starts a second one."""
        body = {
            "students_env": students_env,
            "pre_processing_env": pre_processing_env,
            "post_processing_env": post_processing_env,
            "idempotency_key": idempotency_key or uuid.uuid4().hex,
            "priority": priority,
        }
        route = path("courses", course, "assignments", assignment, "runs")
        return cast(Run, self._http.call("POST", route, body, repeatable=True))

    def get(self, run_id: str) -> Run:
        return cast(Run, self._http.call("GET", path("runs", run_id)))

    def cancel(self, run_id: str) -> Run:
        """Raises `Conflict` if the run has ended in another way."""
        return cast(Run, self._http.call("POST", path("runs", run_id, "cancel"), repeatable=True))

    def wait(
        self,
        run_id: str,
        *,
        timeout: float | None = None,
        on_progress: Callable[[Run], object] | None = None,
    ) -> Run:
        """The run once it has ended, however it ended."""
        return poll(
            lambda: self.get(run_id),
            lambda run: run["finished_at"] is not None,
            f"run {run_id}",
            timeout,
            on_progress,
        )

    def list(
        self, *, course: str | None = None, assignment: str | None = None, state: str | None = None
    ) -> Iterator[RunSummary]:
        """Newest first."""
        query = {"course": course, "assignment": assignment, "state": state}
        return self._http.pages("/runs", query)
