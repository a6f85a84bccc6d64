"""One web process's traffic with the replicas.

However many requests wait, it takes one connection to push them, all that gathered during the
last push at once, and one to read their answers.
"""

import itertools
import logging
import secrets
import threading
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from queue import SimpleQueue
from typing import NamedTuple

from redis import ConnectionError as RedisConnectionError
from redis import Redis, RedisError, ResponseError

from callboard.common import limits
from callboard.protocol import prediction_wire as wire
from callboard.protocol.prediction_wire import Answer, Command, Request, Source
from callboard.protocol.redis_connection import RedisConnection

log = logging.getLogger(__name__)

FULL = "full"  # an outcome that no replica sends: the request landed beyond the queue's limit

_WAIT_SECONDS = 1
_RECONNECT_SECONDS = 0.1
_REPLIES_AT_ONCE = 64


class Outage(NamedTuple):
    since: float
    cause: str


@dataclass(slots=True, eq=False)
class Pending:
    """A request that has no answer yet. All news of it comes to its `inbox`."""

    request: Request
    model_id: str
    queue: str
    inbox: SimpleQueue[tuple[Source | None, Answer]] = field(default_factory=SimpleQueue)
    order: int | None = None  # of its latest push, once that has been tried
    position: int = 0  # in the queue, at its first push
    misses: int = 0  # searches in a row that found it nowhere

    def tell(self, outcome: str) -> None:
        self.inbox.put((None, Answer(self.request.id, outcome)))


class Exchange:
    def __init__(self, redis: Redis, queue_limit: int) -> None:
        self.sender = secrets.token_hex(wire.SENDER_LENGTH // 2)
        self.pending: dict[str, Pending] = {}
        self.outage: Outage | None = None
        self.closed = threading.Event()
        self._redis = redis
        self._queue_limit = queue_limit
        self._ids = itertools.count()
        self._pushes = itertools.count()
        self._outbox: SimpleQueue[Pending | None] = SimpleQueue()

    def start(self) -> None:
        for work in (self._keep_pushing, self._keep_reading):
            threading.Thread(target=work, name="predictions", daemon=True).start()

    def close(self) -> None:
        self.closed.set()
        self._outbox.put(None)

    def new_id(self) -> str:
        return f"{self.sender}{next(self._ids) & 0xFFFFFFFF:08x}"

    def push(self, pending: Pending) -> None:
        """Send a request, for the first time or again."""
        pending.order, pending.misses = None, 0
        self.pending[pending.request.id] = pending
        self._outbox.put(pending)

    def withdraw(self, pending: Pending) -> bool:
        """Whether it was still in its queue, which it now is not."""
        try:
            entry = pending.request.encode()
            return bool(self._redis.execute_command("LREM", pending.queue, -1, entry))
        except RedisError:
            return False

    def give_up(self, pending: Pending) -> None:
        """Nobody waits for it now. A replica that has it stops at its next slice."""
        if not self.withdraw(pending):
            key = wire.given_up_key(pending.model_id, pending.request.id)
            with suppress(RedisError):
                self._redis.set(key, 1, ex=wire.REPLY_SECONDS)

    def forget(self, pending: Pending) -> None:
        self.pending.pop(pending.request.id, None)

    def _keep_pushing(self) -> None:
        connection = RedisConnection(self._redis)
        while not self.closed.is_set():
            gathered = [self._outbox.get()]
            gathered += [self._outbox.get() for _ in range(self._outbox.qsize())]
            by_queue = defaultdict(list)
            for pending in filter(None, gathered):
                by_queue[pending.queue].append(pending)
            if by_queue:
                self._push_all(connection, by_queue)
        connection.close()

    def _push_all(self, connection: RedisConnection, by_queue: dict[str, list[Pending]]) -> None:
        commands: list[Command] = []
        for queue, batch in by_queue.items():
            commands.append(("RPUSH", queue, *(pending.request.encode() for pending in batch)))
            commands.append(("EXPIRE", queue, limits.PREDICT_SECONDS))
        try:
            try:
                lengths = connection.call(commands)[::2]
            except RedisConnectionError:  # Redis may have restarted while the connection was idle
                lengths = connection.call(commands)[::2]
        except RedisError:  # `lost_requests` finds them missing once Redis is back
            lengths = [0] * len(by_queue)
        for batch, length in zip(by_queue.values(), lengths, strict=True):
            for position, pending in enumerate(batch, length - len(batch) + 1):
                pending.order = next(self._pushes)
                if not pending.position:
                    pending.position = max(position, 1)
                    if position > self._queue_limit:
                        pending.tell(FULL)

    def _keep_reading(self) -> None:
        connection, key = RedisConnection(self._redis), wire.answers_key(self.sender)
        what = (1, key, "LEFT", "COUNT", _REPLIES_AT_ONCE)
        while not self.closed.is_set():
            try:
                # During an outage it does not block, so that the end is known at once.
                pop = ("LMPOP", *what) if self.outage else ("BLMPOP", _WAIT_SECONDS, *what)
                (popped,) = connection.call([pop])
                self.outage = None
            except RedisError as error:
                if self.outage is None:
                    log.warning("server.unreachable", extra={"server": "Redis", "error": error})
                    self.outage = Outage(time.monotonic(), _cause(error))
                time.sleep(_RECONNECT_SECONDS)
                continue
            for reply in popped[1] if popped else ():
                self._deliver(reply)
        connection.close()

    def _deliver(self, reply: bytes) -> None:
        try:
            for source, answer in wire.read_reply(reply):
                if pending := self.pending.get(answer.id):
                    pending.inbox.put((source, answer))
        except ValueError:
            log.warning("prediction.reply_unreadable")


def _cause(error: RedisError) -> str:
    if isinstance(error, ResponseError) and "unknown command" in str(error):
        return "predictions need Redis 7.0 or newer"
    return "Redis can't be reached"
