"""`schedules`."""

from datetime import datetime
from typing import NotRequired, TypedDict


class Schedule(TypedDict):
    """A standing order to grade an assignment. Its runs are the record of what it has done."""

    _id: str
    course: str
    assignment: str
    at: datetime | None  # None follows the assignment's close
    by: str  # the name of the token that was used
    created_at: datetime
    due_at: datetime  # when a sweep next looks at it
    settled: str  # a hash of the facts under which it last had nothing to do
    tips_settled: NotRequired[str]  # the same, for the tips that it takes from git


class Scheduled(TypedDict):
    """What ties a run to its schedule."""

    id: str
    number: int  # counted from 1; no two of a schedule's runs can have the same
