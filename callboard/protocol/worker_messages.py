"""What a worker host and the API send each other. A reader ignores keys that it doesn't know.

A claimed job holds a submission, which is of a higher layer: see `client.jobs.ClaimedJob`.
"""

from typing import TypedDict

from callboard.protocol.job_reports import ReportFields
from callboard.protocol.replica_reports import Held, Order
from callboard.protocol.room import Room
from callboard.protocol.worker_states import WorkerStatus


class Checks(TypedDict):
    """What the worker's self-checks found."""

    abilities: list[str]
    limits: dict[str, dict[str, str]]  # by runner, how it enforces each limit of a stage
    problems: dict[str, str]  # by self-check


class Gpu(TypedDict):
    id: str  # its UUID
    name: str


class Registration(Checks):
    hostname: str
    slots: int  # jobs at once
    labels: dict[str, str]
    memory_bytes: int  # for replicas
    gpus: list[Gpu]
    key: str  # proves that a restart is the same worker


class Welcome(TypedDict):
    """The reply to a registration."""

    incarnation: str  # to show in later calls
    interval: float  # seconds between heartbeats
    pool: str  # whose tickets it takes
    broker_url: str


class Heartbeat(TypedDict):
    """What a worker holds. It is sent with its `incarnation`."""

    checks: Checks
    leaving_within: float | None  # seconds, once it has been told to stop
    leases: list[str]  # of running jobs and of unsent results
    waited: dict[str, float]  # by lease, seconds spent waiting for a CPU or for room
    room: Room | None  # what it has for jobs when none runs
    replicas: list[Held]
    model_files: list[str]  # cached, and used by no replica


class LeaseNews(TypedDict):
    revoked: list[str]  # leases whose jobs are to be killed
    followed: list[str]  # leases whose output is wanted as it is printed


class HeartbeatReply(LeaseNews):
    """What a worker should hold."""

    interval: float
    status: WorkerStatus
    pool: str
    slots: int | None  # how many it may use now; only a Broadway grader has no limit
    leave_within: float | None  # seconds, while it is being drained
    replicas: list[Order]
    deleted_files: list[str]  # those of its `model_files` that are gone
    work_waiting: bool  # a claim would find a job


class SentReport(ReportFields):
    lease: str


class SentLog(TypedDict):
    """What an attempt had printed when its lease was revoked."""

    lease: str
    stdout: str
    stderr: str


class SentOutput(SentLog):
    """What a running attempt has printed since its last piece."""

    number: int  # counted from 0
