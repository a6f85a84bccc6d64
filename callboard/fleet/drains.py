"""Draining a worker, and calling it back. A drain ends with the incarnation that it was for."""

from datetime import datetime, timedelta

from callboard.common.errors import Conflict
from callboard.common.messages import Outcome
from callboard.common.text import quoted
from callboard.fleet import health_updates
from callboard.fleet.health import Drain, Health
from callboard.protocol.worker_states import Event, WorkerStatus
from callboard.store import Store
from callboard.store.records.workers import Worker


def begin(
    store: Store,
    worker: Worker,
    seconds: float,
    *,
    own_wish: bool,
    spare: bool = False,
    now: datetime,
) -> Outcome[Worker]:
    """An operator may move the deadline either way. A worker's own is set once."""
    if not worker["alive"]:
        raise Conflict(f"worker {quoted(worker['_id'])} is not alive, so there is nothing to drain")

    def edit(health: Health) -> None:
        earlier = health.drain
        if own_wish and earlier and earlier.own_wish:
            return
        deadline = now + timedelta(seconds=seconds)
        if earlier and (own_wish or earlier.own_wish):
            deadline = min(deadline, earlier.deadline)
        stopping = own_wish or bool(earlier and earlier.own_wish)
        health.drain, health.hand_back_at = (
            Drain(worker["incarnation"], deadline, stopping, now, spare=spare),
            deadline,
        )
        left = max(0, (deadline - now).total_seconds())
        health.note(Event.DRAINING, f"{health.reason}; its jobs have {left:.0f} s", now)

    return health_updates.change(store, worker, edit, now=now)


def is_due(worker: Worker, registered_at: datetime) -> bool:
    """Whether the incarnation that began then has yet to be drained. A later one is refused."""
    if worker["registered_at"] != registered_at:
        raise Conflict(
            f"worker {quoted(worker['_id'])} has restarted since the drain was confirmed, "
            "so nothing was done"
        )
    return worker["alive"] and not Health.of(worker).drain


def resume(
    store: Store, worker: Worker, seen: WorkerStatus | None = None, *, now: datetime
) -> Outcome[Worker]:
    """End a cooldown, an operator's drain and the discovery script's hold. The count stays.

    `seen` is the status that the caller means to end.
    """

    def edit(health: Health) -> None:
        if seen and health.status not in (seen, WorkerStatus.ACTIVE):
            raise Conflict(
                f"worker {quoted(worker['_id'])} is now {health.status}, not {seen}, "
                f"so nothing was done: {health.reason}"
            )
        if health.drain and health.drain.own_wish:
            raise Conflict(f"worker {quoted(worker['_id'])} was told to stop; start it again")
        if health.drain or health.listed is False or health.cooling_until:
            health.note(Event.RESUMED, "an operator resumed it", now)
        health.drain = health.cooling_until = None
        if health.listed is False:
            health.listed = health.listed_slots = None

    return health_updates.change(store, worker, edit, now=now)


def seconds_left(worker: Worker, now: datetime) -> float | None:
    """Until the worker must have signed off, if it must."""
    drain = Health.of(worker).drain
    return max(0.0, (drain.deadline - now).total_seconds()) if drain else None
