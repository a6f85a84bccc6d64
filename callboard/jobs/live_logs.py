"""A running job's output, for whoever follows it.

A worker sends nothing until someone does. It then sends numbered pieces of the start of each
stream. The job's final log starts with the same text, so a follower's place holds in both.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import astuple, dataclass, replace
from datetime import datetime, timedelta
from typing import Literal, NamedTuple, Self

from callboard.common import limits
from callboard.common.errors import Invalid, LeaseLost, TooLarge
from callboard.common.messages import JobChanged, Message, Nudge
from callboard.common.text import quoted, storable
from callboard.jobs import jobs
from callboard.protocol.job_states import JobState
from callboard.store import Store, insert_missing
from callboard.store.records.jobs import Job, LiveLogPiece, Output

_STREAMS: tuple[Literal["stdout", "stderr"], ...] = ("stdout", "stderr")
_NOTHING: dict[str, str] = dict.fromkeys(_STREAMS, "")
_EVENT_CHARACTERS = 65_536
_CHECK_EVERY = timedelta(hours=1)
_BATCH = 1000


@dataclass(frozen=True)
class Place:
    """How much a follower has had: the pieces and characters of which attempt."""

    attempt: int = 0
    pieces: int = 0
    stdout: int = 0
    stderr: int = 0

    @classmethod
    def parse(cls, event_id: str) -> Self:
        if not re.fullmatch(r"[0-9]{1,9}(-[0-9]{1,9}){3}", event_id):
            raise Invalid(f"{quoted(event_id)} is not the id of an event of this stream")
        return cls(*map(int, event_id.split("-")))

    def __str__(self) -> str:
        return "-".join(map(str, astuple(self)))


class Event(NamedTuple):
    kind: str
    data: Mapping[str, object]
    place: Place  # once it has been had


def follow(store: Store, job: Job) -> list[Message]:
    """Have the job's worker send its output, if it is not doing so yet."""
    lease = job["lease"]
    if lease is None or lease.get("followed"):
        return []
    held = {"_id": job["_id"], "lease.id": lease["id"]}
    store.jobs.update_one(held, {"$set": {"lease.followed": True}})
    return [Nudge(lease["worker"])]


def append(
    store: Store, job: Job, lease_id: str, number: int, texts: Mapping[str, str], *, now: datetime
) -> list[Message]:
    """Store an attempt's next piece, counted from 0. Sending one again is harmless."""
    if job["lease"] is None or job["lease"]["id"] != lease_id:
        raise LeaseLost(f"job {job['_id']} is no longer held under this lease")
    before: dict[str, int] = dict.fromkeys(_STREAMS, 0)
    if number:
        last = store.live_logs.find_one({"_id": f"{lease_id}/{number - 1}"}, ["ends"])
        if last is None:
            raise Invalid(f"piece {number} came before piece {number - 1}")
        before = last["ends"]
    ends: dict[str, int] = {name: before[name] + len(texts[name]) for name in _STREAMS}
    if number >= limits.LIVE_LOG_PIECES or max(ends.values()) > limits.LIVE_LOG_CHARACTERS:
        raise TooLarge(
            f"a live log holds {limits.LIVE_LOG_CHARACTERS} characters of each stream, "
            f"in {limits.LIVE_LOG_PIECES} pieces"
        )
    piece: LiveLogPiece = {
        "_id": f"{lease_id}/{number}",
        "job": job["_id"],
        "lease": lease_id,
        "number": number,
        "texts": {name: storable(texts[name]) for name in _STREAMS},
        "ends": ends,
        "check_at": now + _CHECK_EVERY,
    }
    insert_missing(store.live_logs, [piece])
    return [JobChanged(job["course"], job["_id"], JobState.RUNNING)]


def events_after(store: Store, job: Job, place: Place) -> Iterator[Event]:
    """What is new for a follower, as of when `job` was read."""
    if attempts := job["attempts"]:
        if place.attempt != len(attempts):
            place = Place(len(attempts))
            yield Event(
                "attempt", {"number": place.attempt, "worker": attempts[-1]["worker"]}, place
            )
        for event in _pieces_after(store, attempts[-1]["lease"], place):
            yield event
            place = event.place
    if job["state"] == JobState.FINISHED:
        for event in _rest_of(jobs.log_of(store, job), place):
            yield event
            place = event.place
        yield Event("end", {name: jobs.result(job)[name] for name in ("status", "detail")}, place)


def _pieces_after(store: Store, lease_id: str, place: Place) -> Iterator[Event]:
    unread = {"lease": lease_id, "number": {"$gte": place.pieces}}
    for piece in list(store.live_logs.find(unread, sort=[("number", 1)])):
        place = replace(place, pieces=piece["number"] + 1, **piece["ends"])
        yield Event("output", piece["texts"], place)
        for name in _STREAMS:
            just_filled = piece["texts"][name] and piece["ends"][name] == limits.LIVE_LOG_CHARACTERS
            if just_filled or place.pieces == limits.LIVE_LOG_PIECES:
                yield Event("paused", {"stream": name}, place)


def _rest_of(log: Output, place: Place) -> Iterator[Event]:
    for name in _STREAMS:
        for start in range(getattr(place, name), len(log[name]), _EVENT_CHARACTERS):
            text = log[name][start : start + _EVENT_CHARACTERS]
            place = replace(place, **{name: start + len(text)})
            yield Event("output", {**_NOTHING, name: text}, place)


def sweep(store: Store, *, now: datetime) -> list[Message]:
    """Remove the pieces of attempts that have ended."""
    due = list(store.live_logs.find({"check_at": {"$lte": now}}, ["job", "lease"], limit=_BATCH))
    for job_id, lease_id in {(piece["job"], piece["lease"]) for piece in due}:
        if store.jobs.find_one({"_id": job_id, "lease.id": lease_id}, ["_id"]):
            later = {"$set": {"check_at": now + _CHECK_EVERY}}
            store.live_logs.update_many({"lease": lease_id}, later)
        else:
            store.live_logs.delete_many({"lease": lease_id})
    return []
