"""A loaded replica's work: take what is waiting, note it, run it and answer."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from redis import Redis, RedisError

from callboard.common import limits
from callboard.protocol import prediction_wire as wire
from callboard.protocol.prediction_wire import Answer, Command, Request, Source
from callboard.protocol.redis_connection import RedisConnection
from workers.serving import batching
from workers.serving.batching import LargeRequest
from workers.serving.launch import Launch
from workers.serving.runtime import Runtime

HEALTH_INTERVAL = 2.0
_WAIT_SECONDS = 1
_RECONNECT_SECONDS = 0.1
# A model that runs requests in turn takes only this much work, and leaves the rest to others.
_HOARD_SECONDS = 0.01
_MOST_TAKEN_IN_TURN = 32
_TURN_SECONDS = 0.05  # if they prove slower, it answers those that are done and then goes on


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
        self._own = wire.own_queue_key(launch.model_id, launch.replica_id)
        self._max_batch = launch.spec["max_batch"] if runtime.batches else 1
        self._large: list[LargeRequest] = []
        self._stopping = False

    def stop(self) -> None:
        """Finish what was taken, and take no more. For a signal's handler."""
        self._stopping = True
        with suppress(RedisError):
            RedisConnection(self._redis).call([("RPUSH", self._own, ""), ("EXPIRE", self._own, 5)])

    def run(self) -> None:
        """Until `stop`. Raises what the model's health check raised."""
        replies: list[Command] = []
        check_at = time.monotonic() + HEALTH_INTERVAL
        while self._large or not self._stopping:
            self._busy_for(0)
            if time.monotonic() < check_at:
                replies = self._step([*replies, self._note()])
                continue
            self._flush([*replies, self._note()])
            self._runtime.check_health()
            replies, check_at = [], time.monotonic() + HEALTH_INTERVAL
        self._flush([*replies, self._note()])

    def _note(self, running: Sequence[Request] = (), waiting: Sequence[Request] = ()) -> Command:
        """Says what it holds, so that it can be sent again if this replica dies."""
        if running or self._large:
            note = wire.note([*running, *(large.request for large in self._large)], waiting)
            return "HSET", self._held, self._launch.replica_id, note
        return "HDEL", self._held, self._launch.replica_id

    def _flush(self, commands: list[Command]) -> None:
        with suppress(RedisError):
            self._connection.call(commands)

    def _step(self, unsent: list[Command]) -> list[Command]:
        """Serve one batch and one slice. Gives the last replies, to go with the next wait."""
        replies: list[Command] = []
        try:
            waiting = sorted(self._take(unsent), key=lambda request: request.alone)
            while waiting:
                # Suspects of a crash run last, each by itself, so that the next has one cause.
                count = sum(not request.alone for request in waiting) or 1
                self._connection.send([*replies, self._note(waiting[:count], waiting[count:])])
                replies, served = self._serve(waiting[:count])
                waiting = self._still_wanted(waiting[served:])
            return self._serve_slice(replies) if self._large else replies
        except RedisError:  # the senders find their requests gone, and send them again
            self._large.clear()
            time.sleep(_RECONNECT_SECONDS)
            return []

    def _take(self, unsent: list[Command]) -> list[Request]:
        if self._stopping or len(self._large) >= limits.PREDICT_LARGE_HELD:
            self._connection.call(unsent)
            return []
        self._queues.reverse()  # the first with anything in it is served, so they take turns
        what: Command = (3, self._own, *self._queues, "LEFT", "COUNT", self._max_batch)
        pop: Command = ("LMPOP", *what) if self._large else ("BLMPOP", _WAIT_SECONDS, *what)
        popped = self._connection.call([*unsent, pop])[-1]
        return list(filter(None, map(Request.decode, popped[1]))) if popped else []

    def _still_wanted(self, requests: list[Request]) -> list[Request]:
        if not requests:
            return []
        keys = [wire.given_up_key(self._launch.model_id, request.id) for request in requests]
        (marks,) = self._connection.call([("MGET", *keys)])
        return [request for request, mark in zip(requests, marks, strict=True) if not mark]

    def _serve(self, requests: list[Request]) -> tuple[list[Command], int]:
        """Gives the replies, and how many of the requests it got to."""
        self._busy_for(max(request.timeout for request in requests))
        started = time.perf_counter()
        results = []
        for batch in [requests] if self._runtime.batches else ([each] for each in requests):
            results += batching.answer(self._runtime, batch)
            if (seconds := time.perf_counter() - started) > _TURN_SECONDS:
                break
        each = seconds / len(results)
        if not self._runtime.batches:
            # It follows the demand, so that a burst of slow requests is shared out.
            affordable = max(1, int(_HOARD_SECONDS / max(each, 1e-6)))
            self._max_batch = min(affordable, len(requests) * 2, _MOST_TAKEN_IN_TURN)
        self._large += [result for result in results if isinstance(result, LargeRequest)]
        answers = [result for result in results if isinstance(result, Answer)]
        return self._replies(answers, each), len(results)

    def _serve_slice(self, unsent: list[Command]) -> list[Command]:
        """Of the request that is nearest to its end."""
        self._connection.send([*unsent, self._note()])
        wanted = self._still_wanted([it.request for it in self._large if it.seconds_left > 0])
        self._large = [large for large in self._large if large.request in wanted]
        if not self._large:
            return []
        large = min(self._large, key=lambda large: len(large.slices))
        self._busy_for(large.seconds_left)
        if (answer := large.advance(self._runtime)) is None:
            return []
        self._large.remove(large)
        return self._replies([answer], large.seconds_run)

    def _replies(self, answers: list[Answer], seconds: float) -> list[Command]:
        launch = self._launch
        source = Source(launch.worker, launch.version, seconds, launch.replica_id)
        return wire.reply_commands(source, answers)
