"""Which failed replicas count against their workers.

A version shows that it can start by being ready somewhere. While it is ready on at least as many
workers as it failed on, a failed start is the worker's. So a broken version cools nobody, and no
version cools more than half of the workers that try it.
"""

from datetime import datetime

from callboard.blame import attribution
from callboard.common.messages import Message
from callboard.fleet import liveness, workers
from callboard.models.records import Failure, Model, Replica, ReplicaState
from callboard.protocol.replica_reports import Fault
from callboard.store import Store


def for_failed_starts(store: Store, model: Model, before: Model, *, now: datetime) -> list[Message]:
    """`before` is the model as it was before the change that has just been stored."""
    known = {failure.replica for failure in before.failures}
    starting = {r.id: r for r in before.replicas if r.state is ReplicaState.STARTING}
    messages: list[Message] = []
    for failure in model.failures:
        replica = None if failure.replica in known else starting.get(failure.replica)
        if replica and _starts_elsewhere(model, failure) and not _excused(store, failure, replica):
            version = f"version {model.name}/{failure.version}"
            # Its own code's failure may mean only that this host lacks a library: that counts once.
            keys = {Fault.VERSION: model.version(failure.version).id, Fault.HOST: replica.id}
            key = keys.get(failure.fault, replica.incarnation)
            why = f"{version} starts on other workers, but here {failure.reason}"
            messages += attribution.charge(store, failure.worker, key, [version], why, now=now)
    return messages


def _starts_elsewhere(model: Model, failure: Failure) -> bool:
    ready = {r.worker for r in model.ready_replicas if r.version == failure.version}
    failed = {
        other.worker
        for other in model.failures
        if other.version == failure.version and other.worker not in ready
    }
    return failure.worker not in ready and len(ready) >= len(failed)


def _excused(store: Store, failure: Failure, replica: Replica) -> bool:
    if failure.fault is Fault.LOST:
        _, excused = workers.how_ended(workers.get(store, failure.worker), replica.incarnation)
        return excused
    return liveness.was_out_since(store, replica.since, now=failure.at)
