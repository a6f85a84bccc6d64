"""The credentials of machines that joined with a code. Each is good for one worker's id."""

from datetime import datetime

from pymongo.errors import DuplicateKeyError

from callboard.access import invites
from callboard.common import limits
from callboard.common.errors import Conflict, DuplicateWorker, WorkerRemoved
from callboard.common.ids import digest
from callboard.common.text import checked_name, quoted
from callboard.protocol.worker_states import Departure
from callboard.store import Store
from callboard.store.records.access import Invite, Machine

ADMITTED = {"removed_at": None}


def is_enrolled(store: Store, worker_id: str, credential: str) -> bool:
    holder = find(store, worker_id)
    return holder is not None and holder["hash"] == digest(credential)


def enrol(store: Store, worker_id: str, invite: Invite, credential: str, *, now: datetime) -> None:
    """Spend a use of the invitation. A refusal spends none."""
    checked_name("worker id", worker_id)
    last = store.machines.find_one({"_id": worker_id})
    is_held = last is not None and not last["removed_at"]
    if is_held or store.workers.find_one({"_id": worker_id, "alive": True}, ["_id"]):
        raise _taken(worker_id)
    revoked = [*last.get("revoked_hashes", []), last["hash"]] if last else []
    if digest(credential) in revoked:  # a request that is repeated must not undo a removal
        raise _removed(worker_id)
    if _may_return(store, worker_id):
        raise DuplicateWorker(
            f"worker {quoted(worker_id)} uses the cluster token and never signed off, so it may "
            "return; pass another --id, or start it with that token, stop it, and join again"
        )
    machine: Machine = {
        "_id": worker_id,
        "hash": digest(credential),
        "redis_hash": digest(redis_password(credential)),
        "labels": invite["labels"],
        "joined_at": now,
        "removed_at": None,
        "revoked_hashes": revoked[-limits.REVOKED_CREDENTIALS :],
    }
    invites.spend(store, invite)
    try:
        # An id that was taken meanwhile fails the filter, so the upsert collides with it.
        as_read = {"_id": worker_id, "hash": last["hash"] if last else None}
        store.machines.replace_one(as_read, machine, upsert=True)
    except DuplicateKeyError:
        invites.refund(store, invite)
        raise _taken(worker_id) from None


def find(store: Store, worker_id: str) -> Machine | None:
    """Unless it has been removed."""
    return store.machines.find_one({"_id": worker_id, **ADMITTED})


def by_hash(store: Store, hashed: str) -> Machine | None:
    machine = store.machines.find_one({"hash": hashed})
    if machine and machine["removed_at"]:
        raise _removed(machine["_id"])
    return machine


def revoke(
    store: Store, worker_id: str, *, joined_at: datetime | None = None, now: datetime
) -> bool:
    """False if the id never had a credential. Revoking it again changes nothing.

    `joined_at` names the credential that the caller saw. A later one is left alone.
    """
    meant = {"_id": worker_id, **ADMITTED, **({"joined_at": joined_at} if joined_at else {})}
    revoked = store.machines.update_one(meant, {"$set": {"removed_at": now}}).matched_count
    if joined_at and not revoked and find(store, worker_id):
        raise Conflict(
            f"a machine has joined as worker {quoted(worker_id)} since the removal was confirmed, "
            "so nothing was done"
        )
    return store.machines.find_one({"_id": worker_id}, ["_id"]) is not None


def redis_password(credential: str) -> str:
    """Derived, so that the database holds only its hash."""
    return digest(f"redis/{credential}")


def _may_return(store: Store, worker_id: str) -> bool:
    """Whether the id's last holder was lost, and neither signed off nor was removed."""
    orderly = [Departure.SIGNED_OFF, Departure.REMOVED]
    lost = {"_id": worker_id, "departure.cause": {"$nin": orderly}}
    if (worker := store.workers.find_one(lost, ["registered_at"])) is None:
        return False
    removed_since = {"_id": worker_id, "removed_at": {"$gte": worker["registered_at"]}}
    return store.machines.find_one(removed_since, ["_id"]) is None


def _removed(worker_id: str) -> WorkerRemoved:
    return WorkerRemoved(
        f"worker {quoted(worker_id)} was removed from the fleet; "
        "it needs a new code from `callboard worker invite`"
    )


def _taken(worker_id: str) -> DuplicateWorker:
    return DuplicateWorker(
        f"another machine is worker {quoted(worker_id)}; pass another --id, "
        "or free this one with `callboard worker remove`"
    )
