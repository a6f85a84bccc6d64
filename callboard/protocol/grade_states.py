"""Where a student stands on an assignment."""

from enum import StrEnum


class GradeState(StrEnum):
    GRADED = "graded"
    PENDING = "pending"  # some of their work is being graded, so any score may yet change
    ERROR = "error"  # the work that counts has no score, through no fault of theirs
    MISSING = "missing"
