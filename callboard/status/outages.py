"""Which of Callboard's own servers are down. With MongoDB down, nothing gets as far as asking."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from callboard.common.wording import spell_seconds
from callboard.fleet import liveness
from callboard.status import readings
from callboard.store import Store

_LEAST_GRACE = timedelta(seconds=5)


def find(store: Store, *, redis_answers: bool, now: datetime) -> list[str]:
    """A sentence or two on each. Sweeps come through Redis, so without it control is not blamed."""
    swept_at = readings.kept_at(store)
    if redis_answers:
        return list(_late_sweeps(store, swept_at, now))
    age = f" Workers' statuses are from {_age(swept_at, now)} ago." if swept_at else ""
    return [
        f"Redis can't be reached, so no prediction is answered and dead workers go unnoticed.{age}"
    ]


def _late_sweeps(store: Store, swept_at: datetime | None, now: datetime) -> Iterator[str]:
    """One is due each interval. The grace is short enough to tell a viewer within two."""
    interval = store.settings.interval
    due = now - interval - max(interval / 2, _LEAST_GRACE)
    if (swept_at is None or swept_at < due) and not liveness.was_out_since(store, due, now=now):
        since = f"for {_age(swept_at, now)}" if swept_at else "yet"
        yield (
            f"Control or beat is down: no sweep has run {since}. "
            "Workers' statuses are as old, and dead workers and lost jobs go unnoticed."
        )


def _age(moment: datetime, now: datetime) -> str:
    return spell_seconds((now - moment).total_seconds())
