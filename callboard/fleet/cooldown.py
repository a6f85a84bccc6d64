"""How long a worker rests after a failure, and how soon a failure is forgiven."""

import random
from datetime import timedelta

from callboard.settings import CooldownRange

_SOONEST_FORGIVEN_SECONDS = 60


def delay(count: int, bounds: CooldownRange, jitter: float) -> timedelta:
    """After the `count`-th failure: 10, 20, 40, ... 600 s by default. `jitter` is in [0, 1)."""
    low, high = bounds
    return timedelta(seconds=min(high, low * 2 ** (count - 1) + jitter * low))


def jitter_for(failure_key: str) -> float:
    """Keys are random, so workers that fail together return apart, and the rule stays pure."""
    return random.Random(failure_key).random()


def forgiven_after(bounds: CooldownRange) -> timedelta:
    """The healthy time that takes one failure off the count."""
    return timedelta(seconds=max(bounds.high, _SOONEST_FORGIVEN_SECONDS))
