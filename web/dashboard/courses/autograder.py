"""Uploading an assignment's autograder and solution, and checking them."""

from flask import Blueprint
from werkzeug.wrappers import Response

from callboard.common import limits
from callboard.formats.autograders.manifest import OverridesSchema
from callboard.grading import checks, solutions
from web.audit import recorded
from web.context import now, offload, sent, store
from web.dashboard import pages
from web.dashboard.courses.common import ASSIGNMENT, see
from web.offloaded import put_autograder_form
from web.sign_in.forms import takes_upload
from web.uploads import Upload

blueprint = Blueprint("autograder", __name__, url_prefix=ASSIGNMENT)

OPTIONS = OverridesSchema(exclude=["due", "counts"])  # which are the policy's


@blueprint.post("/autograder")
@takes_upload(limits.AUTOGRADER_BYTES + limits.SUBMISSION_BYTES)
@recorded("assignment.put")
def upload(files: Upload, given: dict[str, str], course: str, assignment: str) -> Response:
    sent(offload(put_autograder_form, course, assignment, files, pages.filled_in(OPTIONS, given)))
    return see("setup.show")


@blueprint.post("/solution/remove")
@recorded("solution.remove")
def remove_solution(course: str, assignment: str) -> Response:
    solutions.put(store(), course, assignment, None, now=now())
    return see("setup.show")


@blueprint.post("/check")
def check(course: str, assignment: str) -> Response:
    sent(checks.start(store(), course, assignment, now=now()))
    return see("setup.show")
