from marshmallow import Schema, fields

from callboard.common.documents import Json
from callboard.common.schemas import Flag, Text, about
from callboard.grading.git import review
from callboard.grading.git.review import Shown
from callboard.protocol.fetch_states import FetchState
from callboard.protocol.scopes import Scope
from callboard.store.paging import Page
from callboard.store.records.gradebook import Origin
from web.audit import recorded
from web.auth import needs
from web.context import now, store
from web.v2.base import Blueprint, PageQuery, Word, page_of
from web.v2.submissions import ASSIGNMENT

blueprint = Blueprint("fetches", "Hand-ins from git, and those that need attention.")


class OwnFetchSchema(Schema):
    id = fields.String(attribute="_id", required=True)
    students = fields.List(fields.String(), attribute="group", required=True)
    origin = Word(Origin, required=True)
    url = fields.String(required=True)
    ref = fields.String(required=True)
    asked_at = fields.DateTime(required=True, metadata=about("When it counts as handed in."))
    commit = fields.String(required=True, allow_none=True)
    fixed_at = fields.DateTime(
        required=True, allow_none=True, metadata=about("From when its files could not change.")
    )
    state = Word(FetchState, required=True)
    problem = fields.String(
        required=True, metadata=about("Why it was not taken, or why the last try failed.")
    )
    lacks_files = fields.Boolean(
        dump_default=False, required=True, metadata=about("It was refused for a missing file.")
    )
    notes = fields.List(fields.String(), required=True, metadata=about("On what was left out."))
    submission = fields.String(attribute="job", required=True, allow_none=True)


class FetchSchema(OwnFetchSchema):
    fixed_late = fields.Boolean(
        required=True, metadata=about("Its commit may have been pushed after the deadline.")
    )
    needs_attention = fields.Boolean(required=True)


class FetchQuery(PageQuery):
    student = Text(load_default=None)
    attention = fields.Boolean(load_default=False, metadata=about("Only those that need it."))


class ChosenFetchSchema(Schema):
    id = Text(load_default=None, metadata=about("Default: all that need attention."))


class RetrySchema(ChosenFetchSchema):
    current_tip = Flag(load_default=False, metadata=about("In place of the commit that was fixed."))


class FetchCountSchema(Schema):
    count = fields.Integer(required=True)


@blueprint.route(f"{ASSIGNMENT}/fetches")
@needs(Scope.ADMIN)
@blueprint.arguments(FetchQuery, location="query")
@blueprint.response(200, page_of(FetchSchema))
def list_fetches(query: Json, course: str, assignment: str) -> Page[Shown]:
    """List students' requests and the tips at their deadlines, newest first."""
    return review.listing(store(), course, assignment, **query, now=now())


@blueprint.route(f"{ASSIGNMENT}/fetches/retry", methods=["POST"])
@needs(Scope.ADMIN)
@blueprint.arguments(RetrySchema)
@blueprint.response(200, FetchCountSchema)
@recorded("fetch.retry")
def retry_fetches(body: Json, course: str, assignment: str) -> Json:
    """Try again. Each keeps its time, so nobody is made late."""
    chosen = store(), course, assignment, body["id"]
    return {"count": review.retry(*chosen, current_tip=body["current_tip"], now=now())}


@blueprint.route(f"{ASSIGNMENT}/fetches/dismiss", methods=["POST"])
@needs(Scope.ADMIN)
@blueprint.arguments(ChosenFetchSchema)
@blueprint.response(200, FetchCountSchema)
@recorded("fetch.dismiss")
def dismiss_fetches(body: Json, course: str, assignment: str) -> Json:
    """Take those that have ended off the list of what needs attention. No grade changes."""
    return {"count": review.dismiss(store(), course, assignment, body["id"], now=now())}
