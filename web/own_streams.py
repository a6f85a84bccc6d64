"""A student's own submission as it is graded, for the API and for their pages."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from flask import Response, copy_current_request_context

from callboard.access.viewers import Viewer
from callboard.common import limits
from callboard.common.errors import CallboardError, Overloaded
from callboard.grading import own_submissions
from callboard.protocol.job_states import JobState
from web import event_streams
from web.context import services, store

# Gives the request's viewer, or raises. It is called again, with a fresh `g`, while a stream lasts.
Admit = Callable[[], Viewer]

RECHECK_SECONDS = 10  # of the token or the session, and of the roster
_POSITION_SECONDS = 2  # between two positions: a class's streams would flood the process
_open_streams: Counter[tuple[str, str]] = Counter()  # by course and student


class Place(NamedTuple):
    state: JobState
    position: int | None  # while it is queued, how many of the course's jobs go before it


def own_stream(submission_id: str, admit: Admit) -> Response:
    """Server-sent events, for a route or a page. Raises `NotFound` unless it is the viewer's own.

    `progress` comes at once and at each change, with `{"state": "queued", "position": 3}` or
    `{"state": "running", "position": null}`. `end` says that there is a result: close the stream,
    and read `own_submissions.get`. When the server stops or the student loses access, the stream
    closes without `end`, and the next request is answered as any other.
    """
    watch = Watch(submission_id, admit)
    return watch.reply(map(_frame, watch.places()), event_streams.MEDIA_TYPE)


def _frame(place: Place | None) -> str:
    if place is None:
        return event_streams.COMMENT
    name = "end" if place.state is JobState.FINISHED else "progress"
    return event_streams.event(name, place._asdict(), place.state)


class Watch:
    """It must end in `reply`, whose closing frees its place."""

    def __init__(self, submission_id: str, admit: Admit) -> None:
        viewer = admit()
        job = own_submissions.first_job(store(), viewer, submission_id)
        self._whose = job["course"], viewer.student_in(job["course"])
        if _open_streams[self._whose] >= limits.OWN_STREAMS:
            raise Overloaded(f"you are already following {limits.OWN_STREAMS} submissions")
        self._admit, self._services = copy_current_request_context(admit), services()
        self._follower = self._services.following.follow(job)
        self._checked_at = time.monotonic()
        _open_streams[self._whose] += 1

    def reply(self, body: Iterator[str], media_type: str) -> Response:
        response = Response(body, mimetype=media_type, headers=event_streams.HEADERS)
        response.call_on_close(self._close)
        return response

    def places(self) -> Iterator[Place | None]:
        """Until it has finished, or may be followed no more. `None` breaks a long silence."""
        told = self._place()
        yield told
        while told.state is not JobState.FINISHED:
            place = self._next_after(told)
            if self._services.hub.stopping or not self._is_still_admitted():
                return
            yield None if place == told else place
            told = place

    def _next_after(self, told: Place) -> Place:
        """A new state at once, and a new position after a pause."""
        began = time.monotonic()
        while (place := self._place()).state is told.state:
            pause = RECHECK_SECONDS if place == told else _POSITION_SECONDS
            if (left := began + pause - time.monotonic()) <= 0:
                break
            self._follower.wait(left)
        return place

    def _place(self) -> Place:
        latest = self._follower.latest
        return Place(latest.state, latest.position)

    def _is_still_admitted(self) -> bool:
        if time.monotonic() - self._checked_at < RECHECK_SECONDS:
            return True
        self._checked_at = time.monotonic()
        with suppress(CallboardError):
            return self._whose in self._admit().own
        return False

    def _close(self) -> None:
        self._services.following.unfollow(self._follower)
        _open_streams[self._whose] -= 1
        if not _open_streams[self._whose]:
            del _open_streams[self._whose]
