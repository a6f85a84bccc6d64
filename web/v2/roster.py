from typing import Any

from marshmallow import Schema, fields
from marshmallow.validate import Length

from callboard.common import limits
from callboard.common.documents import Json
from callboard.common.schemas import Text, about
from callboard.courses import roster, roster_edits, roster_loading
from callboard.courses.roster_loading import Plan
from callboard.protocol.roles import Role
from callboard.protocol.scopes import Scope
from callboard.store.paging import Page
from callboard.store.records.people import Enrolment
from web.audit import recorded
from web.auth import needs
from web.bodies import read_body
from web.context import now, offload, store
from web.v2.base import BINARY, Blueprint, PageQuery, Word, page_of

blueprint = Blueprint("roster", "Who is in a course, and in which role, section and group.")

ROSTER = "/courses/<course>/roster"
_FILE = {"required": True, "content": {"application/octet-stream": {"schema": BINARY}}}


def _name(**options: Any) -> Text:
    return Text(max_length=limits.NAME_LENGTH, **options)


class PersonSchema(Schema):
    id = fields.String(required=True)
    name = fields.String(required=True)
    email = fields.String(required=True)
    aliases = fields.List(fields.String(), required=True, metadata=about("Other ids of theirs."))
    canvas_id = fields.String(required=True)
    github = fields.String(required=True)
    role = Word(Role, required=True)
    section = fields.String(required=True)
    group = fields.String(required=True)
    added_at = fields.DateTime(required=True)
    dropped_at = fields.DateTime(required=True, allow_none=True)


class PersonChangeSchema(Schema):
    before = fields.Nested(PersonSchema, required=True)
    after = fields.Nested(PersonSchema, required=True)
    differing = fields.List(fields.String(), required=True, metadata=about("Names of fields."))


class RosterChangesSchema(Schema):
    added = fields.List(fields.Nested(PersonSchema), required=True)
    returned = fields.List(
        fields.Nested(PersonChangeSchema), required=True, metadata=about("They had dropped.")
    )
    changed = fields.List(fields.Nested(PersonChangeSchema), required=True)
    dropped = fields.List(fields.Nested(PersonSchema), required=True)
    unchanged = fields.Integer(required=True)
    notes = fields.List(fields.String(), required=True, metadata=about("On rows passed over."))


class NewPersonSchema(Schema):
    id = _name(required=True)
    name = _name()
    email = _name()
    github = _name()
    role = Word(Role)
    section = _name()
    group = _name()


class DropSchema(Schema):
    ids = fields.List(_name(), required=True, validate=Length(1, limits.PAGE_ITEMS))


class RosterQuery(PageQuery):
    search = _name(load_default="", metadata=about("Parts of an id or a name, in any order."))
    role = Word(Role, load_default=None)
    section = _name(load_default=None)
    group = _name(load_default=None)
    dropped = fields.Boolean(load_default=False, metadata=about("Only those who have dropped."))


class LoadQuery(Schema):
    keep = fields.Boolean(load_default=False, metadata=about("Drop nobody."))


@blueprint.route(ROSTER)
@needs(Scope.ADMIN)
@blueprint.arguments(RosterQuery, location="query")
@blueprint.response(200, page_of(PersonSchema))
def list_roster(query: Json, course: str) -> Page[Enrolment]:
    """List or search the course's people, by id."""
    cursor = query.pop("cursor")
    return roster.listing(store(), course, cursor, roster.Filter(**query))


@blueprint.route(f"{ROSTER}/preview", methods=["POST"])
@needs(Scope.ADMIN)
@blueprint.doc(requestBody=_FILE)
@blueprint.arguments(LoadQuery, location="query")
@blueprint.response(200, RosterChangesSchema)
def preview_roster(query: Json, course: str) -> Plan:
    """Show who would be added, changed and dropped by loading the body. Nothing is stored."""
    return offload(roster_loading.preview, course, read_body(), keep=query["keep"], now=now())


@blueprint.route(ROSTER, methods=["PUT"])
@needs(Scope.ADMIN)
@blueprint.doc(requestBody=_FILE)
@blueprint.arguments(LoadQuery, location="query")
@blueprint.response(200, RosterChangesSchema)
@recorded("roster.load")
def load_roster(query: Json, course: str) -> Plan:
    """Make the roster match the body: a list of students, or an LMS's roster or gradebook."""
    return offload(roster_loading.load, course, read_body(), keep=query["keep"], now=now())


@blueprint.route(ROSTER, methods=["POST"])
@needs(Scope.ADMIN)
@blueprint.arguments(NewPersonSchema)
@blueprint.response(200, PersonSchema)
@recorded("roster.add")
def add_person(body: Any, course: str) -> Enrolment:
    """Add someone, or change what is given of someone who is listed."""
    return roster_edits.add(store(), course, body.pop("id"), body, now=now())


@blueprint.route(f"{ROSTER}/drop", methods=["POST"])
@needs(Scope.ADMIN)
@blueprint.arguments(DropSchema)
@blueprint.response(200, page_of(PersonSchema))
@recorded("roster.drop")
def drop_people(body: Json, course: str) -> Page[Enrolment]:
    """Drop people from the course. Their work is kept."""
    return Page(roster_edits.drop(store(), course, body["ids"], now=now()), None)
