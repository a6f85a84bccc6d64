"""What the clients saw, in the order in which they saw it.

One client follows each run, and one the model, so the events about either are in real-time order.
"""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple


class Verdict(NamedTuple):
    status: str
    success: bool
    score: float | None = None


@dataclass(frozen=True)
class Submitted:
    """A success reply. `deserved` has a verdict for each job of the run, in their order.

    It is `None` where only the student's final score is promised.
    """

    key: str
    run: str
    deserved: tuple[Verdict | None, ...]


@dataclass(frozen=True)
class JobSeen:
    id: str
    attempts: tuple[str | None, ...]  # how each ended; "opinion" if its worker was unproven
    verdict: Verdict | None
    result: str | None  # all of it, with its time and worker
    worker: str | None = None  # whose result it is


@dataclass(frozen=True)
class RunRead:
    run: str
    state: str | None  # None: there is no such run
    jobs: tuple[JobSeen, ...] = ()


@dataclass(frozen=True)
class RunsListed:
    """At the end, when every submission has had its reply."""

    runs: tuple[str, ...]
    regrades: tuple[str, ...] = ()  # Callboard's own, of results that went unconfirmed


@dataclass(frozen=True)
class FinalScore:
    """In the gradebook at the end, when Callboard has no regrade of its own left to make."""

    assignment: str
    student: str
    earned: float
    given: float | None


@dataclass(frozen=True)
class Benched:
    """A cooldown or a failed self-check, from the worker's history."""

    worker: str
    at: datetime
    why: str


@dataclass(frozen=True)
class LogRead:
    job: str
    printed: str
    stored: str | None


@dataclass(frozen=True)
class VersionAdded:
    version: int
    mark: str  # its code puts this in every output


@dataclass(frozen=True)
class DeployBegun:
    generation: int


@dataclass(frozen=True)
class ModelRead:
    state: str | None  # None: there is no such model
    generation: int = 0
    versions: tuple[int, ...] = ()


@dataclass(frozen=True)
class Predicted:
    asked: str
    version: int
    output: Any


@dataclass(frozen=True)
class Refused:
    call: str
    code: str
    message: str


@dataclass(frozen=True)
class Handed:
    """A Broadway grader got a job."""

    grader: str
    job: str
    stages: tuple[dict, ...]


@dataclass(frozen=True)
class Reported:
    """It was about to send its result."""

    grader: str
    job: str


@dataclass(frozen=True)
class Accepted:
    """Its result got a success reply. Over a WebSocket none does."""

    grader: str
    job: str


@dataclass(frozen=True)
class GraderRefused:
    code: str  # of the reply, or with which the socket was closed
    message: str


@dataclass(frozen=True)
class WebhookAdded:
    """Before any run, and for all events."""


@dataclass(frozen=True)
class Called:
    """A webhook's call, as its receiver got it."""

    id: str
    type: str
    data: dict
    is_signed: bool
    accepted: bool


@dataclass(frozen=True)
class Injected:
    kind: str
    target: str
    since: datetime
    until: datetime


@dataclass(frozen=True)
class Stalled:
    """No fault was in force, and yet this did not come."""

    what: str


@dataclass(frozen=True)
class Crashed:
    process: str
    how: str


@dataclass(frozen=True)
class Leaked:
    what: str


class History(list):
    def of(self, *kinds):
        return [event for event in list(self) if isinstance(event, kinds)]

    def jobs(self):
        """By id, as each was last seen."""
        return {job.id: job for read in self.of(RunRead) for job in read.jobs}
