from collections.abc import Callable, Iterator
from contextlib import suppress

from flask import Response, copy_current_request_context

from callboard.access.viewers import Viewer
from callboard.common import limits
from callboard.common.documents import Json
from callboard.common.errors import (
    CallboardError,
    Conflict,
    FilesMissing,
    Forbidden,
    Invalid,
    Overloaded,
    TooLarge,
)
from callboard.common.text import one_line
from callboard.formats.submissions import receipts
from callboard.grading import own_submissions, own_work
from callboard.grading.own_submissions import Accepted, SubmissionInFull
from callboard.grading.own_work import AssignmentInFull, OwnCourse
from callboard.protocol.job_states import JobState
from callboard.store.paging import Page, page_of_list
from web import event_streams
from web.auth import own_viewer
from web.bodies import discard_unread_after, received
from web.context import now, offload, sent, store
from web.offloaded import hand_in_upload
from web.own_downloads import own_download
from web.own_streams import Watch, own_stream
from web.v2 import me_shapes as shapes
from web.v2.base import BINARY, Blueprint, PageQuery, page_of
from web.v2.live_logs import EVENT
from web.v2.submissions import UPLOAD

blueprint = Blueprint("me", "A student's own work, with their own token.")

ASSIGNMENT = "/me/courses/<course>/assignments/<assignment>"
SUBMISSION = "/me/submissions/<submission_id>"
_STILL_GRADING = "The work is handed in. Its feedback will be on your page.\n"


def _student() -> Viewer:
    viewer = own_viewer()
    if not viewer.own:
        raise Forbidden("this needs a student's own token, which they make on their page")
    return viewer


@blueprint.before_request
def _admit() -> None:
    _student()


@blueprint.route("/me/courses")
@blueprint.arguments(PageQuery, location="query")
@blueprint.response(200, page_of(shapes.OwnCourseSchema))
def list_own_courses(query: Json) -> Page[OwnCourse]:
    """List your courses, each with the assignments that have opened."""
    return page_of_list(own_work.courses(store(), _student(), now=now()), "name", query["cursor"])


@blueprint.route("/me/courses/<course>")
@blueprint.response(200, shapes.OwnCourseSchema)
def get_own_course(course: str) -> OwnCourse:
    """Show one of them."""
    return own_work.course(store(), _student(), course, now=now())


@blueprint.route(ASSIGNMENT)
@blueprint.response(200, shapes.AssignmentInFullSchema)
def get_own_assignment(course: str, assignment: str) -> AssignmentInFull:
    """Show your dates, quota, submissions and grade."""
    return own_work.assignment(store(), _student(), course, assignment, now=now())


@blueprint.route(f"{ASSIGNMENT}/submissions", methods=["POST"])
@blueprint.doc(requestBody=UPLOAD)
@blueprint.arguments(shapes.HandInQuery, location="query")
@blueprint.response(201, shapes.AcceptedSchema)
def hand_in(query: Json, course: str, assignment: str) -> Accepted:
    """Hand in a zip, one file, or a form with any number of files."""
    return own_submissions.accepted(store(), _student(), _hand_in(query, course, assignment))


@blueprint.route(f"{ASSIGNMENT}/submissions.txt", methods=["POST"])
@blueprint.doc(requestBody=UPLOAD)
@blueprint.arguments(shapes.HandInQuery, location="query")
@blueprint.response(200, {"type": "string"}, content_type="text/plain")
def hand_in_and_wait(query: Json, course: str, assignment: str) -> Response:
    """The same for `curl`: the receipt, the place in the queue and the feedback, as they come."""
    try:
        submission_id = _hand_in(query, course, assignment)
    except (Conflict, Invalid, TooLarge) as error:
        return _refusal(error)
    receipt = receipts.as_text(_as_json(submission_id))
    try:
        watch = Watch(submission_id, _student)
    except Overloaded:  # the work is in, so this must not look like a refusal
        return Response(receipt + _STILL_GRADING, mimetype="text/plain")
    result = copy_current_request_context(lambda: receipts.result(_as_json(submission_id)))
    return watch.reply(_story(receipt, watch, result), "text/plain")


def _refusal(error: CallboardError) -> Response:
    """curl exits with 0 whatever the status, so the words must leave no doubt."""
    advice = "To go on, end the address with ?anyway=true\n" * isinstance(error, FilesMissing)
    text = f"NOT HANDED IN: {one_line(str(error))}\n{advice}"
    response = Response(text, error.status, mimetype="text/plain")
    discard_unread_after(response)
    return response


def _story(receipt: str, watch: Watch, result: Callable[[], str]) -> Iterator[str]:
    yield receipt
    line = ""
    for place in watch.places():
        if place and place.state is JobState.FINISHED:
            with suppress(CallboardError):
                yield f"\n{result()}"
                return
        else:  # a line is repeated in a long silence, which a proxy would end
            line = receipts.progress(*place) if place else line
            yield f"{line}\n"
    yield _STILL_GRADING


def _hand_in(query: Json, course: str, assignment: str) -> str:
    viewer = _student()
    viewer.student_in(course)  # before the body is read
    asked = query["filename"], query["idempotency_key"], query["anyway"]
    with received(limits.SUBMISSION_BYTES) as upload:
        return sent(offload(hand_in_upload, viewer, course, assignment, upload, *asked))


def _read(submission_id: str) -> SubmissionInFull:
    return own_submissions.get(store(), _student(), submission_id, now=now())


def _as_json(submission_id: str) -> Json:
    dumped: Json = shapes.SubmissionInFullSchema().dump(_read(submission_id))
    return dumped


@blueprint.route(SUBMISSION)
@blueprint.response(200, shapes.SubmissionInFullSchema)
def get_own_submission(submission_id: str) -> SubmissionInFull:
    """Show a submission's receipt, its place in the queue, and its feedback."""
    return _read(submission_id)


@blueprint.route(f"{SUBMISSION}/stream")
@blueprint.response(200, EVENT, content_type=event_streams.MEDIA_TYPE)
def stream_own_submission(submission_id: str) -> Response:
    """Follow it: `progress` has its `state` and `position`, and `end` tells of a result."""
    return own_stream(submission_id, _student)


@blueprint.route(f"{SUBMISSION}/files.zip")
@blueprint.response(200, BINARY, content_type="application/zip")
def download_own_submission(submission_id: str) -> Response:
    """Download its files, as they were graded."""
    return own_download(submission_id, _student())
