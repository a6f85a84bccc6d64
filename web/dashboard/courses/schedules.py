"""Scheduled grading, and its final autograder."""

from flask import Blueprint
from marshmallow import Schema
from werkzeug.wrappers import Response

from callboard.common import limits
from callboard.common.schemas import Text
from callboard.courses import schedules
from callboard.grading import autograders
from web.audit import recorded
from web.auth import caller
from web.context import now, offload, store
from web.dashboard import pages
from web.dashboard.courses.autograder import OPTIONS
from web.dashboard.courses.common import ASSIGNMENT, see
from web.offloaded import put_final_form
from web.sign_in.forms import takes_upload
from web.uploads import Upload

blueprint = Blueprint("schedules", __name__, url_prefix=ASSIGNMENT)


class _When(Schema):
    at = Text(load_default=None)


@blueprint.post("/schedules")
@recorded("schedule.add")
def add(course: str, assignment: str) -> Response:
    at = pages.filled_in(_When())["at"]
    schedules.add(store(), course, assignment, at, by=caller().name, now=now())
    return _back()


@blueprint.post("/schedules/<schedule_id>/remove")
@recorded("schedule.remove")
def remove(course: str, assignment: str, schedule_id: str) -> Response:
    schedules.remove(store(), course, assignment, schedule_id)
    return _back()


@blueprint.post("/final-autograder")
@takes_upload(limits.AUTOGRADER_BYTES)
@recorded("final_autograder.put")
def put_final(files: Upload, given: dict[str, str], course: str, assignment: str) -> Response:
    offload(put_final_form, course, assignment, files, pages.filled_in(OPTIONS, given))
    return _back()


@blueprint.post("/final-autograder/remove")
@recorded("final_autograder.remove")
def remove_final(course: str, assignment: str) -> Response:
    autograders.remove_final(store(), course, assignment, now=now())
    return _back()


def _back() -> Response:
    return see("setup.show", _anchor="schedules")
