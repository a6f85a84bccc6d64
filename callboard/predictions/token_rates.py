"""Holds a token to its rate. The count is in Redis, so that all web processes share it."""

import math

from redis import Redis

from callboard.access.tokens import Caller
from callboard.common.errors import RateLimited
from callboard.protocol.rates import Rate


def charge(redis: Redis, caller: Caller, rate: str) -> None:
    """A period begins with the first request after the last period's end."""
    allowed, key = Rate.parse(rate), f"predict.rate.{caller.token_id}"
    commands = redis.pipeline()
    commands.incr(key)
    commands.expire(key, allowed.seconds, nx=True)
    commands.pttl(key)
    count, _, milliseconds_left = commands.execute()
    if count > allowed.requests:
        wait = max(1, math.ceil(milliseconds_left / 1000))
        raise RateLimited(f"this token is limited to {rate}; try again in {wait} s", wait)
