"""`deletions`."""

from datetime import datetime
from typing import TypedDict


class Deletion(TypedDict):
    """An order to delete a course, an assignment or a person's data, until it is carried out."""

    _id: str  # derived from what it deletes, so that a repeat goes on with it
    course: str
    assignment: str | None
    ids: list[str]  # a person's, as their work may be stored; empty for anything else
    any_case: bool  # those match in any case, as on a roster
    asked_at: datetime
    due_at: datetime  # when a sweep takes over; whoever is at work keeps moving it on
    # Noted before the records that name them go, so that a crash loses track of none.
    jobs: list[str]
    files: list[str]
    is_done: bool  # it waits only to look again for what was being written meanwhile
