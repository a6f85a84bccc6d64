"""Where a student stands on an assignment, and why."""

from enum import StrEnum


class GradeState(StrEnum):
    GRADED = "graded"
    PENDING = "pending"  # some of their work is being graded, so any score may yet change
    ERROR = "error"  # work that counts, or may, has no score, through no fault of theirs
    MISSING = "missing"


class StepKind(StrEnum):
    """The steps by which a grade explains itself, in their order."""

    RAW_SCORE = "raw_score"
    EXTENSION = "extension"
    LATENESS = "lateness"
    SLIP_DAYS = "slip_days"
    LATE_PENALTY = "late_penalty"
    EXTRA_PENALTY = "extra_penalty"
    ADJUSTMENT = "adjustment"
    OVERRIDE = "override"


class SupersededBy(StrEnum):
    """What gives a student's grade in place of some job."""

    GRADING = "grading"  # another job of the same submission
    SUBMISSION = "submission"
    OVERRIDE = "override"
