"""`workers`."""

from datetime import datetime
from typing import NotRequired, TypedDict

from callboard.common.documents import Json
from callboard.protocol.room import Room
from callboard.protocol.worker_messages import Gpu
from callboard.protocol.worker_states import Departure, Kind, WorkerStatus


class HistoryLine(TypedDict):
    at: datetime
    event: str  # an `Event` or a `Departure`
    why: str


class LastDeparture(TypedDict):
    """How the worker's latest incarnation that is over ended."""

    incarnation: str
    cause: Departure
    excused: bool  # its jobs' loss counts against neither them nor it
    at: datetime


class Bar(TypedDict):
    """Keeps a worker from one autograder's jobs, until it passes a proof."""

    version: str  # of the autograder
    course: str
    assignment: str
    needs: str  # of its jobs
    job: str  # the id of the one that its proofs are copied from
    expected: float | None  # what another worker gave that job; None if the proof is the solution
    why: str  # empty until it has fallen short
    log: str | None  # the id of the last failed proof's output
    since: datetime
    failures: int  # of proofs
    incarnation: str  # that was last tried
    retry_at: datetime


class Standing(TypedDict):
    """What a worker has shown of autograders, each known by its version. Oldest first."""

    revision: int  # raised by each change
    proven: list[str]
    once_barred: list[str]  # what it gave before it proved itself on these is not to be trusted
    bars: list[Bar]


class Incarnation(TypedDict):
    """The fields that each registration sets anew."""

    incarnation: str  # random; calls that show an older one are refused
    alive: bool
    registered_at: datetime
    hostname: str
    kind: Kind
    pool: str  # its abilities and labels, as `abilities.join` gives them
    labels: list[str]  # each `key=value`
    slots: int | None  # jobs at once; Broadway's graders state no limit
    memory_bytes: int  # for replicas
    gpus: NotRequired[list[Gpu]]  # for replicas
    model_abilities: NotRequired[list[str]]  # what `protocol.model_abilities` says
    limits: dict[str, dict[str, str]]  # by runner, how it enforces each limit of a stage
    key_hash: str | None  # of the key that proves a restart to be the same worker
    interval: float  # seconds between its heartbeats
    last_seen: datetime
    expires_at: datetime  # when it counts as dead, unless it is heard again


class Worker(Incarnation):
    """A worker host or a Broadway grader, dead or alive."""

    _id: str
    health: Json  # a `fleet.health.Health`; read it with `Health.of`
    status: WorkerStatus  # derived from `health`, and stored for queries
    check_at: datetime | None  # when time alone will change its health
    revision: int  # raised by each change of health, so that racing changes read again
    revised_at: NotRequired[datetime]
    departure: LastDeparture | None
    history: list[HistoryLine]  # oldest first; most reads leave it out
    jobs_handed: int  # ever
    room: NotRequired[Room | None]  # for jobs; a worker that states none can reserve none
    bulk_passed_over: NotRequired[int]  # students' own jobs that it has taken in a row
    review_at: NotRequired[datetime]  # when its outcomes are next compared with the fleet's
    trial_at: NotRequired[datetime | None]  # when it claimed its present job on probation
    standing: NotRequired[Standing]  # read it with `standings.of`
