from marshmallow import Schema, fields

from callboard.protocol.scopes import Scope
from callboard.status.attention import Severity, Subject
from callboard.status.overview import Overview, overview
from web.auth import viewer
from web.context import now, store
from web.health import redis_answers
from web.v2.base import Blueprint, Word

blueprint = Blueprint("status", "The fleet at a glance.")


class WorkerCountsSchema(Schema):
    active = fields.Integer(required=True)
    draining = fields.Integer(required=True)
    cooling = fields.Integer(required=True)
    no_sandbox = fields.Integer(required=True, metadata={"description": "No runner works."})
    dead = fields.Integer(required=True)
    left = fields.Integer(required=True, metadata={"description": "Signed off, or removed."})


class MinuteSchema(Schema):
    at = fields.DateTime(required=True)
    queued = fields.Integer(
        required=True, allow_none=True, metadata={"description": "The most seen, if any was."}
    )
    finished = fields.Integer(required=True)


class ConcernSchema(Schema):
    severity = Word(Severity, required=True)
    text = fields.String(required=True)
    subject = Word(Subject, required=True)
    id = fields.String(
        required=True,
        allow_none=True,
        metadata={"description": "A model's name, or `COURSE/ASSIGNMENT`."},
    )


class PoolSchema(Schema):
    pool = fields.String(required=True, metadata={"description": "Its abilities and labels."})
    slots = fields.Integer(required=True)
    wanted = fields.Integer(
        required=True, metadata={"description": "To start every job within the target wait."}
    )


class StatusSchema(Schema):
    at = fields.DateTime(required=True, metadata={"description": "When the jobs were counted."})
    workers = fields.Nested(WorkerCountsSchema, required=True)
    slots = fields.Integer(required=True, metadata={"description": "Of the active workers."})
    pools = fields.List(fields.Nested(PoolSchema), required=True)
    queued = fields.Integer(required=True)
    running = fields.Integer(required=True)
    finished_last_hour = fields.Integer(required=True)
    expected_wait = fields.Float(
        required=True,
        allow_none=True,
        metadata={"description": "Seconds until the last job in the queue starts, if known."},
    )
    minutes = fields.List(fields.Nested(MinuteSchema), required=True)
    attention = fields.List(fields.Nested(ConcernSchema), required=True)


@blueprint.route("/status")
@blueprint.response(200, StatusSchema)
def get_status() -> Overview:
    """Workers by status, the queue now and over the last hour, and what needs attention."""
    return overview(store(), viewer(Scope.ADMIN), redis_answers=redis_answers(), now=now())
