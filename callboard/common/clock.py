"""Time. Rules take `now` as an argument; only the edges call `utcnow`."""

from datetime import UTC, datetime


def utcnow() -> datetime:
    """The time in whole milliseconds, which is what MongoDB gives back."""
    now = datetime.now(UTC)
    return now.replace(microsecond=now.microsecond // 1000 * 1000)
