"""Editing an assignment's policy, and extending it for some."""

from datetime import datetime

from flask import Blueprint, g, request
from marshmallow import Schema, fields
from marshmallow.validate import Range
from werkzeug.wrappers import Response

from callboard.common import limits, schemas
from callboard.common.documents import Json
from callboard.common.schemas import Text
from callboard.common.wording import spell_points
from callboard.courses import extensions, policy_edits
from callboard.courses.extensions import Grant
from callboard.courses.policy import Policy
from callboard.courses.policy_edits import PolicyChangesSchema
from web.audit import recorded, recording
from web.auth import caller
from web.context import now, store
from web.dashboard import pages
from web.dashboard.courses.common import ASSIGNMENT, see

blueprint = Blueprint("policy", __name__, url_prefix=ASSIGNMENT)


class _Policy(Schema):
    """Turns a form's text into what `PolicyChangesSchema` checks."""

    opens = Text()
    due = Text()
    closes = Text()
    grace_minutes = fields.Float(validate=Range(0, limits.GRACE_SECONDS // 60))
    late_penalty = Text()
    slip_days = fields.Integer()
    max_submissions = fields.Integer()
    per_day = fields.Integer()
    free_submissions = fields.Integer()
    extra_penalty = Text()
    counts = Text()
    groups = fields.Boolean()
    repository = Text()
    branch = Text()
    folder = Text()


class _Extension(Schema):
    student = Text(load_default=None)
    group = Text(load_default=None)
    reason = Text(load_default="")
    days = fields.Integer(validate=Range(1, limits.EXTENSION_DAYS))
    due = Text()
    closes = Text()
    extra_submissions = fields.Integer(validate=Range(0, limits.QUOTA))
    withdraw = fields.Boolean()


def as_typed(rules: Policy) -> dict[str, str]:
    """What the form's fields hold at first."""
    values = vars(rules) | {"grace_minutes": spell_points(rules.grace_seconds / 60 or None)}
    return {name: _as_text(values[name]) for name in _Policy().fields}


def _as_text(value: object) -> str:
    if isinstance(value, datetime):
        return f"{value.astimezone(g.settings.time_zone):%Y-%m-%dT%H:%M}"
    return "" if value is None else str(value)


@blueprint.post("/policy")
@recorded("policy.edit")
def edit(course: str, assignment: str) -> Response:
    changes = schemas.load(PolicyChangesSchema(), _changes())
    policy_edits.edit(store(), course, assignment, changes, now=now())
    return see("setup.show", saved=1, _anchor="policy")


def _changes() -> Json:
    """Only the fields that the reader changed, so that a colleague's edit of another stays."""
    form, schema = request.form, _Policy()
    typed = pages.filled_in(schema)
    edited = (it for it in schema.fields if it in form and form[it] != form.get(f"was_{it}"))
    changes = {name: typed.get(name) for name in edited}
    if "grace_minutes" in changes:
        changes["grace_seconds"] = round((changes.pop("grace_minutes") or 0) * 60)
    return changes


@blueprint.post("/extensions")
def extend(course: str, assignment: str) -> Response:
    form = pages.filled_in(_Extension())
    student, group, reason = (form.pop(name) for name in ("student", "group", "reason"))
    with recording("assignment.extend", f"{course}/{assignment}/{student or group}"):
        extensions.grant(
            *(store(), course, assignment, Grant(**form)),
            student=student,
            group=group,
            reason=reason,
            by=caller().name,
            now=now(),
        )
    if student:
        return see("students.show", student=student, assignment=assignment)
    return see("setup.show", _anchor="extensions")
