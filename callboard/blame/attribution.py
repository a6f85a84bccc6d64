"""Whether a host's failure was really the fault of the work that it held.

A failure counts against its worker at once. The job, assignment or model version is found to blame
later, when two workers that it failed on have each done a job well since. Success before a failure
proves nothing: two hosts can break in the same minute.
"""

from datetime import UTC, datetime
from functools import partial

from callboard.common import limits
from callboard.common.messages import Message
from callboard.fleet import health_updates, workers
from callboard.fleet.health import Failure, Health
from callboard.protocol import abilities
from callboard.protocol.job_states import RAN_WELL, JobState
from callboard.store import Query, Store
from callboard.store.records.jobs import Job

_NEVER = datetime.min.replace(tzinfo=UTC)
_MOST_WORKERS = 1000


def work_of(jobs: list[Job]) -> list[str]:
    jobs = jobs[: limits.FAILURE_JOBS]
    assignments = {f"assignment {job['course']}/{job['assignment']}" for job in jobs}
    return [*sorted(assignments), *(f"job {job['_id']}" for job in jobs)]


def jobs_of(work: str) -> Query | None:
    """Matches the jobs of one entry of a failure's `work`; `None` if it is a model's."""
    kind, _, name = work.partition(" ")
    course, _, assignment = name.partition("/")
    matches = {"job": {"_id": name}, "assignment": {"course": course, "assignment": assignment}}
    return matches.get(kind)


def charge(
    store: Store, worker_id: str, key: str, work: list[str], why: str, *, now: datetime
) -> list[Message]:
    """Record that the worker failed while it held `work`. The same `key` is recorded once."""
    culprit = next((each for each in work if Case(store, each).is_decided), None)
    failure = Failure(key, now, why, work, struck_for=culprit)
    edit = partial(Health.fail, failure=failure, bounds=store.settings.cooldown_range)
    return health_updates.change(store, workers.get(store, worker_id), edit, now=now).messages


def credit(store: Store, worker_id: str, started_at: datetime, *, now: datetime) -> list[Message]:
    """A job went well on a worker on probation, which makes it a witness against what it failed."""
    edit = partial(Health.pass_trial, started_at=started_at, now=now)
    before = workers.get(store, worker_id)
    messages = health_updates.change(store, before, edit, now=now).messages
    open_failures = [f for f in Health.of(before).failures if not f.answered and not f.struck_for]
    for work in dict.fromkeys(work for failure in open_failures for work in failure.work):
        if (case := Case(store, work)).is_proven():
            messages += case.strike(now)
    return messages


class Case:
    """The failures of one piece of work. A job's or an assignment's, since it last went well."""

    def __init__(self, store: Store, work: str) -> None:
        self._store = store
        self._work = work
        self._jobs = jobs_of(work) or {}
        self._since = self._last_went_well() if self._jobs else _NEVER
        involved = {"health.failures": {"$elemMatch": {"work": work, "at": {"$gt": self._since}}}}
        self._workers = list(store.workers.find(involved, workers.BRIEF, limit=_MOST_WORKERS))
        self._failures = [
            (worker["_id"], failure)
            for worker in self._workers
            for failure in Health.of(worker).failures
            if work in failure.work and failure.at > self._since
        ]

    @property
    def is_decided(self) -> bool:
        return any(failure.struck_for == self._work for _, failure in self._failures)

    def casts_doubt_on(self, failure: Failure) -> bool:
        return len(self._failures) > 1 and failure.at > self._since

    def is_proven(self) -> bool:
        witnesses = {worker for worker, failure in self._failures if failure.answered}
        if len(witnesses) != 1:
            return len(witnesses) > 1
        # With no second worker to ask, a second failure on the same one has to do.
        return len(self._failures) > 1 and self._only_runs_on(*witnesses)

    def strike(self, now: datetime) -> list[Message]:
        edit = partial(Health.strike, work=self._work, since=self._since, now=now)
        return [
            message
            for worker in self._workers
            for message in health_updates.change(self._store, worker, edit, now=now).messages
        ]

    def _last_went_well(self) -> datetime:
        well = {**self._jobs, "state": JobState.FINISHED, "result.status": {"$in": list(RAN_WELL)}}
        job = self._store.jobs.find_one(well, ["finished_at"], sort=[("finished_at", -1)])
        return job["finished_at"] if job else _NEVER

    def _only_runs_on(self, worker_id: str) -> bool:
        latest = max((failure for _, failure in self._failures), key=lambda failure: failure.at)
        ids = [match["_id"] for work in latest.work if "_id" in (match := jobs_of(work) or {})]
        job = self._store.jobs.find_one({"$and": [{"_id": {"$in": ids}}, self._jobs]}, ["needs"])
        pools = self._store.workers.distinct("pool", {"alive": True, "_id": {"$ne": worker_id}})
        return job is not None and not any(abilities.cover(pool, job["needs"]) for pool in pools)
