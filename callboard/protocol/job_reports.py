"""What a worker says about an attempt that it has ended."""

from dataclasses import dataclass, field
from typing import Any

from callboard.protocol.job_states import Status


@dataclass(frozen=True)
class Report:
    status: Status
    success: bool = False  # every stage exited 0
    detail: str = ""  # one line on why it did not succeed
    stages: list[dict[str, Any]] = field(default_factory=list)  # one for each stage that ran
    stdout: str = ""
    stderr: str = ""
    grade: dict[str, Any] | None = None  # an `autograders.grades.Grade`, for a submission
