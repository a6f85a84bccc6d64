"""What a web process remembers of the database, since a prediction can't afford to read it."""

import time
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")

MAX_AGE = 2.0
_MOST_KEPT = 10_000


class Recent(Generic[T]):
    """A read that raises is not remembered, so a refusal always rests on a fresh one."""

    def __init__(self, read: Callable[[str], T]) -> None:
        self._read = read
        self._kept: dict[str, tuple[float, T]] = {}
        self._rereading: set[str] = set()

    def get(self, key: str, max_age: float = MAX_AGE) -> T:
        now = time.monotonic()
        kept = self._kept.get(key)
        if kept and now - kept[0] < max_age:
            return kept[1]
        if kept and max_age and now - kept[0] < MAX_AGE and key in self._rereading:
            return kept[1]  # one early read serves all the requests that are under way
        self._rereading.add(key)
        try:
            value = self._read(key)
        except BaseException:
            self._kept.pop(key, None)
            raise
        finally:
            self._rereading.discard(key)
        if len(self._kept) >= _MOST_KEPT:
            self._kept.clear()
        self._kept[key] = now, value
        return value
