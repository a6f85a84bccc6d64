"""What an LMS's gradebook should hold: each grade as its student may see it. It sends nothing."""

from collections.abc import Callable
from datetime import datetime

from pymongo import UpdateMany

from callboard.common.ids import digest, random_id
from callboard.common.text import folded
from callboard.courses import roster
from callboard.courses.students import Student
from callboard.grading import own_grades
from callboard.grading.own_grades import OwnGrade
from callboard.lti import columns, marks, scores
from callboard.store import Store
from callboard.store.records.lti import GradeColumn, Points, Tie
from callboard.store.records.people import Enrolment

_STUDENTS_AT_ONCE = 100


def reconcile(
    store: Store, tie: Tie, known: dict[str, str], *, go_on: Callable[[], object], now: datetime
) -> dict[str, str]:
    """Store the scores of each column whose mark is not the `known` one. Gives the marks.

    Those are read first, so whatever changes meanwhile is seen the next time. `go_on` is called
    between batches.
    """
    listed = columns.of_tie(store, tie["_id"])
    facts = marks.of(store, tie["course"], {it["assignment"] for it in listed}, now=now)
    found = {}
    for column in (it for it in listed if it["assignment"] in facts):
        found[column["_id"]] = digest(repr([facts[column["assignment"]], column["maximum"]]))
        if found[column["_id"]] != known.get(column["_id"]):
            _reconcile(store, column, go_on, now)
    return found


def points_of(grade: OwnGrade, column: GradeColumn) -> Points | None:
    """An LMS takes no negative score. With no maximum of ours, points are the column's own."""
    maximum = grade["max_score"] or column["maximum"]
    if grade["score"] is None or not maximum:
        return None
    score = max(grade["score"], 0)
    return {"score": score, "maximum": maximum, "submitted_at": grade["submitted_at"]}


def _reconcile(
    store: Store, column: GradeColumn, go_on: Callable[[], object], now: datetime
) -> None:
    course, its = column["course"], {"tie": column["tie"], "column": column["_id"]}
    members = roster.STUDENTS.query(store, course) | {"lms_courses": column["tie"]}
    people = list(store.enrolments.find(members))
    stored = list(store.lti_scores.find(its, ["user", "points"]))
    # A cell is an account's. What it holds may be of other work, or of another person.
    cells, kept = {it["user"]: it for it in stored}, set()
    for start in range(0, len(people), _STUDENTS_AT_ONCE):
        go_on()
        some = people[start : start + _STUDENTS_AT_ONCE]
        students = list(map(Student.enrolled, some))
        grades = own_grades.of_students(store, course, column["assignment"], students, now=now)
        writes = []
        for person, grade in zip(some, grades, strict=True):
            before, points = cells.get(person["lms_user"]), points_of(grade, column)
            if before or points:
                kept.add(its_id := _id(column, person))
                if not before or (before["_id"], before["points"]) != (its_id, points):
                    writes.append(_write(column, person, points, now))
        if writes:
            store.lti_scores.bulk_write(writes)
    store.lti_scores.delete_many(
        {"_id": {"$in": [it["_id"] for it in stored if it["_id"] not in kept]}}
    )


def _write(
    column: GradeColumn, person: Enrolment, points: Points | None, now: datetime
) -> UpdateMany:
    fields = {
        "tie": column["tie"],
        "column": column["_id"],
        "course": column["course"],
        "assignment": column["assignment"],
        "student": person["id"],
        "key": folded(person["id"]),
        "user": person["lms_user"],
        "points": points,
        "version": random_id(),
    }
    return UpdateMany({"_id": _id(column, person)}, {"$set": fields | scores.due(now)}, upsert=True)


def _id(column: GradeColumn, person: Enrolment) -> str:
    return f"{column['assignment']}/{folded(person['id'])}/{column['_id']}"
