"""How many jobs have ever finished with each status, kept up without counting them all again."""

from datetime import datetime

from callboard.common.messages import Message
from callboard.protocol.job_states import Status
from callboard.status.minutes import finished_between
from callboard.store import Store

_RECORD = {"_id": "totals"}


def sweep(store: Store, *, now: datetime) -> list[Message]:
    """Stays an interval behind, since a result is stamped a moment before it is stored."""
    until = now - store.settings.interval
    totals = store.meta.find_one(_RECORD)
    if totals is None:
        store.meta.update_one(_RECORD, {"$setOnInsert": {"until": until}}, upsert=True)
    elif (since := totals["until"]) < until:
        new = {
            f"finished.{status}": store.jobs.count_documents(
                finished_between([status], since, until)
            )
            for status in Status
        }
        # Of two sweeps at once, one adds.
        store.meta.update_one({**_RECORD, "until": since}, {"$set": {"until": until}, "$inc": new})
    return []


def finished(store: Store) -> dict[Status, int]:
    counts = (store.meta.find_one(_RECORD) or {}).get("finished", {})
    return {status: counts.get(status, 0) for status in Status}
