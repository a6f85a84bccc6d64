from marshmallow import Schema, fields

from callboard.common.documents import Json
from callboard.courses import assignments
from callboard.courses.assignments import ConfigSchema
from callboard.protocol.scopes import Scope
from callboard.store.paging import Page
from callboard.store.records.courses import Assignment, Config
from web.audit import recorded
from web.auth import needs
from web.context import now, store
from web.v2.base import Blueprint, Packed, PageQuery, page_of

blueprint = Blueprint("assignments", "The pipelines that a course's runs are made from.")


class AssignmentSchema(Schema):
    course = fields.String(required=True)
    name = fields.String(required=True)
    config = Packed(required=True, metadata={"type": "object"})
    updated_at = fields.DateTime(required=True)


@blueprint.route("/courses/<course>/assignments/<assignment>", methods=["PUT"])
@needs(Scope.ADMIN)
@blueprint.arguments(ConfigSchema)
@blueprint.response(200, AssignmentSchema)
@recorded("assignment.put")
def put_assignment(config: Config, course: str, assignment: str) -> Assignment:
    """Create or replace an assignment. Runs that have started keep what they had."""
    return assignments.put(store(), course, assignment, config, now=now())


@blueprint.route("/courses/<course>/assignments/<assignment>")
@needs(Scope.ADMIN)
@blueprint.response(200, AssignmentSchema)
def get_assignment(course: str, assignment: str) -> Assignment:
    """Read an assignment."""
    return assignments.get(store(), course, assignment)


@blueprint.route("/courses/<course>/assignments")
@needs(Scope.ADMIN)
@blueprint.arguments(PageQuery, location="query")
@blueprint.response(200, page_of(AssignmentSchema))
def list_assignments(query: Json, course: str) -> Page[Assignment]:
    """List a course's assignments."""
    return assignments.listing(store(), course, query["cursor"])
