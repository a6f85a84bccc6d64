"""Turns finished jobs and runs into deliveries, one for each webhook that wants them.

A record loses its mark only after its deliveries are stored, and their ids are derived. So a
crash at any point, or two passes at once, neither loses an event nor doubles it.
"""

from collections.abc import Callable
from datetime import datetime

from pymongo.collection import Collection

from callboard.common.documents import pack
from callboard.common.messages import Message
from callboard.jobs import jobs
from callboard.jobs.phases import WITHOUT_ROSTER
from callboard.protocol.webhook_states import Event
from callboard.store import Doc, Store, insert_missing
from callboard.webhooks import deliveries, hooks
from callboard.webhooks.hooks import ANNOUNCED, UNANNOUNCED

_BATCH = 1000


def sweep(store: Store, *, now: datetime) -> list[Message]:
    due = {**UNANNOUNCED, "finished_at": {"$lte": now}}
    runs = list(store.runs.find({**due, "cancelling": {"$ne": True}}, WITHOUT_ROSTER, limit=_BATCH))
    hooks.mark_missed(store, runs)  # in case whoever queued them crashed before doing so
    ended = store.jobs.find(due, {**jobs.WITHOUT_BULK, "result.stages": False}, limit=_BATCH)
    _announce(store, store.jobs, list(ended), Event.JOB_FINISHED, _of_job, now)
    _announce(store, store.runs, runs, Event.RUN_FINISHED, _of_run, now)
    return []


def _announce(
    store: Store,
    collection: Collection[Doc],
    finished: list[Doc],
    event: Event,
    describe: Callable[[Doc], Doc],
    now: datetime,
) -> None:
    if not finished:
        return
    listening = {"course": {"$in": list({each["course"] for each in finished})}, "events": event}
    new = [
        deliveries.new(hook, event, each, _body(event, each, describe(each)), now)
        for hook in store.webhooks.find(listening)
        for each in finished
        if each["course"] == hook["course"] and each["finished_at"] >= hook["created_at"]
    ]
    if new:
        insert_missing(store.deliveries, new)
    announced = {"_id": {"$in": [each["_id"] for each in finished]}}
    collection.update_many(announced, {"$set": ANNOUNCED})


def _body(event: Event, record: Doc, details: Doc) -> str:
    data = {"id": record["_id"], **_pick(record, "course", "assignment"), **details}
    return pack({"type": event, "timestamp": record["finished_at"].isoformat(), "data": data})


def _of_job(job: Doc) -> Doc:
    return {
        **_pick(job, "run", "phase", "index"),
        **_pick(job["result"], "status", "success", "score", "worker"),
        "students": jobs.student_ids(job),
    }


def _of_run(run: Doc) -> Doc:
    return {"state": run["state"], "students": run["sizes"]["student"]}


def _pick(record: Doc, *names: str) -> Doc:
    return {name: record.get(name) for name in names}
