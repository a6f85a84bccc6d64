"""A model's document: its versions, what is wanted of it, and its replicas."""

from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Any, Self

from callboard.common.documents import plain, unpack
from callboard.common.errors import NotFound
from callboard.common.text import quoted
from callboard.models.desired_state import Wanted
from callboard.protocol.replica_reports import Fault


class ModelState(StrEnum):
    REGISTERING = "REGISTERING"
    REGISTERED = "REGISTERED"
    DEPLOYING = "DEPLOYING"
    DEPLOYED = "DEPLOYED"
    PARTIALLY_DEPLOYED = "PARTIALLY_DEPLOYED"
    DEPLOY_FAILED = "DEPLOY_FAILED"
    UNDEPLOYED = "UNDEPLOYED"


class ReplicaState(StrEnum):
    STARTING = "STARTING"
    READY = "READY"
    STOPPING = "STOPPING"


@dataclass
class Version:
    """One zip and its spec. Without a `file`, it is still arriving or has an `error`."""

    id: str
    number: int
    created_at: datetime
    file: dict[str, Any] | None = None  # id, sha256, size
    packed_spec: str = "{}"
    memory_bytes: int = 0
    expires_at: datetime | None = None  # set while its file is awaited
    error: str | None = None

    @property
    def spec(self) -> dict[str, Any]:
        spec: dict[str, Any] = unpack(self.packed_spec)
        return spec


@dataclass
class Replica:
    id: str
    worker: str
    incarnation: str
    version: int
    memory_bytes: int
    state: ReplicaState
    since: datetime  # when it entered this state
    deadline: datetime | None = None  # for starting or stopping
    moving: bool = False  # serves until a replica on an emptier worker is ready
    stop_heard: bool = False  # its worker has begun to stop it


@dataclass
class Failure:
    """The latest failure of the model on one worker."""

    replica: str
    worker: str
    version: int
    fault: Fault
    reason: str
    at: datetime
    count: int  # in a row
    retry_at: datetime

    def describe(self) -> str:
        return f"worker {self.worker}: {self.reason}"


@dataclass
class Model:
    id: str
    name: str
    created_at: datetime
    revision: int = 0
    state: ModelState = ModelState.REGISTERING
    reason: str | None = None  # why it is not as wanted
    versions: list[Version] = field(default_factory=list)
    last_number: int = 0
    generation: int = 0
    wanted: Wanted | None = None
    deadline: datetime | None = None  # set while a deploy is under way
    target: int = 0  # how many replicas the placement calls for
    replicas: list[Replica] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    deployed_versions: list[int] = field(default_factory=list)  # the latest is last
    check_at: datetime | None = None  # when a sweep must look again
    fleet: str | None = None  # a digest of the workers that it was last planned for
    extra: dict[str, Any] = field(default_factory=dict)  # a protocol's own notes, by protocol
    # What happened since it was read; saving appends these to the stored history.
    events: list[dict[str, Any]] = field(default_factory=list)

    @classmethod
    def from_doc(cls, doc: dict[str, Any]) -> Self:
        stored = {name: value for name, value in doc.items() if name not in ("_id", "history")}
        nested: dict[str, Any] = {
            "state": ModelState(doc["state"]),
            "wanted": doc["wanted"] and Wanted.from_doc(doc["wanted"]),
            "versions": [Version(**version) for version in doc["versions"]],
            "replicas": [
                Replica(**r | {"state": ReplicaState(r["state"])}) for r in doc["replicas"]
            ],
            "failures": [Failure(**f | {"fault": Fault(f["fault"])}) for f in doc["failures"]],
        }
        return cls(id=doc["_id"], **stored | nested)

    def to_doc(self) -> dict[str, Any]:
        doc = plain(self)
        del doc["events"]
        return {"_id": doc.pop("id"), **doc}

    def version(self, number: int) -> Version:
        for version in self.versions:
            if version.number == number:
                return version
        raise NotFound(f"model {quoted(self.name)} has no version {number}")

    @property
    def live_replicas(self) -> list[Replica]:
        """Those that serve, or are about to."""
        return [r for r in self.replicas if r.state is not ReplicaState.STOPPING]

    @property
    def ready_replicas(self) -> list[Replica]:
        return [r for r in self.replicas if r.state is ReplicaState.READY]

    @property
    def serving_versions(self) -> set[int]:
        """The versions for which a request is worth queueing, if only to wait out a gap."""
        versions = {replica.version for replica in self.live_replicas}
        if self.wanted and self.state is ModelState.DEPLOYING:
            versions.add(self.wanted.version)
        return versions

    @property
    def last_deployed(self) -> int | None:
        return self.deployed_versions[-1] if self.deployed_versions else None

    def note_progress(self, now: datetime) -> None:
        """Start the deploy's deadline afresh: it bounds one step, however many there are."""
        if self.wanted:
            self.deadline = now + self.wanted.load_time

    def give_up_on(self, version: Version, reason: str, now: datetime) -> None:
        """Stop waiting for a version's file."""
        version.expires_at, version.error = None, reason
        self.note("add_failed", reason, now, version.number)

    def note(self, event: str, cause: str, now: datetime, version: int | None = None) -> None:
        """Add a line to the history."""
        if version is None and self.wanted:
            version = self.wanted.version
        line = {"at": now, "event": event, "version": version, "generation": self.generation}
        self.events.append(line | {"cause": cause})
