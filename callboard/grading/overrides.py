"""Scores that staff set or adjust by hand. Each decision is a record, and none is ever removed."""

from datetime import datetime

from callboard.common.errors import Conflict, Invalid, NotFound
from callboard.common.text import quoted
from callboard.courses import assignments, course_settings, students
from callboard.courses.students import Student
from callboard.store import Store
from callboard.store.records.courses import Override
from callboard.store.records.gradebook import Adjustment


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
    whose = _known(store, course, assignment, student)
    if score is None:
        earlier = students.records_of(store, store.overrides, course, assignment, whose)
        if not earlier or earlier[-1]["score"] is None:
            raise Conflict(f"the score of {quoted(student)} is not overridden")
    decision = students.decision(
        store, store.overrides, course, assignment, whose, reason=reason, by=by, now=now
    )
    override: Override = {**decision, "score": score}
    store.overrides.insert_one(override)
    return override


def adjust(
    store: Store,
    course: str,
    assignment: str,
    *,
    student: str,
    points: float,
    reason: str,
    by: str,
    now: datetime,
) -> Adjustment:
    """Add points to whichever submission counts, or take some off. The opposite undoes it."""
    if not points:
        raise Invalid("an adjustment of 0 points would change nothing")
    whose = _known(store, course, assignment, student)
    decision = students.decision(
        store, store.adjustments, course, assignment, whose, reason=reason, by=by, now=now
    )
    adjustment: Adjustment = {**decision, "points": points}
    store.adjustments.insert_one(adjustment)
    return adjustment


def _known(store: Store, course: str, assignment: str, student: str) -> Student:
    """Someone on the roster, or with work."""
    assignments.get(store, course, assignment)
    course_settings.require_open(store, course)
    whose = students.find(store, course, student)
    if whose.enrolment or students.records_of(store, store.submissions, course, assignment, whose):
        return whose
    raise NotFound(f"assignment {quoted(assignment)} has no student {quoted(student)}")


def history(store: Store, course: str, assignment: str, student: str | None) -> list[Override]:
    return students.decisions(store, store.overrides, course, assignment, student)


def adjustments(
    store: Store, course: str, assignment: str, student: str | None
) -> list[Adjustment]:
    return students.decisions(store, store.adjustments, course, assignment, student)


def in_force(store: Store, course: str, assignment: str, student: str) -> Override | None:
    newest = next(iter(history(store, course, assignment, student)), None)
    return newest if newest and newest["score"] is not None else None
