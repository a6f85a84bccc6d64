"""An idle worker starts a few jobs at once, and twice as many with each second.

If it broke while idle, its first failure stops the claims before every slot has spoilt an attempt.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

AT_ONCE = 4

_RECHECK_SECONDS = 0.05
_MOST_DOUBLINGS = 20


class SlowStart:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._changed = threading.Condition()
        self._busy = 0
        self._busy_since = 0.0

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Wait until one more slot may claim."""
        with self._changed:
            while self._busy and self._busy >= self._allowed():
                self._changed.wait(_RECHECK_SECONDS)
            if not self._busy:
                self._busy_since = self._clock()
            self._busy += 1
        try:
            yield
        finally:
            with self._changed:
                self._busy -= 1
                self._changed.notify()

    def _allowed(self) -> int:
        return AT_ONCE << min(int(self._clock() - self._busy_since), _MOST_DOUBLINGS)
