"""How long background work waits before it tries another server again."""

from datetime import timedelta


def pause(failures: int, longest_seconds: float) -> timedelta:
    """2 s after the first failure in a row, and twice as long after each further one."""
    return timedelta(seconds=min(2 ** min(failures, 30), longest_seconds))
