from marshmallow import EXCLUDE, Schema, fields
from marshmallow.validate import Length, Range

from callboard.common import limits
from callboard.common.documents import Json
from callboard.common.schemas import Text, about
from callboard.models import catalog, logs
from callboard.protocol.replica_reports import SentReplicaLog
from callboard.protocol.scopes import Scope
from callboard.store.paging import Page
from callboard.store.records.models import ModelLogPiece
from callboard.upkeep import machine_access
from web.auth import caller, needs, needs_worker
from web.context import now, store
from web.v2.base import Blueprint, PageQuery, page_of

blueprint = Blueprint("model-logs", "What a model's replicas print.")

_COUNT = Range(0, 2**31)


class SentReplicaLogSchema(Schema):
    class Meta:
        unknown = EXCLUDE  # a worker may be of a newer release than the server

    model = Text(required=True, metadata=about("Its id."))
    replica = Text(required=True, max_length=limits.NAME_LENGTH)
    version = fields.Integer(required=True, strict=True, validate=_COUNT)
    number = fields.Integer(required=True, strict=True, validate=_COUNT)
    text = fields.String(required=True, validate=Length(1, limits.REPLICA_LOG_PIECE_CHARACTERS))


class ModelLogQuery(PageQuery):
    version = fields.Integer(validate=_COUNT)
    worker = Text()
    replica = Text(metadata=about("Its id, or the start of it."))
    tail = fields.Integer(
        validate=Range(1, limits.MODEL_LOG_TAIL_LINES),
        metadata=about("Only this many of the last lines, on one page."),
    )


class ModelLogPieceSchema(Schema):
    number = fields.Integer(required=True, metadata=about("As `after`, it gives what came later."))
    at = fields.DateTime(required=True, metadata=about("When it reached the server."))
    version = fields.Integer(required=True)
    worker = fields.String(required=True)
    replica = fields.String(required=True)
    text = fields.String(required=True, metadata=about("Whole lines."))


@blueprint.route("/models/<name>/logs")
@needs(Scope.OPERATOR)
@blueprint.arguments(ModelLogQuery, location="query")
@blueprint.response(200, page_of(ModelLogPieceSchema))
def model_logs(query: Json, name: str) -> Page[ModelLogPiece]:
    """Its replicas' output and tracebacks, oldest first."""
    model, cursor, tail = catalog.named(store(), name), query.pop("cursor"), query.pop("tail", 0)
    if tail:
        return Page(logs.tail(store(), model, logs.Selection(**query), tail), None)
    return logs.listing(store(), model, logs.Selection(**query), cursor)


@blueprint.route("/workers/<worker_id>/replica-log", methods=["POST"])
@needs_worker
@blueprint.arguments(SentReplicaLogSchema)
@blueprint.response(204)
def append_replica_log(piece: SentReplicaLog, worker_id: str) -> None:
    """For workers: the next piece of a replica's output. It may be sent again."""
    if caller().machine:
        machine_access.check_replica_log(store(), worker_id, piece)
    logs.append(store(), worker_id, piece, now=now())
