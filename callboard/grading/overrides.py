"""Scores that staff set by hand. Each decision is a record of its own, and none is ever removed."""

from datetime import datetime

from callboard.common.errors import Conflict, NotFound
from callboard.common.ids import time_ordered_id
from callboard.common.text import folded, quoted
from callboard.courses import assignments
from callboard.store import Query, Store
from callboard.store.records.courses import Override


def decide(
    store: Store,
    course: str,
    assignment: str,
    *,
    student: str,
    score: float | None,
    reason: str,
    by: str,
    now: datetime,
) -> Override:
    """Set a student's score or, with `None`, go back to the autograder's."""
    earlier = history(store, course, assignment, student)
    work = {"course": course, "assignment": assignment}
    if store.jobs.find_one({**work, "submission.students.id": student}, ["_id"]) is None:
        raise NotFound(f"assignment {quoted(assignment)} has no student {quoted(student)}")
    if score is None and (not earlier or earlier[0]["score"] is None):
        raise Conflict(f"the score of {quoted(student)} is not overridden")
    override: Override = {
        "_id": time_ordered_id(now),
        "course": course,
        "assignment": assignment,
        "student": student,
        "key": folded(student),
        "score": score,
        "reason": reason,
        "by": by,
        "at": now,
    }
    store.overrides.insert_one(override)
    return override


def history(
    store: Store, course: str, assignment: str, student: str | Query | None
) -> list[Override]:
    """Newest first. `student` is an id, a condition on ids, or `None` for everyone."""
    assignments.get(store, course, assignment)
    query = {
        "course": course,
        "assignment": assignment,
        **({"student": student} if student else {}),
    }
    return list(store.overrides.find(query, sort=[("_id", -1)]))


def in_force(
    store: Store, course: str, assignment: str, student: str | Query
) -> dict[str, Override]:
    """By student."""
    decisions = history(store, course, assignment, student)
    newest = {each["student"]: each for each in reversed(decisions)}
    return {whose: each for whose, each in newest.items() if each["score"] is not None}
