"""Control's slow work, on threads apart from Celery's, so that none of it holds up a sweep.

Work is a function of a key, such as a webhook's id. Work on a record leases it: one conditional
write moves the record's `due_at` ahead, and the end of the work clears it. A sweep asks again for
whatever is due. So a request may be dropped, or control may die, and no two controls do the same
work meanwhile.
"""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable

from callboard.common import limits
from callboard.store.outages import despite_outage

log = logging.getLogger(__name__)


class Background:
    """One kind of work. It runs once at a time for each key, and outlives any exception."""

    def __init__(self, name: str, work: Callable[[str], None], *, threads: int = 1) -> None:
        self._name = name
        self._work = work
        self._spare_threads = threads  # they start when needed, and end when nothing waits
        self._keys: set[str] = set()  # waiting or running
        self._waiting: deque[str] = deque()
        self._lock = threading.Lock()

    def ask(self, key: str) -> None:
        """Never waits. Does nothing if the key is waiting or running, or if too many wait."""
        with self._lock:
            if key in self._keys or len(self._waiting) >= limits.BACKGROUND_WAITING:
                return
            if self._spare_threads:
                self._start(self._run_waiting)
                self._spare_threads -= 1
            self._keys.add(key)
            self._waiting.append(key)

    def repeat(self, key: str, *, pause: float) -> None:
        """For work that has no record: on a thread of its own, `pause` seconds after each end."""

        def run_for_ever() -> None:
            while True:
                self._run(key)
                time.sleep(pause)

        self._keys.add(key)
        self._start(run_for_ever)

    def _start(self, target: Callable[[], None]) -> None:
        threading.Thread(target=target, name=self._name, daemon=True).start()

    def _run_waiting(self) -> None:
        while True:
            with self._lock:
                if not self._waiting:
                    self._spare_threads += 1
                    return
                key = self._waiting.popleft()
            self._run(key)
            self._keys.remove(key)

    def _run(self, key: str) -> None:
        try:
            with despite_outage():
                self._work(key)
        except Exception:
            log.exception("background.crashed", extra={"work": self._name, "key": key})
