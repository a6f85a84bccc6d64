import threading
from collections.abc import Iterator
from typing import Any

from flask import Response, request
from marshmallow import Schema, fields
from marshmallow.validate import Range

from callboard import limits
from callboard.access.tokens import Scope
from callboard.errors import Overloaded
from callboard.grading import jobs, live_logs
from callboard.grading.live_logs import Place
from callboard.grading.states import JobState
from callboard.schemas import Text
from web import event_streams
from web.auth import courses_with
from web.context import Services, now, send, services, store
from web.v2.base import Blueprint, needs

blueprint = Blueprint("live-logs", "A job's output, as it is printed.")

_EVENT = {
    "type": "object",
    "properties": {name: {"type": "string"} for name in ("id", "event", "data")},
}
_RECHECK_SECONDS = 2  # with no notification at all
_open_streams = threading.Semaphore(limits.LOG_STREAMS)


class OutputSchema(Schema):
    lease = Text(required=True)
    number = fields.Integer(required=True, strict=True, validate=Range(0, limits.LIVE_LOG_PIECES))
    stdout = fields.String(load_default="")
    stderr = fields.String(load_default="")


@blueprint.route("/jobs/<job_id>/output", methods=["POST"])
@needs(Scope.CLUSTER)
@blueprint.arguments(OutputSchema)
@blueprint.response(204)
def append_output(piece: dict[str, Any], job_id: str) -> None:
    """For workers: the next piece of a followed job's output. It may be sent again."""
    job = jobs.get(store(), job_id, None)
    send(live_logs.append(store(), job, piece["lease"], piece["number"], piece, now=now()))


@blueprint.route("/jobs/<job_id>/log/stream")
@blueprint.response(200, _EVENT, content_type=event_streams.MEDIA_TYPE)
def stream_log(job_id: str) -> Response:
    """Follow a job's output to its end. The header `Last-Event-ID` resumes after that event."""
    jobs.get(store(), job_id, courses_with(Scope.ADMIN))
    return log_stream(job_id)


def log_stream(job_id: str) -> Response:
    """For a caller who may read the job."""
    last_id = request.headers.get("Last-Event-ID")
    place = Place.parse(last_id) if last_id else Place()
    if not _open_streams.acquire(blocking=False):
        raise Overloaded(f"this server process has its limit of {limits.LOG_STREAMS} live logs")
    frames = _frames(services(), job_id, place)
    response = Response(frames, mimetype=event_streams.MEDIA_TYPE, headers=event_streams.HEADERS)
    response.call_on_close(_open_streams.release)
    return response


def _frames(of: Services, job_id: str, place: Place) -> Iterator[str]:
    yield ""  # sends the headers, so that an outage ends the stream and is no 500
    with of.hub.bell(job=job_id) as changed:
        while True:
            changed.clear()
            job = jobs.get(of.store, job_id, None)
            of.dispatcher.send(live_logs.follow(of.store, job))
            for event in live_logs.events_after(of.store, job, place):
                place = event.place
                yield event_streams.event(event.kind, event.data, str(place))
            if job["state"] == JobState.FINISHED:
                return
            yield event_streams.COMMENT
            changed.wait(_RECHECK_SECONDS)
