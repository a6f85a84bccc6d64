"""Finds the requests that nobody will answer: their host died, or Redis lost them.

A replica's agent reports its death at once. This covers every loss that has no such witness.
"""

from collections import defaultdict
from typing import Any

from redis import Redis

from callboard.common import limits
from callboard.predictions.exchange import Exchange, Pending
from callboard.protocol import prediction_wire as wire

# Gives the id of a sender's oldest request in a queue, without sending any body back.
_OLDEST_QUEUED = f"""
for index = 0, redis.call('LLEN', KEYS[1]) - 1 do
    local id = string.sub(redis.call('LINDEX', KEYS[1], index), 1, {wire.ID_LENGTH})
    if string.sub(id, 1, #ARGV[1]) == ARGV[1] then return id end
end
"""
# One miss may be a request on its way from the queue to a note, or an answer on its way here.
# A large request is on its way for longer, and is allowed one more for each MiB.
_MISSES_TO_BE_LOST = 3


def find(redis: Redis, exchange: Exchange) -> None:
    by_queue = defaultdict(list)
    for pending in list(exchange.pending.values()):
        if pending.order is not None:
            by_queue[pending.queue].append(pending)
    for waiting in by_queue.values():
        taken = _no_longer_queued(redis, exchange, waiting)
        held = _held_by_the_living(redis, taken[0].model_id) if taken else set()
        missing = {pending for pending in taken if pending.request.id not in held}
        for pending in waiting:
            pending.misses = pending.misses + 1 if pending in missing else 0
            if pending.misses == _MISSES_TO_BE_LOST + len(pending.request.body) // limits.MIB:
                pending.tell(wire.LOST)


def _no_longer_queued(redis: Redis, exchange: Exchange, waiting: list[Pending]) -> list[Pending]:
    """A queue is served in order, so these are the ones pushed before the oldest still there."""
    oldest_id: Any = redis.eval(_OLDEST_QUEUED, 1, waiting[0].queue, exchange.sender)
    if oldest_id is None:
        return waiting
    oldest = exchange.pending.get(oldest_id.decode("ascii", "replace"))
    if oldest is None or oldest.order is None:
        return []  # the next search can tell
    return [p for p in waiting if p.order is not None and p.order < oldest.order]


def _held_by_the_living(redis: Redis, model_id: str) -> set[str]:
    notes: Any = redis.hgetall(wire.held_key(model_id))
    replicas = [replica.decode("ascii", "replace") for replica in notes]
    alive: Any = redis.mget([wire.alive_key(model_id, r) for r in replicas]) if notes else []
    held: set[str] = set()
    for (replica, note), is_alive in zip(notes.items(), alive, strict=True):
        if is_alive:
            held.update(*wire.read_note(note))
        else:
            redis.hdel(wire.held_key(model_id), replica)
    return held
