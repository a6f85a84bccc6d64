"""What an agent and its replica tell each other.

The agent writes a `Launch` to the replica's stdin, which keeps the broker's password and the
model's variables out of process lists. The replica writes each `Report` to a pipe, as a line of
JSON. A second pipe, the lifeline, carries nothing: when the agent's end closes, the replica's
process group dies. Its stdout and stderr are one more pipe, which the agent reads as its log.
"""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import TypedDict

from callboard.protocol.model_specs import ModelSpec


class State(StrEnum):
    LOADING = "loading"
    READY = "ready"  # loaded, warmed up and found healthy
    FAILED = "failed"  # it did not load, or it crashed
    UNHEALTHY = "unhealthy"  # its health check failed or hung
    OVERRAN = "overran"  # it was killed while busy with a request
    STOPPED = "stopped"  # as the agent asked


@dataclass(frozen=True)
class Launch:
    replica_id: str
    model_id: str
    version: int
    worker: str
    spec: ModelSpec
    folder: str  # the unpacked zip
    redis_url: str
    env: dict[str, str] = field(default_factory=dict, repr=False)  # the model's own variables
    python: str | None = None  # of the model's own environment
    gpus: list[str] | None = None  # the ids of its own; `None` on a worker that has none


class Report(TypedDict, total=False):
    """Either `due`, or a new `state` with its `error`."""

    due: float  # the monotonic time by which the replica will have written again
    state: State
    error: str | None
