"""Gradescope's `submission_metadata.json`."""

import zlib
from datetime import UTC, datetime, timedelta

from callboard.client.jobs import Recipe
from callboard.common.documents import Json, unpack
from callboard.formats.autograders.spec import Autograder
from callboard.formats.submissions.records import EarlierSubmission, Submission

# Graders parse the dates without looking, so an assignment that has none is given far ones.
_LONG_AGO = datetime(1970, 1, 1, tzinfo=UTC)
_FAR_OFF = datetime(2999, 1, 1, tzinfo=UTC)
_MARGIN = timedelta(minutes=1)


def metadata(autograder: Autograder, job: Recipe) -> Json:
    submission = job["submission"]
    students = submission["students"]
    own = submission.get("dates") or {"opens": None, "due": autograder.due, "closes": None}
    opens, due, closes = _time(own["opens"]), _time(own["due"]), _time(own["closes"])
    dates = {
        "release_date": _spelled(opens or _LONG_AGO),
        "due_date": _spelled(due or closes or _FAR_OFF),
        "late_due_date": _spelled(closes) if due and closes and closes > due else None,
    }
    return {
        "id": _number(job.get("regrade_of") or job["id"]),
        "created_at": _spelled(_created_at(submission, due)),
        "submission_method": "upload",
        "users": [
            {
                "id": _number(student["id"]),
                "sid": student["id"],
                "name": student["name"],
                "email": student["email"],
                "assignment": dates,
            }
            for student in students
        ],
        "assignment": {
            "id": _number(job["assignment"]),
            "course_id": _number(job["course"]),
            "title": job["assignment"],
            **dates,
            "group_submission": len(students) > 1,
            "group_size": len(students) if len(students) > 1 else None,
            "total_points": str(float(autograder.max_score or 0)),
        },
        "previous_submissions": list(map(_earlier, submission.get("previous", []))),
    }


def _time(text: str | None) -> datetime | None:
    return datetime.fromisoformat(text) if text else None


def _created_at(submission: Submission, due: datetime | None) -> datetime:
    """A download may say only whether work was late. The day of grading must not decide that."""
    if submission["submitted_at"]:
        return datetime.fromisoformat(submission["submitted_at"])
    received = datetime.fromisoformat(submission["received_at"])
    if due is None:
        return received
    return due + _MARGIN if submission["late"] else min(received, due - _MARGIN)


def _earlier(earlier: EarlierSubmission) -> Json:
    whole = earlier.get("packed_results")
    return {
        "submission_time": _spelled(datetime.fromisoformat(earlier["submission_time"])),
        "score": earlier["score"],
        "autograder_error": earlier["autograder_error"],
        "results": earlier["results"] | (unpack(whole) if whole else {}),
    }


def _spelled(moment: datetime) -> str:
    """Always with microseconds and an offset: graders use `%Y-%m-%dT%H:%M:%S.%f%z`."""
    return moment.replace(tzinfo=moment.tzinfo or UTC).isoformat(timespec="microseconds")


def _number(name: str) -> int:
    """Gradescope's ids are integers, which graders use as seeds."""
    return zlib.crc32(name.encode())
