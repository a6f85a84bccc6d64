"""What an agent and its replica tell each other.

The agent writes a `Launch` to the replica's stdin, which keeps the broker's password out of its
arguments and environment. The replica writes lines of JSON to a pipe: `{"state", "error"}` when
its state changes, and `{"due"}`, the monotonic time by which it will have written again. A second
pipe, the lifeline, carries nothing: when the agent's end closes, the replica's process group dies.
"""

from enum import StrEnum
from typing import Any, NamedTuple


class State(StrEnum):
    LOADING = "loading"
    READY = "ready"  # loaded, warmed up and found healthy
    FAILED = "failed"  # it did not load, or it crashed
    UNHEALTHY = "unhealthy"  # its health check failed, or it hung
    STOPPED = "stopped"  # as the agent asked


class Launch(NamedTuple):
    replica_id: str
    model_id: str
    version: int
    worker: str
    spec: dict[str, Any]
    folder: str
    redis_url: str
