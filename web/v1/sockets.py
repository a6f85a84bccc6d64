"""Broadway's WebSocket graders. Each is pushed one job at a time; its pings are its heartbeat."""

import contextlib
import json
import logging
import threading
import time
from typing import Any

from flask import Response, copy_current_request_context, request
from marshmallow import Schema, fields
from marshmallow.validate import OneOf
from wsproto.frame_protocol import CloseReason

from callboard.common import limits, schemas
from callboard.common.errors import DuplicateWorker, StaleIncarnation, Unauthorized
from callboard.common.strict_json import parse_json
from callboard.compat.broadway import graders
from callboard.compat.broadway.results import GraderResult
from callboard.fleet import liveness, workers
from callboard.jobs import attempts
from callboard.protocol.job_states import JobState
from callboard.protocol.scopes import Scope
from callboard.protocol.worker_states import Departure, Kind
from callboard.store.outages import despite_outage, is_outage
from callboard.store.records.jobs import Job
from callboard.store.records.workers import Worker
from callboard.upkeep import worker_lifecycle
from web.context import now, send, sent, services, store
from web.v1.auth import require
from web.v1.base import Blueprint, Refused, worded
from web.v1.graders import REGISTRATION, RESULT, finish, handed, join, taken
from web.websocket import WebSocket

log = logging.getLogger(__name__)

blueprint = Blueprint("sockets")

_MESSAGE = Schema.from_dict(
    {
        "type": fields.String(required=True, validate=OneOf(["register", "job_result"])),
        "args": fields.Dict(required=True),
    }
)()
_GIVEN_UP_AFTER = 3 * liveness.SILENT_INTERVALS  # silent intervals; till then a ping revives it
_LEAVE_AGAIN_SECONDS = 0.5


@blueprint.get("/worker_ws/<id:worker_id>", websocket=True)
def connect(worker_id: str) -> Response:
    interval = max(store().settings.heartbeat_interval, graders.PING_SECONDS)
    socket = WebSocket(
        request, max_bytes=limits.REPORT_BODY_BYTES, max_silence=_GIVEN_UP_AFTER * interval
    )
    session = _Session(socket, worker_id)
    try:
        require(Scope.CLUSTER)
        session.run()
    except Unauthorized as error:
        socket.close(CloseReason.POLICY_VIOLATION, str(error))
    except Refused as error:
        socket.close(CloseReason.PROTOCOL_ERROR, str(error))
    except Exception as error:
        log.warning("socket.failed", extra={"worker": worker_id, "error": error})
        if is_outage(error):  # before it had registered
            socket.close(CloseReason.TRY_AGAIN_LATER, "MongoDB can't be reached")
        else:
            socket.close(CloseReason.INTERNAL_ERROR, "internal error")
    hung_up = socket.hang_up()
    session.finish_leaving()
    return hung_up


class _Session:
    """The request's thread listens to the grader, while a second one hands it jobs.

    A stock grader exits when its socket closes, so an outage of MongoDB is waited out.
    """

    def __init__(self, socket: WebSocket, worker_id: str) -> None:
        self._socket = socket
        self._id = worker_id
        self._grader: Worker | None = None
        self._busy = False
        self._claim_in_doubt = False
        self._open = True
        self._is_leaving = False  # it has gone, and the record has yet to say so
        self._unstored: GraderResult | None = None  # it met an outage; each ping tries again
        self._bell = threading.Event()
        self._claiming = threading.Lock()

    def run(self) -> None:
        try:
            with services().hub.bell(state=JobState.QUEUED) as self._bell:
                for message in self._socket.receive():
                    self._take(message)
        finally:
            self._leave(Departure.DISCONNECTED)

    def finish_leaving(self) -> None:
        """Wait out an outage, or the record would keep the grader's id and job until it expired."""
        while self._is_leaving and not services().hub.stopping:
            time.sleep(_LEAVE_AGAIN_SECONDS)
            self._leave(Departure.DISCONNECTED)

    def _take(self, message: bytes | None) -> None:
        if message is None:
            with despite_outage():
                self._heartbeat()
                self._store_result_again()
            return
        said = schemas.load(_MESSAGE, parse_json(message.decode(errors="replace")))
        if said["type"] == "register":
            self._register(schemas.load(REGISTRATION, said["args"])["hostname"])
        elif self._grader is None:
            raise Refused("submitting before registering")
        else:
            self._store_result(schemas.load(RESULT, said["args"]))

    def _register(self, hostname: str) -> None:
        first = self._grader is None
        try:
            self._grader = join(self._id, hostname, Kind.BROADWAY_SOCKET)
        except Refused:
            self._send({"success": False})
            raise
        self._send({"success": True})
        if first:
            pushing = copy_current_request_context(self._keep_pushing)
            threading.Thread(target=pushing, name="pushing", daemon=True).start()

    def _heartbeat(self) -> None:
        if self._grader and self._open:
            with worded(DuplicateWorker, taken(self._id)):
                beat = graders.heartbeat(store(), self._grader, Kind.BROADWAY_SOCKET, now=now())
            self._grader = sent(beat)

    def _store_result(self, result: GraderResult) -> None:
        self._unstored = result
        with despite_outage():
            finish(self._id, result)
            self._become_idle()

    def _store_result_again(self) -> None:
        if self._unstored:
            with contextlib.suppress(Refused):  # the first try may have taken effect after all
                finish(self._id, self._unstored)
            self._become_idle()

    def _become_idle(self) -> None:
        self._unstored, self._busy = None, False
        self._bell.set()

    def _keep_pushing(self) -> None:
        while self._open:
            self._bell.clear()
            if services().hub.stopping:  # our doing, so it costs the grader and its job nothing
                self._leave(Departure.SIGNED_OFF)
                self._socket.close(CloseReason.GOING_AWAY, "the server is stopping")
                return
            try:
                with self._claiming:
                    self._push()
            except Exception as error:  # or the grader would live on, and never get a job again
                log.warning("socket.not_served", extra={"worker": self._id, "error": error})
            self._bell.wait(store().settings.heartbeat_interval / 2)

    def _push(self) -> None:
        if self._busy or not self._open or self._grader is None:
            return
        with contextlib.suppress(StaleIncarnation):  # it has expired; a ping may yet revive it
            grader = workers.current(store(), self._id, self._grader["incarnation"])
            if job := self._claim(grader):
                self._busy = True
                self._send(handed(grader, job))

    def _claim(self, grader: Worker) -> Job | None:
        """A claim that failed may have taken effect, and the grader can't say what it holds."""
        job = graders.held_job(store(), grader) if self._claim_in_doubt else None
        self._claim_in_doubt = True
        job = job or sent(attempts.claim(store(), grader, now=now()))
        self._claim_in_doubt = False
        return job

    def _leave(self, cause: Departure) -> None:
        self._open = False
        self._bell.set()
        if self._grader:
            with despite_outage(), self._claiming:  # a job being claimed just now is freed too
                self._is_leaving = True
                send(worker_lifecycle.leave(store(), self._grader, cause, now=now()))
                self._is_leaving = False

    def _send(self, message: Any) -> None:
        self._socket.send(json.dumps(message))
