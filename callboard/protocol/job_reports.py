"""What a worker says about an attempt that it has ended."""

from dataclasses import dataclass, field
from typing import NotRequired, TypedDict

from callboard.protocol.job_states import Status
from callboard.protocol.room import Void


class StageEnding(TypedDict):
    """How one stage ended. Broadway's graders report what they like in its place."""

    ending: str  # `exited`, or why it was stopped
    success: bool  # it exited 0
    exit_code: int
    seconds: float
    peak_memory_bytes: int | None  # None where it can't be measured
    image_digest: str | None  # None on the image "host"


class ReportedTest(TypedDict):
    """An `autograders.grades.Check`, as it is sent and stored."""

    name: str
    passed: bool | None
    score: float | None
    max_score: float | None
    output: str
    visibility: str
    output_format: NotRequired[str]


class ReportedGrade(TypedDict):
    """An `autograders.grades.Grade`, as it is sent and stored."""

    score: float
    possible: float | None
    output: NotRequired[str]
    tests: NotRequired[list[ReportedTest]]
    visibility: NotRequired[str]
    log_visibility: NotRequired[str]
    output_format: NotRequired[str]
    packed_results: NotRequired[str]
    unmatched: NotRequired[list[str]]  # for `callboard check`; a server does not keep it


@dataclass(frozen=True)
class Report:
    status: Status
    success: bool = False  # every stage exited 0
    detail: str = ""  # one line on why it did not succeed
    stages: list[StageEnding] = field(default_factory=list)  # one for each stage that ran
    stdout: str = ""
    stderr: str = ""
    grade: ReportedGrade | None = None  # for a submission
    void: Void | None = None  # with a host error that a job may have caused


class ReportFields(TypedDict):
    """A `Report` as a dict, which may leave out what has a default."""

    status: Status
    detail: str
    success: NotRequired[bool]
    stages: NotRequired[list[StageEnding]]
    stdout: NotRequired[str]
    stderr: NotRequired[str]
    grade: NotRequired[ReportedGrade | None]
    void: NotRequired[Void | None]
