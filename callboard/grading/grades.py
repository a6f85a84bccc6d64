"""An assignment's grades: each student's line, whether graded, pending, in error or missing."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice

from callboard.courses import roster, students
from callboard.courses.students import Student
from callboard.grading import class_lists, grade_lines, run_results
from callboard.grading.grade_lines import GradeLine
from callboard.grading.terms import Term
from callboard.protocol.grade_states import GradeState
from callboard.store import Store
from callboard.store.paging import Cursor, Page

_STUDENTS_AT_ONCE = 50


def current(
    store: Store, course: str, assignment: str, run_id: str | None = None
) -> list[GradeLine]:
    """Every student's line, in order of id. With `run_id`, only what that run gave."""
    if run_id is not None:
        return run_results.every_line(store, course, assignment, run_id)
    return list(_lines(Term(store, course, assignment), roster.STUDENTS, "", _STUDENTS_AT_ONCE))


def listing(
    store: Store,
    course: str,
    assignment: str,
    cursor: Cursor,
    *,
    run_id: str | None = None,
    student: str | None = None,
    which: roster.Filter = roster.STUDENTS,
    state: GradeState | None = None,
) -> Page[GradeLine]:
    """A page of `current`. It reads only that page's work, unless `state` passes over some."""
    if run_id is not None:
        whose = students.find(store, course, student).id if student else student
        return run_results.listing(store, course, assignment, run_id, cursor, whose)
    if student is not None:
        return Page(list(filter(None, [line_of(store, course, assignment, student)])), None)
    size = _STUDENTS_AT_ONCE if state else min(cursor.limit + 1, _STUDENTS_AT_ONCE + 1)
    lines = _lines(Term(store, course, assignment), which, cursor.after or "", size)
    found = list(islice((it for it in lines if state in (None, it["state"])), cursor.limit + 1))
    items = found[: cursor.limit]
    return Page(items, items[-1]["student"] if len(found) > len(items) else None)


def line_of(store: Store, course: str, assignment: str, student: str) -> GradeLine | None:
    """`None` for someone who is not on the roster and has no work."""
    whose = students.find(store, course, student)
    (line,) = _lines_of(Term(store, course, assignment), [whose])
    return line if whose.enrolment or line["job"] else None


def tally(
    store: Store, course: str, assignment: str, which: roster.Filter = roster.STUDENTS
) -> dict[GradeState, int]:
    """How many students are in each state. It reads the whole class's work."""
    lines = _lines(Term(store, course, assignment), which, "", _STUDENTS_AT_ONCE)
    counts = Counter(line["state"] for line in lines)
    return {state: counts[state] for state in GradeState}


def _lines(term: Term, which: roster.Filter, after: str, size: int) -> Iterator[GradeLine]:
    (column,) = term.columns
    for some in class_lists.batches(term.store, term.course, column.name, which, after, size):
        yield from _lines_of(term, some)


def _lines_of(term: Term, some: list[Student]) -> Iterator[GradeLine]:
    (column,) = term.columns
    for student, grades in zip(some, term.grades(some), strict=True):
        yield grade_lines.line(term, column, student, grades[column.name])
