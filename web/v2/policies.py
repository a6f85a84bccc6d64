from typing import Any

from marshmallow import Schema, fields, post_load

from callboard.common import limits
from callboard.common.documents import Json
from callboard.common.schemas import Flag, Text, about
from callboard.courses import extensions, policy_edits, policy_views
from callboard.courses.extensions import Grant
from callboard.courses.policy_edits import PolicyChangesSchema, count_field, time_field
from callboard.courses.policy_views import PolicyView
from callboard.formats.autograders.grades import Visibility
from callboard.formats.autograders.spec import Counts
from callboard.protocol.scopes import Scope
from callboard.store.paging import Page, page_of_list
from callboard.store.records.gradebook import Extension
from web.audit import recorded, recording
from web.auth import caller, needs
from web.context import now, store
from web.v2.base import Blueprint, Word, page_of
from web.v2.disputes import DecisionQuery, DecisionSchema
from web.v2.grade_shapes import DatesSchema
from web.v2.submissions import ASSIGNMENT

blueprint = Blueprint("policies", "Deadlines, penalties, quotas, publishing and extensions.")


class PolicySchema(DatesSchema):
    grace_seconds = fields.Integer(required=True)
    late_penalty = fields.String(required=True, allow_none=True)
    slip_days = fields.Integer(required=True, allow_none=True)
    max_submissions = fields.Integer(required=True, allow_none=True)
    per_day = fields.Integer(required=True, allow_none=True)
    free_submissions = fields.Integer(required=True, allow_none=True)
    extra_penalty = fields.String(required=True, allow_none=True)
    counts = Word(Counts, required=True)
    groups = fields.Boolean(required=True)
    published = fields.Boolean(required=True)
    repository = fields.String(required=True, allow_none=True)
    branch = fields.String(required=True, allow_none=True)
    folder = fields.String(required=True, allow_none=True)
    time_zone = fields.String(required=True, metadata=about("The course's."))
    ends_at = fields.DateTime(
        required=True, allow_none=True, metadata=about("When the last extension has run out too.")
    )
    released = fields.List(
        Word(Visibility), required=True, metadata=about("What students see now.")
    )


class PublishSchema(Schema):
    published = Flag(load_default=True)


class NewExtensionSchema(Schema):
    """What is left out stays as the student's last extension had it."""

    student = Text(load_default=None)
    group = Text(load_default=None, metadata=about("Instead, each present member of this group."))
    days = count_field(limits.EXTENSION_DAYS, "After the assignment's own dates.", least=1)
    opens = time_field("An earlier opening.")
    due = time_field("The close moves as far, unless it is given too.")
    closes = time_field("A later close.")
    extra_submissions = count_field(limits.QUOTA, "Beyond the quotas.")
    withdraw = Flag()
    reason = Text(load_default="")

    @post_load
    def _gather_grant(self, body: Json, **_: Any) -> Json:
        rest = {name: body.pop(name) for name in ("student", "group", "reason")}
        return {"asked": Grant(**body), **rest}


class ExtensionSchema(DecisionSchema, DatesSchema):
    group = fields.String(required=True)
    extra_submissions = fields.Integer(required=True)


@blueprint.route(f"{ASSIGNMENT}/policy")
@needs(Scope.ADMIN)
@blueprint.response(200, PolicySchema)
def get_policy(course: str, assignment: str) -> PolicyView:
    """Read an assignment's policy."""
    return policy_views.get(store(), course, assignment, now=now())


@blueprint.route(f"{ASSIGNMENT}/policy", methods=["PATCH"])
@needs(Scope.ADMIN)
@blueprint.arguments(PolicyChangesSchema)
@blueprint.response(200, PolicySchema)
@recorded("policy.edit")
def edit_policy(changes: Json, course: str, assignment: str) -> PolicyView:
    """Change only what is named, and every grade with it. Creates the assignment if need be."""
    policy_edits.edit(store(), course, assignment, changes, now=now())
    return policy_views.get(store(), course, assignment, now=now())


@blueprint.route(f"{ASSIGNMENT}/publish", methods=["POST"])
@needs(Scope.ADMIN)
@blueprint.arguments(PublishSchema)
@blueprint.response(200, PolicySchema)
def publish(body: Json, course: str, assignment: str) -> PolicyView:
    """Show students their totals and all but the hidden tests, or stop doing so."""
    action = "assignment.publish" if body["published"] else "assignment.unpublish"
    with recording(action, f"{course}/{assignment}"):
        policy_edits.publish(store(), course, assignment, body["published"], now=now())
    return policy_views.get(store(), course, assignment, now=now())


@blueprint.route(f"{ASSIGNMENT}/extensions", methods=["POST"])
@needs(Scope.ADMIN)
@blueprint.arguments(NewExtensionSchema)
@blueprint.response(201, page_of(ExtensionSchema))
def extend(body: Json, course: str, assignment: str) -> Page[Extension]:
    """Give a student or a group more time or more submissions. Lists each one's extension."""
    with recording(
        "assignment.extend", f"{course}/{assignment}/{body['student'] or body['group']}"
    ):
        granted = extensions.grant(store(), course, assignment, **body, by=caller().name, now=now())
    return Page(granted, None)


@blueprint.route(f"{ASSIGNMENT}/extensions")
@needs(Scope.ADMIN)
@blueprint.arguments(DecisionQuery, location="query")
@blueprint.response(200, page_of(ExtensionSchema))
def list_extensions(query: Json, course: str, assignment: str) -> Page[Extension]:
    """List every extension and withdrawal, newest first. A student's newest is in force."""
    decisions = extensions.history(store(), course, assignment, query["student"])
    return page_of_list(decisions, "_id", query["cursor"])
