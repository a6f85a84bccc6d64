"""Control's hold on a fetch, and each way in which a try can end."""

import logging
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Self

from pymongo import ReturnDocument

from callboard.common import retries
from callboard.grading.git import records
from callboard.protocol.fetch_states import FetchState
from callboard.store import Query, Store
from callboard.store.records.fetches import Fetch
from callboard.store.records.gradebook import Origin

log = logging.getLogger(__name__)

LEASE = timedelta(seconds=15)
IN_TURN = [("failures", 1), ("due_at", 1)]  # a host that is down holds up no first try
_RENEW_EVERY = timedelta(seconds=3)
# Until a tip is looked up, each second may let in a later push.
_LONGEST_PAUSE_SECONDS = {FetchState.ASKED: 30, FetchState.FIXED: 300}

Clock = Callable[[], datetime]


class Claim:
    """One that has been overtaken writes nothing."""

    def __init__(self, store: Store, fetch: Fetch, clock: Clock) -> None:
        self.store, self.fetch, self.clock = store, fetch, clock
        self._renewed_at = clock()

    @classmethod
    def take(cls, store: Store, which: Query, clock: Clock) -> Self | None:
        now = clock()
        fetch = store.fetches.find_one_and_update(
            {**which, "due_at": {"$lte": now}},
            {"$set": {"due_at": now + LEASE}, "$inc": {"tries": 1}},
            sort=IN_TURN,
            return_document=ReturnDocument.AFTER,
        )
        return cls(store, fetch, clock) if fetch else None

    def renew(self) -> None:
        if abs((now := self.clock()) - self._renewed_at) >= _RENEW_EVERY:
            self._renewed_at = now
            self.write(due_at=now + LEASE)

    def write(self, **changes: object) -> None:
        held = {"_id": self.fetch["_id"], "tries": self.fetch["tries"], **records.UNDER_WAY}
        self.store.fetches.update_one(held, {"$set": changes})

    def end(self, state: FetchState, problem: str, *, for_staff: bool, **changes: object) -> None:
        attend_at = self.clock() if for_staff else None
        self.write(state=state, problem=problem, due_at=None, attend_at=attend_at, **changes)
        log.info("fetch.ended", extra={"fetch": self.fetch["_id"], "state": state})

    def refuse(self, why: str, *, lacks_files: bool = False) -> None:
        """A student who is told at once can mend it. Otherwise it may be too late for them to."""
        doubt_at = self.fetch["doubt_at"]
        is_unseen = self.fetch["origin"] == Origin.DEADLINE or self.fetch["insists"]
        is_too_late = doubt_at is not None and self.clock() > doubt_at
        self.end(
            FetchState.REFUSED, why, for_staff=is_unseen or is_too_late, lacks_files=lacks_files
        )

    def try_again(self, why: str) -> None:
        fetch, now = self.fetch, self.clock()
        if now >= fetch["give_up_at"]:
            self.end(FetchState.FAILED, why, for_staff=True)
            return
        pause = retries.pause(fetch["failures"] + 1, _LONGEST_PAUSE_SECONDS[fetch["state"]])
        self.write(
            problem=why,
            failures=fetch["failures"] + 1,
            due_at=now + pause,
            attend_at=fetch["asked_at"] + records.PROMPT,
        )
        if not fetch["failures"]:
            log.warning("fetch.delayed", extra={"fetch": fetch["_id"], "why": why})
