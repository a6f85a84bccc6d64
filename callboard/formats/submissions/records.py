"""A submission's record, as `Class.submission` makes it and a job keeps it."""

from collections.abc import Mapping
from typing import Any

from callboard.common import limits
from callboard.common.archives import Bounds
from callboard.protocol.job_states import Status

BOUNDS = Bounds(limits.SUBMISSION_BYTES, limits.SUBMISSION_FILES)  # of its zip


def ungraded(submission: Mapping[str, Any]) -> dict[str, Any]:
    """The `status` and `detail` of a submission that has no file to grade."""
    if submission["problem"]:
        return {"status": Status.GRADER_ERROR, "detail": submission["problem"]}
    return {"status": Status.MISSING, "detail": ""}


def identity(submission: Mapping[str, Any]) -> Any:
    """What stays the same when a request is sent again, and its files are stored again."""
    return submission["students"], submission["file"] and submission["file"]["sha256"]
