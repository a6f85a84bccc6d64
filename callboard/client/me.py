import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict, cast

from callboard.client.assignments import Dates
from callboard.client.events import read_events
from callboard.client.fetches import OwnFetch
from callboard.client.submissions import Source
from callboard.client.transport import Transport, path
from callboard.client.waiting import poll
from callboard.common.errors import Overloaded, Unavailable
from callboard.protocol.fetch_states import PENDING

if TYPE_CHECKING:  # it would slow the client's start
    from callboard.formats.autograders.feedback import StudentView


class Member(TypedDict):
    id: str
    name: str


class OwnGrade(TypedDict):
    state: str
    withheld: bool  # there is a score, which may not be shown yet
    score: float | None
    max_score: float | None
    submission: str | None  # the one that counts, unless that would tell which is best
    submitted_at: str | None
    why: str
    steps: list[str]


class OwnSubmission(TypedDict):
    id: str
    course: str
    assignment: str
    students: list[str]
    origin: str
    commit: str | None  # its hash, if it came from git
    received_at: str
    submitted_at: str | None
    status: str
    finished: bool
    regrading: bool
    late: bool
    days_late: int
    uses_quota: bool
    withheld: bool
    raw_score: float | None
    score: float | None  # after penalties
    counts: bool | None  # None while that would tell which is best


class ListedFile(TypedDict):
    name: str
    size: int
    sha256: str


class Receipt(TypedDict):
    sha256: str  # of the zip that is graded
    size: int
    files: list[ListedFile]
    more_files: int
    notes: list[str]
    removed: bool


class Accepted(TypedDict):
    """The reply to a hand-in. `SubmissionInFull` has all of it too."""

    id: str
    course: str
    assignment: str
    students: list[str]
    received_at: str
    late: bool
    time_zone: str
    receipt: Receipt | None


class SubmissionInFull(OwnSubmission):
    time_zone: str
    receipt: Receipt | None
    position: int | None
    feedback: "StudentView | None"
    earlier_feedback: "StudentView | None"  # what it had before the final autograder's


class OwnAssignment(TypedDict):
    course: str
    name: str
    time_zone: str
    dates: Dates
    extended: bool
    grace_seconds: int
    late_penalty: str | None
    free_submissions: int | None
    extra_penalty: str | None
    counts: str
    published: bool
    trial: bool
    files: list[str]  # that the autograder expects
    max_bytes: int
    repository: str | None  # yours, if you can hand in from git
    branch: str | None
    folder: str | None
    group: list[Member]
    submissions_used: int
    submissions_left: int | None
    submissions_left_today: int | None
    slip_days_spent: int
    slip_days_left: int | None
    refusal: str | None  # why an upload would be refused now
    grade: OwnGrade


class AssignmentInFull(OwnAssignment):
    submissions: list[OwnSubmission]  # newest first


class OwnCourse(TypedDict):
    name: str
    student: Member
    role: str
    time_zone: str
    archived: bool
    slip_days: int
    slip_days_left: int
    assignments: list[OwnAssignment]


class Place(TypedDict):
    state: str  # `queued` or `running`
    position: int | None


def own_assignment_path(course: str, assignment: str, *rest: str) -> str:
    return path("me", "courses", course, "assignments", assignment, *rest)


class Me:
    """A student's own work. The client's token must be theirs."""

    def __init__(self, transport: Transport) -> None:
        self._http = transport

    def courses(self) -> Iterator[OwnCourse]:
        return self._http.pages("/me/courses")

    def course(self, course: str) -> OwnCourse:
        return cast(OwnCourse, self._http.call("GET", path("me", "courses", course)))

    def assignment(self, course: str, assignment: str) -> AssignmentInFull:
        route = own_assignment_path(course, assignment)
        return cast(AssignmentInFull, self._http.call("GET", route))

    def submit(
        self,
        course: str,
        assignment: str,
        *work: Source,
        anyway: bool = False,
        idempotency_key: str | None = None,
    ) -> Accepted:
        """Hand in files, folders or a zip.

        Raises `NotAccepted` outside your dates or quota and, unless `anyway`, `FilesMissing`.
        """
        from callboard.formats.submissions.gathering import as_upload  # loads the archive libraries

        query = {"idempotency_key": idempotency_key or uuid.uuid4().hex, "anyway": anyway}
        with as_upload(list(map(Path, work))) as (query["filename"], body):
            route = own_assignment_path(course, assignment, "submissions")
            return cast(Accepted, self._http.send_file("POST", route, body, query))

    def ask_for_commit(
        self,
        course: str,
        assignment: str,
        ref: str | None = None,
        *,
        anyway: bool = False,
        idempotency_key: str | None = None,
    ) -> OwnFetch:
        """Hand in a branch, tag or commit of your repository. It is fetched afterwards."""
        route = own_assignment_path(course, assignment, "fetches")
        key = idempotency_key or uuid.uuid4().hex
        body = {"ref": ref, "anyway": anyway, "idempotency_key": key}
        return cast(OwnFetch, self._http.call("POST", route, body, repeatable=True))

    def fetches(self, course: str, assignment: str) -> Iterator[OwnFetch]:
        """Your requests and the tips at your deadlines, newest first."""
        return self._http.pages(own_assignment_path(course, assignment, "fetches"))

    def wait_for_fetch(
        self,
        course: str,
        assignment: str,
        fetch_id: str,
        on_progress: Callable[[OwnFetch], object] | None = None,
    ) -> OwnFetch:
        """Gives it once it has ended: with its `submission`, or else with a `problem`."""

        def read() -> OwnFetch:
            route = own_assignment_path(course, assignment, "fetches", fetch_id)
            return cast(OwnFetch, self._http.call("GET", route))

        return poll(read, lambda it: it["state"] not in PENDING, "the fetch", None, on_progress)

    def submission(self, submission_id: str) -> SubmissionInFull:
        route = path("me", "submissions", submission_id)
        return cast(SubmissionInFull, self._http.call("GET", route))

    def wait(
        self, submission_id: str, on_progress: Callable[[Place], object] = lambda _: None
    ) -> SubmissionInFull:
        """Gives it once it has a result. A restart of the server does not end the wait."""
        route = path("me", "submissions", submission_id, "stream")
        with suppress(Overloaded, Unavailable):  # with no stream to be had, it polls
            for event in read_events(self._http, route, None):
                if event["event"] == "progress":
                    on_progress(cast(Place, event["data"]))
        read = partial(self.submission, submission_id)
        return poll(read, lambda found: found["finished"], "the result", None)

    def save(self, submission_id: str, file: Source) -> None:
        """Write its files, as a zip."""
        self._http.save(path("me", "submissions", submission_id, "files.zip"), Path(file))
