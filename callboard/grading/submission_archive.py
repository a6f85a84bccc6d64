"""A course's submissions as one zip, which is made as it is read."""

import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from io import BytesIO
from tempfile import SpooledTemporaryFile

from callboard.common import limits
from callboard.common.errors import NotFound
from callboard.common.text import file_stem
from callboard.courses import roster
from callboard.courses.students import Student
from callboard.formats.gradebooks.tables import Cell, write_table
from callboard.grading import class_lists
from callboard.grading.derivation import Worth
from callboard.grading.terms import Term
from callboard.store import Store, files

INDEX = "submissions.csv"
_HEADER = [
    *("assignment", "student", "name", "dropped", "received_at", "submitted_at", "counts"),
    *("status", "raw_score", "file", "sha256", "problem"),
]
_STUDENTS_AT_ONCE = 100


@dataclass(frozen=True)
class _Item:
    assignment: str
    student: Student
    worth: Worth
    counts: bool
    path: str


class _Outbox:
    """Takes what `zipfile` writes. It can't seek, so each file's size is written after it."""

    def __init__(self) -> None:
        self._buffer = BytesIO()
        self.write, self.flush, self.close = self._write, lambda: None, lambda: None

    def _write(self, data: bytes) -> int:
        return self._buffer.write(data)

    def take(self) -> bytes:
        data, self._buffer = self._buffer.getvalue(), BytesIO()
        return data


def zipped(
    store: Store, course: str, assignment: str | None = None, *, counted: bool = False
) -> Iterator[bytes]:
    """Each as `ASSIGNMENT/STUDENT/NUMBER_TIME.zip`, also of those who dropped, and an index.

    With `counted`, only the one that counts, as `ASSIGNMENT/STUDENT.zip`. A wrong name is refused
    at once, before anything is read.
    """
    names = [column.name for column in Term(store, course, assignment).columns]
    return filter(None, _stream(store, _items(store, course, names, counted)))


def _items(store: Store, course: str, names: list[str], counted: bool) -> Iterator[_Item]:
    everyone, folders = roster.Filter(dropped=None), set[str]()
    for name in names:
        term, folder, taken = Term(store, course, name), file_stem(name, folders), set[str]()
        for some in class_lists.batches(store, course, name, everyone, "", _STUDENTS_AT_ONCE):
            for student, grades in zip(some, term.grades(some), strict=True):
                grade, theirs = grades[name], f"{folder}/{file_stem(student.id, taken)}"
                handed_in = [each for each in grade.submissions if each.graded.has_work]
                for number, worth in enumerate(handed_in, 1):
                    at = worth.graded.submission["received_at"].astimezone(term.settings.time_zone)
                    path = theirs if counted else f"{theirs}/{number:02}_{at:%Y-%m-%d_%H%M%S}"
                    if (counts := worth is grade.counted) or not counted:
                        yield _Item(name, student, worth, counts, f"{path}.zip")


def _stream(store: Store, items: Iterator[_Item]) -> Iterator[bytes]:
    out = _Outbox()
    # The files are zips already. Some readers need deflate's framing to find a streamed one's end.
    with (
        SpooledTemporaryFile(limits.MIB) as index,
        zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED, compresslevel=0) as archive,
    ):
        index.write(write_table([_HEADER]).encode("utf-8-sig"))
        for item in items:
            submission = item.worth.graded.submission
            try:
                content = submission["file"] and files.open_file(store, submission["file"]["id"])
            except NotFound as gone:  # as when retention has removed it
                content, problem = None, str(gone)
            else:
                problem = submission["problem"]
            if content:
                with content, archive.open(item.path, "w") as entry:
                    for chunk in files.chunks_of(content):
                        entry.write(chunk)
                        yield out.take()
            index.write(write_table([_row(item, item.path if content else "", problem)]).encode())
        index.seek(0)
        with archive.open(INDEX, "w") as entry:
            for chunk in files.chunks_of(index):
                entry.write(chunk)
                yield out.take()
    yield out.take()


def _row(item: _Item, path: str, problem: str) -> list[Cell]:
    graded, person = item.worth.graded, item.student.enrolment
    submission = graded.submission
    submitted_at = submission["submitted_at"]
    return [
        item.assignment,
        item.student.id,
        (person and person["name"]) or submission["name"],
        "yes" if person and person["dropped_at"] else "",
        submission["received_at"].isoformat(),
        submitted_at.isoformat() if submitted_at else "",
        "yes" if item.counts else "",
        graded.status,
        graded.raw_score,
        path,
        submission["file"]["sha256"] if submission["file"] else "",
        problem,
    ]
