"""What replicas print. Workers send it in pieces of whole lines, which outlive their replica.

A model's pieces are numbered in the order in which they became readable, so a follower who asks for
those after its last misses none.
"""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from pymongo.errors import DuplicateKeyError

from callboard.common import limits
from callboard.common.errors import Invalid
from callboard.common.messages import Message
from callboard.common.text import quoted, storable
from callboard.models import catalog
from callboard.models.records import Model
from callboard.protocol.replica_reports import SentReplicaLog
from callboard.store import Query, Store
from callboard.store.paging import Cursor, Page
from callboard.store.records.models import ModelLogPiece

_LEAST_WEIGHT = 256  # so that short pieces are bounded in number too


@dataclass(frozen=True)
class Selection:
    version: int | None = None
    worker: str | None = None
    replica: str | None = None  # its id, or the start of it

    def query(self, model: Model) -> Query:
        query: Query = {"model": model.id}
        if self.version is not None:
            query["version"] = self.version
        if self.worker:
            query["worker"] = self.worker
        if self.replica:
            query["replica"] = {"$gte": self.replica, "$lt": self.replica + "~"}
        return query


def append(store: Store, worker_id: str, sent: SentReplicaLog, *, now: datetime) -> None:
    """Sending a piece again is harmless."""
    model = catalog.by_id(store, sent["model"])
    piece_id = f"{worker_id}/{sent['replica']}/{sent['number']}"
    own = {"model": model.id, "replica": sent["replica"], "worker": worker_id}
    last_own = _newest(store, own)
    end = (last_own["end"] if last_own else 0) + max(len(sent["text"]), _LEAST_WEIGHT)
    while not store.model_logs.find_one({"_id": piece_id}, ["_id"]):
        last = _newest(store, {"model": model.id})
        piece: ModelLogPiece = {
            "_id": piece_id,
            "model": model.id,
            "number": last["number"] + 1 if last else 1,
            "replica": sent["replica"],
            "worker": worker_id,
            "version": sent["version"],
            "at": now,
            "text": storable(sent["text"]),
            "end": end,
        }
        with suppress(DuplicateKeyError):  # another replica took that number
            store.model_logs.insert_one(piece)
    if last_own is None:
        _forget_old_replicas(store, model)
    elif end > limits.REPLICA_LOG_CHARACTERS:
        store.model_logs.delete_many({**own, "end": {"$lte": end - limits.REPLICA_LOG_CHARACTERS}})


def listing(
    store: Store, model: Model, selection: Selection, cursor: Cursor
) -> Page[ModelLogPiece]:
    """Oldest first. A cursor's `after` is a piece's number."""
    after = cursor.after or "0"
    if not after.isdecimal() or len(after) > 18:
        raise Invalid(f"after must be the number of a piece, not {quoted(after)}")
    query = {**selection.query(model), "number": {"$gt": int(after)}}
    found = list(store.model_logs.find(query, sort=[("number", 1)], limit=cursor.limit + 1))
    pieces = found[: cursor.limit]
    return Page(pieces, str(pieces[-1]["number"]) if len(found) > len(pieces) else None)


def tail(store: Store, model: Model, selection: Selection, lines: int) -> list[ModelLogPiece]:
    """The last `lines`, oldest first."""
    pieces: list[ModelLogPiece] = []
    newest_first = store.model_logs.find(selection.query(model), sort=[("number", -1)], limit=lines)
    for piece in newest_first.batch_size(20):
        kept = piece["text"].removesuffix("\n").split("\n")[-lines:]
        pieces.append({**piece, "text": "\n".join(kept) + "\n"})
        if not (lines := lines - len(kept)):
            break
    return pieces[::-1]


def sweep(store: Store, *, now: datetime) -> list[Message]:
    """Remove the logs of deleted models."""
    logged = set(store.model_logs.distinct("model"))
    if gone := logged - set(store.models.distinct("_id")):
        store.model_logs.delete_many({"model": {"$in": list(gone)}})
    return []


def _newest(store: Store, query: Query) -> ModelLogPiece | None:
    return store.model_logs.find_one(query, ["number", "end"], sort=[("number", -1)])


def _forget_old_replicas(store: Store, model: Model) -> None:
    ended = {"model": model.id, "replica": {"$nin": [replica.id for replica in model.replicas]}}
    latest_first: list[Query] = [
        {"$match": ended},
        {"$group": {"_id": "$replica", "last": {"$max": "$number"}}},
        {"$sort": {"last": -1}},
        {"$skip": limits.ENDED_REPLICA_LOGS},
    ]
    if old := [group["_id"] for group in store.model_logs.aggregate(latest_first)]:
        store.model_logs.delete_many({"model": model.id, "replica": {"$in": old}})
