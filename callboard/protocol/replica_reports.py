"""What a worker and the API say to each other about replicas, in a heartbeat and its reply."""

from datetime import timedelta
from enum import StrEnum
from typing import NotRequired, TypedDict

from callboard.protocol.file_refs import FileRef
from callboard.protocol.model_specs import ModelSpec

STOP_GRACE = timedelta(seconds=30)  # to finish its requests, before a replica is killed
REPORT_GRACE = timedelta(seconds=2)  # between a worker's deadline and the API's own


class HeldState(StrEnum):
    LOADING = "loading"
    READY = "ready"
    STOPPING = "stopping"
    FAILED = "failed"  # its process is gone


class Fault(StrEnum):
    """Whose failure it was. Only the version's can halt a rollout."""

    VERSION = "version"  # its code or graph failed, hung or turned unhealthy
    REQUEST = "request"  # it was killed while busy with a request, long after the deadline
    HOST = "host"  # the worker could not fetch or start it, or never reported
    LOST = "lost"  # the worker died or left with it


class Held(TypedDict):
    """A replica that a worker has."""

    id: str
    state: HeldState
    fault: NotRequired[str]  # any `Fault` but `lost`
    reason: NotRequired[str]


class Order(TypedDict):
    """A replica that a worker should have. It stops any that it has no order for."""

    id: str
    model: str  # its id
    name: str  # the model's
    version: int  # its number
    file: FileRef  # the version's zip
    spec: ModelSpec
    load_seconds: float  # what is left of its time to load
    env: NotRequired[dict[str, str]]  # the values of the spec's `env`, until it has started


class SentReplicaLog(TypedDict):
    """What a replica has printed since its last piece."""

    model: str  # its id
    replica: str
    version: int
    number: int  # counted from 0
    text: str  # whole lines
