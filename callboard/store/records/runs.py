"""`runs`."""

from datetime import datetime
from typing import NotRequired, TypeAlias, TypedDict

from callboard.common.documents import Json
from callboard.formats.submissions.records import Submission
from callboard.protocol.job_states import Phase, RunState
from callboard.store.records.gradebook import Receipt
from callboard.store.records.jobs import Regrade
from callboard.store.records.schedules import Scheduled


class RosterEntry(TypedDict):
    """What one job is made from."""

    env: Json  # its variables
    submission: NotRequired[Submission]
    receipt: NotRequired[Receipt]  # of a submission that is new
    regrade: NotRequired[Regrade]
    trial: NotRequired[bool]  # it is part of a check, and no student's work
    barred: NotRequired[list[str]]  # workers that must not run it
    config_of: NotRequired[str]  # the run whose configuration it keeps, if not its own
    until: NotRequired[str]  # ISO 8601; the deadline for which a schedule runs its pipeline
    deleted: NotRequired[bool]  # with its student's data; it only keeps the others in their places


RunRoster: TypeAlias = dict[Phase, list[RosterEntry]]


class Turn(TypedDict):
    """A student's place in the count of their uploads. No two runs share one."""

    id: str  # a hash of the assignment, the student and the count


class Run(TypedDict):
    """One grading of a roster."""

    _id: str  # sorts by time
    course: str
    assignment: str
    idempotency_key: str  # unique in the course; the run's id if the caller gave none
    request_hash: str  # tells a repeat of the request from another use of the key
    config: str  # packed `Config`, as the assignment had it when the run began
    roster: str  # packed `RunRoster`
    sizes: dict[str, int]  # by phase, how many jobs it has or will have
    priority: int  # of its jobs
    state: RunState
    phase: Phase  # the one under way, or the one in which it ended
    created_at: datetime
    finished_at: datetime | None
    checked_at: datetime | None  # when a sweep last looked at it; None once it has ended
    regrade: NotRequired[bool]  # its jobs grade earlier work again
    check: NotRequired[bool]  # its jobs are trials of the autograder
    turns: NotRequired[list[Turn]]  # one for each student of an upload under a quota
    schedule: NotRequired[Scheduled]  # that started it
    cancelled_by: NotRequired[str]
    cancelling: NotRequired[bool]  # it is cancelled, and some of its jobs may not be yet
    unannounced: NotRequired[bool]  # webhooks have yet to hear of its end
    stranded: NotRequired[bool]  # Broadway left it unfinished, and an import closed it
