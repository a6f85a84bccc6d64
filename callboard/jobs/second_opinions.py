"""What a result is worth when its worker has yet to prove itself, and there is no solution.

A broken host takes points away and never adds any, so the best result counts, and a worker that
gave less is barred. A worker proves itself with full marks, or with partial credit that stands
beside another worker's. With nobody left to ask, any points will do.
"""

from datetime import datetime
from typing import NamedTuple

from callboard.blame import standings
from callboard.common import limits
from callboard.common.documents import unpack
from callboard.common.messages import JobChanged, Message
from callboard.common.wording import spell_points
from callboard.fleet import workers
from callboard.formats.autograders import skipped_setup
from callboard.formats.autograders.spec import Autograder
from callboard.jobs import jobs, phases, queue
from callboard.protocol.job_states import RAN_WELL, JobState, Status
from callboard.store import Query, Store
from callboard.store.records.jobs import Attempt, Job, Result
from callboard.store.records.workers import Bar, Worker

_OPINIONS = (*RAN_WELL, Status.GRADER_ERROR)
_BATCH = 200


class Opinion(NamedTuple):
    worker: str
    score: float | None

    @property
    def points(self) -> float:
        return max(self.score or 0, 0)


def is_opinion(job: Job, status: Status) -> bool:
    """Whether the running attempt's ending must be weighed. This reads nothing."""
    return status in _OPINIONS and ("doubt" in job or jobs.lease(job).get("unproven", False))


def weigh(store: Store, job: Job, attempts: list[Attempt], new: Result, now: datetime) -> Query:
    """The fields that finish the job, or queue it for another opinion."""
    version, opinions = job["autograder"]["version"], _opinions(attempts)
    best = _better(store, version, job["doubt"]["result"], new) if "doubt" in job else new
    top = Opinion(best["worker"] or "", best["score"])
    if top.points:
        _judge_workers(store, job, attempts, top, now)
    if standings.is_proven(workers.get(store, top.worker), version):
        return {"state": JobState.FINISHED, "result": best, "finished_at": now}
    # One job in doubt tells of a worker's partial credit, and so of all its other jobs.
    is_covered = (
        top.points and "doubt" not in job and has_points_in_doubt(store, version, top.worker)
    )
    may_ask = len(opinions) < limits.OPINIONS and not is_covered
    asked = ask_another(store, job, attempts, best) if may_ask else None
    return asked or unconfirmed(store, job, attempts, best, now)


def ask_another(store: Store, job: Job, attempts: list[Attempt], best: Result) -> Query | None:
    """The fields that queue it for a worker that has not tried it. `None` if there is none."""
    tried = _ruled_out(attempts)
    others = queue.other_workers(store, job, tried)
    if store.workers.find_one(others, ["_id"]) is None:
        return None
    fields: Query = {**queue.QUEUED, "doubt": {"result": best, "tried": tried}}
    version = job["autograder"]["version"]
    if store.workers.find_one({**others, **standings.proven_on(version)}, ["_id"]):
        unproven = {**others, "$and": [{"$nor": [standings.proven_on(version)]}]}
        if avoided := store.workers.distinct("_id", unproven):
            fields["avoid"] = avoided  # they may be broken in the same way
    return fields


def unconfirmed(
    store: Store, job: Job, attempts: list[Attempt], best: Result, now: datetime
) -> Query:
    """The fields that finish it with a result for which no proven worker vouches."""
    vouchers = [each.worker for each in _opinions(attempts) if each.score == best["score"]]
    if best["score"] is not None and best["score"] <= 0 and _may_lack_setup(store, job):
        best, vouchers = best.copy(), []
        best["status"], best["detail"] = Status.GRADER_ERROR, skipped_setup.ADVICE
        best["success"], best["score"], best["grade"] = False, None, None
    ending = {"state": JobState.FINISHED, "result": best, "finished_at": now}
    return {**ending, "unconfirmed": {"vouchers": vouchers}}


def sweep(store: Store, *, now: datetime) -> list[Message]:
    """A job ends with the result that it holds, once no worker is left to give another."""
    messages: list[Message] = []
    for job in list(store.jobs.find({**queue.QUEUED, **queue.IN_DOUBT}, limit=_BATCH)):
        if queue.has_other_worker(store, job, []):
            continue
        held = job["doubt"]["result"]
        ending = unconfirmed(store, job, job["attempts"], held, now)
        unchanged = {"_id": job["_id"], **queue.QUEUED, "doubt.result.worker": held["worker"]}
        update = {"$set": ending, "$unset": queue.WHILE_WAITING}
        if store.jobs.update_one(unchanged, update).matched_count:
            messages.append(JobChanged(job["course"], job["_id"], JobState.FINISHED))
            messages += phases.advance(store, job["run"], now=now)
    return messages


def has_points_in_doubt(store: Store, version: str, worker_id: str) -> bool:
    """Whether a job waits, or runs, to check partial credit that the worker gave."""
    theirs = {"doubt.result.worker": worker_id, "doubt.result.score": {"$gt": 0}}
    in_doubt = {**queue.IN_DOUBT, "autograder.version": version, **theirs}
    return store.jobs.find_one(in_doubt, ["_id"]) is not None


def _better(store: Store, version: str, held: Result, new: Result) -> Result:
    """With no points in either, a proven worker's, or else an error, which a regrade can mend."""

    def merit(result: Result) -> tuple[float, bool, bool]:
        given = Opinion(result["worker"] or "", result["score"])
        is_proven = standings.is_proven(workers.get(store, given.worker), version)
        return given.points, is_proven, given.score is None

    return max(new, held, key=merit)


def _opinions(attempts: list[Attempt]) -> list[Opinion]:
    return [Opinion(each["worker"], each["score"]) for each in attempts if "score" in each]


def _ruled_out(attempts: list[Attempt]) -> list[str]:
    return sorted({each["worker"] for each in attempts if not each.get("excused")})


def _is_full(job: Job, opinion: Opinion) -> bool:
    """Of a stated maximum. What a result says it was out of shrinks when tests fail to load."""
    maximum = job["autograder"]["max_score"]
    return maximum is not None and round(opinion.points, 4) >= round(maximum, 4)


def _judge_workers(
    store: Store, job: Job, attempts: list[Attempt], top: Opinion, now: datetime
) -> None:
    """`top` is the best opinion, which has points."""
    opinions = _opinions(attempts)
    is_proof = (
        _is_full(job, top)
        or sum(each.points > 0 for each in opinions) > 1
        or not queue.has_other_worker(store, job, _ruled_out(attempts))
    )
    for opinion in opinions:
        worker = workers.get(store, opinion.worker)
        if opinion.points < top.points:
            standings.impose(store, worker, _bar(store, job, worker, opinion, top, now))
        elif is_proof:
            standings.prove(store, worker, job["autograder"]["version"])


def _bar(store: Store, job: Job, worker: Worker, own: Opinion, top: Opinion, now: datetime) -> Bar:
    bar = standings.new_bar(job, worker, now)
    bar["expected"], bar["retry_at"] = top.points, standings.next_try(store, 0, now)
    gave, better = spell_points(own.score) or "no score", spell_points(top.score)
    bar["why"] = f"it gave {gave} where {top.worker} gave {better}, in job {job['_id']}"
    return bar


def _may_lack_setup(store: Store, job: Job) -> bool:
    autograder = Autograder.from_json(unpack(job["autograder"]["spec"]))
    version = job["autograder"]["version"]
    return skipped_setup.applies_to(autograder) and not standings.anyone_proven(store, version)
