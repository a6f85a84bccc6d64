"""Turns finished jobs and runs into deliveries, one for each webhook that wants them.

A record loses its mark only after its deliveries are stored, and their ids are derived. So a
crash at any point, or two passes at once, neither loses an event nor doubles it.
"""

from datetime import datetime
from typing import NamedTuple

from pymongo.collection import Collection

from callboard.common.documents import pack
from callboard.common.messages import Message
from callboard.jobs import jobs
from callboard.jobs.phases import WITHOUT_ROSTER
from callboard.protocol.webhook_states import Event
from callboard.store import Store, insert_missing
from callboard.store.records.jobs import Job
from callboard.store.records.runs import Run
from callboard.webhooks import deliveries, hooks
from callboard.webhooks.hooks import ANNOUNCED, UNANNOUNCED

_BATCH = 1000


def sweep(store: Store, *, now: datetime) -> list[Message]:
    due = {**UNANNOUNCED, "finished_at": {"$ne": None}}  # even ahead, if the clock stepped back
    runs = list(store.runs.find({**due, "cancelling": {"$ne": True}}, WITHOUT_ROSTER, limit=_BATCH))
    hooks.mark_missed(store, runs)  # in case whoever queued them crashed before doing so
    ended = store.jobs.find(due, {**jobs.WITHOUT_BULK, "result.stages": False}, limit=_BATCH)
    _announce(store, store.jobs, list(map(_of_job, ended)), Event.JOB_FINISHED, now)
    _announce(store, store.runs, list(map(_of_run, runs)), Event.RUN_FINISHED, now)
    return []


class _Finished(NamedTuple):
    id: str
    course: str
    at: datetime
    details: dict[str, object]


def _announce(
    store: Store,
    collection: Collection[Job] | Collection[Run],
    finished: list[_Finished],
    event: Event,
    now: datetime,
) -> None:
    if not finished:
        return
    listening = {"course": {"$in": list({each.course for each in finished})}, "events": event}
    new = [
        deliveries.new(hook, event, each.id, each.at, _body(event, each), now)
        for hook in store.webhooks.find(listening)
        for each in finished
        if each.course == hook["course"] and each.at >= hook["created_at"]
    ]
    if new:
        insert_missing(store.deliveries, new)
    collection.update_many({"_id": {"$in": [each.id for each in finished]}}, {"$set": ANNOUNCED})


def _body(event: Event, finished: _Finished) -> str:
    data = {"id": finished.id, "course": finished.course, **finished.details}
    return pack({"type": event, "timestamp": finished.at.isoformat(), "data": data})


def _of_job(job: Job) -> _Finished:
    details = {
        **{name: job.get(name) for name in ("assignment", "run", "phase", "index")},
        **{name: jobs.result(job).get(name) for name in ("status", "success", "score", "worker")},
        "students": jobs.student_ids(job),
    }
    return _Finished(job["_id"], job["course"], job["finished_at"], details)


def _of_run(run: Run) -> _Finished:
    assert run["finished_at"] is not None
    details = {"assignment": run["assignment"], "state": run["state"]}
    return _Finished(
        run["_id"],
        run["course"],
        run["finished_at"],
        details | {"students": run["sizes"]["student"]},
    )
