"""The words for where runs and jobs stand. Worker hosts share them, so no rules are here."""

from enum import StrEnum


class Phase(StrEnum):
    PRE = "pre"
    STUDENT = "student"
    POST = "post"


class Priority(StrEnum):
    STUDENT = "student"  # someone is waiting for the answer
    BULK = "bulk"


class Version(StrEnum):
    """Which autograder a regrade uses."""

    SAME = "same"  # the one that each job had
    CURRENT = "current"  # the one that the assignment has now


class RunState(StrEnum):
    RUNNING = "running"
    COMPLETE = "complete"
    FAILED = "failed"  # its pre or post job did not succeed
    CANCELLED = "cancelled"


class JobState(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    FINISHED = "finished"


UNFINISHED = {"state": {"$in": [JobState.QUEUED, JobState.RUNNING]}}


class Status(StrEnum):
    """How an attempt, or a job, ended."""

    GRADED = "graded"  # right or wrong: `success` and the score tell which
    TIMED_OUT = "timed_out"
    OUT_OF_MEMORY = "out_of_memory"
    GRADER_ERROR = "grader_error"  # the assignment's fault; no score
    HOST_ERROR = "host_error"  # a machine's fault; retried, and no score
    CANCELLED = "cancelled"
    MISSING = "missing"  # a student on the roster who handed nothing in


# The endings that show both the host and the assignment at work, whatever the student did.
RAN_WELL = (Status.GRADED, Status.TIMED_OUT, Status.OUT_OF_MEMORY)
