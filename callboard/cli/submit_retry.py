"""What a student is told when a hand-in gets no answer."""

from collections.abc import Iterator
from contextlib import contextmanager

from callboard.client import Unavailable


@contextmanager
def advised(key: str) -> Iterator[None]:
    try:
        yield
    except Unavailable as error:
        raise Unavailable(
            f"{error}. There is no receipt: run this again with --key {key}, "
            "which hands it in unless it arrived"
        ) from None
