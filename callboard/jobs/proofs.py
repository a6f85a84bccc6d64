"""A proof is work with a known score, which a barred worker must match to have its bar lifted.

That is the assignment's solution or, without one, the submission that the worker got wrong. To the
worker it is an ordinary job. It belongs to no course and no run, so no token of a course finds it.
It is never queued: a claim makes it, and its end removes it.
"""

import contextlib
from datetime import datetime, timedelta
from typing import cast

from pymongo.errors import DuplicateKeyError

from callboard.blame import standings
from callboard.common import limits
from callboard.common.documents import unpack
from callboard.common.ids import digest
from callboard.common.messages import Message
from callboard.common.text import cut_middle
from callboard.fleet import workers
from callboard.formats.autograders import feedback
from callboard.formats.autograders.spec import Autograder
from callboard.formats.submissions import solutions
from callboard.jobs import jobs, queue
from callboard.protocol import abilities
from callboard.protocol.job_reports import Report, ReportFields
from callboard.protocol.job_states import RAN_WELL, JobState, Status
from callboard.store import Store
from callboard.store.records.jobs import Job, Lease, Log
from callboard.store.records.workers import Bar, Worker

_NOBODYS = ""  # its course and its run


def is_proof(job: Job) -> bool:
    return job["course"] == _NOBODYS


def due(worker: Worker, now: datetime) -> list[Bar]:
    """A worker that was restarted may have been mended, so it is tried at once."""
    if not workers.is_available(worker):
        return []
    return [
        bar
        for bar in standings.of(worker)["bars"]
        if bar["retry_at"] <= now or bar["incarnation"] != worker["incarnation"]
    ]


def begin(store: Store, worker: Worker, bar: Bar, lease: Lease, *, now: datetime) -> Job | None:
    """`None` if another of the worker's slots has begun it, or the bar has run out."""
    sample = store.jobs.find_one({"_id": bar["job"]})
    is_old = now - bar["since"] >= timedelta(hours=limits.BAR_HOURS)
    if sample is None or is_old or not abilities.cover(worker["pool"], bar["needs"]):
        standings.replace_bar(store, worker, bar, None)  # its next job starts it over
        return None
    begun = bar.copy()
    begun["retry_at"] = standings.next_try(store, bar["failures"], now)  # in case this one is lost
    begun["incarnation"] = worker["incarnation"]
    if standings.replace_bar(store, worker, bar, begun):
        proof = _made_from(sample, lease)
        if bar["failures"] and not bar["why"]:  # a neighbour may have caused its host error
            proof["rerun"] = {"alone": True}
        with contextlib.suppress(DuplicateKeyError):  # the last one is still running
            store.jobs.insert_one(proof)
            return proof
    return None


def forget(store: Store, job_ids: set[str], versions: set[str]) -> None:
    """These jobs are being deleted, so remove the proofs that may have been copied from them."""
    among = {"$in": sorted(versions)}
    tried = {"$or": [{"standing.bars.version": among}, {"standing.once_barred": among}]}
    for worker in list(store.workers.find(tried, ["standing"])) if versions else ():
        for version in versions:
            bar, proof_id = standings.bar_on(worker, version), _id(worker["_id"], version)
            if bar is None or bar["job"] in job_ids:
                store.jobs.delete_one({"_id": proof_id})
                store.logs.delete_one({"_id": _log_id(proof_id)})
                if bar:
                    standings.replace_bar(store, worker, bar, None)  # its next job starts it over


def _id(worker_id: str, version: str) -> str:
    return digest(f"{worker_id} {version}")[:24]


def _log_id(proof_id: str) -> str:
    return f"proof {proof_id}"


def _made_from(sample: Job, lease: Lease) -> Job:
    autograder, now = sample["autograder"], lease["started_at"]
    proof = Job(
        _id=_id(lease["worker"], autograder["version"]),
        course=_NOBODYS,
        run=_NOBODYS,
        assignment=sample["assignment"],
        phase=sample["phase"],
        index=0,
        stages=sample["stages"],
        autograder=autograder,
        submission=sample["submission"],
        needs=sample["needs"],
        priority=0,
        rank=0,
        queued_at=now,
        state=JobState.RUNNING,
        lease=lease,
        attempts=[{"lease": lease["id"], "worker": lease["worker"], "started_at": now}],
        result=None,
    )
    if solution := autograder.get("solution"):
        spec = Autograder.from_json(unpack(autograder["spec"]))
        proof["submission"] = solutions.as_submission(solution, spec)
        proof["submission"]["received_at"] = now.isoformat(timespec="milliseconds")
    else:  # autograders seed their random tests from the first job's id
        proof["repeats"] = sample["regrade"]["first_job"] if "regrade" in sample else sample["_id"]
    return proof


def end(store: Store, proof: Job, report: Report, *, counts: bool, now: datetime) -> list[Message]:
    """Lift or renew the bar. One that does not count, as when it was drained, is made again."""
    lease, version = jobs.lease(proof), proof["autograder"]["version"]
    worker = workers.get(store, lease["worker"])
    messages: list[Message] = []
    if counts and (bar := standings.bar_on(worker, version)):
        result = _as_staff_see_it(proof, report, bar)
        if short := solutions.shortfall(result):
            _renew(store, worker, bar, proof, result, short, now)
        else:
            standings.prove(store, worker, version, lifting=True)
            messages = queue.tickets(store, proof["needs"], worker["slots"] or 1)
    store.jobs.delete_one({"_id": proof["_id"], "lease.id": lease["id"]})
    return messages


def _as_staff_see_it(proof: Job, report: Report, bar: Bar) -> feedback.StaffView:
    fields = {**vars(report), "grade": report.grade if report.status in RAN_WELL else None}
    maximum = bar["expected"] or proof["autograder"]["max_score"]
    return feedback.staff_view(proof["submission"], cast(ReportFields, fields), maximum)


def _renew(
    store: Store,
    worker: Worker,
    bar: Bar,
    proof: Job,
    result: feedback.StaffView,
    short: str,
    now: datetime,
) -> None:
    renewed = bar.copy()
    renewed["failures"] += 1
    renewed["retry_at"] = standings.next_try(store, bar["failures"], now)
    # As for any job, one host error may be chance.
    if result["status"] != Status.HOST_ERROR or renewed["failures"] >= store.settings.max_attempts:
        renewed["log"] = _keep_output(store, proof, feedback.as_text(result), now)
        if bar["expected"] is None:
            renewed["why"] = cut_middle(f"the solution {short}", limits.TEXT_LENGTH)
    standings.replace_bar(store, worker, bar, renewed)


def _keep_output(store: Store, proof: Job, text: str, now: datetime) -> str:
    entry = Log(
        _id=_log_id(proof["_id"]),
        job=proof["_id"],
        stdout=cut_middle(text, limits.PROOF_OUTPUT_BYTES),
        stderr="",
        written_at=now,
    )
    store.logs.replace_one({"_id": entry["_id"]}, entry, upsert=True)
    return entry["_id"]
