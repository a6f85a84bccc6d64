"""One Redis connection, used without the client's per-command bookkeeping.

That bookkeeping costs more than a small model's whole prediction.
"""

from collections.abc import Sequence
from typing import Any

from redis import Redis

from callboard.protocol.prediction_wire import Command


class RedisConnection:
    """For one thread. It connects when first used, and again after a `RedisError`."""

    def __init__(self, redis: Redis) -> None:
        pool = redis.connection_pool
        self._connection: Any = pool.connection_class(**pool.connection_kwargs)
        self._unread = 0

    def send(self, commands: Sequence[Command]) -> None:
        """Send without waiting. The next `call` reads the replies, and raises their errors."""
        try:
            packed = self._connection.pack_commands(commands)
            self._connection.send_packed_command(packed, check_health=False)
        except BaseException:
            self.close()
            raise
        self._unread += len(commands)

    def call(self, commands: Sequence[Command]) -> list[Any]:
        """Each command's raw reply, in one round trip."""
        self.send(commands)
        try:
            replies = [self._connection.read_response() for _ in range(self._unread)]
        except BaseException:
            self.close()
            raise
        self._unread = 0
        return replies[-len(commands) :]

    def close(self) -> None:
        self._unread = 0
        self._connection.disconnect()
