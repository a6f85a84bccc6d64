from marshmallow import Schema, fields
from marshmallow.validate import Range

from callboard.access.viewers import OPERATOR
from callboard.common import limits
from callboard.common.documents import Json
from callboard.common.schemas import Number
from callboard.protocol import abilities
from callboard.protocol.scopes import Scope
from callboard.protocol.worker_states import Condition, Departure, Event, Kind, WorkerStatus
from callboard.status import worker_overview
from callboard.status.worker_overview import Detail, Row
from callboard.store.paging import Page
from callboard.store.records.workers import Worker
from callboard.upkeep import worker_lifecycle
from web.audit import recorded
from web.auth import needs, viewer
from web.context import now, sent, store
from web.v2.base import Blueprint, PageQuery, Word, page_of

blueprint = Blueprint("workers", "The fleet's health, for the operator and course staff.")


class WorkerSchema(Schema):
    id = fields.String(attribute="_id", required=True)
    hostname = fields.String(required=True)
    kind = Word(Kind, required=True)
    alive = fields.Boolean(required=True)
    status = Word(WorkerStatus, required=True)
    condition = Word(
        Condition, required=True, metadata={"description": "How it stands, in one word."}
    )
    resumable = fields.Boolean(required=True, metadata={"description": "Resuming it would help."})
    reason = fields.String(
        required=True, allow_none=True, metadata={"description": "Why it is given no work."}
    )
    failures = fields.Integer(required=True, metadata={"description": "Those that still count."})
    cooldown_left = fields.Float(required=True, metadata={"description": "Seconds."})
    probation = fields.Boolean(required=True, metadata={"description": "One job at a time."})
    problems = fields.Dict(
        values=fields.String(), required=True, metadata={"description": "By self-check."}
    )
    flag = fields.String(
        required=True,
        allow_none=True,
        metadata={"description": "Set if it fails nearly all that others pass."},
    )
    slots = fields.Integer(required=True, allow_none=True)
    slots_in_use = fields.Integer(required=True)
    gpus = fields.Function(
        lambda worker: [gpu["name"] for gpu in worker.get("gpus", ())],
        required=True,
        metadata={"type": "array", "items": {"type": "string"}},
    )
    labels = fields.Function(
        lambda worker: abilities.to_labels(worker["labels"]),
        required=True,
        metadata={"type": "object", "additionalProperties": {"type": "string"}},
    )
    abilities = fields.Function(
        lambda worker: sorted(set(worker["pool"].split()) - set(worker["labels"])),
        required=True,
        metadata={"type": "array", "items": {"type": "string"}},
    )
    limits = fields.Dict(
        values=fields.Dict(values=fields.String()),
        required=True,
        metadata={"description": "For each runner, how it enforces each limit."},
    )
    jobs_handed = fields.Integer(required=True)
    registered_at = fields.DateTime(required=True)
    last_seen = fields.DateTime(required=True)


class HistoryLineSchema(Schema):
    at = fields.DateTime(required=True)
    event = fields.String(required=True, metadata={"enum": [*map(str, [*Event, *Departure])]})
    why = fields.String(required=True)


class TallySchema(Schema):
    attempts = fields.Integer(required=True)
    passed = fields.Integer(required=True)
    host_errors = fields.Integer(required=True)


class ComparisonSchema(Schema):
    course = fields.String(required=True)
    assignment = fields.String(required=True)
    worker = fields.Nested(TallySchema, required=True)
    others = fields.Nested(TallySchema, required=True)


class BarSchema(Schema):
    worker = fields.String(required=True)
    course = fields.String(required=True)
    assignment = fields.String(required=True)
    why = fields.String(required=True)
    output = fields.String(required=True, metadata={"description": "Of its last failed proof."})
    since = fields.DateTime(required=True)
    assignments_fault = fields.Boolean(
        required=True, metadata={"description": "The solution falls short on every worker."}
    )


class WorkerDetailSchema(WorkerSchema):
    history = fields.List(fields.Nested(HistoryLineSchema), required=True)
    outcomes = fields.List(fields.Nested(ComparisonSchema), required=True)
    bars = fields.List(
        fields.Nested(BarSchema),
        required=True,
        metadata={"description": "The assignments whose jobs it does not get."},
    )


class WorkerQuery(PageQuery):
    alive = fields.Boolean()


class DrainSchema(Schema):
    deadline = Number(
        load_default=None,
        validate=Range(0, limits.DRAIN_SECONDS),
        metadata={"description": "Seconds after which running jobs are handed back."},
    )
    registered_at = fields.AwareDateTime(
        load_default=None,
        metadata={"description": "Refuse if it has restarted since; do nothing if it is leaving."},
    )


class ResumeSchema(Schema):
    status = Word(
        WorkerStatus,
        load_default=None,
        allow_none=True,
        metadata={"description": "Refuse if it is now held for another reason."},
    )


@blueprint.route("/workers")
@blueprint.arguments(WorkerQuery, location="query")
@blueprint.response(200, page_of(WorkerSchema))
def list_workers(query: Json) -> Page[Row]:
    """List workers: one row for each id, dead ones included."""
    return worker_overview.listing(store(), viewer(Scope.ADMIN), **query, now=now())


@blueprint.route("/workers/<worker_id>")
@blueprint.response(200, WorkerDetailSchema)
def get_worker(worker_id: str) -> Detail:
    """Read a worker, with its history and its recent outcomes beside the fleet's."""
    return worker_overview.detail(store(), worker_id, viewer(Scope.ADMIN), now=now())


@blueprint.route("/workers/<worker_id>/drain", methods=["POST"])
@needs(Scope.OPERATOR)
@blueprint.arguments(DrainSchema)
@blueprint.response(200, WorkerSchema)
@recorded("worker.drain")
def drain_worker(body: Json, worker_id: str) -> Row:
    """Have a worker finish its jobs, give up its replicas and sign off."""
    seconds = body.pop("deadline")
    return _row(sent(worker_lifecycle.drain(store(), worker_id, seconds, **body, now=now())))


@blueprint.route("/workers/<worker_id>/resume", methods=["POST"])
@needs(Scope.OPERATOR)
@blueprint.arguments(ResumeSchema, required=False)
@blueprint.response(200, WorkerSchema)
@recorded("worker.resume")
def resume_worker(body: Json, worker_id: str) -> Row:
    """End a worker's cooldown or drain."""
    return _row(sent(worker_lifecycle.resume(store(), worker_id, **body, now=now())))


def _row(worker: Worker) -> Row:
    return worker_overview.rows(store(), [worker], OPERATOR, now=now())[0]
