"""A tie's turn: find the LMS's columns, store the scores that changed, and send those that are due.

It knows the LMS only as a `Gradebook`. The lease spares work, and safety does not rest on it: a
turn that has lost it can neither overtake a newer score nor hide a change.
"""

import logging
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Protocol

from pymongo import ReturnDocument

from callboard.common import retries
from callboard.common.errors import CallboardError, Conflict
from callboard.common.ids import random_id
from callboard.common.messages import LmsTurn, Message
from callboard.lti import columns, overview, reconciling, scores, ties
from callboard.lti.columns import LineItem
from callboard.store import Query, Store
from callboard.store.records.lti import Points, Tie

log = logging.getLogger(__name__)

_LEASE_INTERVALS = 6  # heartbeat intervals, like the next
_LOOK_INTERVALS = 2
_LOOK_SHARE = 0.1  # of the time, at most, goes to looking for changes, up to the longest pause
_LONGEST_TURN = timedelta(minutes=1)
_LONGEST_PAUSE_SECONDS = 300  # between turns
_LIST_COLUMNS_EVERY = timedelta(minutes=5)
_DERIVE_ALL_EVERY = timedelta(hours=1)  # in case a change left the marks as they were


class Gradebook(Protocol):
    """Raises `Conflict` when it refuses one call, and another error when it can't be used."""

    def line_items(self) -> list[LineItem]: ...

    def post(self, column_url: str, user: str, points: Points | None, stamp: datetime) -> None: ...


Connect = Callable[[Store, Tie], Gradebook]


def sweep(store: Store, *, now: datetime) -> list[Message]:
    return [LmsTurn(it["_id"]) for it in store.lti_ties.find({"due_at": {"$lte": now}}, ["_id"])]


def over_http(store: Store, tie: Tie) -> Gradebook:
    from callboard.lti.services import LmsCourse  # slow to import

    return LmsCourse(store, tie)


def take(
    store: Store, tie_id: str, clock: Callable[[], datetime], connect: Connect = over_http
) -> None:
    """It takes as long as the LMS does, and does nothing unless the tie is due."""
    now = clock()
    tie = store.lti_ties.find_one_and_update(
        {"_id": tie_id, "due_at": {"$lte": now}},
        {"$set": {"lease": random_id(), "due_at": now + _intervals(store, _LEASE_INTERVALS)}},
        return_document=ReturnDocument.AFTER,
    )
    if tie:
        _Turn(store, tie, clock, connect).run()


def _intervals(store: Store, count: int) -> timedelta:
    return timedelta(seconds=count * store.settings.heartbeat_interval)


class _Turn:
    def __init__(
        self, store: Store, tie: Tie, clock: Callable[[], datetime], connect: Connect
    ) -> None:
        self._store, self._tie, self._clock, self._connect = store, tie, clock, connect
        self._is_open = bool(store.courses.find_one({"_id": tie["course"], "archived_at": None}))

    def run(self) -> None:
        if self._is_open and self._tie["columns_due_at"] <= self._clock():
            self._list_columns()
        began = self._clock()
        if self._reconcile(began):
            rest = (self._clock() - began) / _LOOK_SHARE
            # A step of the clock, or a paused process, makes the look seem far longer than it was.
            self._end(self._send(), min(rest, timedelta(seconds=_LONGEST_PAUSE_SECONDS)))

    def _hold(self, **changes: object) -> bool:
        """Renews the lease and stores `changes`, unless it was lost."""
        until = self._clock() + _intervals(self._store, _LEASE_INTERVALS)
        held = {"_id": self._tie["_id"], "lease": self._tie["lease"]}
        changed = self._store.lti_ties.update_one(held, {"$set": {"due_at": until, **changes}})
        return bool(changed.matched_count)

    def _list_columns(self) -> None:
        store, tie, error = self._store, self._tie, None
        self._hold(columns_due_at=self._clock() + _LIST_COLUMNS_EVERY)
        if not tie["columns_url"]:
            return
        try:
            known = columns.of_tie(store, tie["_id"])
            columns.follow(store, tie, known, self._connect(store, tie).line_items())
        except CallboardError as failure:
            error = str(failure)
            columns.list_soon(store, tie["_id"], self._clock() + _LONGEST_TURN)
        tie["columns_error"] = error
        self._hold(columns_error=error)

    def _reconcile(self, now: datetime) -> bool:
        store, tie = self._store, self._tie
        afresh = self._is_open and abs(now - tie["derived_at"]) >= _DERIVE_ALL_EVERY
        known = {} if afresh else tie["marks"]
        marks = reconciling.reconcile(store, tie, known, go_on=self._hold, now=now)
        if self._hold(marks=marks, derived_at=now if afresh else tie["derived_at"]):
            return True
        # What it stored may be older than what the next turn did, so all is derived again.
        voided: Query = {"$set": {"marks": {}, "lease": None}}
        if not store.lti_ties.update_one({"_id": tie["_id"]}, voided).matched_count:
            ties.forget(store, tie["_id"])
        return False

    def _send(self) -> str | None:
        """Gives why the LMS can't be used, if it can't."""
        store, tie, until = self._store, self._tie, self._clock() + _LONGEST_TURN
        urls = {it["_id"]: it["url"] for it in columns.of_tie(store, tie["_id"])}
        gradebook = None
        while self._clock() < until and self._hold():
            if (score := scores.take(store, tie["_id"], now=self._clock())) is None:
                break
            if score["column"] not in urls:
                store.lti_scores.delete_one({"_id": score["_id"]})
                continue
            try:
                gradebook = gradebook or self._connect(store, tie)
                gradebook.post(
                    urls[score["column"]], score["user"], score["points"], score["stamp"]
                )
            except CallboardError as error:
                scores.record(store, score, str(error))
                if not isinstance(error, Conflict):
                    return str(error)
            else:
                scores.record(store, score, None)
        return None

    def _end(self, error: str | None, rest: timedelta) -> None:
        store, tie = self._store, self._tie
        failures = tie["failures"] + 1 if error else 0
        waits = [rest, _intervals(store, _LOOK_INTERVALS)]
        waits.append(retries.pause(failures, _LONGEST_PAUSE_SECONDS))
        if not self._is_open:
            waits.append(timedelta(seconds=_LONGEST_PAUSE_SECONDS))
        if error and not tie["failures"]:
            log.warning("lti.unusable", extra={"course": tie["course"], "error": error})
        trouble = overview.trouble(store, tie) if self._is_open else None
        self._hold(
            due_at=self._clock() + max(waits), lease=None, failures=failures, trouble=trouble
        )
