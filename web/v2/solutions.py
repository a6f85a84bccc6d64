from marshmallow import Schema, fields

from callboard.common import limits
from callboard.common.documents import Json
from callboard.grading import solutions
from callboard.protocol.scopes import Scope
from callboard.status import bars
from callboard.store.records.courses import Assignment
from web.audit import recorded
from web.auth import needs
from web.bodies import received
from web.context import now, offload, store
from web.offloaded import put_solution_upload
from web.v2 import submission_shapes as shapes
from web.v2.assignments import AssignmentSchema
from web.v2.base import Blueprint
from web.v2.submissions import ASSIGNMENT, UPLOAD
from web.v2.workers import BarSchema

blueprint = Blueprint("solutions", "Reference solutions, and the workers that fall short.")


class SoundnessSchema(Schema):
    bars = fields.List(fields.Nested(BarSchema), required=True)
    review_due = fields.Boolean(
        required=True,
        metadata={"description": "Some results are about to be confirmed or regraded."},
    )


@blueprint.route(f"{ASSIGNMENT}/solution", methods=["PUT"])
@needs(Scope.ADMIN)
@blueprint.doc(requestBody=UPLOAD)
@blueprint.arguments(shapes.FilenameQuery, location="query")
@blueprint.response(200, AssignmentSchema)
@recorded("solution.put")
def put_solution(query: Json, course: str, assignment: str) -> Assignment:
    """Set the solution by which workers prove themselves. It is uploaded as a submission is."""
    with received(limits.SUBMISSION_BYTES) as upload:
        return offload(put_solution_upload, course, assignment, upload, query["filename"])


@blueprint.route(f"{ASSIGNMENT}/solution", methods=["DELETE"])
@needs(Scope.ADMIN)
@blueprint.response(200, AssignmentSchema)
@recorded("solution.remove")
def remove_solution(course: str, assignment: str) -> Assignment:
    """Go back to second opinions. Runs that have started keep the solution."""
    return solutions.put(store(), course, assignment, None, now=now())


@blueprint.route(f"{ASSIGNMENT}/soundness")
@needs(Scope.ADMIN)
@blueprint.response(200, SoundnessSchema)
def get_soundness(course: str, assignment: str) -> bars.Soundness:
    """The workers that are barred from the assignment, with their output."""
    return bars.soundness(store(), course, assignment)
