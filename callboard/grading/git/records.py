"""Making and finding the records of fetches."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from callboard.common import limits
from callboard.common.ids import time_ordered_id
from callboard.common.text import folded
from callboard.courses.students import Student
from callboard.formats.submissions.git_refs import is_hash
from callboard.protocol.fetch_states import PENDING, FetchState
from callboard.store import Query, Store
from callboard.store.records.fetches import Fetch
from callboard.store.records.gradebook import Origin

PROMPT = timedelta(seconds=limits.GIT_PROMPT_SECONDS)
PATIENCE = timedelta(days=limits.GIT_RETRY_DAYS)
UNDER_WAY: Query = {"state": {"$in": list(PENDING)}}


def new(
    course: str,
    assignment: str,
    members: Sequence[Student],
    origin: Origin,
    ref: str,
    *,
    asked_at: datetime,
    due: datetime | None,
    now: datetime,
) -> Fetch:
    """Up to `due`, a push that slips in before the lookup gains its students nothing."""
    doubt_at = due and max(due, asked_at + PROMPT)
    return {
        "_id": time_ordered_id(now),
        "course": course,
        "assignment": assignment,
        "student": members[0].id,
        "key": folded(members[0].id),
        "group": [each.id for each in members],
        "keys": [folded(each.id) for each in members],
        "turns": [],
        "number": 0,
        "origin": origin,
        "ref": ref,
        "url": "",
        "asked_at": asked_at,
        "doubt_at": doubt_at,
        "commit": ref if is_hash(ref) else None,
        "fixed_at": asked_at if is_hash(ref) else None,
        "tip": None,
        "state": FetchState.ASKED,
        "problem": "",
        "notes": [],
        "job": None,
        "tries": 0,
        "failures": 0,
        "due_at": now,
        "give_up_at": now + PATIENCE,
        "insists": False,
        "attend_at": doubt_at,
    }


def of_students(course: str, assignment: str, ids: Sequence[str]) -> Query:
    return {"course": course, "assignment": assignment, "keys": {"$in": list(map(folded, ids))}}


def awaited_keys(store: Store, course: str, assignment: str) -> frozenset[str]:
    """Of the students who have a fetch under way."""
    theirs = {"course": course, "assignment": assignment, **UNDER_WAY}
    return frozenset(store.fetches.distinct("keys", theirs))


def was_fixed_late(fetch: Fetch) -> bool:
    """Its commit may have been pushed after the time that counts."""
    return bool(fetch["fixed_at"] and fetch["doubt_at"] and fetch["fixed_at"] > fetch["doubt_at"])
