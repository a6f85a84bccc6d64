"""One of a student's own submissions: handing it in, its receipt, its feedback and its files."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from typing import IO, NamedTuple, TypedDict

from callboard.access.viewers import Viewer
from callboard.common.documents import pack
from callboard.common.errors import Conflict, Forbidden, Invalid, NotFound
from callboard.common.ids import digest
from callboard.common.messages import Outcome
from callboard.common.text import quoted
from callboard.courses import course_settings, students
from callboard.courses.students import Student
from callboard.formats.autograders import feedback
from callboard.formats.autograders.feedback import StudentView
from callboard.formats.gradebooks import rosters
from callboard.formats.submissions.contents import Contents
from callboard.grading import (
    own_grades,
    own_work,
    regrade_history,
    results,
    student_work,
    submitting,
)
from callboard.grading.admission import Admission
from callboard.grading.derivation import Graded, Worth
from callboard.grading.own_grades import Disclosure
from callboard.grading.own_work import AssignmentInFull, OwnSubmission, Work
from callboard.jobs import jobs, phases, positions, progress, runs
from callboard.protocol.file_refs import FileRef
from callboard.protocol.job_states import JobState, Phase
from callboard.store import Store, files
from callboard.store.records.gradebook import Origin
from callboard.store.records.jobs import Job

_JOB_FIELDS = [
    *(*progress.FIELDS, "assignment", "regrade", "trial", "submission.students.id"),
    *(f"submission.{name}" for name in ("received_at", "late", "file", "notes")),
]


class Receipt(Contents):
    """What the server has, as it is graded. One from a class's download lists no files."""

    sha256: str  # of the zip that `download` gives
    size: int
    notes: list[str]  # on how its files were renamed or unpacked
    removed: bool  # by retention, so it can't be downloaded


class Accepted(TypedDict):
    """The reply to a hand-in: those fields of `SubmissionInFull` that need no grade."""

    id: str
    course: str
    assignment: str
    students: list[str]
    received_at: datetime
    late: bool  # by the sender's dates of that time
    time_zone: str
    receipt: Receipt | None


class SubmissionInFull(OwnSubmission):
    time_zone: str  # the course's
    receipt: Receipt | None  # None if what was handed in could not be read
    position: int | None  # while it is queued, how many of the course's jobs go before it
    feedback: StudentView | None  # once it is `finished`
    earlier_feedback: StudentView | None  # what it had before the final autograder's


class Download(NamedTuple):
    name: str  # for the saved file
    size: int
    content: IO[bytes]  # a zip


def hand_in(
    store: Store,
    viewer: Viewer,
    course: str,
    assignment: str,
    uploads: Mapping[str, IO[bytes]],
    *,
    key: str | None = None,
    anyway: bool = False,
    now: datetime,
) -> Outcome[str]:
    """Files by name, or one archive. Gives the submission's id. `now` is when the last byte came.

    Raises `NotAccepted` outside their dates or quota and, unless `anyway`, `FilesMissing`. Neither
    spends anything. The same `key` and files give the same submission, even after the close.
    """
    person, found = own_work.require_shown(store, viewer, course, assignment, now)
    if not uploads:
        raise Invalid("no file was sent")
    # Keys are unique in a course, and a student's must not meet a classmate's.
    own_key = f"own-{digest(pack([person['_id'], assignment, key]))}" if key else None
    upload = Admission(store, found, Student.enrolled(person), own_key, False, now, own=True)
    sent = upload, rosters.Student(person["id"]), uploads
    try:
        run_id, messages = submitting.take(store, found, *sent, complete=not anyway, now=now)
    except runs.KeyReused:
        raise Conflict(f"you have handed in other files with the key {quoted(key or '')}") from None
    return Outcome(phases.job_id(run_id, Phase.STUDENT, 0), messages)


def accepted(store: Store, viewer: Viewer, submission_id: str) -> Accepted:
    """For the viewer who has just handed it in. It takes a quarter of the reads of `get`."""
    job = first_job(store, viewer, submission_id)
    sent = job["submission"]
    assert sent["file"] is not None
    return {
        "id": submission_id,
        "course": job["course"],
        "assignment": job["assignment"],
        "students": jobs.student_ids(job),
        "received_at": datetime.fromisoformat(sent["received_at"]),
        "late": sent["late"],
        "time_zone": course_settings.get(store, job["course"]).time_zone.key,
        "receipt": _receipt(store, sent["file"], sent["notes"]),
    }


def get(store: Store, viewer: Viewer, submission_id: str, *, now: datetime) -> SubmissionInFull:
    work, worth = _find(store, viewer, submission_id, now)
    disclosure = Disclosure.over(
        work.term, work.column, [worth, *own_grades.deciding(work.grade)], now
    )
    return _in_full(store, work, worth, disclosure)


def with_assignment(
    store: Store, viewer: Viewer, course: str, name: str, submission_id: str, *, now: datetime
) -> tuple[SubmissionInFull, AssignmentInFull]:
    """For its page, which shows some of both. The grade is derived once."""
    work = Work.read(store, viewer, course, name, now)
    disclosure = Disclosure.over(work.term, work.column, work.handed_in, now)
    for worth in work.handed_in:
        if worth.graded.submission["job"] == submission_id:
            return _in_full(store, work, worth, disclosure), own_work.in_full(work, disclosure, now)
    raise _unknown(submission_id)


def _in_full(store: Store, work: Work, worth: Worth, disclosure: Disclosure) -> SubmissionInFull:
    graded, earlier = worth.graded, student_work.before_the_final(worth.graded)
    is_replaced = earlier.job != graded.job
    return {
        **own_work.submission_in(work, worth, disclosure),
        "time_zone": work.term.settings.time_zone.key,
        "receipt": _receipt_of(store, graded),
        "position": _position(store, graded),
        "feedback": _feedback(store, graded, worth, disclosure),
        "earlier_feedback": _feedback(store, earlier, worth, disclosure) if is_replaced else None,
    }


def download(store: Store, viewer: Viewer, submission_id: str, *, now: datetime) -> Download:
    """Serve it as an attachment, and never as a page: a teammate may have written it."""
    record = _find(store, viewer, submission_id, now)[1].graded.submission
    if (file := record["file"]) is None:
        raise NotFound("what was handed in could not be read, so no files were kept")
    name = f"{record['assignment']}-{record['received_at']:%Y%m%d-%H%M%S}.zip"
    return Download(name, file["size"], files.open_file(store, file["id"]))


def first_job(store: Store, viewer: Viewer, submission_id: str) -> Job:
    """Enough of it for a receipt or its `Progress`. A classmate's is as unknown as none.

    It derives no grade and does not read the roster again, so make `viewer` for this request.
    """
    job = store.jobs.find_one({"_id": submission_id}, _JOB_FIELDS)  # by id alone needs no plan
    if job and "regrade" not in job and "trial" not in job and _is_theirs(store, viewer, job):
        return job
    raise _unknown(submission_id)


def _is_theirs(store: Store, viewer: Viewer, job: Job) -> bool:
    """Only work from before the roster can be under another of their ids."""
    course, ids = job["course"], jobs.student_ids(job)
    if any((course, each) in viewer.own for each in ids):
        return True
    meant = students.find_all(store, course, ids).values()
    return any((course, each.id) in viewer.own for each in meant)


def _find(store: Store, viewer: Viewer, submission_id: str, now: datetime) -> tuple[Work, Worth]:
    if job := store.jobs.find_one({"_id": submission_id}, ["course", "assignment"]):
        with suppress(Forbidden, NotFound):
            work = Work.read(store, viewer, job["course"], job["assignment"], now)
            for worth in work.handed_in:
                if worth.graded.submission["job"] == submission_id:
                    return work, worth
    raise _unknown(submission_id)


def _unknown(submission_id: str) -> NotFound:
    return NotFound(f"you have no submission {quoted(submission_id)}")


def _receipt_of(store: Store, graded: Graded) -> Receipt | None:
    # A download's notes are for staff, and may name a classmate.
    is_upload = graded.submission["origin"] != Origin.DOWNLOAD and graded.gradings
    notes = graded.gradings[0]["submission"]["notes"] if is_upload else []
    return _receipt(store, file, notes) if (file := graded.submission["file"]) else None


def _receipt(store: Store, file: FileRef, notes: list[str]) -> Receipt:
    stored = store.files.find_one({"_id": file["id"]}, ["contents", "removed_at"])
    contents = stored and stored.get("contents")
    return {
        **(contents or Contents(files=[], more_files=0)),
        "sha256": file["sha256"],
        "size": file["size"],
        "notes": notes,
        "removed": stored is None or "removed_at" in stored,
    }


def _position(store: Store, graded: Graded) -> int | None:
    found = progress.read(store, [graded.job]) if graded.status == JobState.QUEUED else []
    return positions.position(store, found[0]) if found else None


def _feedback(
    store: Store, graded: Graded, worth: Worth, disclosure: Disclosure
) -> StudentView | None:
    """Late by their own dates: whether it is for a teammate would tell of an extension."""
    job = store.jobs.find_one({"_id": graded.job}) if graded.is_finished else None
    if job is None:
        return None
    result = results.result_of(store, job, late=worth.lateness.is_late)
    view = feedback.student_view(result, regrade_history.shown_of(job, disclosure.shown))
    view["students"] = [each | {"email": ""} for each in view["students"]]
    return view
