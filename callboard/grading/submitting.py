"""Assignments that have an autograder, and the submissions that they grade."""

from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from datetime import datetime
from typing import IO

from callboard.common import limits
from callboard.common.errors import Conflict, Invalid
from callboard.common.messages import Outcome
from callboard.common.text import checked_name, quoted
from callboard.courses import assignments, course_files
from callboard.formats.autograders.bundles import read_bundle
from callboard.formats.autograders.spec import Autograder, Overrides
from callboard.formats.gradebooks.rosters import Student, read_roster
from callboard.formats.submissions.classes import Class, Keep, Preview, one_submission, open_class
from callboard.formats.submissions.records import Submission
from callboard.grading import grades
from callboard.jobs import phases, priorities, runs
from callboard.jobs.runs import RunRequest
from callboard.protocol.file_refs import FileRef
from callboard.store import Store, files
from callboard.store.records.courses import Assignment, Config, ConfiguredAutograder


def put_autograder(
    store: Store,
    course: str,
    name: str,
    chunks: Iterable[bytes],
    overrides: Overrides,
    *,
    now: datetime,
) -> Assignment:
    """Create or replace an assignment from a bundle. Runs that have started keep what they had."""
    checked_name("assignment", name)
    file = course_files.put(store, course, chunks, limits.AUTOGRADER_BYTES, now=now)
    try:
        spec = read_bundle(files.open_file(store, file["id"]), "the autograder", overrides)
    except BaseException:
        files.remove(store, file["id"])
        raise
    present = _present(store, course, name)
    # Sent again, it is the same autograder: a straggler's maximum is then still the class's.
    if present and present["file"]["sha256"] == file["sha256"]:
        files.remove(store, file["id"])
        file = present["file"]
    config: Config = {
        "student_pipeline": spec.stages,
        "labels": spec.labels,
        "autograder": {"file": file, "spec": spec.to_json()},
    }
    if present and "solution" in present:
        config["autograder"]["solution"] = present["solution"]
    return assignments.put(store, course, name, config, now=now)


def _present(store: Store, course: str, name: str) -> ConfiguredAutograder | None:
    found = store.assignments.find_one({"_id": assignments.key(course, name)})
    return assignments.config_of(found).get("autograder") if found else None


def autograder_of(store: Store, course: str, name: str) -> Autograder:
    config = assignments.config_of(assignments.get(store, course, name))
    if "autograder" not in config:
        raise Conflict(f"assignment {quoted(name)} has no autograder, so it takes no submissions")
    return Autograder.from_json(config["autograder"]["spec"])


def submit_one(
    store: Store,
    course: str,
    name: str,
    student: Student,
    uploads: Mapping[str, IO[bytes]],
    idempotency_key: str | None,
    *,
    now: datetime,
) -> Outcome[str]:
    """Grade what one student uploaded, by file name. Gives the run's id."""
    autograder = autograder_of(store, course, name)
    submission = one_submission(uploads, student, autograder, keeper(store, course, now), now)
    if submission["file"] is None:
        raise Invalid(submission["problem"])
    submission["previous"] = grades.earlier_submissions(store, course, name, student.id)
    return submit_class(store, course, name, [submission], idempotency_key, now=now)


def read_download(
    store: Store, course: str, name: str, download_id: str, roster_id: str | None, *, now: datetime
) -> list[Submission]:
    """Store each submission of a stored LMS download as a file of its own."""
    with _open_download(store, course, name, download_id, roster_id) as found:
        return [found.submission(it, keeper(store, course, now)) for it in found.matches]


def preview_download(
    store: Store, course: str, name: str, download_id: str, roster_id: str | None
) -> list[Preview]:
    with _open_download(store, course, name, download_id, roster_id) as found:
        return list(map(found.preview, found.matches))


def _open_download(
    store: Store, course: str, name: str, download_id: str, roster_id: str | None
) -> AbstractContextManager[Class]:
    autograder, roster = autograder_of(store, course, name), None
    if roster_id is not None:
        roster_file = course_files.open_file(store, course, roster_id)
        roster = read_roster(roster_file.read(limits.ROSTER_BYTES + 1))
    download = course_files.open_file(store, course, download_id)
    return open_class(download, "the download", roster, autograder)


def submit_class(
    store: Store,
    course: str,
    name: str,
    submissions: list[Submission],
    idempotency_key: str | None,
    *,
    now: datetime,
) -> Outcome[str]:
    """Start a run with a job for each submission. Gives the run's id."""
    autograder_of(store, course, name)
    listed = Counter(student["id"] for it in submissions for student in it["students"])
    if repeated := [student for student, times in listed.items() if times > 1]:
        raise Invalid(f"student {quoted(repeated[0])} has more than one submission in the request")
    received_at = now.isoformat(timespec="milliseconds")
    received: list[Submission] = []
    for submission in submissions:
        file = submission["file"] and course_files.get(store, course, submission["file"]["id"])
        received.append({**submission, "received_at": received_at, "file": file})
    priority = priorities.usual(len(received))
    request = RunRequest(
        [], idempotency_key=idempotency_key, priority=priority, submissions=received
    )
    run_id, messages = runs.submit(store, course, name, request, now=now)
    # If nobody handed anything in, no job's end will ever move the run on.
    return Outcome(run_id, messages + phases.advance(store, run_id, now=now))


def keeper(store: Store, course: str, now: datetime) -> Keep:
    def keep(zipped: IO[bytes]) -> FileRef:
        return course_files.put(
            store, course, files.chunks_of(zipped), limits.DOWNLOAD_BYTES, now=now
        )

    return keep
