from callboard.common import limits
from callboard.common.documents import Json
from callboard.courses import course_files
from callboard.formats.autograders.manifest import OverridesSchema
from callboard.formats.autograders.spec import Overrides
from callboard.formats.gradebooks.rosters import Student
from callboard.formats.submissions.classes import Preview
from callboard.grading import autograders, student_work, submitting
from callboard.jobs import jobs, phases, runs
from callboard.jobs.runs import RunWithProgress
from callboard.protocol.file_refs import FileRef
from callboard.protocol.job_states import Phase
from callboard.protocol.scopes import Scope
from callboard.store.paging import Page, page_of_list
from callboard.store.records.courses import Assignment
from callboard.store.records.jobs import Job
from web.audit import recorded
from web.auth import caller, needs, viewer
from web.bodies import body_chunks, received
from web.context import now, offload, sent, store
from web.offloaded import submit_upload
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
UPLOAD = {"required": True, "content": {"multipart/form-data": {"schema": _FORM}, **_RAW}}


@blueprint.route("/courses/<course>/files", methods=["POST"])
@needs(Scope.ADMIN)
@blueprint.doc(requestBody=_BYTES)
@blueprint.response(201, shapes.FileSchema)
def upload_file(course: str) -> FileRef:
    """Store a submission, a download or a roster. It goes after a day unless a job refers to it."""
    most = limits.DOWNLOAD_BYTES
    return course_files.put(store(), course, body_chunks(most, "the upload"), most, now=now())


@blueprint.route(f"{ASSIGNMENT}/autograder", methods=["PUT"])
@needs(Scope.ADMIN)
@blueprint.doc(requestBody=_BYTES)
@blueprint.arguments(OverridesSchema, location="query")
@blueprint.response(200, AssignmentSchema)
@recorded("assignment.put")
def put_autograder(overrides: Overrides, course: str, assignment: str) -> Assignment:
    """Create or replace an assignment from the body, an autograder's zip."""
    with received(limits.AUTOGRADER_BYTES) as bundle:
        return offload(autograders.put, course, assignment, bundle, overrides, now=now())


@blueprint.route(f"{ASSIGNMENT}/submissions", methods=["POST"])
@needs(Scope.SUBMIT)
@blueprint.doc(requestBody=UPLOAD)
@blueprint.arguments(shapes.UploadQuery, location="query")
@blueprint.response(201, JobSummarySchema)
def submit_one(query: Json, course: str, assignment: str) -> Job:
    """Grade one student's upload: a zip, one file, or a form with any number of files."""
    student = Student(query["student"], query["name"], query["email"])
    filename, key = query["filename"], query["idempotency_key"]
    if force := query["force"]:
        caller().require(Scope.ADMIN, course)
    with received(limits.SUBMISSION_BYTES) as upload:
        outcome = offload(submit_upload, course, assignment, student, upload, filename, key, force)
    return jobs.get(
        store(), phases.job_id(sent(outcome), Phase.STUDENT, 0), viewer(Scope.SUBMIT, course)
    )


@blueprint.route(f"{ASSIGNMENT}/submissions")
@needs(Scope.ADMIN)
@blueprint.arguments(shapes.HistoryQuery, location="query")
@blueprint.response(200, page_of(JobSummarySchema))
def list_submissions(query: Json, course: str, assignment: str) -> Page[Job]:
    """List the jobs of one student's submissions, newest first."""
    history = student_work.history(store(), course, assignment, query["student"])
    return page_of_list(history, "_id", query["cursor"])


@blueprint.route(f"{ASSIGNMENT}/matches", methods=["POST"])
@needs(Scope.ADMIN)
@blueprint.arguments(shapes.DownloadSchema)
@blueprint.response(200, page_of(shapes.MatchSchema))
def match_class(body: Json, course: str, assignment: str) -> Page[Preview]:
    """Show how a download matches the roster, on one page. Nothing is graded."""
    stored = body["download"], body["roster"]
    return Page(offload(submitting.preview_download, course, assignment, *stored), None)


@blueprint.route(f"{ASSIGNMENT}/classes", methods=["POST"])
@needs(Scope.ADMIN)
@blueprint.arguments(shapes.ClassSchema)
@blueprint.response(201, RunSchema)
def submit_class(body: Json, course: str, assignment: str) -> RunWithProgress:
    """Grade a class, from a stored download or from a list of stored submissions."""
    submissions = body.get("submissions") or offload(
        submitting.read_download, course, assignment, body["download"], body["roster"], now=now()
    )
    asked, skip = (course, assignment, submissions, body["idempotency_key"]), body["skip_unknown"]
    run_id = sent(offload(submitting.submit_class, *asked, skip_unknown=skip, now=now()))
    return runs.with_progress(store(), runs.get(store(), run_id, viewer(Scope.SUBMIT, course)))
