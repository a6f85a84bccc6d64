"""Finds the leases that will never bring a report, and frees their jobs."""

from collections import Counter, defaultdict
from datetime import datetime, timedelta

from callboard.blame import attribution
from callboard.common import limits
from callboard.common.messages import Message, Outcome
from callboard.fleet import liveness, workers
from callboard.jobs import attempts, jobs
from callboard.protocol.job_states import JobState
from callboard.protocol.stages import Stage
from callboard.protocol.worker_messages import LeaseNews
from callboard.store import Store
from callboard.store.records.jobs import Job
from callboard.store.records.workers import Worker

RUNNING = {"state": JobState.RUNNING}
_BATCH = 200


def held_by(store: Store, worker_id: str) -> list[Job]:
    return held_by_each(store, [worker_id])[0]


def held_by_each(store: Store, worker_ids: list[str]) -> list[list[Job]]:
    held = defaultdict(list)
    theirs = {**RUNNING, "lease.worker": {"$in": worker_ids}}
    for job in store.jobs.find(theirs, {"stages": False}):
        held[jobs.lease(job)["worker"]].append(job)
    return [held[worker_id] for worker_id in worker_ids]


def holders(store: Store) -> set[str]:
    """The workers that are running a job."""
    return set(store.jobs.distinct("lease.worker", RUNNING))


def count_by_worker(store: Store, worker_ids: list[str]) -> Counter[str]:
    held = store.jobs.find({**RUNNING, "lease.worker": {"$in": worker_ids}}, ["lease.worker"])
    return Counter(jobs.lease(job)["worker"] for job in held)


def reconcile(
    store: Store, worker: Worker, recorded: list[Job], listed: list[str], *, now: datetime
) -> Outcome[LeaseNews]:
    """Compare a heartbeat's leases with the jobs that the record says the worker holds."""
    messages: list[Message] = []
    valid = {}
    for job in recorded:
        lease = jobs.lease(job)
        if lease["incarnation"] != worker["incarnation"]:
            continue
        valid[lease["id"]] = lease
        omitted = lease["id"] not in listed
        if omitted != lease["omitted"]:
            held = {"_id": job["_id"], "lease.id": lease["id"]}
            store.jobs.update_one(held, {"$set": {"lease.omitted": omitted}})
        # One heartbeat can cross a claim, and so can two that were nudged out close together.
        elif omitted and now - lease["started_at"] >= store.settings.interval:
            why = "the worker never received it"
            messages += attempts.take_back(store, job, why, excused=True, now=now)
    revoked = [lease_id for lease_id in listed if lease_id not in valid]
    followed = [lease_id for lease_id, lease in valid.items() if lease.get("followed")]
    return Outcome({"revoked": revoked, "followed": followed}, messages)


def hear_waits(store: Store, worker: Worker, waited: dict[str, float]) -> None:
    """Time that a worker does not charge to a job does not make its attempt overdue either."""
    for lease_id, seconds in waited.items():
        held = {**RUNNING, "lease.worker": worker["_id"], "lease.id": lease_id}
        store.jobs.update_one(held, {"$set": {"lease.waited": seconds}})


def free_orphans(store: Store, worker_id: str, *, now: datetime) -> list[Message]:
    """Take back the jobs held by incarnations of this worker that have ended."""
    # Jobs first: read after them, the worker can't be older than any of their leases.
    held = held_by(store, worker_id)
    if not held:
        return []
    worker = workers.get(store, worker_id)
    messages: list[Message] = []
    for incarnation in sorted({jobs.lease(job)["incarnation"] for job in held}):
        if worker["alive"] and worker["incarnation"] == incarnation:
            continue
        lost = [job for job in held if jobs.lease(job)["incarnation"] == incarnation]
        why, excused = workers.how_ended(worker, incarnation)
        death = None if excused else incarnation
        if death:
            messages += attribution.charge(
                store, worker_id, death, attribution.work_of(lost), why, now=now
            )
        for job in lost:
            messages += attempts.take_back(store, job, why, excused=excused, death=death, now=now)
    return messages


def hand_back(store: Store, worker_id: str, *, now: datetime) -> list[Message]:
    """A drain's deadline has come. That costs neither the jobs nor the worker anything."""
    why = "the worker was drained"
    return [
        message
        for job in held_by(store, worker_id)
        for message in attempts.take_back(store, job, why, excused=True, now=now)
    ]


def sweep_orphans(store: Store, *, now: datetime) -> list[Message]:
    """For a claim that crossed its worker's end, or a crash just after that end was stored."""
    holders = {
        (jobs.lease(job)["worker"], jobs.lease(job)["incarnation"])
        for job in store.jobs.find(RUNNING, ["lease.worker", "lease.incarnation"])
    }
    alive = {"_id": {"$in": list({worker for worker, _ in holders})}, "alive": True}
    holders -= {
        (each["_id"], each["incarnation"]) for each in store.workers.find(alive, ["incarnation"])
    }
    return [
        message
        for worker_id in sorted({worker for worker, _ in holders})
        for message in free_orphans(store, worker_id, now=now)
    ]


def sweep_overdue(store: Store, *, now: datetime) -> list[Message]:
    """Take back attempts that have outlasted all their stages' time-outs on a live worker."""
    due = list(store.jobs.find({**RUNNING, "lease.expires_at": {"$lte": now}}, limit=_BATCH))
    if not due or not liveness.has_been_listening(store, now=now):
        return []
    messages: list[Message] = []
    for job in due:
        allowed = _allowed_seconds(store, job)
        deadline = jobs.lease(job)["started_at"] + timedelta(seconds=allowed)
        if deadline <= now:
            messages += _give_up(store, job, f"the worker sent no result within {allowed:g} s", now)
        else:
            # A step of the clock may have moved the lease since it was read.
            lease = jobs.lease(job)
            held = {"lease.id": lease["id"], "lease.started_at": lease["started_at"]}
            store.jobs.update_one(
                {"_id": job["_id"], **held}, {"$set": {"lease.expires_at": deadline}}
            )
    return messages


def _give_up(store: Store, job: Job, why: str, now: datetime) -> list[Message]:
    # A worker with a slower pace than ours can be lost in an outage, and not have expired yet.
    holder = workers.get(store, jobs.lease(job)["worker"])
    excused = liveness.lost_in_outage(store, holder, now=now)
    charged = [] if excused else attempts.charge_worker(store, job, why, now=now)
    return charged + attempts.take_back(store, job, why, excused=excused, now=now)


def _allowed_seconds(store: Store, job: Job) -> float:
    timeouts = [stage.get("timeout", Stage.timeout) for stage in jobs.stages_of(job)]
    planned = [store.settings.pull_allowance, *timeouts]
    longest = limits.ROOM_WAIT_SECONDS + sum(map(limits.longest_stage_seconds, planned))
    if waited := jobs.lease(job).get("waited", 0):
        waited += 2 * store.settings.interval.total_seconds()  # the last heartbeat's news is old
    return min(sum(planned) + waited, longest)
