"""Tells the operator's scale script how many slots are wanted, and drains those that are not.

The script prints the ids of the workers that it runs. Only those are ever drained, and one is named
for removal only once it has left.
"""

import contextlib
import logging
import math
from collections import Counter
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import TypedDict

from pymongo import ReturnDocument
from pymongo.errors import DuplicateKeyError

from callboard.common import limits
from callboard.common.errors import CallboardError, Conflict
from callboard.common.messages import Message
from callboard.fleet import workers
from callboard.jobs import demand, leases, waits
from callboard.jobs.demand import Demand
from callboard.models import catalog
from callboard.models.records import Model
from callboard.protocol.worker_states import WorkerStatus
from callboard.settings import Settings
from callboard.store import Store
from callboard.store.records.status import Meta, Peak
from callboard.store.records.workers import Worker
from callboard.upkeep import worker_lifecycle

log = logging.getLogger(__name__)

_SCALING = {"_id": "scaling"}
_LEASE = timedelta(seconds=2 * limits.DISCOVERY_SECONDS)


class Request(TypedDict):
    """What the script reads. Here a pool's `slots` count its cooling workers too."""

    slots: int
    wanted: int
    pools: list[Demand]
    absent: list[str]  # its workers that are starting, or have died
    remove: list[str]  # its workers that have drained and left


def take_turn(
    store: Store, ask: Callable[[Request], list[str]], clock: Callable[[], datetime]
) -> list[Message]:
    """Call the script once, unless another control is doing so or has just done it."""
    if (state := _lease(store, clock())) is None:
        return []
    own, leaving = state.get("own", []), state.get("leaving", [])
    request = _request(store, own, leaving, clock())
    try:
        own = ask(request)
        leaving = [each for each in leaving if each in own and each not in request["remove"]]
    except (CallboardError, OSError) as error:  # it is told the same again
        log.warning("scaling.failed", extra={"error": error})
    now = clock()
    peaks = _peaks(store.settings, state.get("peaks", []), request["pools"], now)
    spare = _spare(store, own, peaks)
    # An operator may have resumed one.
    resumed = store.workers.distinct("_id", {"_id": {"$in": leaving}, **workers.AVAILABLE})
    leaving = sorted({*leaving} - {*resumed} | {*spare})
    due_at = now + store.settings.interval / 2
    ended = {"$set": {"own": own, "leaving": leaving, "peaks": peaks, "due_at": due_at}}
    if not store.meta.update_one({**_SCALING, "due_at": state["due_at"]}, ended).matched_count:
        return []
    return [message for worker_id in spare for message in _drain(store, worker_id, now)]


def _lease(store: Store, now: datetime) -> Meta | None:
    try:
        return store.meta.find_one_and_update(
            {**_SCALING, "due_at": {"$lte": now}},
            {"$set": {"due_at": now + _LEASE}},
            upsert=True,
            return_document=ReturnDocument.AFTER,
        )
    except DuplicateKeyError:
        return None


def _request(store: Store, own: list[str], leaving: list[str], now: datetime) -> Request:
    alive = list(store.workers.find({"alive": True}, ["pool", "status", "slots", "health"]))
    # A cooling worker is still paid for, and a failing autograder must not grow the fleet.
    have: Counter[str] = Counter()
    for worker in alive:
        if worker["status"] != WorkerStatus.DRAINING:
            have[worker["pool"]] += waits.slots_of(worker)
    needed = demand.by_pool(store, waits.count_pools(store), now=now)
    wanted = dict.fromkeys(+have, 0) | {each["pool"]: each["wanted"] for each in needed}
    wanted = _within_bounds(store.settings, wanted, have)
    away = {*own} - {worker["_id"] for worker in alive}
    return {
        "slots": have.total(),
        "wanted": sum(wanted.values()),
        "pools": [{"pool": name, "slots": have[name], "wanted": wanted[name]} for name in wanted],
        "absent": sorted(away - {*leaving}),
        "remove": sorted(away & {*leaving}),
    }


def _within_bounds(
    settings: Settings, wanted: dict[str, int], have: Counter[str]
) -> dict[str, int]:
    """Pools share the most evenly. The largest makes up the least."""
    bounded, left = {}, settings.scale_max_slots
    for done, pool in enumerate(sorted(wanted, key=wanted.__getitem__)):
        bounded[pool] = min(wanted[pool], math.ceil(left / (len(wanted) - done)))
        left -= bounded[pool]
    if (short := settings.scale_min_slots - sum(bounded.values())) > 0:
        largest = max(bounded, key=have.__getitem__, default="")
        bounded[largest] = bounded.get(largest, 0) + short
    return dict(sorted(bounded.items()))


def _peaks(settings: Settings, last: list[Peak], pools: list[Demand], now: datetime) -> list[Peak]:
    """A pool keeps the most that it wanted for a while, so that a lull does not shrink it."""
    recent = {peak["pool"]: peak for peak in last}
    peaks = []
    for pool in pools:
        peak = recent.get(pool["pool"]) or Peak(pool=pool["pool"], slots=pool["slots"], at=now)
        is_over = now - peak["at"] >= timedelta(seconds=settings.scale_down_after)
        if is_over or pool["wanted"] >= peak["slots"]:
            peak = Peak(pool=pool["pool"], slots=pool["wanted"], at=now)
        peaks.append(peak)
    return peaks


def _spare(store: Store, own: list[str], peaks: list[Peak]) -> list[str]:
    """Those of the script's workers that hold no job, and that no pool and no model needs."""
    kept = {peak["pool"]: peak["slots"] for peak in peaks}
    surplus = {
        pool.name: pool.slots - kept.get(pool.name, pool.slots) for pool in waits.count_pools(store)
    }
    idle = {"_id": {"$in": sorted({*own} - leases.holders(store))}, **workers.AVAILABLE}
    newest_first: list[Worker] = list(
        store.workers.find(idle, workers.BRIEF, sort=[("registered_at", -1)])
    )
    models = catalog.matching(store, {"replicas.worker": {"$in": own}})
    staying = {*store.workers.distinct("_id", workers.AVAILABLE)}
    spare = []
    for worker in newest_first:
        worker_id, slots = worker["_id"], waits.slots_of(worker)
        if 0 < slots <= surplus.get(worker["pool"], 0) and not any(
            _needs(model, worker_id, staying) for model in models
        ):
            surplus[worker["pool"]] -= slots
            staying.discard(worker_id)
            spare.append(worker_id)
    return spare


def _needs(model: Model, worker_id: str, staying: set[str]) -> bool:
    """A model on every worker follows the fleet, so it needs only the last that serves it."""
    if all(replica.worker != worker_id for replica in model.replicas):
        return False
    wanted = model.wanted
    if not wanted or wanted.placement.replicas is not None or wanted.placement.workers:
        return True
    serving = {r.worker for r in model.ready_replicas if r.version == wanted.main_version}
    return not (serving & staying) - {worker_id}


def _drain(store: Store, worker_id: str, now: datetime) -> list[Message]:
    """With the longest deadline, so that a job which it claimed just now is finished."""
    with contextlib.suppress(Conflict):  # it has died meanwhile
        return worker_lifecycle.drain(
            store, worker_id, limits.DRAIN_SECONDS, spare=True, now=now
        ).messages
    return []
