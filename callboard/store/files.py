"""Stored files. Each has one owner, and is written before anything refers to it.

They are kept in GridFS's layout, so `mongofiles` reads them. The driver's own writer is not
used: it gathers 48 MB before it sends, and leaves no trace of a write that never finished.
"""

import hashlib
import io
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime, timedelta
from typing import IO, Any

from callboard.common import limits
from callboard.common.errors import Conflict, Invalid, NotFound, Removed, TooLarge
from callboard.common.ids import random_id
from callboard.common.messages import Message
from callboard.common.text import quoted
from callboard.formats.submissions.contents import Contents
from callboard.protocol.file_refs import FileRef
from callboard.store import Query, Store

CHUNK_BYTES = 1 * limits.MIB
UNREFERENCED_GRACE = timedelta(hours=24)
_SWEEP_BATCH = 200
_CHUNKS_PER_PASS = 5000
_STRAY_CHUNKS = {"_id": "stray_chunks"}  # how far their sweep has come

COURSE_OWNER = "course:"
MODEL_OWNER = "model:"
WITH_CONTENT = {"check_at": {"$exists": True}}


class OwnedFile(FileRef):
    owner: str


def course_owner(course: str) -> str:
    return COURSE_OWNER + course


def version_owner(version_id: str) -> str:
    return MODEL_OWNER + version_id


def put(
    store: Store,
    owner: str,
    chunks: Iterable[bytes],
    *,
    max_bytes: int,
    sha256: str | None = None,
    contents: Contents | None = None,
    now: datetime,
) -> FileRef:
    """Store a stream. A refused one leaves nothing."""
    file_id = random_id()
    store.files.insert_one(
        {"_id": file_id, "owner": owner, "uploadDate": now, "check_at": now + UNREFERENCED_GRACE}
    )
    try:
        found, size = _write(store, file_id, chunks, max_bytes)
        if sha256 is not None and found != sha256.lower():
            raise Invalid(f"the file's SHA-256 is {found}, not {quoted(sha256)}")
        whole: Query = {"length": size, "chunkSize": CHUNK_BYTES, "sha256": found}
        whole |= {"contents": contents} if contents else {}
        if not store.files.update_one({"_id": file_id}, {"$set": whole}).matched_count:
            raise Conflict("the file's owner was deleted during the upload")
    except BaseException:
        remove(store, file_id)
        raise
    return {"id": file_id, "sha256": found, "size": size}


def _write(store: Store, file_id: str, chunks: Iterable[bytes], max_bytes: int) -> tuple[str, int]:
    digest, size = hashlib.sha256(), 0
    for number, data in enumerate(_evenly(chunks)):
        size += len(data)
        if size > max_bytes:
            raise TooLarge(f"the file is over the limit of {limits.spell_bytes(max_bytes)}")
        digest.update(data)
        store.file_chunks.insert_one({"files_id": file_id, "n": number, "data": data})
    return digest.hexdigest(), size


def _evenly(chunks: Iterable[bytes]) -> Iterator[bytes]:
    held = bytearray()
    for chunk in chunks:
        held += chunk
        while len(held) >= CHUNK_BYTES:
            yield bytes(held[:CHUNK_BYTES])
            del held[:CHUNK_BYTES]
    if held:
        yield bytes(held)


def chunks_of(stream: IO[bytes]) -> Iterator[bytes]:
    """A stream in the form that `put` takes."""
    return iter(lambda: stream.read(CHUNK_BYTES), b"")


def get(store: Store, file_id: str) -> OwnedFile:
    """A file that is whole."""
    file = store.files.find_one({"_id": file_id, "length": {"$exists": True}})
    if file is None:
        raise _missing(file_id)
    if removed_at := file.get("removed_at"):
        raise Removed(f"file {file_id} was removed by retention on {removed_at:%Y-%m-%d}")
    return {"id": file_id, "sha256": file["sha256"], "size": file["length"], "owner": file["owner"]}


def is_removed(store: Store, file_id: str) -> bool:
    return store.files.find_one({"_id": file_id, "removed_at": {"$exists": True}}) is not None


def open_file(store: Store, file_id: str) -> IO[bytes]:
    """A seekable reader that holds one chunk at a time."""
    return reader(store, get(store, file_id))


def reader(store: Store, file: FileRef) -> IO[bytes]:
    """`open_file`, for what `get` has just given."""
    return io.BufferedReader(_Reader(store, file))


def remove(store: Store, file_id: str) -> None:
    store.files.delete_one({"_id": file_id})
    store.file_chunks.delete_many({"files_id": file_id})


def remove_all(store: Store, file_ids: list[str]) -> None:
    """For those that nothing will read again. Their records go last, so a repeat finds them."""
    store.file_chunks.delete_many({"files_id": {"$in": file_ids}})
    store.files.delete_many({"_id": {"$in": file_ids}})


def remove_content(store: Store, file_id: str, *, now: datetime) -> None:
    """Its record stays, to say what became of it. It is `WITH_CONTENT` until all is gone."""
    store.files.update_one({"_id": file_id}, {"$set": {"removed_at": now}})
    store.file_chunks.delete_many({"files_id": file_id})
    store.files.update_one({"_id": file_id}, {"$unset": {"check_at": True}})


def remove_owned(store: Store, owner: str) -> None:
    for file_id in store.files.distinct("_id", {"owner": owner}):
        remove(store, file_id)


def remove_unreferenced(
    store: Store, kind: str, is_referenced: Callable[[Store, str, str], bool], *, now: datetime
) -> int:
    """Remove old files that nothing refers to, and count them.

    `kind` is `COURSE_OWNER` or `MODEL_OWNER`. `is_referenced` gets a file's id and owner.
    """
    due = {"check_at": {"$lte": now}, "owner": {"$regex": f"^{kind}"}}
    removed = 0
    for file in list(store.files.find(due, limit=_SWEEP_BATCH)):
        if is_referenced(store, file["_id"], file["owner"]):
            later = {"check_at": now + UNREFERENCED_GRACE}
            store.files.update_one({"_id": file["_id"]}, {"$set": later})
        else:
            remove(store, file["_id"])
            removed += 1
    return removed


def sweep_stray_chunks(store: Store, *, now: datetime) -> list[Message]:
    """Finish removals that a killed process left half done. A pass goes on from the last one."""
    after = (store.meta.find_one(_STRAY_CHUNKS) or {}).get("after", "")
    page = store.file_chunks.find(
        {"files_id": {"$gt": after}},
        {"_id": False, "files_id": True},  # the index alone answers this
        sort=[("files_id", 1)],
        limit=_CHUNKS_PER_PASS,
    )
    # In this order: a file's document is written before its chunks.
    ids = [chunk["files_id"] for chunk in page]
    for file_id in sorted(set(ids) - set(store.files.distinct("_id", {"_id": {"$in": ids}}))):
        remove(store, file_id)
    reached = ids[-1] if len(ids) == _CHUNKS_PER_PASS else ""
    if reached != after:
        store.meta.update_one(_STRAY_CHUNKS, {"$set": {"after": reached}}, upsert=True)
    return []


def _missing(file_id: str) -> NotFound:
    return NotFound(f"there is no file {quoted(file_id)}")


class _Reader(io.RawIOBase):
    def __init__(self, store: Store, file: FileRef) -> None:
        self._store = store
        self._id = file["id"]
        self._size = file["size"]
        self._position = 0
        self._number, self._data = -1, b""

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position < 0:
            raise OSError("seek before the start of the file")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._size:
            return 0
        number, start = divmod(self._position, CHUNK_BYTES)
        if number != self._number:
            chunk = self._store.file_chunks.find_one({"files_id": self._id, "n": number})
            if chunk is None:
                get(self._store, self._id)  # says so if retention took it meanwhile
                raise _missing(self._id)
            self._number, self._data = number, chunk["data"]
        part = memoryview(self._data)[start : start + len(buffer)]
        buffer[: len(part)] = part
        self._position += len(part)
        return len(part)
