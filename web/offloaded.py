"""Calls that routes offload, where one rule is not the whole of the slow work.

Apart from the routes, so that an offload process need not load them.
"""

from callboard.common.messages import Outcome
from callboard.formats.gradebooks.exports import Gradebook
from callboard.formats.gradebooks.rosters import Student, read_roster
from callboard.formats.gradebooks.tables import write_table
from callboard.grading import grades, solutions, submitting
from callboard.store import Store
from callboard.store.records.courses import Assignment
from web.uploads import Upload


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
    with upload.opened(filename) as files:
        return submitting.submit_one(
            store,
            course,
            assignment,
            student,
            files,
            idempotency_key,
            force=force,
            now=upload.received_at,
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
    with upload.opened(filename) as files:
        return solutions.put(store, course, assignment, files, now=upload.received_at)
