"""Workers as staff see them. A page costs two queries, however large the fleet."""

from datetime import datetime

from callboard.access.viewers import Viewer
from callboard.blame import outliers
from callboard.fleet import conditions, workers
from callboard.fleet.health import Health
from callboard.jobs import leases
from callboard.protocol.worker_states import Condition
from callboard.status import bars, worker_privacy
from callboard.store import Store
from callboard.store.paging import Cursor, Page
from callboard.store.records.workers import Worker


class Row(Worker):
    """Its `slots` are those that it may use."""

    condition: Condition
    reason: str | None  # why it is given no work
    resumable: bool
    slots_in_use: int
    failures: int  # those that still count
    cooldown_left: float  # in seconds
    probation: bool
    problems: dict[str, str]  # by self-check
    flag: str | None


class Detail(Row):
    outcomes: list[outliers.Comparison]
    bars: list[bars.ShownBar]


def listing(
    store: Store,
    viewer: Viewer,
    cursor: Cursor,
    *,
    alive: bool | None = None,
    now: datetime,
) -> Page[Row]:
    found = workers.listing(store, cursor, alive=alive)
    return Page(rows(store, found.items, viewer, now=now), found.next)


def rows(store: Store, found: list[Worker], viewer: Viewer, *, now: datetime) -> list[Row]:
    running = leases.count_by_worker(store, [worker["_id"] for worker in found])
    return [
        _row(worker_privacy.as_seen_by(viewer, worker), running[worker["_id"]], now)
        for worker in found
    ]


def detail(store: Store, worker_id: str, viewer: Viewer, *, now: datetime) -> Detail:
    """A row with the history, and the recent outcomes on these courses' assignments."""
    (row,) = rows(store, [workers.get(store, worker_id, with_history=True)], viewer, now=now)
    compared = outliers.compare(store, worker_id)
    return {
        **row,
        "flag": outliers.flag_for(compared),
        "outcomes": [each for each in compared if viewer.finds(each.course)],
        "bars": bars.on_worker(store, row, viewer),
    }


def _row(worker: Worker, running: int, now: datetime) -> Row:
    health = Health.of(worker)
    cooldown_left = ((health.cooling_until or now) - now).total_seconds()
    return {
        **worker,
        "condition": conditions.of(worker),
        "reason": conditions.why_no_work(worker),
        "resumable": conditions.is_resumable(worker),
        "slots": 0 if conditions.why_no_runner(worker) else workers.usable_slots(worker),
        "slots_in_use": running,
        "failures": len(health.counted),
        "cooldown_left": max(0.0, cooldown_left),
        "probation": health.probation,
        "problems": health.problems,
        "flag": health.flag,
    }
