"""Tests that ended before they wrote any result, as when the student's code crashes them."""

import dataclasses
import re
import signal
from collections.abc import Sequence

from callboard.common.documents import to_document
from callboard.formats.autograders.grades import Grade
from callboard.protocol.job_reports import Report, StageEnding
from callboard.protocol.job_states import Status

# A report's detail is all that tells these from malformed results. Released workers say the first.
NOT_WRITTEN = "it was not written as a plain file"
NOT_PRINTED = "no scores were printed"
_NO_RESULTS = re.compile(f"no score in [^:]+: (?:{NOT_WRITTEN}|{NOT_PRINTED})")

_KILLED = 128  # a shell adds this to the number of the signal
_SIGNALS: dict[int, str] = {
    signal.SIGSEGV: "a segmentation fault",
    signal.SIGABRT: "an abort, such as a failed assertion",
    signal.SIGFPE: "an arithmetic error, such as a division by zero",
    signal.SIGBUS: "a bus error",
    signal.SIGILL: "an illegal instruction",
}


def explanation(status: Status, detail: str, stages: Sequence[StageEnding]) -> str:
    """What the student is told, or "" if it was no crash. The log might name a hidden test."""
    if status != Status.GRADER_ERROR or not stages or not _NO_RESULTS.match(detail):
        return ""
    code = stages[-1]["exit_code"]
    how = _SIGNALS.get(code - _KILLED, f"exit code {code}")
    return (
        f"The tests ended with {how}, before they had written their results. "
        "That happens when the code under test crashes, or exits the whole program."
    )


def as_students_zero(report: Report) -> Report:
    """A crash, scored as the student's own. Any other report stays as it is."""
    if told := explanation(report.status, report.detail, report.stages):
        grade = to_document(Grade(0, output=told))
        return dataclasses.replace(report, status=Status.GRADED, grade=grade)
    return report
