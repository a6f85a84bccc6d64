"""Cooldowns that may be the work's fault, and are cut short when other work has no worker."""

from collections.abc import Iterator
from datetime import datetime
from functools import cache, partial

from callboard.fleet import blame, standing, workers
from callboard.fleet.health import Health
from callboard.fleet.states import WorkerStatus
from callboard.messages import Message
from callboard.store import Doc, Store

_BATCH = 200


def cooling_in_doubt(store: Store, *, now: datetime) -> Iterator[tuple[Doc, list[str]]]:
    """Each such worker, with the work of its last failure that has failed more than once."""
    cooling = {"alive": True, "status": WorkerStatus.COOLING, "health.cooling_until": {"$gt": now}}
    case_of = cache(partial(blame.Case, store))
    for worker in list(store.workers.find(cooling, workers.BRIEF, limit=_BATCH)):
        last = Health.of(worker).counted[-1]
        doubted = [w for w in last.work if blame.jobs_of(w) and case_of(w).casts_doubt_on(last)]
        if doubted:
            yield worker, doubted


def recall(store: Store, worker: Doc, doubted: list[str], *, now: datetime) -> list[Message]:
    """End the cooldown that `worker` was read in, and no later one."""

    def edit(health: Health) -> None:
        if health.cooling_until == worker["health"]["cooling_until"]:
            health.end_cooldown(f"{doubted[0]} may be to blame, and other work has no worker", now)

    return standing.change(store, worker, edit, now=now).messages
