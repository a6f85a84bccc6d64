"""A web process's one subscription to Redis, fanned out in memory.

What it passes on is only a hint to reread the record, and may be lost: every listener also looks
now and then by itself.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

from redis import Redis, RedisError

from callboard.common.messages import JobChanged
from tasks.notices import JOBS_CHANNEL, changes_in

log = logging.getLogger(__name__)

# Called in the hub's thread, so it must not block. `None` says that anything may have changed.
Listener = Callable[[JobChanged | None], None]

_PAUSE_SECONDS = 1


class Hub:
    """It is subscribed only while someone listens."""

    def __init__(self, redis: Redis) -> None:
        self._redis = redis
        self._lock = threading.Lock()
        self._listeners: dict[str | None, list[Listener]] = {}
        self._relaying = False
        self.stopping = False

    def stop(self) -> None:
        """Tell every listener that this process is about to end."""
        self.stopping = True
        self._tell(None)

    @contextmanager
    def listening(self, listener: Listener, *, job: str | None = None) -> Iterator[None]:
        """Hear of every change to one job or, by default, to any."""
        with self._lock:
            self._listeners.setdefault(job, []).append(listener)
            if not self._relaying:
                self._relaying = True
                threading.Thread(target=self._relay, name="hub", daemon=True).start()
        try:
            yield
        finally:
            with self._lock:
                self._listeners[job].remove(listener)
                if not self._listeners[job]:
                    del self._listeners[job]

    @contextmanager
    def bell(
        self, *, job: str | None = None, state: str | None = None
    ) -> Iterator[threading.Event]:
        """An event that is set when such a job changes. Clear it, then read the record."""
        rung = threading.Event()

        def ring(change: JobChanged | None) -> None:
            if change is None or state in (None, change.state):
                rung.set()

        with self.listening(ring, job=job):
            yield rung

    def _relay(self) -> None:
        while True:
            try:
                with closing(self._redis.pubsub()) as subscription:
                    subscription.subscribe(JOBS_CHANNEL)
                    while self._listeners:
                        if message := subscription.get_message(timeout=_PAUSE_SECONDS):
                            self._pass_on(message["data"])
            except (RedisError, OSError) as error:
                log.warning("server.unreachable", extra={"server": "Redis", "error": error})
                time.sleep(_PAUSE_SECONDS)
            with self._lock:
                if not self._listeners:
                    self._relaying = False
                    return

    def _pass_on(self, data: bytes) -> None:
        """The start of a subscription names no change, and follows a gap: anything may have."""
        changes = changes_in(data)
        for change in changes:
            self._tell(change)
        if not changes:
            self._tell(None)

    def _tell(self, change: JobChanged | None) -> None:
        with self._lock:
            jobs = [None, change.job] if change else list(self._listeners)
            listeners = [each for job in jobs for each in self._listeners.get(job, ())]
        for listener in listeners:
            listener(change)
