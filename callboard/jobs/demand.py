"""How many slots each pool needs, for every waiting job to start within the target wait."""

import math
from collections import defaultdict
from datetime import datetime
from statistics import fmean
from typing import TypedDict

from callboard.jobs import jobs, queue, waits
from callboard.jobs.leases import RUNNING
from callboard.jobs.waits import Pool
from callboard.protocol import abilities
from callboard.store import Query, Store

_SAMPLE_JOBS = 100


class Demand(TypedDict):
    pool: str
    slots: int  # of its active workers
    wanted: int


def by_pool(store: Store, pools: list[Pool], *, now: datetime) -> list[Demand]:
    """Work that several pools can do fills the room that each has, and grows only the plainest."""
    active = {pool.name: pool for pool in pools if pool.slots}
    load: dict[str, float] = defaultdict(float)
    if waiting := queue.waiting_needs(store):
        for pool in active.values():
            load[pool.name] = pool.running and pool.running * _slots_for_a_job(store, [pool], now)
    for needs in sorted(waiting, key=_plainness, reverse=True):
        able = sorted((name for name in active if abilities.cover(name, needs)), key=_plainness)
        count = store.jobs.count_documents({**queue.QUEUED, "needs": needs})
        left = count * _slots_for_a_job(store, [active[name] for name in able], now)
        for name in able:
            taken = min(left, max(0, active[name].slots - load[name]))
            load[name] += taken
            left -= taken
        load[able[0] if able else _absent_pool_for(store, needs)] += left
    found = {name: active.get(name, Pool(name)) for name in sorted({*active, *load})}
    return [
        {"pool": name, "slots": pool.slots, "wanted": max(pool.running, _whole(load[name]))}
        for name, pool in found.items()
    ]


def _slots_for_a_job(store: Store, able: list[Pool], now: datetime) -> float:
    """Within the wait, a slot starts one job at once and another each time that one ends.

    With no job yet to judge by, one is taken to last as long as the wait.
    """
    wait = store.settings.target_wait
    typical = waits.typical_seconds(store, able)
    seconds = max(wait if typical is None else typical, _seconds_so_far(store, able, now))
    return max(seconds / (wait + seconds), 1e-6)


def _seconds_so_far(store: Store, able: list[Pool], now: datetime) -> float:
    """Of the running jobs, which may be far slower than any that has ended."""
    theirs: Query = {**RUNNING, "run": {"$in": [run for pool in able for run in pool.runs]}}
    running = store.jobs.find(theirs, ["lease"], limit=_SAMPLE_JOBS)
    return fmean([(now - jobs.lease(job)["started_at"]).total_seconds() for job in running] or [0])


def _absent_pool_for(store: Store, needs: str) -> str:
    """One whose workers are all away keeps its name, so that it can grow from nothing."""
    known = store.workers.distinct("pool", {"slots": {"$ne": 0}})
    able: list[str] = [pool for pool in known if abilities.cover(pool, needs)]
    return min(able, key=_plainness, default=needs)


def _plainness(offered: str) -> tuple[int, int, str]:
    """Lowest for the fewest labels, and then the fewest abilities."""
    return offered.count("="), len(offered.split()), offered


def _whole(slots: float) -> int:
    return math.ceil(round(slots, 9))  # a sum that is whole but for rounding stays so
