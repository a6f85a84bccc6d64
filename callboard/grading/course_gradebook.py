"""A course's gradebook: a row for each student, across all its assignments."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import chain, islice
from typing import TypedDict

from callboard.common.errors import NotFound
from callboard.common.text import one_line, quoted
from callboard.courses import roster, students
from callboard.courses.students import Student
from callboard.formats.gradebooks.tables import Cell, write_table
from callboard.grading import class_lists, grade_lines
from callboard.grading.grade_lines import GradeLine
from callboard.grading.terms import Term
from callboard.protocol.grade_states import GradeState
from callboard.store import Store
from callboard.store.paging import Cursor, Page

_GRADES_AT_ONCE = 600  # students times assignments


class Heading(TypedDict):
    assignment: str
    due: datetime | None
    max_score: float | None  # of its present autograder
    published: bool


class Row(TypedDict):
    student: str
    name: str
    section: str  # this and the next are empty without a roster
    group: str
    total: float  # of the scores that there are
    slip_days_left: int
    grades: dict[str, GradeLine]  # by assignment, in the order of the headings


@dataclass(frozen=True)
class GradebookPage(Page[Row]):
    assignments: list[Heading]  # by due date


def page(
    store: Store,
    course: str,
    cursor: Cursor,
    which: roster.Filter = roster.STUDENTS,
    student: str | None = None,
) -> GradebookPage:
    """It reads only that page's work. With `student`, the page is that one's row."""
    term = Term(store, course)
    if student is not None:
        return GradebookPage([_row_of(term, student)], None, _headings(term))
    found = list(islice(_rows(term, which, cursor.after or "", cursor.limit + 1), cursor.limit + 1))
    items = found[: cursor.limit]
    following = items[-1]["student"] if len(found) > len(items) else None
    return GradebookPage(items, following, _headings(term))


def _row_of(term: Term, student: str) -> Row:
    whose = students.find(term.store, term.course, student)
    (row,) = _rows_of(term, [whose])
    if not (whose.enrolment or any(line["job"] for line in row["grades"].values())):
        raise NotFound(f"course {quoted(term.course)} has no student {quoted(student)}")
    return row


def as_csv(store: Store, course: str, which: roster.Filter = roster.STUDENTS) -> str:
    """Where there is no score, a cell says why: `missing`, `pending` or `error`."""
    term = Term(store, course)
    names = [column.name for column in term.columns]
    header = ["student", "name", "section", "group", *names, "total", "slip_days_left"]
    rows = map(_cells, _rows(term, which, "", _GRADES_AT_ONCE))
    return write_table(chain([header], rows))


def _cells(row: Row) -> list[Cell]:
    who = one_line(row["student"]), row["name"], row["section"], row["group"]
    return [*who, *map(_cell, row["grades"].values()), row["total"], row["slip_days_left"]]


def _cell(line: GradeLine) -> GradeState | float:
    return line["state"] if line["score"] is None else line["score"]


def _headings(term: Term) -> list[Heading]:
    return [
        {
            "assignment": column.name,
            "due": column.policy.due,
            "max_score": term.max_score(column),
            "published": column.policy.published,
        }
        for column in term.columns
    ]


def _rows(term: Term, which: roster.Filter, after: str, wanted: int) -> Iterator[Row]:
    size = min(wanted, _GRADES_AT_ONCE // max(1, len(term.columns)) + 1)
    for some in class_lists.batches(term.store, term.course, None, which, after, size):
        yield from _rows_of(term, some)


def _rows_of(term: Term, some: list[Student]) -> Iterator[Row]:
    for student, grades in zip(some, term.grades(some), strict=True):
        person = student.enrolment
        scores = (grade.score or 0 for grade in grades.values())
        yield {
            "student": student.id,
            "name": grade_lines.name_of(student, list(grades.values())),
            "section": person["section"] if person else "",
            "group": person["group"] if person else "",
            "total": round(sum(scores), 9),
            "slip_days_left": term.slip_days - sum(it.slip_days_spent for it in grades.values()),
            "grades": {
                column.name: grade_lines.line(term, column, student, grades[column.name])
                for column in term.columns
            },
        }
