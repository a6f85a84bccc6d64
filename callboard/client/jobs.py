from collections.abc import Iterator
from typing import TYPE_CHECKING, NotRequired, TypedDict, cast

from callboard.client.events import Event, read_events
from callboard.client.transport import Transport, path
from callboard.common.documents import Json
from callboard.protocol.file_refs import FileRef
from callboard.protocol.job_reports import ReportedTest, StageEnding

if TYPE_CHECKING:  # these would slow the client's start
    from callboard.formats.submissions.records import Author, Submission
    from callboard.protocol.room import Rerun
    from callboard.protocol.stages import StageConfig


class Attempt(TypedDict):
    worker: str
    started_at: str
    finished_at: str | None
    status: str | None
    detail: str
    score: NotRequired[float | None]  # of an opinion


class Result(TypedDict):
    status: str
    success: bool
    score: float | None
    detail: str
    worker: str | None
    stages: list[StageEnding]


class ReceivedSubmission(TypedDict):
    students: list["Author"]
    source: str
    late: bool
    submitted_at: str | None
    received_at: str
    notes: list[str]
    problem: str
    file: FileRef | None


class JobSummary(TypedDict):
    id: str
    course: str
    assignment: str
    run: str
    phase: str
    index: int
    state: str
    queued_at: str
    finished_at: str | None
    attempts: list[Attempt]
    submission: NotRequired[ReceivedSubmission]
    max_score: NotRequired[float | None]
    regrade_of: NotRequired[str]
    unconfirmed: bool
    result: Result | None


class Superseded(TypedDict):
    student: str
    by: str  # another `grading` of the same work, another `submission`, or an `override`
    job: str  # the one behind the grade
    score: float | None  # the grade


class Job(JobSummary):
    superseded: list[Superseded]  # for staff: whose grade it does not give
    waiting_for: str | None
    position: int | None
    expected_wait: float | None


class Log(TypedDict):
    stdout: str
    stderr: str
    removed: NotRequired[bool]  # by retention; `stdout` then says so


class HashedFile(TypedDict):
    name: str
    size: int
    sha256: str


class Image(TypedDict):
    image: str
    digest: str | None


class Evidence(TypedDict):
    submission_sha256: str | None
    files: list[HashedFile]
    files_removed: bool  # by retention
    autograder_sha256: str | None
    images: list[Image]
    tests: list[ReportedTest]
    log: Log | None


class RecipeAutograder(TypedDict):
    file: FileRef  # its zip
    spec: Json  # read it with `Autograder.from_json`


class Recipe(TypedDict):
    """All that is needed to run a job."""

    id: str
    course: str
    assignment: str
    stages: list["StageConfig"]
    autograder: NotRequired[RecipeAutograder]
    submission: NotRequired["Submission"]  # present with `autograder`
    regrade_of: NotRequired[str]  # the same work's first job


class ClaimedJob(Recipe):
    """As a worker is handed it."""

    lease: str
    rerun: NotRequired["Rerun"]  # after a voided attempt


class Jobs:
    def __init__(self, transport: Transport) -> None:
        self._http = transport

    def get(self, job_id: str) -> Job:
        return cast(Job, self._http.call("GET", path("jobs", job_id)))

    def log(self, job_id: str, *, attempt: int | None = None) -> Log:
        """What a finished job printed, or one of its attempts, counted from 1."""
        route = path("jobs", job_id, "log")
        return cast(Log, self._http.call("GET", route, query={"attempt": attempt}))

    def evidence(self, job_id: str) -> Evidence:
        """The hashes of what a job graded and graded with, its tests and its log."""
        return cast(Evidence, self._http.call("GET", path("jobs", job_id, "evidence")))

    def recipe(self, job_id: str) -> Recipe:
        """The job exactly as its worker was given it."""
        return cast(Recipe, self._http.call("GET", path("jobs", job_id, "recipe")))

    def follow(self, job_id: str, *, after: str | None = None) -> Iterator[Event]:
        """A job's output as it is printed, up to its `end` event. `after` is an event's `id`.

        A dropped connection, or a restart of the server, loses and repeats nothing.
        """
        return read_events(self._http, path("jobs", job_id, "log", "stream"), after)

    def cancel(self, job_id: str) -> JobSummary:
        """Raises `Conflict` if the job has a result already."""
        route = path("jobs", job_id, "cancel")
        return cast(JobSummary, self._http.call("POST", route, repeatable=True))

    def list(
        self,
        run_id: str,
        *,
        state: str | None = None,
        status: str | None = None,
        worker: str | None = None,
    ) -> Iterator[JobSummary]:
        """A run's jobs, in the order of its phases and roster."""
        query = {"state": state, "status": status, "worker": worker}
        return self._http.pages(path("runs", run_id, "jobs"), query)
