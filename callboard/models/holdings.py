"""The replicas' part of a heartbeat: what the worker holds, and what it should."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial

from callboard.errors import NotFound
from callboard.messages import Message, Outcome
from callboard.models import catalog, failures
from callboard.models.finalize import change
from callboard.models.records import Fault, Model, Replica, ReplicaState
from callboard.models.reports import REPORT_GRACE, Held, HeldState, Order
from callboard.store import Store


def exchange(
    store: Store, worker: str, incarnation: str, held: Sequence[Held], *, now: datetime
) -> Outcome[list[Order]]:
    """Record a live worker's reports, and answer with every replica that it should have."""
    hear = partial(_hear, worker, incarnation, {report["id"]: report for report in held}, now)
    orders: list[Order] = []
    messages: list[Message] = []
    for model in catalog.matching(store, {"replicas.worker": worker}):
        with suppress(NotFound):  # deleted just now
            if hear(model):
                model, sent = change(store, model.id, hear, now=now)
                messages += sent
            orders += [
                _order(model, replica, now)
                for replica in model.live_replicas
                if (replica.worker, replica.incarnation) == (worker, incarnation)
            ]
    return Outcome(orders, messages)


def deleted_files(store: Store, cached: Sequence[str]) -> list[str]:
    """Those of a worker's cached files that it should not keep."""
    stored = store.files.distinct("_id", {"_id": {"$in": cached}}) if cached else []
    return sorted(set(cached) - set(stored))


def _hear(
    worker: str, incarnation: str, reports: Mapping[str, Held], now: datetime, model: Model
) -> bool:
    """Apply the reports, and say whether any was news."""
    own = [r for r in model.replicas if (r.worker, r.incarnation) == (worker, incarnation)]
    news = [apply_report(model, replica, reports.get(replica.id), now) for replica in own]
    return any(news)


def apply_report(model: Model, replica: Replica, report: Held | None, now: datetime) -> bool:
    state = report["state"] if report else None
    if replica.state is ReplicaState.STOPPING:
        if state in (None, HeldState.FAILED):
            model.replicas.remove(replica)
        elif state == HeldState.STOPPING and not replica.stop_heard:
            replica.stop_heard = True
            return True
        else:
            return False
    elif report and state == HeldState.FAILED:
        reason = report.get("reason", "it failed")
        failures.record(model, replica, Fault(report.get("fault", Fault.HOST)), reason, now)
        model.replicas.remove(replica)
        return True
    elif state == HeldState.READY and replica.state is ReplicaState.STARTING:
        replica.state, replica.since, replica.deadline = ReplicaState.READY, now, None
    elif state is None and replica.state is ReplicaState.READY and model.wanted:
        # A heartbeat that came late omits it too, so this is no failure: it is ordered again.
        replica.state, replica.since = ReplicaState.STARTING, now
        replica.deadline = now + model.wanted.load_time
        return True
    else:
        return False
    if model.deadline and not failures.is_troubled(model, replica):
        model.note_progress(now)
    return True


def _order(model: Model, replica: Replica, now: datetime) -> Order:
    version = model.version(replica.version)
    assert version.file is not None
    assert model.wanted is not None
    deadline = replica.deadline or now + model.wanted.load_time
    return Order(
        id=replica.id,
        model=model.id,
        name=model.name,
        version=version.number,
        file=version.file,
        spec=version.spec,
        load_seconds=max(0, (deadline - REPORT_GRACE - now).total_seconds()),
    )
