"""Notices that the server's clock has stepped, and has the stored timers follow it.

Web and control keep noting the time. A gap in those notes is a step, or a stretch in which
neither ran. Either way nobody could be heard in it, so it counts against no deadline.
"""

import logging
import threading
import time
from collections.abc import Callable
from datetime import datetime, timedelta

from callboard.common.clock import IN_DOUBT, SMALLEST_STEP, Step, utcnow
from callboard.store import Store
from callboard.store.outages import despite_outage
from callboard.upkeep import timers

log = logging.getLogger(__name__)

_RECORD = {"_id": "clock"}
_NOTE_EVERY = timedelta(seconds=1)
_STRAGGLING = timedelta(minutes=1)  # for a request that read the old time to make its write
_LEAP = timedelta(hours=12)


def follow(store: Store, clock: Callable[[], datetime] = utcnow) -> None:
    """Note the time. It may run twice at once, or be cut short and run again."""
    record = store.meta.find_one(_RECORD) or {}
    now = clock()  # after the record, so that only a step makes it the earlier of the two
    gap = now - record.get("at", now)
    if gap < -SMALLEST_STEP or gap > max(SMALLEST_STEP, store.settings.interval):
        log.warning("clock.gap", extra={"seconds": round(gap.total_seconds())})
        timers.move(store, Step(gap, now))
        if gap < timedelta(0):
            as_read = {**_RECORD, "at": record["at"]}
            store.meta.update_one(as_read, {"$set": {"at": now, "stepped_back_at": now}})
            return
        if _is_within(record.get("stepped_back_at"), _STRAGGLING, record["at"]):
            store.meta.update_one(_RECORD, {"$set": {"stepped_back_at": now}})  # a timer too
        if gap > _LEAP:
            store.meta.update_one(_RECORD, {"$set": {"leapt_at": now}})
    elif record and gap < _NOTE_EVERY:
        return
    elif _is_within(record.get("stepped_back_at"), _STRAGGLING, now):
        timers.move(store, Step(timedelta(0), now))
    # `$max`, since a note that is stored late would hide a step ahead, and then the step back.
    store.meta.update_one(_RECORD, {"$max": {"at": now}}, upsert=True)


def has_just_leapt(store: Store, *, now: datetime) -> bool:
    """If so, the date may be wrong and soon corrected, and nothing should be deleted as old."""
    return _is_within((store.meta.find_one(_RECORD) or {}).get("leapt_at"), IN_DOUBT, now)


def _is_within(moment: datetime | None, span: timedelta, now: datetime) -> bool:
    return moment is not None and moment <= now < moment + span


class WatchedClock:
    """`utcnow`, but after a step it moves the timers before any rule can see the new time."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._lock = threading.Lock()
        self._boot = _boot_time(utcnow())

    def __call__(self) -> datetime:
        if not self._has_stepped(now := utcnow()):
            return now
        with self._lock:
            if self._has_stepped(now := utcnow()):
                boot = _boot_time(now)
                with despite_outage():  # the next note of the time does it instead
                    follow(self._store)
                self._boot = boot
        return utcnow()

    def _has_stepped(self, now: datetime) -> bool:
        return abs(_boot_time(now) - self._boot) > SMALLEST_STEP


def _boot_time(now: datetime) -> datetime:
    """Only a step changes it."""
    return now - timedelta(seconds=time.monotonic())
