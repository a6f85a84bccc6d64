"""What a machine's own credential reaches of the work, and taking it away."""

from datetime import datetime

from callboard.access import machines
from callboard.common.errors import Conflict, WrongWorker
from callboard.common.messages import Message
from callboard.common.text import quoted
from callboard.fleet import registration, workers
from callboard.jobs.leases import RUNNING
from callboard.models import catalog
from callboard.protocol.replica_reports import SentReplicaLog
from callboard.protocol.worker_states import Departure
from callboard.store import Store
from callboard.store.records.jobs import Job
from callboard.upkeep import worker_lifecycle


def check_lease(worker_id: str, job: Job, lease_id: str) -> None:
    """A lease that the job never had is refused by the rule that is given it."""
    if any(each["lease"] == lease_id and each["worker"] != worker_id for each in job["attempts"]):
        raise WrongWorker(
            f"this is the credential of worker {quoted(worker_id)}, and that lease is another's"
        )


def check_file(store: Store, worker_id: str, file_id: str) -> None:
    """It may fetch the files of the jobs that it is running, and of the models placed on it."""
    held = store.jobs.find({**RUNNING, "lease.worker": worker_id})
    # As text, since a job names files in several fields, and some of those are packed.
    if any(file_id in str(job) for job in held):
        return
    placed = {"replicas.worker": worker_id, "versions.file.id": file_id}
    if store.models.find_one(placed, ["_id"]) is None:
        raise WrongWorker(
            f"this is the credential of worker {quoted(worker_id)}, "
            "which has no job or model that needs this file"
        )


def check_replica_log(store: Store, worker_id: str, sent: SentReplicaLog) -> None:
    """It may write for a replica that is placed on it, failed on it, or has written from it."""
    model = catalog.by_id(store, sent["model"])
    placed = {(each.id, each.worker, each.version) for each in model.replicas}
    placed |= {(each.replica, each.worker, each.version) for each in model.failures}
    if (sent["replica"], worker_id, sent["version"]) in placed:
        return
    source = {"replica": sent["replica"], "worker": worker_id, "version": sent["version"]}
    if store.model_logs.find_one({"model": model.id, **source}, ["_id"]) is None:
        raise WrongWorker(
            f"this is the credential of worker {quoted(worker_id)}, "
            "and that replica was not placed on it"
        )


def remove(
    store: Store, worker_id: str, *, joined_at: datetime | None = None, now: datetime
) -> list[Message]:
    """Revoke its credential. Its jobs and replicas move at once, and lose nothing by that."""
    if not machines.revoke(store, worker_id, joined_at=joined_at, now=now):
        workers.get(store, worker_id)
        raise Conflict(
            f"worker {quoted(worker_id)} uses the cluster token, so it has no credential to "
            "revoke; drain it, or change that token"
        )
    worker = store.workers.find_one({"_id": worker_id}, workers.BRIEF)
    if worker is None:  # it enrolled, and never started
        return []
    messages = worker_lifecycle.leave(store, worker, Departure.REMOVED, now=now)
    registration.note_removal(store, worker_id, now=now)
    return messages
