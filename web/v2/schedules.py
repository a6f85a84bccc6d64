from marshmallow import Schema, fields

from callboard.common import limits
from callboard.common.documents import Json
from callboard.common.schemas import Text, about
from callboard.courses import schedules
from callboard.courses.schedules import Outlook
from callboard.formats.autograders.manifest import OverridesSchema
from callboard.formats.autograders.spec import Overrides
from callboard.grading import autograders
from callboard.protocol.scopes import Scope
from callboard.store.paging import Page
from callboard.store.records.courses import Assignment
from web.audit import recorded
from web.auth import caller, needs
from web.bodies import received
from web.context import now, offload, store
from web.v2.assignments import AssignmentSchema
from web.v2.base import BINARY, Blueprint, page_of
from web.v2.submissions import ASSIGNMENT

blueprint = Blueprint("schedules", "Grading at the close or at a set time.")

_ZIP = {"required": True, "content": {"application/octet-stream": {"schema": BINARY}}}


class NewScheduleSchema(Schema):
    at = Text(
        load_default=None,
        metadata=about("With no offset, in the course's zone. Default: at the close."),
    )


class ScheduleSchema(Schema):
    id = fields.String(attribute="_id", required=True)
    at = fields.DateTime(required=True, allow_none=True, metadata=about("Null is the close."))
    by = fields.String(required=True)
    created_at = fields.DateTime(required=True)
    next_at = fields.DateTime(required=True, allow_none=True)
    problem = fields.String(required=True, metadata=about("Why it can't grade, if it can't."))
    runs = fields.List(fields.String(), required=True, metadata=about("That it has started."))


@blueprint.route(f"{ASSIGNMENT}/schedules", methods=["POST"])
@needs(Scope.ADMIN)
@blueprint.arguments(NewScheduleSchema)
@blueprint.response(201, ScheduleSchema)
@recorded("schedule.add")
def add_schedule(body: Json, course: str, assignment: str) -> Outlook:
    """Grade everyone then, and again as each extension ends. The same again changes nothing."""
    return schedules.add(store(), course, assignment, body["at"], by=caller().name, now=now())


@blueprint.route(f"{ASSIGNMENT}/schedules")
@needs(Scope.ADMIN)
@blueprint.response(200, page_of(ScheduleSchema))
def list_schedules(course: str, assignment: str) -> Page[Outlook]:
    """List the assignment's schedules, on one page."""
    return Page(schedules.listing(store(), course, assignment, now=now()), None)


@blueprint.route(f"{ASSIGNMENT}/schedules/<schedule_id>", methods=["DELETE"])
@needs(Scope.ADMIN)
@blueprint.response(204)
@recorded("schedule.remove")
def remove_schedule(course: str, assignment: str, schedule_id: str) -> None:
    """Runs that it has started go on."""
    schedules.remove(store(), course, assignment, schedule_id)


@blueprint.route(f"{ASSIGNMENT}/final-autograder", methods=["PUT"])
@needs(Scope.ADMIN)
@blueprint.doc(requestBody=_ZIP)
@blueprint.arguments(OverridesSchema(exclude=["due", "counts"]), location="query")
@blueprint.response(200, AssignmentSchema)
@recorded("final_autograder.put")
def put_final_autograder(overrides: Overrides, course: str, assignment: str) -> Assignment:
    """Set the autograder that scheduled grading uses. The body is its zip."""
    with received(limits.AUTOGRADER_BYTES) as bundle:
        return offload(autograders.put_final, course, assignment, bundle, overrides, now=now())


@blueprint.route(f"{ASSIGNMENT}/final-autograder", methods=["DELETE"])
@needs(Scope.ADMIN)
@blueprint.response(200, AssignmentSchema)
@recorded("final_autograder.remove")
def remove_final_autograder(course: str, assignment: str) -> Assignment:
    """Scheduled grading and regrades go back to the assignment's own autograder."""
    return autograders.remove_final(store(), course, assignment, now=now())
