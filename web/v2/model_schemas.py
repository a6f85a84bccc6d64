"""How `/api/v2` spells a model."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, TypedDict

from marshmallow import Schema, fields, post_load
from marshmallow.validate import Length, Range

from callboard.common import limits, schemas
from callboard.common.documents import Json
from callboard.common.errors import Invalid
from callboard.common.schemas import about
from callboard.formats.models import package
from callboard.models.desired_state import (
    DEFAULT_TIMEOUT_SECONDS,
    DEFAULT_WATCH_SECONDS,
    Autoscaling,
    Placement,
    RolloutPace,
)
from callboard.models.records import Model, ModelState, ReplicaState, Version
from callboard.models.registry.options import Difference
from callboard.models.rollout.undeploys import Answer
from callboard.protocol import abilities
from callboard.protocol.model_specs import ModelOptions
from callboard.protocol.replica_reports import Fault


def _replica_count(**options: Any) -> fields.Integer:
    return fields.Integer(strict=True, validate=Range(1, limits.MODEL_REPLICAS), **options)


def _worker_ids(description: str) -> fields.List[str]:
    return fields.List(
        schemas.Text(max_length=limits.NAME_LENGTH),
        validate=Length(max=limits.MODEL_REPLICAS),
        load_default=list,
        metadata=about(description),
    )


class _Amount(fields.String):
    """A count, as a number or as text, or a percentage."""

    def _deserialize(self, value: Any, attr: Any, data: Any, **kwargs: Any) -> str:
        return super()._deserialize(str(value) if type(value) is int else value, attr, data)


class NewVersion(ModelOptions, total=False):
    """What `NewVersionQuery` loads."""

    sha256: str


class NewVersionQuery(package.OptionsSchema):
    sha256 = schemas.Text(metadata=about("The zip's hash, to be checked."))


class AutoscalingSchema(Schema):
    max_replicas = _replica_count(required=True)
    min_replicas = fields.Integer(
        strict=True, validate=Range(0, limits.MODEL_REPLICAS), metadata=about("Default: 1.")
    )
    requests_per_replica = fields.Integer(
        strict=True,
        validate=Range(1, limits.MODEL_REQUESTS_PER_REPLICA),
        metadata=about("Waiting and running. Default: 2."),
    )
    scale_down_after = schemas.Number(
        validate=Range(2, limits.MODEL_WAIT_SECONDS), metadata=about("Seconds. Default: 60.")
    )

    @post_load
    def _build(self, given: Json, **_: Any) -> Autoscaling:
        return Autoscaling(**given)


class NewPlacementSchema(Schema):
    replicas = _replica_count(
        load_default=None, metadata=about("Spread over the workers. Default: one on each.")
    )
    workers = _worker_ids("Only these. Default: any.")
    labels = abilities.labels_field(load_default=dict)
    autoscaling = fields.Nested(
        AutoscalingSchema, load_default=None, metadata=about("Instead of `replicas`.")
    )

    @post_load
    def _build(self, given: Json, **_: Any) -> Placement:
        labels = abilities.from_labels(given["labels"])
        if given["replicas"] and given["autoscaling"]:
            raise Invalid("a placement takes replicas or autoscaling, not both")
        workers = sorted(set(given["workers"]))
        return Placement(given["replicas"], workers, labels, autoscaling=given["autoscaling"])


class DeployBody(TypedDict):
    """What `DeploySchema` loads."""

    version: int | None
    placement: Placement | None
    pace: RolloutPace
    timeout: float
    rollback: bool
    canary: int | None
    watch: float
    second_opinions: bool | None


class DeploySchema(Schema):
    version = fields.Integer(strict=True, load_default=None, metadata=about("Default: the newest."))
    placement = fields.Nested(
        NewPlacementSchema,
        load_default=None,
        metadata=about("Default: as it is deployed now, or else one replica on every worker."),
    )
    max_unavailable = _Amount(load_default=None, metadata=about("A count, or such as `25%`."))
    max_surge = _Amount(load_default=None, metadata=about("A count, or such as `25%`."))
    timeout = schemas.Number(
        load_default=DEFAULT_TIMEOUT_SECONDS,
        validate=Range(0, limits.MODEL_LOAD_SECONDS, min_inclusive=False),
        metadata=about("Seconds for each replica to load."),
    )
    rollback = schemas.Flag(load_default=True, metadata=about("Go back if the version fails."))
    canary = fields.Integer(
        strict=True,
        load_default=None,
        validate=Range(1, 99),
        metadata=about("Give it this percentage of the requests, until it is promoted."),
    )
    watch = schemas.Number(
        load_default=DEFAULT_WATCH_SECONDS,
        validate=Range(0, limits.MODEL_WAIT_SECONDS),
        metadata=about("Seconds after the rollout in which bad answers still undo it."),
    )
    second_opinions = schemas.Flag(
        load_default=None, metadata=about("Try a failed request again. Default: as before.")
    )

    @post_load
    def _gather_pace(self, given: Json, **_: Any) -> Json:
        pace = RolloutPace(given.pop("max_unavailable"), given.pop("max_surge"))
        return {"pace": pace, **given}


class ScaleSchema(Schema):
    replicas = _replica_count(required=True)


class _AtGeneration(Schema):
    generation = fields.Integer(
        load_default=None, metadata=about("Refuse with 409 if the model is no longer at this one.")
    )


class ConfirmedSchema(_AtGeneration):
    version = fields.Integer(
        load_default=None,
        metadata=about("Refuse if another would be deployed; do nothing if this one already is."),
    )


class UndeploySchema(_AtGeneration):
    workers = _worker_ids("Only from these. Default: from all.")


class DeleteQuery(Schema):
    force = fields.Boolean(load_default=False, metadata=about("Undeploy it first."))


class VersionSchema(Schema):
    version = fields.Integer(attribute="number")
    created_at = fields.DateTime()
    runtime = fields.String(attribute="spec.runtime", dump_default=None, allow_none=True)
    sha256 = fields.String(attribute="file.sha256", dump_default=None, allow_none=True)
    size = fields.Integer(attribute="file.size", dump_default=None, allow_none=True)
    memory_bytes = fields.Integer(metadata=about("What placement reckons for one replica."))
    error = fields.String(allow_none=True, metadata=about("Why its files never came."))
    spec = fields.Dict(metadata=about("How it is run."))
    rejected = fields.String(
        allow_none=True, metadata=about("Why its last rollout was halted or rolled back.")
    )
    mostly_failed = fields.Boolean(metadata=about("If so, no rollback goes to it."))


@dataclass
class AddedVersion(Version):
    name: str = ""  # the model's
    previous_version: int | None = None
    changes: list[Difference] = field(default_factory=list)


class DifferenceSchema(Schema):
    option = fields.String(required=True)
    before = fields.String(required=True, metadata=about("In words, and never a variable's value."))
    after = fields.String(required=True)


class AddedVersionSchema(VersionSchema):
    name = fields.String()
    previous_version = fields.Integer(allow_none=True, metadata=about("The last one with files."))
    changes = fields.List(fields.Nested(DifferenceSchema), metadata=about("Of options, since it."))


class PlacementSchema(Schema):
    replicas = fields.Integer(allow_none=True)
    workers = fields.List(fields.String())
    labels = fields.Function(
        lambda placement: abilities.to_labels(placement.labels),
        metadata={"type": "object"},
    )
    excluded = fields.List(fields.String(), metadata=about("Workers it was undeployed from."))
    autoscaling = fields.Nested(AutoscalingSchema, allow_none=True)


class CanarySchema(Schema):
    percent = fields.Integer(required=True, metadata=about("Of the requests that name no version."))
    stable = fields.Integer(required=True, metadata=about("The version that takes the rest."))


class WatchSchema(Schema):
    fallback = fields.Integer(
        required=True, metadata=about("The version that gives second opinions.")
    )
    ends_at = fields.DateTime(
        required=True, allow_none=True, metadata=about("Set when the rollout ends.")
    )


class ReplicaSchema(Schema):
    id = fields.String()
    worker = fields.String()
    version = fields.Integer()
    state = fields.String(metadata={"enum": [*map(str, ReplicaState), "FAILED"]})
    since = fields.DateTime()
    reason = fields.String(dump_default=None, allow_none=True, metadata=about("Why it failed."))
    sick = fields.Boolean(dump_default=False, metadata=about("It gets no work, and is replaced."))


class FailureSchema(Schema):
    worker = fields.String()
    version = fields.Integer()
    fault = fields.Enum(Fault, by_value=True)
    reason = fields.String()
    at = fields.DateTime()
    count = fields.Integer(metadata=about("Failures in a row."))


class ModelSchema(Schema):
    id = fields.String()
    name = fields.String()
    state = fields.Enum(ModelState)
    reason = fields.String(allow_none=True, metadata=about("Why it is not as wanted."))
    error = fields.String(
        attribute="wanted.error",
        dump_default=None,
        allow_none=True,
        metadata=about("Why the last deploy was halted or rolled back."),
    )
    version = fields.Function(
        lambda model: model.wanted.version if model.wanted else model.versions[-1].number,
        metadata={"type": "integer", **about("The one that is wanted, or else the newest.")},
    )
    generation = fields.Integer(metadata=about("Rises with every change of what is wanted."))
    placement = fields.Nested(
        PlacementSchema, attribute="wanted.placement", dump_default=None, allow_none=True
    )
    canary = fields.Nested(
        CanarySchema, attribute="wanted.canary", dump_default=None, allow_none=True
    )
    watch = fields.Nested(WatchSchema, attribute="wanted.watch", dump_default=None, allow_none=True)
    second_opinions = fields.Boolean()
    target = fields.Integer(metadata=about("How many replicas the placement calls for."))
    ready = fields.Function(lambda model: len(model.ready_replicas), metadata={"type": "integer"})
    replicas = fields.List(fields.Nested(ReplicaSchema))
    failures = fields.List(fields.Nested(FailureSchema), metadata=about("Since the last deploy."))
    versions = fields.List(fields.Nested(VersionSchema))
    deadline = fields.DateTime(allow_none=True)
    created_at = fields.DateTime()

    def get_attribute(self, obj: Model, attr: str, default: Any) -> Any:
        if attr == "replicas":
            return [*obj.replicas, *_failed_replicas(obj)]
        return super().get_attribute(obj, attr, default)


@dataclass
class _FailedReplica:
    id: str
    worker: str
    version: int
    since: datetime
    reason: str
    state: str = "FAILED"


def _failed_replicas(model: Model) -> list[_FailedReplica]:
    """The failures that leave the model short, as rows beside its replicas."""
    if model.state is ModelState.DEPLOYED:
        return []
    return [
        _FailedReplica(failure.replica, failure.worker, failure.version, failure.at, failure.reason)
        for failure in model.failures
        if not any(
            (replica.worker, replica.version) == (failure.worker, failure.version)
            and replica.since >= failure.at
            for replica in model.ready_replicas
        )
    ]


class Undeployed(TypedDict):
    name: str
    state: ModelState
    workers: dict[str, Answer]


class UndeployedSchema(Schema):
    name = fields.String()
    state = fields.Enum(ModelState)
    workers = fields.Dict(fields.String(), fields.Enum(Answer, by_value=True))


class EventSchema(Schema):
    at = fields.DateTime()
    event = fields.String(metadata=about("A command, a failure, or the state that it entered."))
    version = fields.Integer(allow_none=True)
    generation = fields.Integer()
    cause = fields.String()
