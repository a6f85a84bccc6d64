"""`models`, `arrivals`, `operations`, `model_groups` and `model_logs`."""

from datetime import datetime
from enum import StrEnum
from typing import NotRequired, TypedDict

from callboard.protocol.file_refs import FileRef


class ModelEvent(TypedDict):
    """A line of a model's history."""

    at: datetime
    event: str  # a command, a failure, or the state that it entered
    version: int | None
    generation: int  # the model's, at that time
    cause: str


class ReplicaBooking(TypedDict):
    worker: str
    memory_bytes: int
    gpus: NotRequired[int]


class RolloutError(TypedDict):
    error: str | None


class ModelDocument(TypedDict):
    """A stored `models.records.Model`, which has every field and explains it, and its history.

    Only what is read with a projection is named here. Read the whole with `Model.from_doc`.
    """

    _id: str
    name: str
    reason: str | None
    wanted: RolloutError | None
    replicas: list[ReplicaBooking]
    history: list[ModelEvent]  # oldest first; most reads leave it out


class Arrival(TypedDict):
    """A version's zip that is still to come. It has one of `total_chunks`, `url` and `repo`."""

    _id: str  # the version's
    model: str  # the model's id
    number: int  # the version's
    total_chunks: int | None  # of an upload
    url: str | None
    repo: str | None  # `OWNER/REPO` on the Hugging Face Hub
    sha256: str | None  # what the zip's must be
    converts: NotRequired[bool]  # the zip holds TorchScript, and what is stored is made from it
    options: str  # packed `ModelOptions`
    chunks: dict[str, FileRef]  # those uploaded so far, by their number from 0
    due_at: datetime | None  # when control may next take it; `None` while chunks are missing
    expires_at: datetime  # when it is given up


class OperationKind(StrEnum):
    REGISTER = "register"
    DEPLOY = "deploy"


class Ending(StrEnum):
    DONE = "done"
    PARTLY_DONE = "partly_done"
    FAILED = "failed"


class OperationNotes(TypedDict):
    """What ML Commons shows of a task."""

    function_name: str  # such as `TEXT_EMBEDDING`
    worker_node: list[str]  # those loading or holding the model; from its end, those that held it


class OperationResult(TypedDict, total=False):
    """The fields that are set when an operation ends."""

    ending: Ending | None  # `None` while it is under way
    ended_at: datetime | None
    error: str | None
    notes: OperationNotes  # set from the start
    failures: list[list[str]]  # of a deploy: each a worker and its reason


class Operation(OperationResult):
    """A register or a deploy, which ML Commons calls a task."""

    _id: str  # sorts by time
    kind: OperationKind
    model: str  # the model's id
    name: str  # the model's, kept for after it is deleted
    generation: int  # the model's, once this operation was stored in it
    created_at: datetime


class GroupLabel(TypedDict, total=False):
    """The fields of a group that its maker gives, and may change."""

    name: str  # unique
    description: str | None


class ModelGroup(GroupLabel):
    """A model names its group in its `extra`."""

    _id: str
    created_at: datetime
    updated_at: datetime


class ModelLogPiece(TypedDict):
    """Some lines that a replica printed."""

    _id: str  # its worker, its replica and its place among that replica's pieces
    model: str  # the model's id
    number: int  # its place among the model's pieces, from 1
    replica: str
    worker: str
    version: int
    at: datetime  # when it reached the server
    text: str
    end: int  # how much of the replica's allowance was used up to here
