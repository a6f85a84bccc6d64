"""A job's output as an event stream, for the API and the dashboard."""

import threading
from collections.abc import Iterator

from flask import Response, request

from callboard.access.viewers import OPERATOR
from callboard.common import limits
from callboard.common.errors import Overloaded
from callboard.jobs import jobs, live_logs
from callboard.jobs.live_logs import Place
from callboard.protocol.job_states import JobState
from web import event_streams
from web.context import Services, services

_RECHECK_SECONDS = 2  # with no notification at all
_open_streams = threading.Semaphore(limits.LOG_STREAMS)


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
            job = jobs.get(of.store, job_id, OPERATOR)
            of.dispatcher.send(live_logs.follow(of.store, job))
            for event in live_logs.events_after(of.store, job, place):
                place = event.place
                yield event_streams.event(event.kind, event.data, str(place))
            if job["state"] == JobState.FINISHED:
                return
            yield event_streams.COMMENT
            changed.wait(_RECHECK_SECONDS)
