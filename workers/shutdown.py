"""Whether the worker is to leave, and by when: on a signal, or because an operator drained it."""

import time


class Shutdown:
    def __init__(self) -> None:
        self._signalled_by: float | None = None
        self._ordered_by: float | None = None

    def signal(self, within: float) -> None:
        """Signalled twice, it leaves at once. A signal handler calls this, so it takes no lock."""
        self._signalled_by = time.monotonic() + (within if self._signalled_by is None else 0)

    def order(self, within: float | None) -> None:
        """What the last heartbeat's reply said. `None` calls an operator's drain off."""
        self._ordered_by = None if within is None else time.monotonic() + within

    @property
    def signalled(self) -> bool:
        return self._signalled_by is not None

    @property
    def seconds_left(self) -> float | None:
        """`None` if it is to stay."""
        deadlines = [each for each in (self._signalled_by, self._ordered_by) if each is not None]
        return max(0.0, min(deadlines) - time.monotonic()) if deadlines else None
