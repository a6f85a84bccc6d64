from flask import Response
from marshmallow import Schema, fields
from marshmallow.validate import Range

from callboard.common import limits
from callboard.common.documents import Json
from callboard.common.schemas import Text
from callboard.jobs import jobs, live_logs
from callboard.protocol.scopes import Scope
from web import event_streams
from web.auth import leased_job, needs_worker, viewer
from web.context import now, send, store
from web.log_streams import log_stream
from web.v2.base import Blueprint

blueprint = Blueprint("live-logs", "A job's output, as it is printed.")

EVENT = {
    "type": "object",
    "properties": {name: {"type": "string"} for name in ("id", "event", "data")},
}


class OutputSchema(Schema):
    lease = Text(required=True)
    number = fields.Integer(required=True, strict=True, validate=Range(0, limits.LIVE_LOG_PIECES))
    stdout = fields.String(load_default="")
    stderr = fields.String(load_default="")


@blueprint.route("/jobs/<job_id>/output", methods=["POST"])
@needs_worker
@blueprint.arguments(OutputSchema)
@blueprint.response(204)
def append_output(piece: Json, job_id: str) -> None:
    """For workers: the next piece of a followed job's output. It may be sent again."""
    job = leased_job(job_id, piece["lease"])
    send(live_logs.append(store(), job, piece["lease"], piece["number"], piece, now=now()))


@blueprint.route("/jobs/<job_id>/log/stream")
@blueprint.response(200, EVENT, content_type=event_streams.MEDIA_TYPE)
def stream_log(job_id: str) -> Response:
    """Follow a job's output to its end. The header `Last-Event-ID` resumes after that event."""
    jobs.get(store(), job_id, viewer(Scope.ADMIN))
    return log_stream(job_id)
