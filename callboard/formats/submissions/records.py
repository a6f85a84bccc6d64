"""A submission's record, as `Class.submission` makes it and a job keeps it."""

from typing import NotRequired, TypedDict

from callboard.common import limits
from callboard.common.archives import Bounds
from callboard.protocol.file_refs import FileRef
from callboard.protocol.job_reports import ReportFields
from callboard.protocol.job_states import Status

BOUNDS = Bounds(limits.SUBMISSION_BYTES, limits.SUBMISSION_FILES)  # of its zip


class Author(TypedDict):
    """A student, as a submission names them."""

    id: str
    name: str  # this and the next are empty where they are unknown
    email: str


class EarlierSubmission(TypedDict):
    """In the words of Gradescope's `submission_metadata.json`."""

    submission_time: str
    score: float
    autograder_error: bool
    results: dict[str, float]
    packed_results: NotRequired[str]  # all of them, for the newest that has any


class OwnDates(TypedDict):
    """A student's, with any extension, in ISO 8601."""

    opens: str | None
    due: str | None
    closes: str | None


class Submission(TypedDict):
    students: list[Author]  # several for a group
    source: str  # what the download calls it
    late: bool
    submitted_at: str | None  # ISO 8601, where the LMS says
    notes: list[str]  # for staff: how it was matched and tidied
    problem: str  # why there is no file, if one was handed in
    file: FileRef | None  # its zip
    original: NotRequired[str]  # a hash of its files as they came, before any tidying
    dates: NotRequired[OwnDates]  # the server adds them
    received_at: NotRequired[str]  # ISO 8601; the server adds it
    previous: NotRequired[list[EarlierSubmission]]  # of a single upload's student, oldest first


def ungraded(submission: Submission) -> ReportFields:
    """The `status` and `detail` of a submission that has no file to grade."""
    if submission["problem"]:
        return {"status": Status.GRADER_ERROR, "detail": submission["problem"]}
    return {"status": Status.MISSING, "detail": ""}


def identity(submission: Submission) -> tuple[list[Author], str | None]:
    """What stays the same when a request is sent again, and its files are stored again."""
    return submission["students"], file["sha256"] if (file := submission["file"]) else None
