"""A delivery is one event for one webhook. It is tried until it is accepted, or is too old."""

import logging
from datetime import datetime, timedelta

from pymongo import ReturnDocument

from callboard.common import limits, retries
from callboard.common.ids import digest
from callboard.common.messages import DeliveriesDue, Message
from callboard.common.text import cut_middle
from callboard.protocol.webhook_states import DeliveryState, Event
from callboard.store import Store
from callboard.store.paging import Cursor, Page, page
from callboard.store.records.webhooks import Delivery, Webhook

log = logging.getLogger(__name__)

_PENDING = {"state": DeliveryState.PENDING}
_LONGEST_PAUSE_SECONDS = 3600
# A try that records nothing for this long died with its process.
_TRY_ALLOWANCE = timedelta(seconds=limits.WEBHOOK_SECONDS + 5)


def new(
    hook: Webhook, event: Event, subject: str, at: datetime, body: str, now: datetime
) -> Delivery:
    """Its id is the `webhook-id` header, and sorts by the time of the event."""
    moment = int(at.timestamp() * 1000)
    unique = digest(f"{hook['_id']}/{event}/{subject}")[:20]
    return {
        "state": DeliveryState.PENDING,
        "_id": f"msg_{moment:012x}{unique}",
        "webhook": hook["_id"],
        "event": event,
        "subject": subject,
        "body": body,
        "created_at": now,
        "due_at": now,
        "tries": 0,
        "error": None,
    }


def sweep_due(store: Store, *, now: datetime) -> list[Message]:
    due = {**_PENDING, "due_at": {"$lte": now}}
    return [DeliveriesDue(hook_id) for hook_id in store.deliveries.distinct("webhook", due)]


def take(store: Store, hook_id: str, *, now: datetime) -> Delivery | None:
    """The webhook's longest-due delivery, kept from other senders while it is tried."""
    return store.deliveries.find_one_and_update(
        {**_PENDING, "webhook": hook_id, "due_at": {"$lte": now}},
        {"$set": {"due_at": now + _TRY_ALLOWANCE}, "$inc": {"tries": 1}},
        sort=[("due_at", 1)],
        return_document=ReturnDocument.AFTER,
    )


def record(store: Store, delivery: Delivery, error: str | None, *, now: datetime) -> None:
    """Store how a try went. `error` is `None` if the receiver accepted it."""
    if error is None:
        accepted = {"state": DeliveryState.DELIVERED, "due_at": None, "error": None}
        store.deliveries.update_one({"_id": delivery["_id"]}, {"$set": accepted})
        return
    pause = retries.pause(delivery["tries"], _LONGEST_PAUSE_SECONDS)
    again = {"due_at": now + pause, "error": cut_middle(error, limits.TEXT_LENGTH)}
    store.deliveries.update_one({"_id": delivery["_id"], **_PENDING}, {"$set": again})
    fields = {"webhook": delivery["webhook"], "delivery": delivery["_id"], "error": error}
    log.log(
        logging.INFO if delivery["tries"] == 1 else logging.DEBUG, "webhook.failed", extra=fields
    )


def sweep_old(store: Store, *, now: datetime) -> list[Message]:
    """Give up on what was tried for long enough, and forget what ended long ago."""
    hopeless = {
        **_PENDING,
        "created_at": {"$lte": now - timedelta(days=limits.WEBHOOK_RETRY_DAYS)},
    }
    given_up = {"$set": {"state": DeliveryState.FAILED, "due_at": None}}
    if count := store.deliveries.update_many(hopeless, given_up).modified_count:
        log.warning("webhook.given_up", extra={"deliveries": count})
    ended = {"$in": [DeliveryState.DELIVERED, DeliveryState.FAILED]}
    long_ago = {"$lte": now - timedelta(days=limits.WEBHOOK_HISTORY_DAYS)}
    store.deliveries.delete_many({"state": ended, "created_at": long_ago})
    return []


def listing(
    store: Store, hook_id: str, cursor: Cursor, state: DeliveryState | None = None
) -> Page[Delivery]:
    query = {"webhook": hook_id, **({"state": state} if state else {})}
    return page(store.deliveries, query, cursor, newest_first=True)
