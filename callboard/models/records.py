"""A model's document: its versions, what is wanted of it, and its replicas."""

from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Self, TypedDict, cast

from callboard.common.documents import from_document, to_document, unpack
from callboard.common.errors import NotFound
from callboard.common.text import quoted
from callboard.models.desired_state import DesiredState
from callboard.protocol import model_abilities
from callboard.protocol.file_refs import FileRef
from callboard.protocol.model_specs import ModelSpec
from callboard.protocol.replica_reports import Fault
from callboard.store.records.models import ModelDocument, ModelEvent

_FAILURES_TO_JUDGE = 5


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
    number: int  # counted from 1 in its model, and never given out again
    created_at: datetime
    file: FileRef | None = None  # the zip
    packed_spec: str = "{}"  # read it as `spec`
    memory_bytes: int = 0  # what one replica needs
    expires_at: datetime | None = None  # set while its file is awaited
    error: str | None = None  # why its file never came
    answered: int = 0  # requests, over its life
    failed: int = 0  # those on which it crashed, or raised an error unless another version did too
    rejected: str | None = None  # why its last rollout was halted or rolled back
    packed_env: str = field(default="{}", repr=False)  # read it as `env`
    gpus: int = 0  # what one replica needs
    files_of: str | None = None  # set if it came with no upload; read it as `uploaded_as`
    faults: int = 0  # the requests that it failed and another version answered

    @property
    def env(self) -> dict[str, str]:
        """Secret: only for the workers that start it."""
        env: dict[str, str] = unpack(self.packed_env)
        return env

    @property
    def uploaded_as(self) -> str:
        """The id of the version that owns its zip, which may have been deleted since."""
        return self.files_of or self.id

    @property
    def needs(self) -> set[str]:
        """The abilities that its workers must have."""
        return model_abilities.needs(self.spec)

    @property
    def mostly_failed(self) -> bool:
        """Once it has answered, a failure may be the input's unless another version answers it."""
        own = self.faults if self.answered else self.failed
        return own >= _FAILURES_TO_JUDGE and own > self.answered

    @property
    def spec(self) -> ModelSpec:
        spec: ModelSpec = unpack(self.packed_spec)
        return spec


@dataclass
class Replica:
    """One process of one version on one worker."""

    id: str
    worker: str
    incarnation: str  # the worker's; the replica is lost when that ends
    version: int  # its number
    memory_bytes: int  # reserved on its worker
    state: ReplicaState
    since: datetime  # when it entered this state
    deadline: datetime | None = None  # for starting or stopping
    moving: bool = False  # serves until a replica on an emptier worker is ready
    stop_heard: bool = False  # its worker has begun to stop it
    has_answered: bool = False
    strikes: float = 0.0  # failed requests that another replica answered; its own answers undo them
    sick: bool = False  # it is given no requests, and is replaced
    gpus: int = 0  # reserved on its worker


@dataclass
class Failure:
    """The latest failure of the model on one worker."""

    replica: str  # its id
    worker: str
    version: int
    fault: Fault
    reason: str
    at: datetime
    count: int  # in a row
    retry_at: datetime  # until then, this worker gets no new replica of this version

    def describe(self) -> str:
        return f"worker {self.worker}: {self.reason}"


@dataclass
class Demand:
    """The requests that were waiting or running in one web process."""

    sender: str
    requests: int
    at: datetime


@dataclass
class Need:
    """The last time that the requests called for this many replicas."""

    replicas: int
    at: datetime


class Extra(TypedDict, total=False):
    """What ML Commons keeps about a model."""

    ml_commons: str  # packed: the caller's description, which is only shown
    group: str | None  # the id of its `ModelGroup`
    registration: str  # a digest of the call that made it; an index keeps these unique


@dataclass
class Model:
    """A document of `models`. Only `rollout.finalize.change` changes a stored one."""

    id: str
    name: str  # unique
    created_at: datetime
    revision: int = 0  # raised by each write, so that racing changes read again
    state: ModelState = ModelState.REGISTERING
    reason: str | None = None  # why it is not as wanted
    versions: list[Version] = field(default_factory=list)  # oldest first
    last_number: int = 0  # of the newest version that it ever had
    generation: int = 0  # raised by each change of what is wanted
    wanted: DesiredState | None = None  # `None` unless it is to be deployed
    deadline: datetime | None = None  # set while a deploy is under way
    target: int = 0  # how many replicas the placement calls for
    replicas: list[Replica] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)  # since the last deploy, oldest first
    deployed_versions: list[int] = field(default_factory=list)  # the latest is last
    check_at: datetime | None = None  # when a sweep must look again
    fleet: str | None = None  # a digest of the workers that it was last planned for
    extra: Extra = field(default_factory=Extra)
    second_opinions: bool = True  # whether a failed request is tried again
    called_at: datetime | None = None  # when requests were last reported
    demand: list[Demand] = field(default_factory=list)
    needs: list[Need] = field(default_factory=list)  # the largest and oldest is first
    # What happened since it was read; saving appends these to the stored history.
    events: list[ModelEvent] = field(default_factory=list)

    @classmethod
    def from_doc(cls, doc: ModelDocument) -> Self:
        return from_document({**doc, "id": doc["_id"], "events": []}, cls)

    def to_doc(self) -> ModelDocument:
        """Without its history."""
        fields = to_document(self)
        del fields["events"]
        return cast(ModelDocument, {"_id": fields.pop("id"), **fields})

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
        if self.wanted and (self.state is ModelState.DEPLOYING or self.is_scaled_to_zero):
            versions.add(self.wanted.main_version)
        return versions

    @property
    def answering_versions(self) -> set[int]:
        """Those that are ready, or that a request would start from zero."""
        ready = {replica.version for replica in self.ready_replicas}
        return self.serving_versions if self.is_scaled_to_zero else ready

    @property
    def shown_version(self) -> Version:
        """The one that describes the model: the wanted one, or else the newest."""
        return self.version(self.wanted.version) if self.wanted else self.versions[-1]

    @property
    def is_scaled_to_zero(self) -> bool:
        """Its next request starts a replica."""
        return self.state is ModelState.DEPLOYED and not self.target

    @property
    def good_versions(self) -> list[int]:
        """Those that it may go back to. The latest is last."""
        failing = {version.number for version in self.versions if version.mostly_failed}
        return [number for number in self.deployed_versions if number not in failing]

    @property
    def last_good(self) -> int | None:
        return next(reversed(self.good_versions), None)

    @property
    def fallback(self) -> int | None:
        """The version that checks a watched one's failures, if it runs or may yet be started."""
        if not (watch := self.wanted and self.wanted.watch):
            return None
        runs = any(replica.version == watch.fallback for replica in self.live_replicas)
        return watch.fallback if runs or not watch.recalled else None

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
        self.events.append(
            ModelEvent(
                at=now, event=event, version=version, generation=self.generation, cause=cause
            )
        )
