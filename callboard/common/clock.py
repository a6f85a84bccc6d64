"""Time. Rules take `now` as an argument; only the edges call `utcnow`."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

SMALLEST_STEP = timedelta(seconds=5)  # less is skew between machines, which every deadline bears
IN_DOUBT = timedelta(minutes=10)  # for which a clock that went ahead may yet be corrected


def utcnow() -> datetime:
    """The time in whole milliseconds, which is what MongoDB gives back."""
    now = datetime.now(UTC)
    return now.replace(microsecond=now.microsecond // 1000 * 1000)


@dataclass(frozen=True)
class Step:
    """The clock has moved by `gap` at a stroke, and now says `now`."""

    gap: timedelta
    now: datetime

    def shift(self, start: datetime) -> timedelta:
        """How far to move a timer that began at `start`, for it to keep the time that it had left.

        The timer may have been set, or moved already, by the new time. So it is never moved to
        begin after now, and a step back moves it only if it does: at worst it starts afresh.
        """
        if self.gap > timedelta(0) and start > self.now:  # it was set while we moved the others
            return timedelta(0)
        if self.gap <= timedelta(0) and start <= self.now + SMALLEST_STEP:
            return timedelta(0)
        return min(self.gap, self.now - start)

    def moved(self, deadline: datetime | None, span: timedelta) -> datetime | None:
        """A deadline that was set `span` ahead."""
        return deadline and deadline + self.shift(deadline - span)
