"""How many jobs have ever finished with each status, kept up without counting them all again."""

from datetime import UTC, datetime

from callboard.common.messages import Message
from callboard.protocol.job_states import Status
from callboard.status.minutes import finished_between
from callboard.store import Store

_RECORD = {"_id": "totals"}
_EVER = datetime(1970, 1, 1, tzinfo=UTC)


def sweep(store: Store, *, now: datetime) -> list[Message]:
    """Stays an interval behind, since a result is stamped a moment before it is stored."""
    until = now - store.settings.interval
    totals = store.meta.find_one(_RECORD)
    if totals is None:
        store.meta.update_one(_RECORD, {"$setOnInsert": {"until": until}}, upsert=True)
    elif (since := totals["until"]) < until:
        new = _counts(store, since, until)
        # Of two sweeps at once, one adds.
        store.meta.update_one({**_RECORD, "until": since}, {"$set": {"until": until}, "$inc": new})
    return []


def pull_back(store: Store, *, now: datetime) -> None:
    """After a step back of the clock, count afresh: new results fall in time already counted."""
    until = now - store.settings.interval
    ahead = {**_RECORD, "until": {"$gt": now}}
    if store.meta.find_one(ahead):
        store.meta.update_one(ahead, {"$set": {"until": until, **_counts(store, _EVER, until)}})


def _counts(store: Store, since: datetime, until: datetime) -> dict[str, int]:
    return {
        f"finished.{status}": store.jobs.count_documents(finished_between([status], since, until))
        for status in Status
    }


def finished(store: Store) -> dict[Status, int]:
    counts = (store.meta.find_one(_RECORD) or {}).get("finished", {})
    return {status: counts.get(status, 0) for status in Status}
