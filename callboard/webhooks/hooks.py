"""A course's webhooks: each is a URL, the events that it wants, and a secret to sign them with."""

import base64
import secrets
from datetime import datetime

from callboard.access import courses
from callboard.access.viewers import Viewer
from callboard.common import limits
from callboard.common.errors import Conflict, NotFound
from callboard.common.ids import random_id
from callboard.common.text import quoted
from callboard.protocol.job_states import UNFINISHED, RunState
from callboard.protocol.webhook_states import Event
from callboard.settings import webhook_addresses
from callboard.store import Store
from callboard.store.paging import Cursor, Page, page
from callboard.store.records.jobs import JobExtras
from callboard.store.records.runs import Run
from callboard.store.records.webhooks import Webhook

SECRET_PREFIX = "whsec_"

# A job or run carries this from its start, so the write that finishes it also stores its event.
UNANNOUNCED = {"unannounced": True}
ANNOUNCED = {"unannounced": False}


def add(store: Store, course: str, url: str, events: list[Event], *, now: datetime) -> Webhook:
    courses.get(store, course)
    webhook_addresses.allowed(url, store.settings.webhook_hosts)
    if store.webhooks.count_documents({"course": course}) >= limits.COURSE_WEBHOOKS:
        raise Conflict(
            f"course {quoted(course)} has {limits.COURSE_WEBHOOKS} webhooks, which is the limit"
        )
    hook: Webhook = {
        "_id": random_id(),
        "course": course,
        "url": url,
        "events": sorted(set(events)),
        "secret": SECRET_PREFIX + base64.b64encode(secrets.token_bytes(32)).decode(),
        "created_at": now,
    }
    store.webhooks.insert_one(hook)
    if Event.JOB_FINISHED in events:
        under_way = store.runs.distinct("_id", {"course": course, "state": RunState.RUNNING})
        store.jobs.update_many({"run": {"$in": under_way}, **UNFINISHED}, {"$set": UNANNOUNCED})
    return hook


def job_mark(store: Store, course: str) -> JobExtras:
    """What the course's new jobs carry. Nothing, and so they cost nothing, if nobody listens."""
    listener = store.webhooks.find_one({"course": course, "events": Event.JOB_FINISHED}, ["_id"])
    return {"unannounced": True} if listener else {}


def mark_missed(store: Store, runs: list[Run]) -> None:
    """Mark the jobs that were being queued just as their course got its webhook."""
    listening = {"course": {"$in": [run["course"] for run in runs]}, "events": Event.JOB_FINISHED}
    heard = store.webhooks.distinct("course", listening) if runs else []
    if ids := [run["_id"] for run in runs if run["course"] in heard]:
        never_marked = {"run": {"$in": ids}, "unannounced": {"$exists": False}}
        store.jobs.update_many(never_marked, {"$set": UNANNOUNCED})


def get(store: Store, hook_id: str, viewer: Viewer) -> Webhook:
    hook = store.webhooks.find_one({"_id": hook_id, **viewer.filter()})
    if hook is None:
        raise NotFound(f"there is no webhook {quoted(hook_id)}")
    return hook


def listing(store: Store, viewer: Viewer, cursor: Cursor) -> Page[Webhook]:
    return page(store.webhooks, viewer.filter(), cursor)


def remove(store: Store, hook_id: str) -> None:
    store.webhooks.delete_one({"_id": hook_id})
    store.deliveries.delete_many({"webhook": hook_id})
