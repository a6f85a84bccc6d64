"""`submissions`, `extensions` and `adjustments`: the facts from which a grade is derived."""

from datetime import datetime
from enum import StrEnum
from typing import NotRequired, TypedDict

from callboard.protocol.file_refs import FileRef


class Origin(StrEnum):
    """How a submission came. Only those in `USING_QUOTA` use their student's quota."""

    UPLOAD = "upload"
    STAFF = "staff"  # an upload that staff let past the dates and the quota
    DOWNLOAD = "download"  # with a class's
    GIT = "git"  # a commit that its student asked for
    DEADLINE = "deadline"  # the tip of their branch, which a schedule took


USING_QUOTA = (Origin.UPLOAD, Origin.GIT)


class FromGit(TypedDict, total=False):
    commit: str  # its hash
    fetch: str  # the id of the fetch that got it


class Receipt(FromGit):
    """What a run's roster keeps of a new submission for its records, beside what its job gets."""

    origin: Origin
    original: str
    marked_late: bool
    due: str | None  # ISO 8601; it becomes `due_then`
    sequence: int


class StudentsRecord(TypedDict):
    """Something about one student's work on one assignment."""

    _id: str
    course: str
    assignment: str
    student: str  # their id
    key: str  # the same in lower case, by which a roster finds it


class SubmissionRecord(StudentsRecord, FromGit):
    """What a student handed in. It never changes, and each member of a group has a copy.

    One with neither a file nor a problem says that a class was graded without this student.
    """

    job: str  # the id of the job that first graded it, which its regrades name as `first_job`
    run: str  # that job's
    name: str  # the student's, where it was known
    group: list[str]  # the ids of all who handed it in
    origin: Origin
    source: str  # what the download calls it, or its repository and commit
    file: FileRef | None  # its zip
    problem: str  # why there is no file, if one was handed in
    original: str  # a hash of its files before they were tidied, where that is known
    received_at: datetime
    sequence: int  # orders a student's that were received in the same millisecond
    submitted_at: datetime | None  # when it was handed in, which a download may not say
    marked_late: bool  # its LMS calls it late, and no time shows by how much
    due_then: datetime | None  # the assignment's due date at the time of receipt


class Decision(StudentsRecord):
    """Something that staff decided. Its `_id` sorts by time, and none is ever changed."""

    reason: str
    by: str  # the name of the token that was used
    at: datetime


class Extension(Decision):
    """A student's newest is the one in force. One that grants nothing withdraws those before."""

    opens: datetime | None
    due: datetime | None
    closes: datetime | None  # None moves the close as far as `due` was moved
    time_zone: NotRequired[str]  # by whose clocks it is moved; without one, UTC's
    extra_submissions: int
    group: str  # the one that it was granted to, if any
    turn: NotRequired[str]  # derived from the one that it follows, so that only one can do so


class Adjustment(Decision):
    """Points that are added after penalties. All of a student's add up."""

    points: float
