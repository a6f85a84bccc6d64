"""A worker's comings and goings, and what follows from them for the work that it holds."""

from dataclasses import dataclass, field
from datetime import datetime

from callboard.fleet import liveness, registration
from callboard.fleet.registration import Offer
from callboard.fleet.states import Departure
from callboard.grading import leases, queue
from callboard.messages import Message, Outcome
from callboard.models import chores, holdings
from callboard.models.reports import Held
from callboard.store import Doc, Store


@dataclass(frozen=True)
class Heartbeat:
    """What a worker holds."""

    incarnation: str
    leases: list[str] = field(default_factory=list)  # of running jobs and of unsent results
    replicas: list[Held] = field(default_factory=list)
    model_files: list[str] = field(default_factory=list)  # cached, and used by no replica


def join(store: Store, worker_id: str, offer: Offer, *, now: datetime) -> Outcome[Doc]:
    worker = registration.register(store, worker_id, offer, now=now)
    return Outcome(worker, _settle(store, worker_id, now))


def leave(store: Store, worker: Doc, cause: Departure, *, now: datetime) -> list[Message]:
    if not registration.end(store, worker, cause, now=now):
        return []
    return _settle(store, worker["_id"], now)


def heartbeat(store: Store, worker_id: str, beat: Heartbeat, *, now: datetime) -> Outcome[Doc]:
    """Answer with what the worker should hold. This exchange repairs every lost message."""
    interval = store.settings.heartbeat_interval
    worker = liveness.touch(store, worker_id, beat.incarnation, interval, now=now)
    revoked, messages = leases.reconcile(store, worker, beat.leases, now=now)
    orders, steps = holdings.exchange(store, worker_id, beat.incarnation, beat.replicas, now=now)
    reply = {
        "interval": interval,
        "status": worker["status"],
        "revoked": revoked,
        "replicas": orders,
        "deleted_files": holdings.deleted_files(store, beat.model_files),
        "work_waiting": queue.claimable_by(store, worker) is not None,
    }
    return Outcome(reply, messages + steps)


def expire_silent(store: Store, *, now: datetime) -> list[Message]:
    return [
        message
        for worker in liveness.overdue(store, now=now)
        for message in leave(store, worker, Departure.EXPIRED, now=now)
    ]


def _settle(store: Store, worker_id: str, now: datetime) -> list[Message]:
    """Act at once on an incarnation's start or end. If this is cut short, sweeps do the same."""
    return leases.free_orphans(store, worker_id, now=now) + chores.follow_fleet(store, now=now)
