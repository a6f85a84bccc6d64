"""A loaded replica's work: take what is waiting, note it, run it and answer."""

import time
from collections.abc import Callable
from contextlib import suppress

from redis import Redis, RedisError

from callboard.protocol import prediction_wire as wire
from callboard.protocol.prediction_wire import Command, Request, Source
from callboard.protocol.redis_connection import RedisConnection
from workers.serving import batching
from workers.serving.launch import Launch
from workers.serving.runtime import Runtime

HEALTH_INTERVAL = 2.0
_WAIT_SECONDS = 1
_RECONNECT_SECONDS = 0.1
# A model that runs requests in turn takes only this much work, and leaves the rest to others.
_HOARD_SECONDS = 0.01
_MOST_TAKEN_IN_TURN = 32


class Loop:
    """`busy_for` is told before each step how long it may take; after that the replica is hung."""

    def __init__(
        self, launch: Launch, runtime: Runtime, redis: Redis, busy_for: Callable[[float], None]
    ) -> None:
        self._launch = launch
        self._runtime = runtime
        self._redis = redis
        self._connection = RedisConnection(redis)
        self._busy_for = busy_for
        self._queues = [wire.queue_key(launch.model_id, v) for v in (None, launch.version)]
        self._held = wire.held_key(launch.model_id)
        self._wake = wire.wake_key(launch.model_id, launch.replica_id)
        self._max_batch = launch.spec["max_batch"] if runtime.batches else 1
        self._stopping = False

    def stop(self) -> None:
        """Finish what was taken, and take no more. For a signal's handler."""
        self._stopping = True
        with suppress(RedisError):
            RedisConnection(self._redis).call(
                [("RPUSH", self._wake, ""), ("EXPIRE", self._wake, 5)]
            )

    def run(self) -> None:
        """Until `stop`. Raises what the model's health check raised."""
        done: Command = ("HDEL", self._held, self._launch.replica_id)
        replies: list[Command] = []
        check_at = time.monotonic() + HEALTH_INTERVAL
        while not self._stopping:
            self._busy_for(0)
            if time.monotonic() < check_at:
                replies = self._step([*replies, done])
                continue
            self._flush([*replies, done])
            self._runtime.check_health()
            replies, check_at = [], time.monotonic() + HEALTH_INTERVAL
        self._flush([*replies, done, ("DEL", self._wake)])

    def _flush(self, commands: list[Command]) -> None:
        with suppress(RedisError):
            self._connection.call(commands)

    def _step(self, unsent: list[Command]) -> list[Command]:
        """Serve one batch. Its last replies are returned, to travel with the next wait."""
        replies: list[Command] = []
        try:
            groups = _groups(self._take(unsent))
            while groups:
                running = groups.pop(0)
                note = wire.note(running, (request for group in groups for request in group))
                keep_note = ("HSET", self._held, self._launch.replica_id, note)
                self._connection.send([*replies, keep_note])
                replies = self._serve(running)
        except RedisError:  # the senders find their requests gone, and send them again
            time.sleep(_RECONNECT_SECONDS)
            return []
        return replies

    def _take(self, unsent: list[Command]) -> list[Request]:
        self._queues.reverse()  # the first with anything in it is served, so they take turns
        keys = (self._wake, *self._queues)
        count = ("COUNT", self._max_batch)
        wait: Command = ("BLMPOP", _WAIT_SECONDS, len(keys), *keys, "LEFT", *count)
        popped = self._connection.call([*unsent, wait])[-1]
        return list(filter(None, map(Request.decode, popped[1]))) if popped else []

    def _serve(self, requests: list[Request]) -> list[Command]:
        self._busy_for(max(request.timeout for request in requests))
        started = time.perf_counter()
        answers = batching.answer(self._runtime, requests)
        each = (time.perf_counter() - started) / len(requests)
        if not self._runtime.batches:
            # It follows the demand, so that a burst of slow requests is shared out.
            affordable = max(1, int(_HOARD_SECONDS / max(each, 1e-6)))
            self._max_batch = min(affordable, len(requests) * 2, _MOST_TAKEN_IN_TURN)
        return wire.reply_commands(Source(self._launch.worker, self._launch.version, each), answers)


def _groups(requests: list[Request]) -> list[list[Request]]:
    """Suspects of a crash run last, each by itself, so that the next crash has one cause."""
    trusted = [request for request in requests if not request.alone]
    return ([trusted] if trusted else []) + [[request] for request in requests if request.alone]
