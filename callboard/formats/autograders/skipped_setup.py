"""Zeros that may come from a `setup.sh` which was not run, and not from the student."""

from collections.abc import Iterator
from typing import TypeVar

from callboard.formats.autograders.spec import GRADESCOPE_SETUP, Autograder
from callboard.protocol.job_reports import ReportFields
from callboard.protocol.job_states import Status

T = TypeVar("T")

NOTE = f"{GRADESCOPE_SETUP} is not run"  # how the autograder's note of it begins
ADVICE = (
    f"held, since nothing has scored above zero and {GRADESCOPE_SETUP} is not run on the image "
    '"host"; name a Docker image to have it run, such as --image ubuntu:22.04'
)


def applies_to(autograder: Autograder) -> bool:
    return any(note.startswith(NOTE) for note in autograder.notes)


def with_zeros_held(graded: Iterator[tuple[T, ReportFields]]) -> Iterator[tuple[T, ReportFields]]:
    """A class's reports. Its zeros wait for a score above zero, and without one become errors."""
    zeros: list[tuple[T, ReportFields]] = []
    for work, report in graded:
        if (grade := report.get("grade")) is None:
            yield work, report
        elif grade["score"] > 0:
            yield from (*zeros, (work, report))
            yield from graded
            return
        else:
            zeros.append((work, report))
    for work, report in zeros:
        yield work, {**report, "status": Status.GRADER_ERROR, "detail": ADVICE, "grade": None}
