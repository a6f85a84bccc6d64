"""The reference solution: a submission that earns full marks on any sound machine."""

import io
from collections.abc import Mapping
from typing import IO

from callboard.common import archives
from callboard.common.errors import Invalid
from callboard.common.wording import spell_points
from callboard.formats.autograders.feedback import StaffView
from callboard.formats.autograders.spec import Autograder
from callboard.formats.gradebooks.rosters import Student
from callboard.formats.submissions.classes import Keep, blank_submission, one_submission
from callboard.formats.submissions.records import Submission
from callboard.protocol.file_refs import FileRef
from callboard.protocol.job_states import Status

AUTHOR = Student("solution")


def pack_solution(uploads: Mapping[str, IO[bytes]], autograder: Autograder, keep: Keep) -> FileRef:
    """Tidied as a student's upload is."""
    submission = one_submission(uploads, AUTHOR, autograder, keep)
    if submission["file"] is None:
        raise Invalid(f"the solution can't be graded: {submission['problem'] or 'it is empty'}")
    return submission["file"]


def as_submission(solution: FileRef, autograder: Autograder) -> Submission:
    """It is on time whenever it is graded, since an autograder may take points off for lateness."""
    return blank_submission([AUTHOR]) | {"file": solution, "submitted_at": autograder.due}


def shortfall(result: StaffView) -> str:
    """How the result misses its `max_score`, or "" if it doesn't."""
    score, maximum = result["score"] or 0, result["max_score"] or result["possible"]
    if result["status"] != Status.GRADED:
        return f"ends as {result['status']}: {result['detail']}"
    if round(score, 4) < round(maximum, 4) if maximum else score <= 0:
        return f"earns only {spell_points(score)}" + (f" of {maximum:g}" if maximum else "")
    return ""


def empty_submission(keep: Keep) -> Submission:
    archives.zip_files({}, nothing := io.BytesIO())
    nothing.seek(0)
    return blank_submission([Student("empty")]) | {"file": keep(nothing)}


def excess(result: StaffView) -> str:
    """What is wrong with the result of an empty submission, or "" if nothing is."""
    if result["status"] in (Status.HOST_ERROR, Status.CANCELLED):
        return f"could not be run: {result['detail']}"
    if (result["score"] or 0) > 0:
        return f"earns {spell_points(result['score'])}; is a solution left in the autograder?"
    return ""
