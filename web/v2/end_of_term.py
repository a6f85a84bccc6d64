from urllib.parse import quote

from flask import Response
from marshmallow import Schema, fields

from callboard.common import limits
from callboard.common.documents import Json
from callboard.common.schemas import Text, about
from callboard.grading import submission_archive
from callboard.protocol.scopes import Scope
from callboard.upkeep import deletions
from callboard.upkeep.deletions import Target
from web.audit import recorded
from web.auth import needs
from web.context import now, offload, store
from web.v2.base import BINARY, Blueprint
from web.v2.submissions import ASSIGNMENT

blueprint = Blueprint("end of term", "Downloading a course's submissions, and deleting for good.")


class ArchiveQuery(Schema):
    assignment = Text(load_default=None, metadata=about("Only this one."))
    counted = fields.Boolean(load_default=False, metadata=about("Only those that count."))


class ContentsQuery(Schema):
    assignment = Text(load_default=None)
    person = Text(load_default=None, max_length=limits.NAME_LENGTH)


class ContentsSchema(Schema):
    records = fields.Dict(fields.String(), fields.Integer(), required=True)


class ConfirmQuery(Schema):
    confirm = Text(required=True, metadata=about("Its name or id, once more."))


class PersonQuery(ConfirmQuery):
    person = Text(required=True, max_length=limits.NAME_LENGTH)


def zip_response(course: str, assignment: str | None, *, counted: bool) -> Response:
    pieces = submission_archive.zipped(store(), course, assignment, counted=counted)
    name = quote("-".join(filter(None, [course, assignment, "submissions.zip"])))
    saved = {"Content-Disposition": f"attachment; filename*=UTF-8''{name}"}
    return Response(pieces, mimetype="application/zip", headers=saved)


@blueprint.route("/courses/<course>/submissions.zip")
@needs(Scope.ADMIN)
@blueprint.arguments(ArchiveQuery, location="query")
@blueprint.response(200, BINARY, content_type="application/zip")
def download_submissions(query: Json, course: str) -> Response:
    """Every submission's files, with an index."""
    return zip_response(course, query["assignment"], counted=query["counted"])


@blueprint.route("/courses/<course>/contents")
@needs(Scope.ADMIN)
@blueprint.arguments(ContentsQuery, location="query")
@blueprint.response(200, ContentsSchema)
def get_contents(query: Json, course: str) -> Json:
    """Count by kind what would go with the course, or with an assignment or a person of it."""
    return {"records": offload(deletions.contents, Target(course, **query), now=now())}


@blueprint.route("/courses/<course>", methods=["DELETE"])
@needs(Scope.OPERATOR)
@blueprint.arguments(ConfirmQuery, location="query")
@blueprint.response(204)
@recorded("course.delete")
def delete_course(query: Json, course: str) -> None:
    """Delete a course with all that it holds. If the call is cut short, control finishes it."""
    offload(deletions.delete, Target(course), confirm=query["confirm"], now=now())


@blueprint.route(ASSIGNMENT, methods=["DELETE"])
@needs(Scope.ADMIN)
@blueprint.arguments(ConfirmQuery, location="query")
@blueprint.response(204)
@recorded("assignment.delete")
def delete_assignment(query: Json, course: str, assignment: str) -> None:
    """Delete an assignment with its submissions, runs and grades."""
    offload(deletions.delete, Target(course, assignment), confirm=query["confirm"], now=now())


@blueprint.route("/courses/<course>/roster", methods=["DELETE"])
@needs(Scope.ADMIN)
@blueprint.arguments(PersonQuery, location="query")
@blueprint.response(204)
@recorded("person.delete")
def delete_person(query: Json, course: str) -> None:
    """Delete all that the course holds of one person, whether or not it has a roster."""
    target = Target(course, person=query["person"])
    offload(deletions.delete, target, confirm=query["confirm"], now=now())
