"""The types of Broadway's documents. Its configurations, once checked, are our `Config`."""

from datetime import datetime, timedelta
from typing import Any, TypeAlias, TypedDict

from callboard.common.documents import Json
from callboard.protocol.job_states import Phase
from callboard.protocol.stages import StageConfig

Unchecked: TypeAlias = dict[str, Any]  # as Broadway's database has it


class _RunFields(TypedDict):
    state: str  # in Broadway's words
    assignment_id: str  # `COURSE/NAME`
    finished_at: datetime | None
    students_env: list[Json]  # each student's variables
    pre_processing_env: Json
    post_processing_env: Json


class CheckedRun(_RunFields):
    """Its dates are in the server's local time."""

    _id: object
    started_at: datetime | None


class BroadwayRun(_RunFields):
    """A run as the import uses it, with its dates in UTC."""

    _id: str
    course: str
    assignment: str
    started_at: datetime
    offset: timedelta  # of the server's local time from UTC


class _JobFields(TypedDict):
    type: str  # its phase, in Broadway's words
    worker_id: str | None  # None until a grader took it
    started_at: datetime | None
    finished_at: datetime | None
    success: bool
    results: list[Json]  # what the grader said of each stage
    stages: list[StageConfig]  # well formed only if `jobs.can_run` says so


class CheckedJob(_JobFields):
    """Its dates are in the server's local time."""

    _id: object
    queued_at: datetime | None


class BroadwayJob(_JobFields):
    """A job as the import uses it, with its dates in UTC."""

    _id: str
    queued_at: datetime
    phase: Phase
    index: int  # its place in the phase's roster


class CheckedWorker(TypedDict):
    _id: object
    worker_hostname: str
    last_seen: datetime | None  # in the server's local time
    jobs_processed: int
    use_ws: bool  # it connects by WebSocket
