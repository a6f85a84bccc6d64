import os
import tempfile
import uuid
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, TypedDict, Unpack, cast

from callboard.client.assignments import Assignment
from callboard.client.jobs import JobSummary
from callboard.client.runs import Run
from callboard.client.transport import UPLOAD_SECONDS, Transport, path
from callboard.client.workers import Bar
from callboard.protocol.file_refs import FileRef

if TYPE_CHECKING:  # these would slow the client's start
    from callboard.formats.autograders.spec import Overrides
    from callboard.formats.submissions.records import Submission


Source = str | os.PathLike[str]


class Soundness(TypedDict):
    bars: list[Bar]
    review_due: bool  # some results are about to be confirmed or regraded


class Trial(TypedDict):
    name: str  # `solution` or `empty submission`
    job: str
    status: str  # its job's, or that job's state while it has none
    score: float | None
    max_score: float | None
    problem: str  # how the result is not what it should be
    waiting_for: str | None


class Check(TypedDict):
    run: str
    is_sound: bool | None  # None until its run has ended
    trials: list[Trial]


def assignment_path(course: str, assignment: str, *rest: str) -> str:
    return path("courses", course, "assignments", assignment, *rest)


class Submissions:
    """Autograders, and the work that they grade."""

    def __init__(self, transport: Transport) -> None:
        self._http = transport

    def put_autograder(
        self, course: str, assignment: str, autograder: Source, **overrides: "Unpack[Overrides]"
    ) -> Assignment:
        """Create or replace an assignment from a folder or zip.

        `overrides` are `max_score`, `due`, `counts`, `image`, `timeout` and `memory`.
        """
        from callboard.formats.autograders.bundles import (
            write_bundle,  # loads the archive libraries
        )

        with tempfile.TemporaryFile() as bundle:
            write_bundle(Path(autograder), bundle)
            route = assignment_path(course, assignment, "autograder")
            return cast(Assignment, self._http.send_file("PUT", route, bundle, overrides))

    def put_solution(self, course: str, assignment: str, solution: Source) -> Assignment:
        """Set the file, zip or folder that each worker must pass before it grades anyone."""
        from callboard.formats.submissions.downloads import (
            as_one_file,  # loads the archive libraries
        )

        with as_one_file(Path(solution)) as (filename, body):
            route = assignment_path(course, assignment, "solution")
            return cast(
                Assignment, self._http.send_file("PUT", route, body, {"filename": filename})
            )

    def remove_solution(self, course: str, assignment: str) -> Assignment:
        route = assignment_path(course, assignment, "solution")
        return cast(Assignment, self._http.call("DELETE", route, repeatable=True))

    def check(self, course: str, assignment: str) -> Check:
        """Start to try the autograder on the fleet, with its solution and an empty submission."""
        route = assignment_path(course, assignment, "check")
        return cast(Check, self._http.call("POST", route, repeatable=True))

    def last_check(self, course: str, assignment: str) -> Check:
        """Raises `NotFound` if the present autograder and solution have had none."""
        return cast(Check, self._http.call("GET", assignment_path(course, assignment, "check")))

    def soundness(self, course: str, assignment: str) -> Soundness:
        """The workers that are barred from the assignment, with their output."""
        route = assignment_path(course, assignment, "soundness")
        return cast(Soundness, self._http.call("GET", route))

    def submit(
        self,
        course: str,
        assignment: str,
        student: str,
        work: Source,
        *,
        name: str | None = None,
        email: str | None = None,
        idempotency_key: str | None = None,
        force: bool = False,
    ) -> JobSummary:
        """Grade one student's file, zip or folder. Gives its job.

        Raises `NotAccepted` outside their dates or over their quota, unless staff `force` it.
        """
        from callboard.formats.submissions.downloads import (
            as_one_file,  # loads the archive libraries
        )

        query = {
            "student": student,
            "name": name,
            "email": email,
            "force": "true" if force else None,
        }
        query["idempotency_key"] = idempotency_key or uuid.uuid4().hex
        with as_one_file(Path(work)) as (query["filename"], body):
            route = assignment_path(course, assignment, "submissions")
            return cast(JobSummary, self._http.send_file("POST", route, body, query))

    def history(self, course: str, assignment: str, student: str) -> Iterator[JobSummary]:
        """The jobs of a student's submissions, newest first."""
        route = assignment_path(course, assignment, "submissions")
        return self._http.pages(route, {"student": student})

    def upload(self, course: str, content: IO[bytes]) -> FileRef:
        """Store a submission's zip for `submit_class`. Gives its `id`, `sha256` and `size`."""
        return cast(
            FileRef, self._http.send_file("POST", path("courses", course, "files"), content)
        )

    def submit_class(
        self,
        course: str,
        assignment: str,
        submissions: Sequence["Submission | Mapping[str, Any]"],
        *,
        idempotency_key: str | None = None,
        skip_unknown: bool = False,
    ) -> Run:
        """Each submission is `{"students": [{"id": ...}], "file": what upload gave}`."""
        key = idempotency_key or uuid.uuid4().hex
        body = {"submissions": submissions, "idempotency_key": key, "skip_unknown": skip_unknown}
        route = assignment_path(course, assignment, "classes")
        return cast(
            Run, self._http.call("POST", route, body, repeatable=True, timeout=UPLOAD_SECONDS)
        )
