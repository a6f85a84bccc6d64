"""What a job's stages share with the slot that runs them, whatever code lies between the two."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass


@dataclass
class Account:
    # A signal from outside looks like an exit code of 137. Set where the job can be run again.
    doubts_kills: bool = False
    waited: float = 0  # seconds that were not charged to it, by which the server extends its lease


_current: ContextVar[Account] = ContextVar("account")


def current() -> Account:
    return _current.get(None) or Account()


@contextmanager
def opened(account: Account) -> Iterator[None]:
    """For the stages that this thread runs."""
    token = _current.set(account)
    try:
        yield
    finally:
        _current.reset(token)
