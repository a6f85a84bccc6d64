"""Every stored timer, and how it follows a step of the clock. What happened keeps its time."""

from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from pymongo.collection import Collection

from callboard.blame import standings
from callboard.common import limits
from callboard.common.clock import IN_DOUBT, SMALLEST_STEP, Step
from callboard.common.errors import NotFound
from callboard.fleet import health_updates, liveness, workers
from callboard.fleet.health import Health
from callboard.jobs import jobs, leases, queue
from callboard.models.records import Model
from callboard.models.registry.versions import UPLOAD_TIME
from callboard.models.rollout import finalize
from callboard.status import totals
from callboard.store import Store, files
from callboard.upkeep.deleting_work import IN_FLIGHT


def move(store: Store, step: Step) -> None:
    if step.gap <= timedelta(0):
        liveness.pull_back(store, step)
    _move_leases(store, step)
    for worker in list(store.workers.find({}, workers.BRIEF)):
        health_updates.change(store, worker, partial(_move_health, store, step), now=step.now)
    _move_models(store, step)
    if step.gap <= timedelta(0):
        _pull_back_stamps(store, step.now)
        totals.pull_back(store, now=step.now)
    if step.gap < timedelta(0):
        _bring_forward_waits(store, step.now)
        store.meta.update_one({"_id": "scaling"}, {"$unset": {"peaks": True}})
    if not step.gap:  # a wait may have been stored late, by the time from before a step back
        _bring_forward_waits(store, step.now + IN_DOUBT)
    if step.gap > timedelta(0):
        _hold_schedules(store, step)


def _move_leases(store: Store, step: Step) -> None:
    for job in list(store.jobs.find(leases.RUNNING, ["lease"])):
        lease = jobs.lease(job)
        if shift := step.shift(lease["started_at"]):
            moved = {
                "lease.started_at": lease["started_at"] + shift,
                "lease.expires_at": lease["expires_at"] + shift,
            }
            store.jobs.update_one({"_id": job["_id"], "lease.id": lease["id"]}, {"$set": moved})


def _move_health(store: Store, step: Step, health: Health) -> None:
    if health.cooling_until and health.counted:
        health.cooling_until += step.shift(health.counted[-1].at)
    for failure in health.failures:  # a job answers only those from before it began
        failure.at = min(failure.at, failure.at + step.shift(failure.at))
    if health.healthy_since:
        health.healthy_since += step.shift(health.healthy_since)
    allowed = timedelta(seconds=store.settings.drain_deadline)
    if drain := health.drain:
        began_at = drain.began_at or drain.deadline - allowed
        shift = step.shift(began_at)
        drain.began_at, drain.deadline = began_at + shift, drain.deadline + shift
        health.hand_back_at = health.hand_back_at and health.hand_back_at + shift
    else:
        health.hand_back_at = step.moved(health.hand_back_at, allowed)


def _move_models(store: Store, step: Step) -> None:
    for model_id in store.models.distinct("_id"):
        with suppress(NotFound):
            finalize.change(store, model_id, partial(_move_model, step), now=step.now)
    for arrival in list(store.arrivals.find({}, ["expires_at"])):
        moved = {"expires_at": step.moved(arrival["expires_at"], UPLOAD_TIME)}
        store.arrivals.update_one({"_id": arrival["_id"]}, {"$set": moved})


def _move_model(step: Step, model: Model) -> None:
    if model.wanted:
        model.deadline = step.moved(model.deadline, model.wanted.load_time)
    for version in model.versions:
        version.expires_at = step.moved(version.expires_at, UPLOAD_TIME)
    for replica in model.replicas:
        shift = step.shift(replica.since)
        if replica.deadline:
            replica.deadline += shift
        if replica.deadline or shift < timedelta(0):
            replica.since += shift
    for failure in model.failures:
        if (shift := step.shift(failure.at)) < timedelta(0):
            failure.at, failure.retry_at = failure.at + shift, failure.retry_at + shift
    _move_traffic(step, model)
    if step.gap:
        model.check_at = None  # it is derived again


def _move_traffic(step: Step, model: Model) -> None:
    """What autoscaling and the watch over a new version count from."""
    for demand in model.demand:
        demand.at += step.shift(demand.at)
    for need in model.needs:
        need.at += step.shift(need.at)
    model.called_at = step.moved(model.called_at, timedelta(0))
    if model.wanted and (watch := model.wanted.watch):
        watch.doubted_at = step.moved(watch.doubted_at, timedelta(0))
        watch.ends_at = step.moved(watch.ends_at, timedelta(seconds=watch.seconds))


def _hold_schedules(store: Store, step: Step) -> None:
    """The new time may be wrong and soon corrected, and a run that began early can't be undone."""
    store.schedules.update_many({}, {"$max": {"due_at": step.now + min(step.gap, IN_DOUBT)}})


def _pull_back_stamps(store: Store, now: datetime) -> None:
    """Waits count from these, so none may lie ahead."""
    _cap(store.workers, "trial_at", now)
    _cap(store.workers, "revised_at", now)
    _cap(store.runs, "checked_at", now)
    _cap(store.jobs, "queued_at", now, **queue.QUEUED)
    _cap(store.webhooks, "created_at", now)
    _cap(store.sessions, "expires_at", now + timedelta(seconds=limits.SESSION_SECONDS))
    _cap(store.files, "check_at", now + files.UNREFERENCED_GRACE)
    store.minutes.delete_many({"minute": {"$gt": now + SMALLEST_STEP}})


def _bring_forward_waits(store: Store, now: datetime) -> None:
    """These say only when to look or try again, and to do so early harms nothing."""
    for worker in list(store.workers.find({"standing.bars.retry_at": {"$gt": now}}, ["standing"])):
        standings.pull_back(store, worker, now)
    _cap(store.workers, "review_at", now)
    _cap(store.live_logs, "check_at", now)
    _cap(store.deliveries, "due_at", now)
    _cap(store.lti_ties, "due_at", now)
    _cap(store.lti_ties, "columns_due_at", now)
    _cap(store.lti_scores, "due_at", now)
    _cap(store.arrivals, "due_at", now)
    _cap(store.schedules, "due_at", now)
    _cap(store.fetches, "due_at", now)
    _cap(store.deletions, "due_at", now + IN_FLIGHT)
    _cap(store.files, "spared_at", now)
    _cap(store.meta, "due_at", now, _id="scaling")


def _cap(collection: Collection[Any], field: str, latest: datetime, **among: object) -> None:
    collection.update_many({**among, field: {"$gt": latest}}, {"$set": {field: latest}})
