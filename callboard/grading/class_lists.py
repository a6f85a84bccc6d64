"""Who has a row in a gradebook: the roster's students, and whoever else has work."""

import heapq
from collections.abc import Generator, Iterator
from contextlib import closing
from itertools import groupby, islice

from callboard.common.text import folded, search_words
from callboard.courses import roster, students
from callboard.courses.students import Student
from callboard.store import Query, Store

_KEYS_AT_ONCE = 1000


def batches(
    store: Store, course: str, assignment: str | None, which: roster.Filter, after: str, size: int
) -> Iterator[list[Student]]:
    """Those whose ids follow `after`, in order and at most `size` at a time, read as needed."""
    listed = {**which.query(store, course), "_id": {"$gte": roster.key(course, after)}}
    with (
        closing(store.enrolments.find(listed, sort=[("_id", 1)], batch_size=size + 1)) as enrolled,
        closing(_with_work(store, course, assignment, which, after)) as with_work,
    ):
        # Of equals, the roster's comes first, and so is the one that is kept.
        merged = heapq.merge(map(Student.enrolled, enrolled), with_work, key=_place)
        start = _place(Student(after))
        later = (next(same) for place, same in groupby(merged, _place) if place > start)
        while batch := list(islice(later, size)):
            # Work under another of someone's ids is in their own row, if they have one.
            unsure = {folded(each.id) for each in batch if not each.enrolment}
            owned = students.owners(store, course, unsure) if unsure else {}
            yield [each for each in batch if each.enrolment or folded(each.id) not in owned]


def _place(student: Student) -> tuple[str, str]:
    return folded(student.id), student.id


def _with_work(
    store: Store, course: str, assignment: str | None, which: roster.Filter, after: str
) -> Generator[Student, None, None]:
    if which.section is not None or which.group is not None or which.dropped:
        return
    theirs: Query = {"course": course, "key": {"$gte": folded(after)}}
    theirs |= {"assignment": assignment} if assignment else {}
    fields = {"_id": False, "key": True, "student": True}  # which the index alone gives
    words = search_words(which.search) or which.search.split()
    found = store.submissions.find(
        theirs,
        fields | ({"name": True} if words else {}),
        sort=[("key", 1)],
        batch_size=_KEYS_AT_ONCE,
    )
    with closing(found):
        for _, alike in groupby(found, lambda record: record["key"]):
            ids = {
                record["student"]
                for record in alike
                if not words or _has_all(f"{record['student']} {record['name']}", words)
            }
            yield from map(Student, sorted(ids))


def _has_all(text: str, words: list[str]) -> bool:
    searched = " ".join(search_words(text))
    return all(word in searched for word in words)
