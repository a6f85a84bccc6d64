"""A job whose result a shortage voided runs again: with its room reserved, and then alone.

Those tries cost it no attempt. The worker is not blamed either, since a neighbour, or the job
itself, may have caused the shortage.
"""

from dataclasses import dataclass

from callboard.common import limits
from callboard.jobs import jobs
from callboard.protocol import room as rooms
from callboard.protocol.room import Rerun, Room, Void
from callboard.store import Query, Store
from callboard.store.records.jobs import Job
from callboard.store.records.workers import Worker

RESERVING = {"rerun.room": {"$exists": True}}
_NEWS = 1 / 32  # free memory never stands still, and a smaller change is not worth a write


@dataclass(frozen=True)
class Ruling:
    rerun: Rerun
    excused: bool  # it costs the job no attempt
    blames_worker: bool


def after(job: Job, void: Void) -> Ruling:
    """An attempt is excused as long as the next can be given more than it had."""
    before = job.get("rerun", {})
    rerun = rooms.rerun_after(void, before, jobs.stages_of(job))
    excused = rerun != before or void is Void.NO_TURN
    # A worker that stays short of memory or disk says so itself, in its room and its checks.
    return Ruling(rerun, excused, blames_worker=void is Void.CPU and not excused)


def jobs_fitting(worker: Worker) -> Query:
    """Matches the jobs that the worker has room for. One that states none can reserve none."""
    if not (room := worker.get("room")):
        return {"rerun.room": {"$exists": False}}
    amounts = rooms.amounts(room).items()
    return {f"rerun.room.{name}": {"$not": {"$gt": amount}} for name, amount in amounts}


def workers_fitting(job: Job) -> Query:
    """Matches the workers that have room for the job."""
    if not (room := job.get("rerun", {}).get("room")):
        return {}
    return {f"room.{name}": {"$gte": amount} for name, amount in rooms.amounts(room).items()}


def waiting_for_room(job: Job) -> str:
    room = job["rerun"]["room"]
    memory, disk = limits.spell_bytes(room["memory"]), limits.spell_bytes(room["disk"])
    return (
        "a worker ran short while running it, and none that is taking work can reserve its "
        f"{memory} of memory, {disk} of disk and {room['processes']} processes"
    )


def hear_room(store: Store, worker: Worker, room: Room | None) -> Worker:
    """Keep what a heartbeat says of the worker's room."""
    if not _is_news(worker.get("room"), room):
        return worker
    store.workers.update_one({"_id": worker["_id"]}, {"$set": {"room": room}})
    return {**worker, "room": room}


def _is_news(known: Room | None, room: Room | None) -> bool:
    if not known or not room:
        return known != room
    old, new = rooms.amounts(known), rooms.amounts(room)
    return any(abs(new[name] - old[name]) > _NEWS * old[name] for name in old)
