from typing import Any

from marshmallow import Schema, fields

from callboard.access.tokens import Scope
from callboard.fleet import abilities, workers
from callboard.fleet.states import Kind, WorkerStatus
from callboard.store import Doc
from callboard.store.paging import Page
from web.auth import courses_with
from web.context import store
from web.v2.base import Blueprint, PageQuery, Word, page_of

blueprint = Blueprint("workers", "The fleet's health, for the operator and course staff.")


class WorkerSchema(Schema):
    id = fields.String(attribute="_id", required=True)
    hostname = fields.String(required=True)
    kind = Word(Kind, required=True)
    alive = fields.Boolean(required=True)
    status = Word(WorkerStatus, required=True)
    slots = fields.Integer(required=True, allow_none=True)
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


class WorkerQuery(PageQuery):
    alive = fields.Boolean()


@blueprint.route("/workers")
@blueprint.arguments(WorkerQuery, location="query")
@blueprint.response(200, page_of(WorkerSchema))
def list_workers(query: dict[str, Any]) -> Page:
    """List workers: one row for each id, dead ones included."""
    courses_with(Scope.ADMIN)
    return workers.listing(store(), **query)


@blueprint.route("/workers/<worker_id>")
@blueprint.response(200, WorkerSchema)
def get_worker(worker_id: str) -> Doc:
    """Read a worker."""
    courses_with(Scope.ADMIN)
    return workers.get(store(), worker_id)
