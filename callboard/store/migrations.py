"""The database's format version, and the upgrades between versions."""

import logging
import time
from collections.abc import Callable
from datetime import timedelta

from callboard.common.clock import utcnow
from callboard.common.errors import Conflict
from callboard.store import Store

log = logging.getLogger(__name__)

FORMAT = 1
RECORD = {"_id": "format"}

# UPGRADES[n] turns format n into n + 1. It must bear being cut short and run again.
UPGRADES: dict[int, Callable[[Store], None]] = {}

_PRESUMED_DEAD_AFTER = timedelta(minutes=10)
_WAIT_SECONDS = 0.1


def check_readable(version: int, what: str) -> None:
    if version > FORMAT:
        raise Conflict(
            f"{what} has format {version}, and this release reads up to {FORMAT}; upgrade Callboard"
        )


def check(store: Store) -> int:
    """The stored format, if this release may open it. Changes nothing."""
    stored = store.meta.find_one(RECORD) or {"version": FORMAT}
    check_readable(stored["version"], "the database")
    if stored.get("restoring"):
        raise Conflict("the database is half restored; run `callboard restore` again")
    return stored["version"]


def bring_up_to_date(store: Store) -> None:
    """Of processes that start together, one runs each upgrade, and the others wait for it."""
    store.meta.update_one(RECORD, {"$setOnInsert": {"version": FORMAT}}, upsert=True)
    while (version := check(store)) < FORMAT:
        if not _take_turn(store, version):
            time.sleep(_WAIT_SECONDS)
            continue
        log.info("format.upgrading", extra={"format": version + 1})
        still = {**RECORD, "version": version}
        try:
            UPGRADES[version](store)
        except BaseException:
            store.meta.update_one(still, {"$unset": {"upgrading_since": True}})
            raise
        store.meta.replace_one(still, {"version": version + 1})


def _take_turn(store: Store, version: int) -> bool:
    now = utcnow()
    lately = {"$gt": now - _PRESUMED_DEAD_AFTER, "$lt": now + _PRESUMED_DEAD_AFTER}  # clocks step
    nobody_at_it = {"upgrading_since": {"$not": lately}}
    turn = {**RECORD, "version": version, **nobody_at_it}
    return bool(store.meta.update_one(turn, {"$set": {"upgrading_since": now}}).matched_count)
