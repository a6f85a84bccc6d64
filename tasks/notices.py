"""Tells web processes which jobs changed, so that their streams look again.

A publish costs as much as a database write, and no caller needs to wait for one. So a thread sends
each change at once while things are quiet, and all that has gathered in one message while not.
"""

import json
import logging
import threading
import time
from queue import Empty, SimpleQueue

from redis import Redis, RedisError

from callboard.common.messages import JobChanged

log = logging.getLogger(__name__)

JOBS_CHANNEL = "callboard.jobs"
_GATHER_SECONDS = 0.02
_IDLE_SECONDS = 60


class Notices:
    def __init__(self, redis: Redis) -> None:
        self._redis = redis
        self._waiting: SimpleQueue[JobChanged] = SimpleQueue()
        self._lock = threading.Lock()
        self._running = False

    def post(self, change: JobChanged) -> None:
        with self._lock:
            self._waiting.put(change)
            must_start, self._running = not self._running, True
        if must_start:
            threading.Thread(target=self._run, name="notices", daemon=True).start()

    def _run(self) -> None:
        while True:
            try:
                changes = [self._waiting.get(timeout=_IDLE_SECONDS)]
            except Empty:
                with self._lock:
                    if self._waiting.empty():
                        self._running = False
                        return
                continue
            changes += [self._waiting.get() for _ in range(self._waiting.qsize())]
            try:
                self._redis.publish(JOBS_CHANNEL, json.dumps([vars(each) for each in changes]))
            except (RedisError, OSError) as error:  # listeners also look by themselves
                log.debug("notices.unsent", extra={"error": error})
            time.sleep(_GATHER_SECONDS)


def changes_in(data: bytes) -> list[JobChanged]:
    """Empty for what can't be read."""
    try:
        return [
            JobChanged(*(str(said[name]) for name in ("course", "job", "state")))
            for said in json.loads(data)
        ]
    except (TypeError, ValueError, KeyError, RecursionError):
        return []
