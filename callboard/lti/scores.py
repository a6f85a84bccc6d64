"""Scores on their way to an LMS. Each is tried until it arrives, or a newer one replaces it."""

from collections import Counter
from datetime import datetime, timedelta

from callboard.common import limits, retries
from callboard.common.ids import random_id
from callboard.common.text import cut_middle, folded
from callboard.courses import assignments, course_settings, roster
from callboard.lti import ties
from callboard.protocol.lti import ScoreState
from callboard.store import Query, Store, count_by
from callboard.store.paging import Cursor, Page, page
from callboard.store.records.lti import Score

NOT_ARRIVED: Query = {"state": {"$in": [ScoreState.WAITING, ScoreState.FAILING]}}
_SECOND = timedelta(seconds=1)


def due(now: datetime) -> Query:
    return {"state": ScoreState.WAITING, "due_at": now, "tries": 0, "error": None}


def take(store: Store, tie_id: str, *, now: datetime) -> Score | None:
    """The longest-due one, with the time of its next try already set.

    Each try has a later stamp than the one before, so an LMS refuses one that is overtaken. It is
    in a later second, since Moodle compares no more than that.
    """
    waiting = {"tie": tie_id, "due_at": {"$lte": now}}
    while score := store.lti_scores.find_one(waiting, sort=[("due_at", 1)]):
        last = score.get("stamp")
        score["stamp"] = max(now, last.replace(microsecond=0) + _SECOND) if last else now
        score["tries"] += 1
        score["due_at"] = now + retries.pause(score["tries"], limits.LTI_RETRY_SECONDS)
        same = {"_id": score["_id"], "version": score["version"], "stamp": last}
        taken = {name: score.get(name) for name in ("stamp", "tries", "due_at")}
        if store.lti_scores.update_one(same, {"$set": taken}).matched_count:
            return score
    return None


def record(store: Store, score: Score, error: str | None) -> None:
    """Store how a try went, unless there is a newer one. `error` is `None` if it arrived."""
    outcome: Query = {"state": ScoreState.ARRIVED, "due_at": None, "error": None}
    if error is not None:
        outcome = {"state": ScoreState.FAILING, "error": cut_middle(error, limits.TEXT_LENGTH)}
    same = {"_id": score["_id"], "version": score["version"], "stamp": score["stamp"]}
    store.lti_scores.update_one(same, {"$set": outcome})


def listing(
    store: Store,
    course: str,
    cursor: Cursor,
    *,
    assignment: str | None = None,
    student: str | None = None,
    everything: bool = False,
) -> Page[Score]:
    """By assignment and student. Only those that have not arrived, unless `everything`."""
    ties.of_course(store, course)
    return page(store.lti_scores, _chosen(store, course, assignment, student, everything), cursor)


def tally(store: Store, course: str) -> Counter[str]:
    return count_by(store.lti_scores, {"course": course}, "state")


def resend(
    store: Store,
    course: str,
    *,
    assignment: str | None = None,
    student: str | None = None,
    everything: bool = False,
    now: datetime,
) -> int:
    """Send those of `listing` now, and look afresh at the columns and grades. Gives how many."""
    course_settings.require_open(store, course)
    ties.required(store, course)
    chosen = _chosen(store, course, assignment, student, everything)
    again = store.lti_scores.update_many(chosen, {"$set": due(now) | {"version": random_id()}})
    afresh: Query = {"due_at": now, "lease": None, "columns_due_at": now, "marks": {}}
    store.lti_ties.update_many({"course": course}, {"$set": afresh})
    return again.matched_count


def _chosen(
    store: Store, course: str, assignment: str | None, student: str | None, everything: bool
) -> Query:
    query: Query = {"course": course, **({} if everything else NOT_ARRIVED)}
    if assignment is not None:
        query["assignment"] = assignments.get(store, course, assignment)["name"]
    if student is not None:
        query["key"] = folded(roster.get(store, course, student)["id"])
    return query
