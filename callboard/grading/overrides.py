"""Scores that staff set by hand. Each decision is a record of its own, and none is ever removed."""

from datetime import datetime

from callboard.common.errors import Conflict, NotFound
from callboard.common.ids import time_ordered_id
from callboard.common.text import quoted
from callboard.common.wording import spell_points
from callboard.courses import assignments
from callboard.protocol.job_states import Status
from callboard.store import Doc, Store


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
) -> Doc:
    """Set a student's score or, with `None`, go back to the autograder's."""
    earlier = history(store, course, assignment, student)
    work = {"course": course, "assignment": assignment}
    if store.jobs.find_one({**work, "submission.students.id": student}, ["_id"]) is None:
        raise NotFound(f"assignment {quoted(assignment)} has no student {quoted(student)}")
    if score is None and (not earlier or earlier[0]["score"] is None):
        raise Conflict(f"the score of {quoted(student)} is not overridden")
    decision = {"student": student, "score": score, "reason": reason, "by": by, "at": now}
    override = {"_id": time_ordered_id(now), **work, **decision}
    store.overrides.insert_one(override)
    return override


def history(store: Store, course: str, assignment: str, student: str | Doc | None) -> list[Doc]:
    """Newest first. `student` is an id, a condition on ids, or `None` for everyone."""
    assignments.get(store, course, assignment)
    query = {
        "course": course,
        "assignment": assignment,
        **({"student": student} if student else {}),
    }
    return list(store.overrides.find(query, sort=[("_id", -1)]))


def in_force(store: Store, course: str, assignment: str, student: str | Doc) -> dict[str, Doc]:
    """By student."""
    decisions = history(store, course, assignment, student)
    newest = {each["student"]: each for each in reversed(decisions)}
    return {whose: each for whose, each in newest.items() if each["score"] is not None}


def applied(override: Doc, line: Doc) -> Doc:
    """A student's line in the gradebook, with the score that staff gave."""
    was = line["status"] if line["score"] is None else spell_points(line["score"])
    detail = f"overridden by {override['by']} (was {was}): {override['reason']}"
    return {**line, "status": Status.GRADED, "score": override["score"], "detail": detail}
