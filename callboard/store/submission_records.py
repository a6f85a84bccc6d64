"""The records of a submission, made from its entry in a run's roster.

A run is stored in one write, and its submissions and jobs follow from it. So a class is taken
whole or not at all, and whatever mends a run's jobs after a crash mends its submissions too.
"""

from datetime import UTC, datetime

from callboard.common.text import folded
from callboard.formats.submissions.records import Submission
from callboard.store.records.gradebook import FromGit, Origin, Receipt, SubmissionRecord


def record_id(job_id: str, student: str) -> str:
    """Not by their place in the group, which changes when a member's data is deleted."""
    return f"{job_id}/{student}"


def receipt(submission: Submission, autograders_due: str | None) -> Receipt:
    """What the submission itself tells, which is all that format 1 kept."""
    handed_in, due = _time(submission.get("submitted_at")), _time(autograders_due)
    is_late_by_its_time = bool(handed_in and due and handed_in > due)
    return {
        "origin": Origin.UPLOAD if "previous" in submission else Origin.DOWNLOAD,
        "original": submission.get("original", ""),
        "marked_late": submission["late"] and not is_late_by_its_time,
        "due": autograders_due,
        "sequence": 0,
    }


def records(
    course: str, assignment: str, run: str, job: str, submission: Submission, receipt: Receipt
) -> list[SubmissionRecord]:
    """One for each of its students."""
    group = [student["id"] for student in submission["students"]]
    from_git: FromGit = {}
    if "commit" in receipt:
        from_git = {"commit": receipt["commit"], "fetch": receipt["fetch"]}
    return [
        {
            **from_git,
            "_id": record_id(job, student["id"]),
            "course": course,
            "assignment": assignment,
            "student": student["id"],
            "key": folded(student["id"]),
            "job": job,
            "run": run,
            "name": student["name"],
            "group": group,
            "origin": receipt["origin"],
            "source": submission.get("source", ""),
            "file": submission["file"],
            "problem": submission["problem"],
            "original": receipt["original"],
            "received_at": datetime.fromisoformat(submission["received_at"]),
            "sequence": receipt["sequence"],
            "submitted_at": _time(submission.get("submitted_at")),
            "marked_late": receipt["marked_late"],
            "due_then": _time(receipt["due"]),
        }
        for student in submission["students"]
    ]


def _time(text: str | None) -> datetime | None:
    """A program that lists a class's submissions may send any text as a time."""
    try:
        moment = datetime.fromisoformat(text or "")
        return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
    except (ValueError, OverflowError):
        return None
