"""`fetches`."""

from datetime import datetime
from typing import NotRequired

from callboard.protocol.fetch_states import FetchState
from callboard.store.records.gradebook import Origin, StudentsRecord


class Fetch(StudentsRecord):
    """A hand-in from `student`'s repository: one that they asked for, or the tip at a deadline."""

    group: list[str]  # the ids of all whom it counts for, with `student` first
    keys: list[str]  # the same in lower case
    turns: list[str]  # hashes that no other fetch has, so that it is stored once
    number: int  # a request's place among its students', from 1; 0 at a deadline
    origin: Origin  # of its submission
    ref: str  # the branch, tag or hash
    url: str  # as it was last tried; empty if the roster gives none
    asked_at: datetime  # when it counts as handed in
    doubt_at: datetime | None  # a tip that is looked up after this may hold work that came too late
    commit: str | None
    fixed_at: datetime | None  # from when its files could no longer change
    tip: str | None  # where the assignment's branch stood when it was looked up
    is_tip_late: NotRequired[bool]  # so long after `asked_at` that it may have moved in between
    complete: NotRequired[bool]  # its student wants it refused if it lacks a file that is expected
    state: FetchState
    problem: str  # why it was not taken, or why the last try failed
    lacks_files: NotRequired[bool]  # that is the problem, which its student may overrule
    notes: list[str]  # on what the submission lacks
    job: str | None  # its submission's first
    tries: int  # each claim raises it, and only the last claim's holder may write
    failures: int  # in a row
    due_at: datetime | None  # when control next works on it
    give_up_at: datetime
    insists: bool  # staff have asked for it again, so it is not skipped
    attend_at: datetime | None  # from when staff should look at it
