import time
from collections.abc import Callable
from typing import TypeVar

from callboard.common.errors import TimedOut, Unavailable

T = TypeVar("T")

_LONGEST_PAUSE_SECONDS = 1.0
OUTAGE_SECONDS = 60.0


def poll(
    read: Callable[[], T],
    done: Callable[[T], bool],
    what: str,
    timeout: float | None,
    on_progress: Callable[[T], object] | None = None,
) -> T:
    """Read until `done`, often at first. A restart of the server does not end the wait."""
    started = answered = time.monotonic()
    while True:
        try:
            found = read()
        except Unavailable:
            if time.monotonic() - answered > OUTAGE_SECONDS:
                raise
        else:
            answered = time.monotonic()
            if on_progress:
                on_progress(found)
            if done(found):
                return found
        waited = time.monotonic() - started
        if timeout is not None and waited >= timeout:
            raise TimedOut(f"gave up waiting for {what} after {timeout:g} s")
        time.sleep(min(0.01 + waited / 10, _LONGEST_PAUSE_SECONDS))
