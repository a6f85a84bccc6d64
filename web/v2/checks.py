from marshmallow import Schema, fields

from callboard.common.errors import NotFound
from callboard.common.schemas import about
from callboard.grading import checks
from callboard.grading.checks import Check
from callboard.protocol.scopes import Scope
from web.auth import needs
from web.context import now, sent, store
from web.v2.base import Blueprint
from web.v2.submissions import ASSIGNMENT

blueprint = Blueprint("checks", "Trying an autograder with its solution and an empty submission.")


class TrialSchema(Schema):
    name = fields.String(required=True)
    job = fields.String(required=True)
    status = fields.String(required=True, metadata=about("Its job's, or else that job's state."))
    score = fields.Float(required=True, allow_none=True)
    max_score = fields.Float(required=True, allow_none=True)
    problem = fields.String(required=True, metadata=about("Empty if it is as it should be."))
    waiting_for = fields.String(required=True, allow_none=True)


class CheckSchema(Schema):
    run = fields.String(required=True)
    is_sound = fields.Boolean(required=True, allow_none=True, metadata=about("Null while it runs."))
    trials = fields.List(fields.Nested(TrialSchema), required=True)


@blueprint.route(f"{ASSIGNMENT}/check", methods=["POST"])
@needs(Scope.ADMIN)
@blueprint.response(201, CheckSchema)
def start_check(course: str, assignment: str) -> Check:
    """Check the autograder on the fleet, unless that is under way. It gives nobody a grade."""
    sent(checks.start(store(), course, assignment, now=now()))
    return _latest(course, assignment)


@blueprint.route(f"{ASSIGNMENT}/check")
@needs(Scope.ADMIN)
@blueprint.response(200, CheckSchema)
def get_check(course: str, assignment: str) -> Check:
    """The last check of the present autograder and solution."""
    return _latest(course, assignment)


def _latest(course: str, assignment: str) -> Check:
    if found := checks.latest(store(), course, assignment):
        return found
    raise NotFound("the present autograder and solution have not been checked")
