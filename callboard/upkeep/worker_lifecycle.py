"""A worker's comings and goings, and what follows from them for the work that it holds."""

from dataclasses import dataclass, field
from datetime import datetime
from functools import partial

from callboard.common.messages import Message, Outcome
from callboard.fleet import drains, health_updates, liveness, registration, workers
from callboard.fleet.health import Health
from callboard.fleet.registration import Offer
from callboard.jobs import leases, proofs, queue, reruns
from callboard.models.rollout import replica_sync
from callboard.models.rollout.sweeps import follow_fleet
from callboard.protocol.replica_reports import Held
from callboard.protocol.room import Room
from callboard.protocol.worker_messages import Checks, HeartbeatReply
from callboard.protocol.worker_states import Departure, WorkerStatus
from callboard.store import Store
from callboard.store.records.workers import Worker
from callboard.upkeep.heartbeat_calls import HeartbeatCalls

_BATCH = 200


@dataclass(frozen=True)
class Heartbeat:
    """What a worker holds."""

    incarnation: str
    leases: list[str] = field(default_factory=list)  # of running jobs and of unsent results
    checks: Checks | None = None
    leaving_within: float | None = None  # seconds, once it has been told to stop
    replicas: list[Held] = field(default_factory=list)
    model_files: list[str] = field(default_factory=list)  # cached, and used by no replica
    waited: dict[str, float] = field(default_factory=dict)  # by lease, for a CPU or for room
    room: Room | None = None


def join(store: Store, worker_id: str, offer: Offer, *, now: datetime) -> Outcome[Worker]:
    worker = registration.register(store, worker_id, offer, now=now)
    return Outcome(worker, _settle(store, worker_id, now))


def leave(store: Store, worker: Worker, cause: Departure, *, now: datetime) -> list[Message]:
    if not registration.end(store, worker, cause, now=now):
        return []
    return _settle(store, worker["_id"], now)


def heartbeat(
    store: Store,
    worker_id: str,
    beat: Heartbeat,
    calls: HeartbeatCalls | None = None,
    *,
    now: datetime,
) -> Outcome[HeartbeatReply]:
    """Answer with what the worker should hold. This exchange repairs every lost message."""
    calls = calls or HeartbeatCalls(store)
    if (worker := calls.touch(liveness.Heard(worker_id, beat.incarnation, now))) is None:
        raise workers.stale(worker_id)
    worker, messages = _hear_health(store, worker, beat, now)
    if worker["incarnation"] != beat.incarnation:  # it was reread, and has restarted meanwhile
        raise workers.stale(worker_id)
    worker = reruns.hear_room(store, worker, beat.room)
    leases.hear_waits(store, worker, beat.waited)
    jobs = calls.jobs_on(worker_id)
    of_leases, requeued = leases.reconcile(store, worker, jobs, beat.leases, now=now)
    messages += requeued
    models = calls.models_on(worker_id)
    orders, steps = replica_sync.exchange(store, worker, models, beat.replicas, now=now)
    reply: HeartbeatReply = {
        "interval": store.settings.heartbeat_interval,
        "status": worker["status"],
        "pool": worker["pool"],
        "slots": workers.usable_slots(worker),
        "leave_within": drains.seconds_left(worker, now),
        **of_leases,
        "replicas": orders,
        "deleted_files": replica_sync.deleted_files(store, beat.model_files),
        "work_waiting": bool(proofs.due(worker, now)) or _has_jobs_to_claim(worker, calls),
    }
    return Outcome(reply, messages + steps)


def drain(
    store: Store,
    worker_id: str,
    seconds: float | None,
    *,
    spare: bool = False,
    registered_at: datetime | None = None,
    now: datetime,
) -> Outcome[Worker]:
    """Have the worker finish its jobs within `seconds`, give up its replicas, and sign off.

    `registered_at` names the incarnation that the caller saw, and makes a repeat do nothing.
    """
    seconds = store.settings.drain_deadline if seconds is None else seconds
    worker = workers.get(store, worker_id)
    if registered_at and not drains.is_due(worker, registered_at):
        return Outcome(worker, [])
    worker, messages = drains.begin(store, worker, seconds, own_wish=False, spare=spare, now=now)
    return Outcome(worker, messages + _settle(store, worker_id, now))


def resume(
    store: Store, worker_id: str, *, status: WorkerStatus | None = None, now: datetime
) -> Outcome[Worker]:
    worker, messages = drains.resume(store, workers.get(store, worker_id), status, now=now)
    return Outcome(worker, messages + _settle(store, worker_id, now))


def sweep_health(store: Store, *, now: datetime) -> list[Message]:
    """End cooldowns, forgive failures, and take jobs back at a drain's deadline."""
    messages: list[Message] = []
    for worker in list(
        store.workers.find({"check_at": {"$lte": now}}, workers.BRIEF, limit=_BATCH)
    ):
        worker, nudges = health_updates.change(store, worker, now=now)
        deadline = Health.of(worker).hand_back_at
        if deadline and deadline <= now:
            messages += leases.hand_back(store, worker["_id"], now=now)
            health_updates.change(
                store, worker, partial(Health.handed_back, deadline=deadline), now=now
            )
            nudges = health_updates.nudge(worker)
        messages += nudges
    return messages


def expire_silent(store: Store, *, now: datetime) -> list[Message]:
    return [
        message
        for worker in liveness.overdue(store, now=now)
        for message in leave(store, worker, Departure.EXPIRED, now=now)
    ]


def _hear_health(store: Store, worker: Worker, beat: Heartbeat, now: datetime) -> Outcome[Worker]:
    """Writes only what is news. The reply carries the outcome, so no nudge is due."""
    status = worker["status"]
    if beat.checks is not None:
        worker = registration.revise_offer(store, worker, **beat.checks, now=now)
    if beat.leaving_within is not None:
        worker = drains.begin(store, worker, beat.leaving_within, own_wish=True, now=now).value
    worker = health_updates.change(store, worker, now=now).value
    return Outcome(worker, _settle(store, worker["_id"], now) if worker["status"] != status else [])


def _has_jobs_to_claim(worker: Worker, calls: HeartbeatCalls) -> bool:
    return workers.is_available(worker) and bool(
        queue.runnable_by(worker, calls.waiting_needs(worker["_id"]))
    )


def _settle(store: Store, worker_id: str, now: datetime) -> list[Message]:
    """Act at once on a change in a worker's health. If this is cut short, sweeps do the same."""
    return leases.free_orphans(store, worker_id, now=now) + follow_fleet(store, now=now)
