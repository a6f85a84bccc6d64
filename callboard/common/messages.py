"""What rules ask to have sent. They store first and return these; `tasks.dispatch` sends them.

Any message may be lost, late or doubled, so each one is only a hint to reread the record.
"""

from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class Message:
    """The base of every message. `tasks.dispatch` has one sender for each subclass."""


@dataclass(frozen=True)
class Tickets(Message):
    """Have at least `count` tickets waiting in a pool's queue."""

    pool: str
    count: int


@dataclass(frozen=True)
class Nudge(Message):
    """Ask a worker to send a heartbeat now, since the reply has news for it."""

    worker: str


@dataclass(frozen=True)
class JobChanged(Message):
    """Tell whoever streams this job, or its course's queue, to look again."""

    course: str
    job: str
    state: str


@dataclass(frozen=True)
class ModelStep(Message):
    """Have these workers start and stop a model's replicas, and then finalize the model."""

    model: str
    workers: tuple[str, ...]


@dataclass(frozen=True)
class DeliveriesDue(Message):
    """Have control send what is due to this webhook."""

    webhook: str


@dataclass(frozen=True)
class ModelArrival(Message):
    """Have control download or assemble the zip of the version with this id."""

    version: str


@dataclass(frozen=True)
class LookupDue(Message):
    """Have control look up which commit the fetch with this id is for."""

    fetch: str


@dataclass(frozen=True)
class FilesDue(Message):
    """Have control get the files of the fetch with this id."""

    fetch: str


@dataclass(frozen=True)
class LmsTurn(Message):
    """Have control bring up to date the gradebook of the LMS's course with this tie."""

    tie: str


class Outcome(NamedTuple, Generic[T]):
    """A rule's answer, and the messages that follow from what it stored."""

    value: T
    messages: list[Message]
