"""Versions whose zip comes later: in numbered chunks, from a URL, or from the Hugging Face Hub.

An arrival has its version's id, and lasts until the zip is stored or given up. It is `due` once
control can get the whole zip. Whoever does so keeps moving `due_at` ahead, so a sweep hands the
arrival to another only when that one has died.
"""

import hashlib
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

from callboard.common import archives, limits
from callboard.common.documents import pack, unpack
from callboard.common.errors import (
    CallboardError,
    Conflict,
    Invalid,
    NotFound,
    TooLarge,
    Unavailable,
)
from callboard.common.messages import Message, ModelArrival, Outcome
from callboard.common.text import quoted
from callboard.formats.models import building, package
from callboard.formats.models.conversion import BuildContext
from callboard.formats.models.repository import Files
from callboard.models import catalog
from callboard.models.records import Extra, Model, Version
from callboard.models.registry import sources, versions
from callboard.protocol.model_specs import ModelOptions
from callboard.store import Store, files
from callboard.store.records.models import Arrival

_LEASE = timedelta(seconds=45)  # longer than a download may be silent
_RENEW_EVERY = timedelta(seconds=5)
_ASSEMBLED_AT_ONCE_BYTES = 32 * limits.MIB
_ASSEMBLY_WAIT_SECONDS = 5.0  # clients commonly give up after 10
_BATCH = 200

Clock = Callable[[], datetime]


@dataclass(frozen=True)
class Origin:
    """One of `total_chunks`, `url` and `repo`, and what the zip must turn out to be."""

    total_chunks: int | None = None
    url: str | None = None
    repo: str | None = None
    sha256: str | None = None
    converts: bool = False  # the zip holds TorchScript, and what is stored is made from it


def expect(
    store: Store, name: str, origin: Origin, options: ModelOptions, *, extra: Extra, now: datetime
) -> Outcome[Model]:
    """Store a version that can be deployed at once, and will serve when its zip has arrived."""
    if origin.url:
        sources.check(store.settings, origin.url)
    if origin.repo:
        sources.check_repo(store.settings, origin.repo)
    model, messages = versions.announce(store, name, extra=extra, now=now)
    return Outcome(model, messages + begin(store, model, origin, options, now=now))


def begin(
    store: Store, model: Model, origin: Origin, options: ModelOptions, *, now: datetime
) -> list[Message]:
    """Store the arrival of the model's newest version, unless that is done."""
    version = model.versions[-1]
    if not version.expires_at:
        return []
    arrival: Arrival = {
        "_id": version.id,
        "model": model.id,
        "number": version.number,
        "total_chunks": origin.total_chunks,
        "url": origin.url,
        "repo": origin.repo,
        "sha256": origin.sha256,
        "converts": origin.converts,
        "options": pack(options),
        "chunks": {},
        "due_at": None if origin.total_chunks else now,
        "expires_at": version.expires_at,
    }
    store.arrivals.update_one({"_id": version.id}, {"$setOnInsert": arrival}, upsert=True)
    return [] if origin.total_chunks else [ModelArrival(version.id)]


def put_chunk(
    store: Store,
    model: Model,
    version: Version,
    number: int,
    data: Iterable[bytes],
    *,
    now: datetime,
) -> list[Message]:
    """Chunks may repeat and come in any order. The one that completes a small zip stores it."""
    arrival = store.arrivals.find_one({"_id": version.id})
    if arrival is None or version.error:
        _check_arrived(catalog.by_id(store, model.id), version)
        return []
    if not 0 <= number < (total := arrival["total_chunks"] or 0):
        raise Invalid(f"there is no chunk {number}: the model has {total}, counted from 0")
    owner = files.version_owner(version.id)
    chunk = files.put(store, owner, data, max_bytes=limits.MODEL_CHUNK_BYTES, now=now)
    if not chunk["size"]:
        files.remove(store, chunk["id"])
        raise Invalid(f"chunk {number} is empty")

    gathering = {"_id": version.id, "due_at": None}
    before = store.arrivals.find_one_and_update(gathering, {"$set": {f"chunks.{number}": chunk}})
    if needless := before["chunks"].get(str(number)) if before else chunk:
        files.remove(store, needless["id"])
    chunks = before["chunks"] | {str(number): chunk} if before else {}
    if len(chunks) < total:
        return []
    store.arrivals.update_one(gathering, {"$set": {"due_at": now}})
    size = sum(each["size"] for each in chunks.values())
    if size > _ASSEMBLED_AT_ONCE_BYTES or arrival.get("converts"):
        return [ModelArrival(version.id)]
    return receive(store, version.id, lambda: now)


def await_assembly(store: Store, model: Model, version: Version) -> None:
    """If every chunk is there, wait a little for the zip, so that a wrong one is refused."""
    deadline = time.monotonic() + _ASSEMBLY_WAIT_SECONDS
    due = {"_id": version.id, "due_at": {"$ne": None}}
    while store.arrivals.find_one(due, ["_id"]) and time.monotonic() < deadline:
        time.sleep(0.05)
    if error := catalog.by_id(store, model.id).version(version.number).error:
        raise _failed(model, error)


def _check_arrived(model: Model, version: Version) -> None:
    version = model.version(version.number)
    if not version.file:
        raise _failed(model, version.error or "its upload was abandoned")


def _failed(model: Model, reason: str) -> Conflict:
    return Conflict(f"model {quoted(model.name)} was not registered: {reason}")


def receive(store: Store, version_id: str, clock: Clock) -> list[Message]:
    """Get a due arrival's zip, and give it to its version, or else the reason why there is none."""
    claim = {"$set": {"due_at": clock() + _LEASE}}
    due = {"_id": version_id, "due_at": {"$lte": clock()}}
    if (arrival := store.arrivals.find_one_and_update(due, claim)) is None:
        return []
    place = store, arrival["model"], arrival["number"]
    messages: list[Message] = []
    with suppress(NotFound):  # the model was deleted
        try:
            options = package.checked_options(unpack(arrival["options"]), unknown="exclude")
            renew = _renewer(store, arrival, clock)
            sha256 = None if arrival.get("converts") else arrival["sha256"]
            with _content(store, arrival, options, renew) as content:
                outcome = versions.complete(
                    *place, _paced(content, renew), options, sha256=sha256, now=clock()
                )
        except CallboardError as error:
            outcome = versions.abandon(*place, str(error), now=clock())
        messages = outcome.messages
    _forget(store, version_id)
    return messages


def _renewer(store: Store, arrival: Arrival, clock: Clock) -> Callable[[], None]:
    """Keeps the lease while bytes come, and ends a download that nobody awaits any more."""
    renewed_at = clock() - _RENEW_EVERY

    def renew() -> None:
        nonlocal renewed_at
        if abs((now := clock()) - renewed_at) >= _RENEW_EVERY:  # it may have stepped back
            if not catalog.by_id(store, arrival["model"]).version(arrival["number"]).expires_at:
                raise Conflict("it is no longer awaited")
            store.arrivals.update_one({"_id": arrival["_id"]}, {"$set": {"due_at": now + _LEASE}})
            renewed_at = now

    renew()
    return renew


def _paced(content: Iterable[bytes], renew: Callable[[], None]) -> Iterator[bytes]:
    for chunk in content:
        renew()
        yield chunk


@contextmanager
def _content(
    store: Store, arrival: Arrival, options: ModelOptions, renew: Callable[[], None]
) -> Iterator[Iterable[bytes]]:
    if not (arrival["repo"] or arrival.get("converts")):
        yield _as_sent(store, arrival)
        return
    with tempfile.TemporaryDirectory(prefix="callboard-model-") as scratch:
        try:
            built = _built(store, arrival, options, BuildContext(Path(scratch), tick=renew))
        except OSError as error:
            raise Unavailable(f"can't prepare the model's files: {error.strerror}") from None
        with built.open("rb") as stream:
            yield files.chunks_of(stream)


def _as_sent(store: Store, arrival: Arrival) -> Iterable[bytes]:
    if url := arrival["url"]:
        return sources.download(store.settings, url)
    ids = (arrival["chunks"][str(number)]["id"] for number in range(len(arrival["chunks"])))
    return (data for id in ids for data in files.chunks_of(files.open_file(store, id)))


def _built(store: Store, arrival: Arrival, options: ModelOptions, context: BuildContext) -> Path:
    """The zip to store, from a model that may have to be converted first."""
    found: Path | Files
    if repo := arrival["repo"]:
        repository = sources.repository(store.settings, repo, context)
        found = building.build(repository, options, context)
    else:
        sent = context.scratch / "sent.zip"
        _save(_paced(_as_sent(store, arrival), context.tick), sent, arrival["sha256"])
        found = package.from_archive(sent, options, context, "the model's zip")
    if isinstance(found, Path):
        return found
    with (built := context.scratch / "model.zip").open("wb") as out:
        archives.zip_files(found, out, compress=False)
    return built


def _save(content: Iterable[bytes], path: Path, sha256: str | None) -> None:
    digest = hashlib.sha256()
    with path.open("wb") as out:
        for chunk in content:
            digest.update(chunk)
            out.write(chunk)
            if out.tell() > limits.MODEL_BYTES:
                limit = limits.spell_bytes(limits.MODEL_BYTES)
                raise TooLarge(f"the file is over the limit of {limit}")
    if sha256 and digest.hexdigest() != sha256.lower():
        raise Invalid(f"the file's SHA-256 is {digest.hexdigest()}, not {quoted(sha256)}")


def _forget(store: Store, version_id: str) -> None:
    if arrival := store.arrivals.find_one_and_delete({"_id": version_id}):
        for chunk in arrival["chunks"].values():
            files.remove(store, chunk["id"])


def sweep(store: Store, *, now: datetime) -> list[Message]:
    """Drop the chunks of abandoned uploads, and hand on the arrivals that nobody is getting."""
    for arrival in list(store.arrivals.find({"expires_at": {"$lte": now}}, ["_id"], limit=_BATCH)):
        _forget(store, arrival["_id"])
    due = store.arrivals.find({"due_at": {"$lte": now}}, ["_id"], limit=_BATCH)
    return [ModelArrival(arrival["_id"]) for arrival in due]
