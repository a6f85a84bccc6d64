"""A job's event stream.

Headers are sent at once. A change of state follows at once too, or within about five seconds while
Redis is down. Positions are rationed, so a client may not see every one.
"""

from collections.abc import Iterator

from flask import Response

from callboard.common.errors import NotFound
from callboard.jobs import jobs
from callboard.jobs.progress import Progress
from callboard.protocol.job_states import JobState
from callboard.protocol.scopes import Scope
from web import event_streams
from web.auth import viewer
from web.context import services, store
from web.following import Follower
from web.v1.auth import require
from web.v1.base import Blueprint, reply, worded
from web.v1.queue import NO_JOB

blueprint = Blueprint("streams")

COMMENT_SECONDS = 20


@blueprint.get("/stream/<id:course>/<id:job_id>")
def stream(course: str, job_id: str) -> Response:
    require(Scope.QUERY, course)
    with worded(NotFound, NO_JOB):
        job = jobs.get(store(), job_id, viewer(Scope.QUERY, course))
    following = services().following
    follower = following.follow(job)
    frames = _frames(follower, follower.latest)
    response = reply(frames, mimetype=event_streams.MEDIA_TYPE, headers=event_streams.HEADERS)
    response.call_on_close(lambda: following.unfollow(follower))
    return response


def _frames(follower: Follower, told: Progress) -> Iterator[str]:
    yield ""  # sends the headers
    while told.state is not JobState.FINISHED:
        if not follower.wait(COMMENT_SECONDS):
            yield event_streams.COMMENT
            continue
        latest = follower.latest
        if latest.attempts > told.attempts:
            yield _event("state", "STARTED")
        moved = latest.position != told.position or latest.attempts > told.attempts
        if latest.position is not None and moved:
            yield _event("position", latest.position)
        told = latest
    yield _event("state", "FINISHED" if told.success else "FAILED")


def _event(kind: str, data: str | int) -> str:
    return event_streams.event("status_update", {"type": kind, "data": data})
