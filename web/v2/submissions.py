import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import SpooledTemporaryFile
from typing import IO

from flask import request

from callboard.common import limits
from callboard.common.documents import Json
from callboard.common.errors import Invalid, TooLarge
from callboard.courses import course_files
from callboard.formats.autograders.manifest import OverridesSchema
from callboard.formats.autograders.spec import Overrides
from callboard.formats.gradebooks.rosters import Student
from callboard.formats.submissions.classes import Preview
from callboard.grading import grades, submitting
from callboard.jobs import jobs, phases, runs
from callboard.jobs.runs import RunWithProgress
from callboard.protocol.file_refs import FileRef
from callboard.protocol.job_states import Phase
from callboard.protocol.scopes import Scope
from callboard.store import files
from callboard.store.paging import Page, page_of_list
from callboard.store.records.courses import Assignment
from callboard.store.records.jobs import Job
from web.audit import recorded
from web.auth import needs, viewer
from web.context import now, sent, store
from web.v2 import submission_shapes as shapes
from web.v2.assignments import AssignmentSchema
from web.v2.base import BINARY, Blueprint, page_of
from web.v2.jobs import JobSummarySchema
from web.v2.runs import RunSchema

blueprint = Blueprint("submissions", "Autograders, and the submissions that they grade.")

ASSIGNMENT = "/courses/<course>/assignments/<assignment>"
_RAW = {"application/octet-stream": {"schema": BINARY}}
_BYTES = {"required": True, "content": _RAW}
_FORM = {"type": "object", "properties": {"file": {"type": "array", "items": BINARY}}}
_UPLOAD = {"required": True, "content": {"multipart/form-data": {"schema": _FORM}, **_RAW}}


def _allow(max_bytes: int) -> None:
    if (request.content_length or 0) > max_bytes:
        raise TooLarge(f"the upload is over the limit of {limits.spell_bytes(max_bytes)}")
    request.max_content_length = max_bytes + files.CHUNK_BYTES  # the rule refuses first


def _body(max_bytes: int) -> Iterator[bytes]:
    _allow(max_bytes)
    return files.chunks_of(request.stream)


@blueprint.route("/courses/<course>/files", methods=["POST"])
@needs(Scope.ADMIN)
@blueprint.doc(requestBody=_BYTES)
@blueprint.response(201, shapes.FileSchema)
def upload_file(course: str) -> FileRef:
    """Store a submission, a download or a roster. It goes after a day unless a job refers to it."""
    most = limits.DOWNLOAD_BYTES
    return course_files.put(store(), course, _body(most), most, now=now())


@blueprint.route(f"{ASSIGNMENT}/autograder", methods=["PUT"])
@needs(Scope.ADMIN)
@blueprint.doc(requestBody=_BYTES)
@blueprint.arguments(OverridesSchema, location="query")
@blueprint.response(200, AssignmentSchema)
@recorded("assignment.put")
def put_autograder(overrides: Overrides, course: str, assignment: str) -> Assignment:
    """Create or replace an assignment from the body, an autograder's zip."""
    chunks = _body(limits.AUTOGRADER_BYTES)
    return submitting.put_autograder(store(), course, assignment, chunks, overrides, now=now())


@blueprint.route(f"{ASSIGNMENT}/submissions", methods=["POST"])
@needs(Scope.SUBMIT)
@blueprint.doc(requestBody=_UPLOAD)
@blueprint.arguments(shapes.UploadQuery, location="query")
@blueprint.response(201, JobSummarySchema)
def submit_one(query: Json, course: str, assignment: str) -> Job:
    """Grade one student's upload: a zip, one file, or a form with any number of files."""
    student = Student(query["student"], query["name"], query["email"])
    with _received(query["filename"]) as uploads:
        outcome = submitting.submit_one(
            store(), course, assignment, student, uploads, query["idempotency_key"], now=now()
        )
    return jobs.get(
        store(), phases.job_id(sent(outcome), Phase.STUDENT, 0), viewer(Scope.SUBMIT, course)
    )


@contextmanager
def _received(filename: str) -> Iterator[dict[str, IO[bytes]]]:
    """The files, read to their last byte: an upload that ends after the deadline is late."""
    _allow(limits.SUBMISSION_BYTES)
    if request.mimetype == "multipart/form-data":
        yield _form_files()
        return
    with SpooledTemporaryFile(limits.MIB) as body:
        shutil.copyfileobj(request.stream, body)
        body.seek(0)
        yield {filename: body}


def _form_files() -> dict[str, IO[bytes]]:
    parts = [part for _, part in request.files.items(multi=True) if part.filename]
    uploads = {str(part.filename): part.stream for part in parts}
    if len(uploads) < len(parts):
        raise Invalid("two of the files have the same name")
    return uploads


@blueprint.route(f"{ASSIGNMENT}/submissions")
@needs(Scope.ADMIN)
@blueprint.arguments(shapes.HistoryQuery, location="query")
@blueprint.response(200, page_of(JobSummarySchema))
def list_submissions(query: Json, course: str, assignment: str) -> Page[Job]:
    """List the jobs of one student's submissions, newest first."""
    history = grades.history(store(), course, assignment, query["student"])
    return page_of_list(history, "_id", query["cursor"])


@blueprint.route(f"{ASSIGNMENT}/matches", methods=["POST"])
@needs(Scope.ADMIN)
@blueprint.arguments(shapes.DownloadSchema)
@blueprint.response(200, page_of(shapes.MatchSchema))
def match_class(body: Json, course: str, assignment: str) -> Page[Preview]:
    """Show how a download matches the roster, on one page. Nothing is graded."""
    stored = body["download"], body["roster"]
    return Page(submitting.preview_download(store(), course, assignment, *stored), None)


@blueprint.route(f"{ASSIGNMENT}/classes", methods=["POST"])
@needs(Scope.ADMIN)
@blueprint.arguments(shapes.ClassSchema)
@blueprint.response(201, RunSchema)
def submit_class(body: Json, course: str, assignment: str) -> RunWithProgress:
    """Grade a class, from a stored download or from a list of stored submissions."""
    submissions = body.get("submissions") or submitting.read_download(
        store(), course, assignment, body["download"], body["roster"], now=now()
    )
    key = body["idempotency_key"]
    run_id = sent(submitting.submit_class(store(), course, assignment, submissions, key, now=now()))
    return runs.with_progress(store(), runs.get(store(), run_id, viewer(Scope.SUBMIT, course)))
