"""Cooldowns that may be the work's fault, and are cut short when other work has no worker."""

from collections.abc import Iterator
from datetime import datetime
from functools import cache, partial

from callboard.blame import attribution
from callboard.common.messages import Message
from callboard.fleet import health_updates, workers
from callboard.fleet.health import Health
from callboard.protocol.worker_states import WorkerStatus
from callboard.store import Store
from callboard.store.records.workers import Worker

_BATCH = 200


def cooling_in_doubt(store: Store, *, now: datetime) -> Iterator[tuple[Worker, list[str]]]:
    """Each such worker, with the work of its last failure that has failed more than once."""
    cooling = {"alive": True, "status": WorkerStatus.COOLING, "health.cooling_until": {"$gt": now}}
    case_of = cache(partial(attribution.Case, store))
    for worker in list(store.workers.find(cooling, workers.BRIEF, limit=_BATCH)):
        last = Health.of(worker).counted[-1]
        doubted = [
            w for w in last.work if attribution.jobs_of(w) and case_of(w).casts_doubt_on(last)
        ]
        if doubted:
            yield worker, doubted


def recall(store: Store, worker: Worker, doubted: list[str], *, now: datetime) -> list[Message]:
    """End the cooldown that `worker` was read in, and no later one."""

    def edit(health: Health) -> None:
        if health.cooling_until == Health.of(worker).cooling_until:
            health.end_cooldown(f"{doubted[0]} may be to blame, and other work has no worker", now)

    return health_updates.change(store, worker, edit, now=now).messages
