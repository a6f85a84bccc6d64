"""A whole class's submissions, matched and packed one at a time."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, tzinfo
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, TypedDict

from callboard.common import limits
from callboard.common.archives import Archive
from callboard.common.documents import to_document
from callboard.common.errors import Invalid, TooLarge
from callboard.formats.autograders.spec import Autograder
from callboard.formats.gradebooks.rosters import Roster, Student
from callboard.formats.submissions.downloads import open_download, open_uploads
from callboard.formats.submissions.handins import Handin
from callboard.formats.submissions.layouts import find_handins
from callboard.formats.submissions.matching import Fit, Match, match
from callboard.formats.submissions.packing import usual_names, write_zip
from callboard.formats.submissions.records import Author, Submission
from callboard.formats.submissions.unknown_layouts import refuse_unknown_layout
from callboard.protocol.file_refs import FileRef

Keep = Callable[[IO[bytes]], FileRef]  # stores a submission's zip


class Preview(TypedDict):
    students: list[str]  # their ids
    match: Fit
    source: str
    late: bool
    notes: list[str]  # with the problem first, if there is one


class Class:
    """An open download, and who is matched with what in it."""

    def __init__(
        self,
        download: Archive,
        matches: list[Match],
        autograder: Autograder,
        zone: tzinfo | None = None,
    ) -> None:
        """`zone` is the course's, for times that name none. Without it, the deadline tells."""
        self.matches = matches
        self._download = download
        self._reading = threading.Lock()
        self._expected = autograder.files
        self._due = autograder.due and datetime.fromisoformat(autograder.due)
        self._zone = zone or (self._due.tzinfo if self._due else UTC)
        self._usual = usual_names(it.handin for it in matches if it.handin)

    def submission(self, it: Match, keep: Keep) -> Submission:
        """The record of one submission. Its `file` is what `keep` makes of its zip.

        One that can't be read has a `problem` instead, and holds up nobody else's. Threads may
        call this side by side: they take turns at the download, but not at `keep`.
        """
        handin = it.handin
        when = handin.submitted_at if handin else None
        if when and not when.tzinfo:
            when = when.replace(tzinfo=self._zone)
        notes = [it.note, *(handin.notes if handin else [])]
        record = blank_submission(it.students) | {
            "source": handin.source if handin else "",
            "late": bool((handin and handin.late) or (when and self._due and when > self._due)),
            "submitted_at": when.isoformat() if when else None,
            "notes": _kept(notes),
        }
        if handin is None or not handin.files:
            return record
        if handin.problem:
            return record | {"problem": handin.problem}
        with SpooledTemporaryFile(limits.MIB) as zipped:
            try:
                with self._reading:
                    written = write_zip(self._download, handin, zipped, self._expected, self._usual)
            except (Invalid, TooLarge) as error:
                return record | {"problem": _shortened(str(error))}
            notes = _kept(record["notes"] + written.notes)
            return record | {"notes": notes, "file": keep(zipped), "original": written.original}

    def preview(self, it: Match) -> Preview:
        """How one submission would be graded, as `--dry-run` shows it."""
        record = self.submission(it, keep=lambda _: FileRef(id="not kept", sha256="", size=0))
        return {
            "students": [student.id for student in it.students],
            "match": Fit.MISSING if not record["file"] and not record["problem"] else it.fit,
            "source": record["source"],
            "late": record["late"],
            "notes": [*filter(None, [record["problem"]]), *record["notes"]],
        }


def blank_submission(students: list[Student]) -> Submission:
    """Of students who handed nothing in."""
    authors: list[Author] = to_document(students)
    return Submission(
        students=authors, source="", late=False, submitted_at=None, notes=[], problem="", file=None
    )


@contextmanager
def open_class(
    source: Path | IO[bytes],
    what: str,
    roster: Roster | None,
    autograder: Autograder,
    zone: tzinfo | None = None,
) -> Iterator[Class]:
    zipped = not (isinstance(source, Path) and source.is_dir())
    with open_download(source, what) as download:
        matches = _matches(download, roster, zipped=zipped)
        if len(matches) > limits.RUN_STUDENTS:
            raise TooLarge(f"{what} holds more than the limit of {limits.RUN_STUDENTS} submissions")
        refuse_unknown_layout(what, matches, roster, autograder)
        yield Class(download, matches, autograder, zone)


def _matches(download: Archive, roster: Roster | None, *, zipped: bool) -> list[Match]:
    """Zipping a class's folder puts that folder around it, but the roster has the last word."""
    usual = match(find_handins(download, roster, wrapped=zipped), roster)
    if not _has_anyone(usual):
        with suppress(Invalid):  # read that way, it may hold nothing
            other = match(find_handins(download, roster, wrapped=not zipped), roster)
            return other if _has_anyone(other) else usual
    return usual


def _has_anyone(matches: list[Match]) -> bool:
    return any(it.fit is Fit.MATCHED for it in matches)


def one_submission(
    uploads: Mapping[str, IO[bytes]],
    student: Student,
    autograder: Autograder,
    keep: Keep,
    when: datetime | None = None,
) -> Submission:
    """The record of what one student uploaded, by file name."""
    with open_uploads(uploads) as download:
        size = sum(entry.size for entry in download.files.values())
        if autograder.upload_bytes and size > autograder.upload_bytes:
            limit = limits.spell_bytes(autograder.upload_bytes)
            raise TooLarge(f"the submission is over this assignment's limit of {limit}")
        names = {name: name for name in download.files}
        only = Match([student], Handin("upload", [student], names, submitted_at=when), Fit.MATCHED)
        return Class(download, [only], autograder).submission(only, keep)


def _kept(notes: list[str]) -> list[str]:
    return [_shortened(note) for note in notes if note][: limits.SUBMISSION_NOTES]


def _shortened(text: str) -> str:
    return text[: limits.TEXT_LENGTH]
