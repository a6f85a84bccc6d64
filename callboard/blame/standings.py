"""The autograders that a worker has proved itself on, and those that it is barred from.

Both are kept on the worker's record, which every claim has read anyway. An autograder is known by
its `version`, which changes with its files, its settings and its solution.
"""

import copy
import logging
from collections.abc import Callable
from datetime import datetime, timedelta

from callboard.common import limits
from callboard.fleet import workers
from callboard.store import Query, Store
from callboard.store.records.jobs import Job
from callboard.store.records.workers import Bar, Standing, Worker

log = logging.getLogger(__name__)

# Matches the workers that have fallen short of some autograder.
FALLEN_SHORT = {"alive": True, "standing.bars.why": {"$gt": ""}}


def of(worker: Worker) -> Standing:
    return worker.get("standing") or Standing(revision=0, proven=[], once_barred=[], bars=[])


def version_of(job: Job) -> str | None:
    """`None` for a pipeline's job, which nobody has to prove anything for."""
    return job["autograder"].get("version") if "autograder" in job else None


def is_proven(worker: Worker, version: str) -> bool:
    return version in of(worker)["proven"]


def bar_on(worker: Worker, version: str) -> Bar | None:
    return _bar_in(of(worker), version)


def proven_on(version: str) -> Query:
    """Matches the workers that have proved themselves."""
    return {"standing.proven": version}


def not_fallen_short(version: str) -> Query:
    """Matches the workers that are not barred, or only until their first proof has ended."""
    failed = {"version": version, "why": {"$gt": ""}}
    return {"$nor": [{"standing.bars": {"$elemMatch": failed}}]}


def yet_to_try(version: str) -> Query:
    """Matches the workers that are neither proven nor barred, and have room for another bar."""
    other = {"$ne": version}
    has_room = {f"standing.bars.{limits.WORKER_BARS - 1}": {"$exists": False}}
    return {"standing.proven": other, "standing.bars.version": other, **has_room}


def anyone_proven(store: Store, version: str) -> bool:
    """Dead workers count: they have shown that the autograder works."""
    return store.workers.find_one(proven_on(version), ["_id"]) is not None


def new_bar(job: Job, worker: Worker, now: datetime) -> Bar:
    """One that lasts until the worker has passed the solution."""
    return Bar(
        version=job["autograder"]["version"],
        course=job["course"],
        assignment=job["assignment"],
        needs=job["needs"],
        job=job["_id"],
        expected=None,
        why="",
        log=None,
        since=now,
        failures=0,
        incarnation=worker["incarnation"],
        retry_at=now,
    )


def next_try(store: Store, failures: int, now: datetime) -> datetime:
    """Proofs are spaced out as cooldowns are."""
    low, high = store.settings.cooldown_range
    return now + timedelta(seconds=min(high, low * 2 ** min(failures, limits.FAILURES_KEPT)))


def prove(store: Store, worker: Worker, version: str, *, lifting: bool = False) -> None:
    """Only a proof is `lifting`: no student's job takes a bar away."""

    def edit(standing: Standing) -> None:
        if version not in standing["proven"] and (lifting or not _bar_in(standing, version)):
            standing["proven"] = _with(standing["proven"], version)
            _remove_bar(standing, version)

    _change(store, worker, edit)


def impose(store: Store, worker: Worker, bar: Bar) -> None:
    """A worker that has proved itself is not barred: the work may just score unevenly."""

    def edit(standing: Standing) -> None:
        version = bar["version"]
        if version not in standing["proven"] and not _bar_in(standing, version):
            standing["bars"] = [*standing["bars"], bar][-limits.WORKER_BARS :]
            if bar["why"]:
                standing["once_barred"] = _with(standing["once_barred"], version)

    if _change(store, worker, edit) and bar["why"]:
        log.info("worker.barred", extra={"worker": worker["_id"], "job": bar["job"]})


def replace_bar(store: Store, worker: Worker, old: Bar, new: Bar | None) -> bool:
    """False if someone else has changed it since it was read."""

    def edit(standing: Standing) -> None:
        if old in standing["bars"]:
            _remove_bar(standing, old["version"])
            standing["bars"] += [new] if new else []

    return _change(store, worker, edit)


def pull_back(store: Store, worker: Worker, now: datetime) -> None:
    """The clock has stepped back. To try a proof early harms nothing."""

    def edit(standing: Standing) -> None:
        for bar in standing["bars"]:
            bar["since"], bar["retry_at"] = min(bar["since"], now), min(bar["retry_at"], now)

    _change(store, worker, edit)


def _change(store: Store, worker: Worker, edit: Callable[[Standing], None]) -> bool:
    """Read, edit, and write if unchanged. False if the edit did nothing."""
    while True:
        before = of(worker)
        edit(after := copy.deepcopy(before))
        if after == before:
            return False
        after["revision"] += 1
        unchanged = {"_id": worker["_id"], "standing.revision": before["revision"] or None}
        if store.workers.update_one(unchanged, {"$set": {"standing": after}}).matched_count:
            return True
        worker = workers.get(store, worker["_id"])


def _bar_in(standing: Standing, version: str) -> Bar | None:
    return next((bar for bar in standing["bars"] if bar["version"] == version), None)


def _remove_bar(standing: Standing, version: str) -> None:
    standing["bars"] = [bar for bar in standing["bars"] if bar["version"] != version]


def _with(versions: list[str], version: str) -> list[str]:
    return [*(each for each in versions if each != version), version][-limits.WORKER_PROOFS :]
