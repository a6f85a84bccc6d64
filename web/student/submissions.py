"""Handing in, and then a submission's receipt, feedback and files."""

from flask import Blueprint, g, make_response, redirect, url_for
from marshmallow import Schema, fields
from werkzeug.wrappers import Response

from callboard.access.viewers import Viewer
from callboard.common import limits
from callboard.common.errors import Conflict, Invalid, TooLarge
from callboard.common.schemas import Text
from callboard.grading import own_submissions
from web.auth import own_viewer
from web.context import now, offload, sent, store
from web.dashboard.pages import filled_in
from web.errors import explain
from web.offloaded import hand_in_upload
from web.own_downloads import own_download
from web.own_streams import own_stream
from web.sign_in import admission
from web.sign_in.forms import takes_upload
from web.student import assignments
from web.student.display import is_scripted
from web.student.pages import ASSIGNMENT, render, require_same_student
from web.uploads import Upload

blueprint = Blueprint("submissions", __name__, url_prefix=ASSIGNMENT)


class _HandIn(Schema):
    student = Text(load_default=None)  # whom the page was made for
    key = Text(required=True)  # so that a double click makes one submission
    anyway = fields.Boolean(load_default=False)


@blueprint.post("")
@takes_upload(limits.SUBMISSION_BYTES)
def hand_in(upload: Upload, given: dict[str, str], course: str, assignment: str) -> Response:
    form = filled_in(_HandIn(), given)
    try:
        require_same_student(course, form["student"])
        whose = own_viewer(), course, assignment
        made = sent(offload(hand_in_upload, *whose, upload, "", form["key"], form["anyway"]))
    except (Conflict, Invalid, TooLarge) as error:
        page = assignments.assignment(course, assignment, explain(error))
        return make_response(page, error.status)
    receipt = url_for(".show", course=course, assignment=assignment, job_id=made)
    # A script would follow a redirect, and fetch the page once in vain.
    return redirect(receipt, 201 if is_scripted() else 303)


@blueprint.get("/<job_id>")
def show(course: str, assignment: str, job_id: str) -> str:
    named = own_viewer(), course, assignment, job_id
    submission, work = own_submissions.with_assignment(store(), *named, now=now())
    number = [each["id"] for each in reversed(work["submissions"])].index(job_id) + 1
    return render("submission.html", assignment=work, submission=submission, number=number)


@blueprint.get("/<job_id>/events")
def events(course: str, assignment: str, job_id: str) -> Response:
    return own_stream(job_id, _admitted)


@blueprint.get("/<job_id>/files.zip")
def download(course: str, assignment: str, job_id: str) -> Response:
    return own_download(job_id, own_viewer())


def _admitted() -> Viewer:
    """A stream asks again while it lasts, with a fresh `g`."""
    if "caller" not in g:
        admission.admit_anyone()
    return own_viewer()
