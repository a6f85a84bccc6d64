from typing import Any

from marshmallow import Schema, fields
from marshmallow.validate import Length

from callboard.common import limits
from callboard.common.documents import Json
from callboard.common.schemas import Flag, Text, about
from callboard.courses.roster_loading import Plan
from callboard.lti import accounts, overview, platforms, rosters, scores, ties, tool
from callboard.protocol.lti import Kind, ScoreState, Vouched
from callboard.protocol.scopes import Scope
from callboard.store.paging import Page
from callboard.store.records.lti import Platform, Score
from web.audit import recorded, recording
from web.auth import needs, needs_instructor
from web.context import now, offload, store
from web.sign_in.entering import site
from web.v2.base import Blueprint, PageQuery, Word, page_of
from web.v2.roster import RosterChangesSchema

blueprint = Blueprint("lms", "An LMS: registering it, its roster, and the grades sent to it.")

_COURSE = "/courses/<course>/lti"


def _id(**options: Any) -> Text:
    return Text(validate=Length(min=1), **options)


def _url() -> Text:
    return Text(max_length=limits.LTI_URL_LENGTH)


class LtiToolSchema(Schema):
    login_url = fields.String(required=True)
    launch_url = fields.String(required=True, metadata=about("Also its redirect URI."))
    keys_url = fields.String(required=True)
    canvas_url = fields.String(required=True, metadata=about("A developer key's configuration."))


class NewLtiPlatformSchema(Schema):
    kind = Word(Kind)
    site = Text(metadata=about("The LMS's address. A Canvas's or Moodle's implies the next four."))
    issuer = _id()
    auth_url = _url()
    token_url = _url()
    keys_url = _url()
    client_id = _id(required=True)
    deployments = fields.List(_id(), load_default=list, validate=Length(0, limits.LTI_DEPLOYMENTS))
    service_urls = fields.List(
        _url(), validate=Length(0, limits.LTI_SERVICE_URLS), metadata=about("Its other hosts.")
    )
    vouches_for = fields.List(Word(Vouched), validate=Length(0, len(Vouched)))


class LtiPlatformSchema(Schema):
    name = fields.String(attribute="_id", required=True)
    kind = Word(Kind, required=True)
    issuer = fields.String(required=True)
    client_id = fields.String(required=True)
    deployments = fields.List(fields.String(), required=True)
    auth_url = fields.String(required=True)
    token_url = fields.String(required=True)
    keys_url = fields.String(required=True)
    service_urls = fields.List(fields.String(), required=True)
    vouches_for = fields.List(Word(Vouched), required=True)


class LtiTieSchema(Schema):
    id = fields.String(required=True)
    platform = fields.String(required=True)
    title = fields.String(required=True, metadata=about("Of the LMS's course."))
    assignments = fields.List(fields.String(), required=True, metadata=about("With a column."))
    trouble = fields.String(required=True, allow_none=True)


class LtiOverviewSchema(Schema):
    ties = fields.List(fields.Nested(LtiTieSchema), required=True)
    waiting = fields.Integer(required=True)
    failing = fields.Integer(required=True)
    arrived = fields.Integer(required=True)
    unlinked = fields.Integer(required=True, metadata=about("Students with no account linked."))
    unlinked_ids = fields.List(fields.String(), required=True, metadata=about("The first 1000."))


class LtiPointsSchema(Schema):
    score = fields.Float(required=True)
    maximum = fields.Float(required=True)


class LtiScoreSchema(Schema):
    tie = fields.String(required=True)
    assignment = fields.String(required=True)
    student = fields.String(required=True)
    points = fields.Nested(
        LtiPointsSchema, required=True, allow_none=True, metadata=about("`null` clears the cell.")
    )
    state = Word(ScoreState, required=True)
    tries = fields.Integer(required=True)
    error = fields.String(required=True, allow_none=True)
    next_try_at = fields.DateTime(attribute="due_at", required=True, allow_none=True)


class LtiResendSchema(Schema):
    assignment = Text()
    student = Text()
    everything = Flag(metadata=about("Also those that have arrived."))


class LtiResentSchema(Schema):
    scores = fields.Integer(required=True)


class LtiScoreQuery(PageQuery):
    assignment = Text()
    student = Text()
    everything = fields.Boolean(metadata=about("Also those that have arrived."))


class LtiRosterPreviewSchema(Schema):
    keep = Flag(metadata=about("Drop nobody."))


class LtiRosterLoadSchema(LtiRosterPreviewSchema):
    seen = Text(metadata=about("A preview's `fingerprint`. If the plan differs, nothing is done."))


class LtiRosterChangesSchema(RosterChangesSchema):
    fingerprint = fields.String(required=True)


class LtiUnlinkSchema(Schema):
    person = Text(required=True)


@blueprint.route("/lti/tool")
@needs(Scope.OPERATOR)
@blueprint.response(200, LtiToolSchema)
def get_lti_tool() -> tool.Addresses:
    """Show the addresses that an LMS must be given."""
    return tool.addresses(site())


@blueprint.route("/lti/tool/key", methods=["POST"])
@needs(Scope.OPERATOR)
@blueprint.response(204)
def replace_lti_key() -> None:
    """Sign with a new key from now on, and withdraw the old one."""
    with recording("lti.replace_key", "tool"):
        tool.replace_key(store())


@blueprint.route("/lti/platforms/<platform>", methods=["PUT"])
@needs(Scope.OPERATOR)
@blueprint.arguments(NewLtiPlatformSchema)
@blueprint.response(200, LtiPlatformSchema)
@recorded("lti.register")
def register_lti_platform(body: Json, platform: str) -> Platform:
    """Register an LMS, or replace the one of that name."""
    return platforms.register(store(), platform, **body)


@blueprint.route("/lti/platforms")
@needs(Scope.OPERATOR)
@blueprint.arguments(PageQuery, location="query")
@blueprint.response(200, page_of(LtiPlatformSchema))
def list_lti_platforms(query: Json) -> Page[Platform]:
    """List the LMSs that are registered."""
    return platforms.listing(store(), query["cursor"])


@blueprint.route("/lti/platforms/<platform>", methods=["DELETE"])
@needs(Scope.OPERATOR)
@blueprint.response(204)
@recorded("lti.remove")
def remove_lti_platform(platform: str) -> None:
    """Remove an LMS to which no course is tied."""
    platforms.remove(store(), platform)


@blueprint.route(_COURSE)
@needs(Scope.ADMIN)
@blueprint.response(200, LtiOverviewSchema)
def get_lti_overview(course: str) -> overview.Overview:
    """Show the LMS's courses that this one is tied to, and how sending its grades goes."""
    return overview.of_course(store(), course)


@blueprint.route(f"{_COURSE}/ties/<tie_id>", methods=["DELETE"])
@needs_instructor
@blueprint.response(204)
@recorded("lti.untie")
def untie_lti_course(course: str, tie_id: str) -> None:
    """Refuse launches from an LMS's course, and send it no more."""
    ties.untie(store(), course, tie_id)


@blueprint.route(f"{_COURSE}/unlink", methods=["POST"])
@needs_instructor
@blueprint.arguments(LtiUnlinkSchema)
@blueprint.response(204)
@recorded("lti.unlink")
def unlink_lti_account(body: Json, course: str) -> None:
    """Forget which of the LMS's accounts is this person's, and end their sessions and tokens."""
    accounts.unlink(store(), course, body["person"])


@blueprint.route(f"{_COURSE}/roster/preview", methods=["POST"])
@needs(Scope.ADMIN)
@blueprint.arguments(LtiRosterPreviewSchema)
@blueprint.response(200, LtiRosterChangesSchema)
def preview_lti_roster(body: Json, course: str) -> Plan:
    """Show who would be added, changed and dropped by loading the LMS's roster."""
    return offload(rosters.preview, course, rosters.fetch(store(), course), **body, now=now())


@blueprint.route(f"{_COURSE}/roster", methods=["POST"])
@needs_instructor
@blueprint.arguments(LtiRosterLoadSchema)
@blueprint.response(200, LtiRosterChangesSchema)
@recorded("roster.load")
def load_lti_roster(body: Json, course: str) -> Plan:
    """Make the roster match the LMS's."""
    listed = rosters.fetch(store(), course, to_load=True)
    return offload(rosters.load, course, listed, **body, now=now())


@blueprint.route(f"{_COURSE}/scores")
@needs(Scope.ADMIN)
@blueprint.arguments(LtiScoreQuery, location="query")
@blueprint.response(200, page_of(LtiScoreSchema))
def list_lti_scores(query: Json, course: str) -> Page[Score]:
    """List the grades that have not arrived in the LMS, and why."""
    return scores.listing(store(), course, **query)


@blueprint.route(f"{_COURSE}/resend", methods=["POST"])
@needs(Scope.ADMIN)
@blueprint.arguments(LtiResendSchema)
@blueprint.response(200, LtiResentSchema)
@recorded("lti.resend")
def resend_lti_scores(body: Json, course: str) -> Json:
    """Send those grades again now."""
    return {"scores": scores.resend(store(), course, **body, now=now())}
