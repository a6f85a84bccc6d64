"""A token's rate, as people write it: `20/s`, `600/min` or `5000/h`."""

import re
from typing import NamedTuple, Self

from callboard.common.errors import Invalid
from callboard.common.text import quoted

_SECONDS = {"s": 1, "second": 1, "m": 60, "min": 60, "minute": 60, "h": 3600, "hour": 3600}
_RATE = re.compile(rf"([1-9][0-9]{{0,8}})/({'|'.join(_SECONDS)})")


class Rate(NamedTuple):
    requests: int
    seconds: int

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (match := _RATE.fullmatch(text)):
            raise Invalid(f"a rate is such as 20/s, 600/min or 5000/h, not {quoted(text)}")
        return cls(int(match[1]), _SECONDS[match[2]])
