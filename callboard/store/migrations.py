"""The database's format version, and the upgrades between versions."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta

from pymongo.errors import PyMongoError

from callboard.common.clock import utcnow
from callboard.common.errors import Conflict
from callboard.store import Store, format_2

log = logging.getLogger(__name__)

FORMAT = 2
RECORD = {"_id": "format"}

# UPGRADES[n] turns format n into n + 1. It must bear being cut short and run again.
UPGRADES: dict[int, Callable[[Store], None]] = {1: format_2.upgrade}

_PRESUMED_DEAD_AFTER = timedelta(seconds=10)
_RENEW_SECONDS = 1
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
    is_waiting = False
    while (version := check(store)) < FORMAT:
        if not _take_turn(store, version):
            if not is_waiting:
                why = "another process is upgrading the database, or was until just now"
                log.info("format.waiting", extra={"format": version + 1, "why": why})
            is_waiting = True
            time.sleep(_WAIT_SECONDS)
            continue
        note = "if this is stopped, the next start finishes it"
        log.info("format.upgrading", extra={"format": version + 1, "note": note})
        still = {**RECORD, "version": version}
        try:
            _run_in_turn(store, version)
        except BaseException:
            store.meta.update_one(still, {"$unset": {"upgrading_since": True}})
            raise
        store.meta.replace_one(still, {"version": version + 1})
        log.info("format.upgraded", extra={"format": version + 1})


def _run_in_turn(store: Store, version: int) -> None:
    """The turn is renewed while it lasts, so that it soon passes on if this process is killed."""
    done = threading.Event()

    def renew() -> None:
        while not done.wait(_RENEW_SECONDS):
            with suppress(PyMongoError):  # the upgrade meets it too
                turn = {**RECORD, "version": version}
                store.meta.update_one(turn, {"$set": {"upgrading_since": utcnow()}})

    renewing = threading.Thread(target=renew, daemon=True)
    renewing.start()
    try:
        UPGRADES[version](store)
    finally:
        done.set()
        renewing.join()


def _take_turn(store: Store, version: int) -> bool:
    now = utcnow()
    lately = {"$gt": now - _PRESUMED_DEAD_AFTER, "$lt": now + _PRESUMED_DEAD_AFTER}  # clocks step
    nobody_at_it = {"upgrading_since": {"$not": lately}}
    turn = {**RECORD, "version": version, **nobody_at_it}
    return bool(store.meta.update_one(turn, {"$set": {"upgrading_since": now}}).matched_count)
