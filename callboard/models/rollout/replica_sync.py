"""The replicas' part of a heartbeat: what the worker holds, and what it should."""

from collections.abc import Container, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial

from callboard.common.errors import NotFound
from callboard.common.messages import Message, Outcome
from callboard.models.records import Model, Replica, ReplicaState
from callboard.models.rollout import failures
from callboard.models.rollout.finalize import change
from callboard.protocol import model_abilities
from callboard.protocol.replica_reports import REPORT_GRACE, Fault, Held, HeldState, Order
from callboard.store import Store
from callboard.store.records.workers import Worker

# The last release's workers give this as the version's fault, though one slow request may cause it.
_HUNG = "the model hung in a prediction or a health check, and was killed"


def exchange(
    store: Store, worker: Worker, models: list[Model], held: Sequence[Held], *, now: datetime
) -> Outcome[list[Order]]:
    """Record a live worker's reports on its `models`, and give the replicas it should have."""
    reports = {report["id"]: report for report in held}
    hear = partial(_hear, worker, reports, now)
    placed: list[tuple[Model, Replica]] = []
    messages: list[Message] = []
    for model in models:
        with suppress(NotFound):  # deleted just now
            if hear(model):
                model, sent = change(store, model.id, hear, now=now)
                messages += sent
            placed += [(model, replica) for replica in _replicas_on(worker, model)]

    excess = _beyond_room([replica for _, replica in placed], reports, worker)
    orders: list[Order] = []
    for model, replica in placed:
        if replica.id in excess:
            with suppress(NotFound):
                messages += change(store, model.id, partial(_withdraw, replica), now=now).messages
        elif replica.state is not ReplicaState.STOPPING:
            orders.append(_order(worker, model, replica, now))
    return Outcome(orders, messages)


def deleted_files(store: Store, cached: Sequence[str]) -> list[str]:
    """Those of a worker's cached files that it should not keep."""
    stored = store.files.distinct("_id", {"_id": {"$in": cached}}) if cached else []
    return sorted(set(cached) - set(stored))


def _replicas_on(worker: Worker, model: Model) -> list[Replica]:
    here = worker["_id"], worker["incarnation"]
    return [replica for replica in model.replicas if (replica.worker, replica.incarnation) == here]


def _beyond_room(replicas: list[Replica], held: Container[str], worker: Worker) -> set[str]:
    """The ids of those that the worker has yet to start, and has no room for. The oldest go in.

    Models that are planned at the same instant count the same free room. A worker starts only
    what a reply orders, one reply at a time, so here they are all seen together.
    """
    started = [replica for replica in replicas if replica.id in held]
    memory = worker["memory_bytes"] - sum(replica.memory_bytes for replica in started)
    gpus = len(worker.get("gpus", ())) - sum(replica.gpus for replica in started)
    excess = set()
    for replica in sorted(replicas, key=lambda replica: replica.since):
        if replica.state is ReplicaState.STARTING and replica.id not in held:
            if replica.memory_bytes > memory or replica.gpus > gpus:
                excess.add(replica.id)
            else:
                memory, gpus = memory - replica.memory_bytes, gpus - replica.gpus
    return excess


def _withdraw(replica: Replica, model: Model) -> None:
    """It never started, so this is no failure: the planner finds it another place, or says why."""
    model.replicas = [other for other in model.replicas if other != replica]


def _hear(worker: Worker, reports: Mapping[str, Held], now: datetime, model: Model) -> bool:
    """Apply the reports, and say whether any was news."""
    own = _replicas_on(worker, model)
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
        reason = report.get("reason", "no reason was given")
        fault = Fault.REQUEST if reason == _HUNG else Fault(report.get("fault", Fault.HOST))
        failures.record(model, replica, fault, reason, now)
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


def _order(worker: Worker, model: Model, replica: Replica, now: datetime) -> Order:
    version = model.version(replica.version)
    assert version.file is not None
    assert model.wanted is not None
    deadline = replica.deadline or now + model.wanted.load_time
    order = Order(
        id=replica.id,
        model=model.id,
        name=model.name,
        version=version.number,
        file=version.file,
        spec=model_abilities.spec_for(worker.get("model_abilities", ()), version.spec),
        load_seconds=max(0, (deadline - REPORT_GRACE - now).total_seconds()),
    )
    if replica.state is ReplicaState.STARTING and (env := version.env):
        order["env"] = env
    return order
