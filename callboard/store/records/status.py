"""`minutes`, and `meta`, which has one document for each thing that the fleet has only one of."""

from datetime import datetime
from typing import NotRequired, TypedDict

from callboard.common.documents import Json


class Minute(TypedDict):
    """One point of the overview's chart."""

    _id: str  # `YYYYMMDDHHMM/COURSE`
    course: str | None  # None for the whole fleet
    minute: datetime
    queued: NotRequired[int]  # the most jobs that were seen waiting
    finished: NotRequired[int]


class Peak(TypedDict):
    """The most slots that a pool has lately wanted."""

    pool: str
    slots: int
    at: datetime


class Meta(TypedDict, total=False):
    """Each document has `_id`, and the fields that stand under its name."""

    _id: str

    # "format"
    version: int
    upgrading_since: datetime  # a process is migrating it to the next version
    restoring: bool  # a restore has begun and not ended

    # "listening"
    stamped_at: datetime  # some web process was listening until then
    since: datetime  # when that stretch of listening began

    # "clock", whose `at` is when web or control last noted the time
    stepped_back_at: datetime
    leapt_at: datetime  # when it last went far ahead

    # "totals"
    until: datetime  # jobs that finished before then are counted
    finished: dict[str, int]  # by status

    # "stray_chunks"
    after: str  # the id of the file that their sweep has come to

    # "reading": how much work there was, and room for it. See `status.readings`.
    at: datetime
    queued: list[tuple[str, int]]  # by course; pairs, since a course's name may hold a dot
    running: list[tuple[str, int]]
    workers: int
    slots: int
    tails: list[Json]
    demand: list[Json]  # each a `jobs.demand.Demand`

    # "scaling": see `upkeep.scaling`
    due_at: datetime  # when a control may next call the scale script
    own: list[str]  # the workers that it last listed
    leaving: list[str]  # those of them that were drained as spare
    peaks: list[Peak]

    # "pools", which has `at` too
    pools: list[Json]  # each a `jobs.waits.Pool`
