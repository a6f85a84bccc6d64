"""Calls that routes offload, where one rule is not the whole of the slow work.

Apart from the routes, so that an offload process need not load them.
"""

from callboard.access.viewers import Viewer
from callboard.common import limits
from callboard.common.errors import Invalid
from callboard.common.messages import Outcome
from callboard.courses import course_files
from callboard.formats.autograders.spec import Overrides
from callboard.formats.gradebooks.exports import Gradebook
from callboard.formats.gradebooks.rosters import Student, read_roster
from callboard.formats.gradebooks.tables import write_table
from callboard.formats.submissions.downloads import as_one_archive
from callboard.grading import autograders, checks, grades, own_submissions, solutions, submitting
from callboard.protocol.file_refs import FileRef
from callboard.store import Store, files
from callboard.store.records.courses import Assignment
from web.uploads import Upload, by_name


def submit_upload(
    store: Store,
    course: str,
    assignment: str,
    student: Student,
    upload: Upload,
    filename: str,
    idempotency_key: str | None,
    force: bool,
) -> Outcome[str]:
    with upload.opened(filename) as sent:
        return submitting.submit_one(
            store,
            course,
            assignment,
            student,
            sent,
            idempotency_key,
            force=force,
            now=upload.received_at,
        )


def hand_in_upload(
    store: Store,
    viewer: Viewer,
    course: str,
    assignment: str,
    upload: Upload,
    filename: str,
    key: str | None,
    anyway: bool,
) -> Outcome[str]:
    with upload.opened(filename) as sent:
        return own_submissions.hand_in(
            store, viewer, course, assignment, sent, key=key, anyway=anyway, now=upload.received_at
        )


def filled_gradebook(
    store: Store, course: str, assignment: str, run_id: str | None, body: bytes, column: str | None
) -> tuple[bytes, str]:
    """With its media type."""
    gradebook = Gradebook(read_roster(body, "the gradebook"), column, assignment)
    return gradebook.encoded(
        grades.current(store, course, assignment, run_id)
    ), gradebook.media_type


def left_out_csv(
    store: Store, course: str, assignment: str, run_id: str | None, body: bytes, column: str | None
) -> str:
    gradebook = Gradebook(read_roster(body, "the gradebook"), column, assignment)
    left_out = gradebook.omitted(grades.current(store, course, assignment, run_id))
    return write_table([("student", "why"), *left_out.items()])


def put_solution_upload(
    store: Store, course: str, assignment: str, upload: Upload, filename: str
) -> Assignment:
    with upload.opened(filename) as sent:
        return solutions.put(store, course, assignment, sent, now=upload.received_at)


def form_fields(_: Store, upload: Upload) -> dict[str, str]:
    return upload.fields()


def keep_table(store: Store, course: str, upload: Upload) -> FileRef:
    """A form's roster or gradebook, which waits while staff look at what it would do."""
    with upload.opened("") as sent:
        if len(sent) != 1:
            raise Invalid("choose one file")
        chunks = files.chunks_of(*sent.values())
        return course_files.put(store, course, chunks, limits.ROSTER_BYTES, now=upload.received_at)


def keep_download(store: Store, course: str, upload: Upload) -> FileRef:
    with upload.opened("") as sent, as_one_archive(sent, "the download") as download:
        return autograders.keeper(store, course, upload.received_at)(download)


def put_autograder_form(
    store: Store, course: str, assignment: str, upload: Upload, overrides: Overrides
) -> Outcome[str]:
    """Its `autograder`, its `solution` or both, and then their check."""
    now = upload.received_at
    with upload.parts() as parts:
        bundle, solution = (by_name(parts.getlist(it)) for it in ("autograder", "solution"))
        if bundle or not solution:
            with as_one_archive(bundle, "the autograder") as zipped:
                chunks = files.chunks_of(zipped)
                autograders.put(store, course, assignment, chunks, overrides, now=now)
        if solution:
            solutions.put(store, course, assignment, solution, now=now)
    return checks.start(store, course, assignment, now=now)


def put_final_form(
    store: Store, course: str, assignment: str, upload: Upload, overrides: Overrides
) -> Assignment:
    with upload.opened("") as sent, as_one_archive(sent, "the autograder") as zipped:
        chunks, now = files.chunks_of(zipped), upload.received_at
        return autograders.put_final(store, course, assignment, chunks, overrides, now=now)
