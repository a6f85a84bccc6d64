"""Removes jobs for good, with all that was kept about them."""

from callboard.blame import standings
from callboard.jobs import proofs
from callboard.store import Store
from callboard.store.records.jobs import Job

FIELDS = [
    *("attempts.lease", "submission.file.id"),
    *("autograder.file.id", "autograder.solution.id", "autograder.version"),
]


def files_of(job: Job) -> list[str]:
    """The ids of those that it names. Another job may name them too."""
    if "submission" not in job:
        return []
    autograder = job["autograder"]
    named = [job["submission"].get("file"), autograder["file"], autograder.get("solution")]
    return [file["id"] for file in named if file]


def purge(store: Store, course: str, found: list[Job]) -> None:
    """The jobs go last, so that it can be cut short and run again.

    A worker that holds one is told at its next heartbeat to stop.
    """
    ids = [job["_id"] for job in found]
    leases = [attempt["lease"] for job in found for attempt in job["attempts"]]
    proofs.forget(store, set(ids), set(filter(None, map(standings.version_of, found))))
    hooks = store.webhooks.distinct("_id", {"course": course})
    store.deliveries.delete_many({"webhook": {"$in": hooks}, "subject": {"$in": ids}})
    _remove_output(store, leases)
    store.jobs.delete_many({"_id": {"$in": ids}})
    _remove_output(store, leases)  # of a report that came meanwhile


def _remove_output(store: Store, leases: list[str]) -> None:
    store.logs.delete_many({"_id": {"$in": leases}})
    store.live_logs.delete_many({"lease": {"$in": leases}})
