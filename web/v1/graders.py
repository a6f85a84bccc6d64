"""What Broadway's graders call over HTTP, and the steps that its WebSocket graders share."""

import contextlib

from flask import Response, request
from marshmallow import Schema

from callboard.common import limits
from callboard.common.documents import Json
from callboard.common.errors import DuplicateWorker, LeaseLost, NotFound
from callboard.common.schemas import Text
from callboard.compat.broadway import graders
from callboard.compat.broadway.results import GraderResult, ResultSchema
from callboard.protocol.scopes import Scope
from callboard.protocol.worker_states import Kind
from callboard.store.records.jobs import Job
from callboard.store.records.workers import Worker
from web.context import now, send, sent, services, store
from web.v1.auth import known_grader, require
from web.v1.base import Blueprint, body, fail, reply, success, worded

blueprint = Blueprint("graders")

REGISTRATION = Schema.from_dict({"hostname": Text(required=True)})()
RESULT = ResultSchema()
_QUEUE_EMPTY = 498


@blueprint.post("/worker/<id:worker_id>")
def register(worker_id: str) -> Response:
    require(Scope.CLUSTER)
    interval = join(worker_id, body(REGISTRATION)["hostname"], Kind.BROADWAY_HTTP)["interval"]
    return success({"heartbeat": int(interval) if interval % 1 == 0 else interval})


@blueprint.post("/heartbeat/<id:worker_id>")
def heartbeat(worker_id: str) -> Response:
    require(Scope.CLUSTER)
    grader = known_grader(worker_id)
    with contextlib.suppress(DuplicateWorker):  # a call that crossed this one has revived it
        sent(graders.heartbeat(store(), grader, Kind.BROADWAY_HTTP, now=now()))
    return reply("")


@blueprint.get("/grading_job/<id:worker_id>")
def poll(worker_id: str) -> Response:
    require(Scope.CLUSTER)
    shortcuts = services().shortcuts
    hand_out = sent(shortcuts.poll(worker_id, now=now()))
    if hand_out is None:
        grader = known_grader(worker_id)
        job = sent(graders.poll(store(), grader, now=now()))
        if job is None:
            return fail(_QUEUE_EMPTY, "no jobs available")
        hand_out = shortcuts.remember(grader, job)
    return success(handed(*hand_out))


@blueprint.post("/grading_job/<id:worker_id>")
def post_result(worker_id: str) -> Response:
    require(Scope.CLUSTER)
    shortcuts = services().shortcuts
    if not shortcuts.knows(worker_id):
        known_grader(worker_id)
    request.max_content_length = limits.REPORT_BODY_BYTES
    result = body(RESULT, bad_bytes="replace")
    if not sent(shortcuts.finish(worker_id, result, now=now())):
        finish(worker_id, result)
    return success()


def join(worker_id: str, hostname: str, kind: Kind) -> Worker:
    with worded(DuplicateWorker, taken(worker_id)):
        return sent(graders.join(store(), worker_id, hostname, kind, now=now()))


def taken(worker_id: str) -> str:
    return f"worker id '{worker_id}' already exists"


def handed(grader: Worker, job: Job) -> Json:
    return {"grading_job_id": job["_id"], "stages": graders.stages_for(grader, job)}


def finish(worker_id: str, result: GraderResult) -> None:
    with (
        worded(NotFound, "job with the given ID not found"),
        worded(LeaseLost, "cannot update job that is not in STARTED state"),
    ):
        send(graders.finish(store(), worker_id, result, now=now()))
