from typing import TypedDict


class Minute(TypedDict):
    at: str
    queued: int | None
    finished: int


class Concern(TypedDict):
    severity: str
    text: str
    subject: str
    id: str | None


class WorkerCounts(TypedDict):
    active: int
    draining: int
    cooling: int
    no_sandbox: int
    dead: int
    left: int


class Pool(TypedDict):
    pool: str
    slots: int
    wanted: int


class Status(TypedDict):
    at: str
    workers: WorkerCounts
    slots: int
    pools: list[Pool]
    queued: int
    running: int
    finished_last_hour: int
    expected_wait: float | None
    minutes: list[Minute]
    attention: list[Concern]
