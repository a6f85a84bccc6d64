from collections.abc import Mapping
from typing import Any

from marshmallow import EXCLUDE, Schema, fields, pre_dump
from marshmallow.validate import Length, Range

from callboard.common import limits
from callboard.common.documents import Json
from callboard.common.schemas import Flag, Number, Text
from callboard.fleet import workers
from callboard.fleet.registration import Offer
from callboard.jobs import attempts
from callboard.protocol import abilities
from callboard.protocol.job_reports import Report
from callboard.protocol.job_states import Status
from callboard.protocol.replica_reports import Fault, HeldState
from callboard.protocol.room import Void
from callboard.protocol.worker_messages import HeartbeatReply, Welcome
from callboard.protocol.worker_states import Departure, WorkerStatus
from callboard.store.records.jobs import Job
from callboard.upkeep import worker_lifecycle
from callboard.upkeep.worker_lifecycle import Heartbeat
from tasks import redis_users
from web.auth import bearer_token, caller, leased_job, needs_worker
from web.context import now, send, sent, services, store
from web.v2.base import Blueprint, Packed, Word, takes_up_to
from web.v2.submission_shapes import FileSchema, ReportedGradeSchema

blueprint = Blueprint("hosts", "What worker hosts call, with a credential or the cluster token.")


class _FromWorker(Schema):
    class Meta:
        unknown = EXCLUDE  # a worker may be of a newer release than the server


_FEW = Length(max=32)
_ABILITIES = Length(max=limits.ABILITIES)


def _word() -> fields.String:
    return fields.String(validate=abilities.ABILITY)


def _by_word(values: fields.Field[Any], **options: Any) -> fields.Dict:
    return fields.Dict(keys=_word(), values=values, validate=_FEW, **options)


class ChecksSchema(_FromWorker):
    """What the worker's self-checks found."""

    problems = _by_word(Text(), load_default=dict)
    limits = _by_word(_by_word(_word()), load_default=dict)
    abilities = fields.List(_word(), validate=_ABILITIES, load_default=list)


class GpuSchema(_FromWorker):
    id = Text(required=True)
    name = Text(required=True)


class OfferSchema(ChecksSchema):
    hostname = Text(required=True)
    slots = fields.Integer(required=True, strict=True, validate=Range(0, limits.SLOTS))
    labels = abilities.labels_field()
    memory_bytes = fields.Integer(strict=True, validate=Range(0, 2**62))
    gpus = fields.List(fields.Nested(GpuSchema), validate=Length(max=limits.GPUS))
    key = Text(metadata={"description": "Shown again, it takes the id back from a live worker."})


class WelcomeSchema(Schema):
    incarnation = fields.String(required=True)
    interval = fields.Float(required=True)
    pool = fields.String(required=True)
    broker_url = fields.String(required=True)


class IncarnationSchema(_FromWorker):
    incarnation = Text(required=True)


class HeldReplicaSchema(_FromWorker):
    id = Text(required=True)
    state = Word(HeldState, required=True)
    fault = Word(Fault)
    reason = Text()


class ReplicaOrderSchema(Schema):
    id = fields.String(required=True)
    model = fields.String(required=True)
    name = fields.String(required=True)
    version = fields.Integer(required=True)
    file = fields.Dict(required=True)
    spec = fields.Dict(required=True)
    load_seconds = fields.Float(required=True)
    env = fields.Dict()


def _amount() -> fields.Integer:
    return fields.Integer(required=True, strict=True, validate=Range(0, 2**62))


class RoomSchema(_FromWorker):
    memory = _amount()
    host_memory = _amount()
    disk = _amount()
    processes = _amount()


class HeartbeatSchema(IncarnationSchema):
    leases = fields.List(Text())
    waited = fields.Dict(
        keys=Text(),
        values=Number(validate=Range(0)),
        validate=Length(max=limits.SLOTS),
        metadata={"description": "By lease, seconds spent waiting for a CPU or for room."},
    )
    room = fields.Nested(RoomSchema, allow_none=True)
    checks = fields.Nested(ChecksSchema)
    leaving_within = Number(allow_none=True, validate=Range(0, limits.DRAIN_SECONDS))
    replicas = fields.List(fields.Nested(HeldReplicaSchema))
    model_files = fields.List(Text())


class HeartbeatReplySchema(Schema):
    interval = fields.Float(required=True)
    status = Word(WorkerStatus, required=True)
    pool = fields.String(required=True)
    slots = fields.Integer(required=True, allow_none=True)
    leave_within = fields.Float(required=True, allow_none=True)
    revoked = fields.List(fields.String(), required=True)
    followed = fields.List(
        fields.String(), required=True, metadata={"description": "Leases whose output is wanted."}
    )
    replicas = fields.List(fields.Nested(ReplicaOrderSchema), required=True)
    deleted_files = fields.List(fields.String(), required=True)
    work_waiting = fields.Boolean(required=True)


class ClaimedAutograderSchema(Schema):
    file = fields.Nested(FileSchema, required=True)
    spec = Packed(required=True, metadata={"type": "object"})


class RecipeSchema(Schema):
    id = fields.String(attribute="_id", required=True)
    regrade_of = fields.String(attribute="regrade.first_job")
    course = fields.String(required=True)
    assignment = fields.String(required=True)
    autograder = fields.Nested(ClaimedAutograderSchema)
    submission = fields.Dict()
    stages = Packed(required=True, metadata={"type": "array", "items": {"type": "object"}})


class ClaimedJobSchema(RecipeSchema):
    lease = fields.String(attribute="lease.id", required=True)
    rerun = fields.Dict(metadata={"description": "How to run it after a voided attempt."})

    @pre_dump
    def _proof_as_regrade(self, job: Job, **_: Any) -> Mapping[str, Any]:
        return {**job, "regrade": {"first_job": job["repeats"]}} if "repeats" in job else job


class ClaimSchema(Schema):
    job = fields.Nested(ClaimedJobSchema, required=True, allow_none=True)


class AttemptLogSchema(_FromWorker):
    lease = Text(required=True)
    stdout = fields.String()
    stderr = fields.String()


class ReportSchema(AttemptLogSchema):
    status = Word(Status, required=True)
    success = Flag()
    detail = fields.String()
    stages = fields.List(fields.Dict())
    grade = fields.Nested(ReportedGradeSchema, allow_none=True)
    void = Word(Void, allow_none=True)


@blueprint.route("/workers/<worker_id>/register", methods=["POST"])
@needs_worker
@blueprint.arguments(OfferSchema)
@blueprint.response(200, WelcomeSchema)
def register(offer: Json, worker_id: str) -> Welcome:
    """Join the fleet. A live id is refused."""
    broker_url = store().settings.workers_broker
    if machine := caller().machine:
        offer["labels"] = offer.get("labels", {}) | abilities.to_labels(machine["labels"])
        broker_url = redis_users.address_for(store().settings, machine, bearer_token())
    worker = sent(worker_lifecycle.join(store(), worker_id, Offer(**offer), now=now()))
    return {
        "incarnation": worker["incarnation"],
        "interval": worker["interval"],
        "pool": worker["pool"],
        "broker_url": broker_url,
    }


@blueprint.route("/workers/<worker_id>/heartbeat", methods=["POST"])
@needs_worker
@blueprint.arguments(HeartbeatSchema)
@blueprint.response(200, HeartbeatReplySchema)
def heartbeat(beat: Json, worker_id: str) -> HeartbeatReply:
    """Say what the worker holds, and learn what it should hold."""
    said, calls = Heartbeat(**beat), services().heartbeat_calls
    return sent(worker_lifecycle.heartbeat(store(), worker_id, said, calls, now=now()))


@blueprint.route("/workers/<worker_id>/claim", methods=["POST"])
@needs_worker
@blueprint.arguments(IncarnationSchema)
@blueprint.response(200, ClaimSchema)
def claim(body: Json, worker_id: str) -> dict[str, Job | None]:
    """Take the best job that the worker can run, if there is one."""
    worker = workers.current(store(), worker_id, body["incarnation"])
    return {"job": sent(attempts.claim(store(), worker, now=now()))}


@blueprint.route("/jobs/<job_id>/report", methods=["POST"])
@needs_worker
@takes_up_to(limits.REPORT_BODY_BYTES)
@blueprint.arguments(ReportSchema)
@blueprint.response(204)
def report(body: Json, job_id: str) -> None:
    """End an attempt. The same report may be sent again."""
    lease = body.pop("lease")
    send(attempts.finish(store(), leased_job(job_id, lease), lease, Report(**body), now=now()))


@blueprint.route("/jobs/<job_id>/log", methods=["POST"])
@needs_worker
@takes_up_to(limits.REPORT_BODY_BYTES)
@blueprint.arguments(AttemptLogSchema)
@blueprint.response(204)
def keep_log(body: Json, job_id: str) -> None:
    """Keep what an attempt had printed when its lease was revoked."""
    lease = body.pop("lease")
    job = leased_job(job_id, lease)
    attempts.keep_log(store(), job, lease, Report(Status.CANCELLED, **body), now=now())


@blueprint.route("/workers/<worker_id>/sign-off", methods=["POST"])
@needs_worker
@blueprint.arguments(IncarnationSchema)
@blueprint.response(204)
def sign_off(body: Json, worker_id: str) -> None:
    """Leave the fleet. Jobs still held go back to the queue, at no cost to them or the worker."""
    worker = workers.current(store(), worker_id, body["incarnation"])
    send(worker_lifecycle.leave(store(), worker, Departure.SIGNED_OFF, now=now()))
