"""What needs someone's attention, in plain words. Each look is bounded, whatever is wrong."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum
from itertools import islice
from typing import Any

from callboard.access.viewers import Viewer
from callboard.common import limits
from callboard.common.wording import counted, spell_seconds, spell_wait
from callboard.fleet import conditions, workers
from callboard.fleet.health import Health
from callboard.jobs import queue, reruns
from callboard.models import catalog
from callboard.models.records import ModelState
from callboard.protocol.job_states import Status
from callboard.protocol.worker_states import WHY_GONE, Condition
from callboard.status import bars, worker_privacy
from callboard.status.minutes import HOUR, MINUTE, finished_between
from callboard.status.readings import Reading
from callboard.store import Query, Store
from callboard.store.records.workers import Worker

LONG_WAIT_SECONDS = 600
_JOBS_COUNTED = 200
_FETCHES_SHOWN_FOR = timedelta(days=14)  # after that, only on their assignment's page
_TROUBLED_MODELS = {
    ModelState.DEPLOY_FAILED: "failed to deploy",
    ModelState.PARTIALLY_DEPLOYED: "is only partly deployed",
}
_FAULTS = {
    Status.HOST_ERROR: "hosts failed on every attempt",
    Status.GRADER_ERROR: "the autograder or its set-up failed",
}


class Severity(StrEnum):
    PROBLEM = "problem"  # work is not getting done
    WARNING = "warning"


class Subject(StrEnum):
    FLEET = "fleet"
    WORKER = "worker"
    RUN = "run"
    MODEL = "model"
    FETCHES = "fetches"  # an assignment's, from git
    LMS = "lms"


@dataclass(frozen=True)
class Concern:
    severity: Severity
    text: str
    subject: Subject = Subject.FLEET
    id: str | None = None  # of the worker or run, the model's or course's, or `COURSE/ASSIGNMENT`


def concerns(
    store: Store,
    viewer: Viewer,
    reading: Reading,
    outages: Sequence[str],
    *,
    now: datetime,
) -> list[Concern]:
    """The worst first. Models are the operator's alone."""
    found = [
        *(Concern(Severity.PROBLEM, text) for text in outages),
        *islice(_stranded_jobs(store, viewer), limits.CONCERNS_OF_A_KIND),
        *(_models(store) if viewer.is_operator else ()),
        *islice(_bars(store, viewer), limits.CONCERNS_OF_A_KIND),
        *_long_wait(reading),
        *_jobs_without_score(store, viewer, now),
        *_fetches(store, viewer, now),
        *_lms_troubles(store, viewer),
        *_workers(store, viewer, now),
    ]
    return sorted(found, key=lambda concern: concern.severity is not Severity.PROBLEM)


def _stranded_jobs(store: Store, viewer: Viewer) -> Iterator[Concern]:
    kinds: list[Query] = [{"needs": needs} for needs in queue.stranded_needs(store)]
    for kind in [*kinds, reruns.RESERVING]:
        alike = {**queue.QUEUED, **kind, **viewer.filter()}
        job = store.jobs.find_one(alike, [*queue.WHO_MAY_RUN, "course", "assignment", "run"])
        if job and (why := queue.waiting_for(store, job)):
            text = f"Jobs of {job['course']}/{job['assignment']} can't start: {why}."
            yield Concern(Severity.PROBLEM, text, Subject.RUN, job["run"])


def _bars(store: Store, viewer: Viewer) -> Iterator[Concern]:
    """An assignment that is at fault is named once, and its workers not at all."""
    at_fault = set()
    for bar in bars.in_fleet(store, viewer):
        name, why = f"{bar['course']}/{bar['assignment']}", bar["why"].rstrip(".")
        if not bar["assignments_fault"]:
            text = f"Worker {bar['worker']} gets no jobs of {name}: {why}."
            yield Concern(Severity.WARNING, text, Subject.WORKER, bar["worker"])
        elif name not in at_fault:
            at_fault.add(name)
            text = f"Assignment {name} can't be graded: on every worker, {why}."
            yield Concern(Severity.PROBLEM, text, Subject.WORKER, bar["worker"])


def _long_wait(reading: Reading) -> Iterator[Concern]:
    if (reading.expected_wait or 0) >= LONG_WAIT_SECONDS:
        wait = spell_wait(reading.expected_wait)
        text = f"The last job in the queue will wait {wait}. More workers would shorten that."
        yield Concern(Severity.WARNING, text)


def _jobs_without_score(store: Store, viewer: Viewer, now: datetime) -> Iterator[Concern]:
    for status, cause in _FAULTS.items():
        recent = finished_between([status], now - HOUR, now + MINUTE) | viewer.filter()
        same = {"course": "$course", "assignment": "$assignment"}
        groups: list[Any] = list(
            store.jobs.aggregate(
                [
                    {"$match": recent},
                    {"$sort": {"finished_at": -1}},
                    {"$limit": _JOBS_COUNTED},
                    {"$group": {"_id": same, "jobs": {"$sum": 1}, "run": {"$first": "$run"}}},
                    {"$sort": {"jobs": -1, "run": -1}},
                ]
            )
        )
        at_least = "At least " if sum(group["jobs"] for group in groups) == _JOBS_COUNTED else ""
        for group in groups[: limits.CONCERNS_OF_A_KIND]:
            jobs = "{} of {course}/{assignment}".format(
                counted(group["jobs"], "job"), **group["_id"]
            )
            text = f"{at_least}{jobs} got no score in the last hour: {cause}."
            yield Concern(Severity.WARNING, text, Subject.RUN, group["run"])


def _fetches(store: Store, viewer: Viewer, now: datetime) -> Iterator[Concern]:
    recent = {"attend_at": {"$lte": now, "$gt": now - _FETCHES_SHOWN_FOR}, **viewer.filter()}
    found = list(store.fetches.find(recent, ["course", "assignment"], limit=_JOBS_COUNTED))
    at_least = "At least " if len(found) == _JOBS_COUNTED else ""
    by_name = Counter(f"{each['course']}/{each['assignment']}" for each in found)
    for name, count in by_name.most_common(limits.CONCERNS_OF_A_KIND):
        commits = at_least + counted(count, "commit")
        text = f"{commits} of {name} could not be taken from git at the time that counts."
        yield Concern(Severity.WARNING, text, Subject.FETCHES, name)


def _lms_troubles(store: Store, viewer: Viewer) -> Iterator[Concern]:
    troubled = {"trouble": {"$gt": ""}, **viewer.filter()}
    for tie in store.lti_ties.find(troubled, limit=limits.CONCERNS_OF_A_KIND):
        text = f"The LMS of {tie['course']}: {tie['trouble']}".rstrip(".") + "."
        yield Concern(Severity.WARNING, text, Subject.LMS, tie["course"])


def _workers(store: Store, viewer: Viewer, now: datetime) -> Iterator[Concern]:
    def lost(worker: Worker) -> str:
        left = worker["departure"]
        assert left is not None
        ago = spell_seconds((now - left["at"]).total_seconds())
        return f"was lost {ago} ago: {WHY_GONE[left['cause']]}"

    def cooling(worker: Worker) -> str:
        why = conditions.why_no_work(worker_privacy.as_seen_by(viewer, worker))
        return f"is {'cooling down' if Health.of(worker).cooling_until else 'given no work'}: {why}"

    def broken(worker: Worker) -> str:
        return f"can't grade: {conditions.why_no_runner(worker)}"

    def flagged(worker: Worker) -> str:
        return f"may be faulty: {Health.of(worker).flag}"

    matching = conditions.MATCHING
    just_died = {**matching[Condition.DEAD], "expires_at": {"$gte": now - HOUR}}
    yield from _each_worker(store, matching[Condition.NO_SANDBOX], broken, "no sandbox works")
    yield from _each_worker(store, {"alive": True, **workers.FLAGGED}, flagged, "may be faulty")
    yield from _each_worker(store, just_died, lost, "lost in the last hour")
    yield from _each_worker(store, matching[Condition.COOLING], cooling, "cooling down")


def _each_worker(
    store: Store, query: Query, describe: Callable[[Worker], str], in_short: str
) -> Iterator[Concern]:
    found = list(store.workers.find(query, workers.BRIEF, limit=limits.CONCERNS_OF_A_KIND))
    for worker in sorted(found, key=lambda worker: worker["_id"]):
        text = f"Worker {worker['_id']} {describe(worker).rstrip('.')}."
        yield Concern(Severity.WARNING, text, Subject.WORKER, worker["_id"])
    if len(found) == limits.CONCERNS_OF_A_KIND and (
        more := store.workers.count_documents(query) - len(found)
    ):
        text = f"And {counted(more, 'more worker')}: {in_short}."
        yield Concern(Severity.WARNING, text, Subject.WORKER)


def _models(store: Store) -> Iterator[Concern]:
    for state, trouble in _TROUBLED_MODELS.items():
        severity = Severity.PROBLEM if state is ModelState.DEPLOY_FAILED else Severity.WARNING
        for model in catalog.matching(store, {"state": state}, limit=limits.CONCERNS_OF_A_KIND):
            why = model.reason or (model.wanted and model.wanted.error) or ""
            text = f"Model {model.name} {trouble}: {why}".rstrip(":. ") + "."
            yield Concern(severity, text, Subject.MODEL, model.name)
    serving = {"$in": [ModelState.DEPLOYING, ModelState.DEPLOYED]}
    rolled_back = {"state": serving, "wanted.error": {"$gt": ""}}
    for model in catalog.matching(store, rolled_back, limit=limits.CONCERNS_OF_A_KIND):
        if wanted := model.wanted:
            text = f"Model {model.name} was rolled back to version {wanted.version}: {wanted.error}"
            yield Concern(Severity.WARNING, text.rstrip(".") + ".", Subject.MODEL, model.name)
