"""How a model's requests have gone, and what a drain would do to the models."""

from marshmallow import Schema, fields

from callboard.common.schemas import about
from callboard.fleet import workers
from callboard.models import catalog
from callboard.models.rollout import stranded
from callboard.predictions import traffic
from callboard.protocol.scopes import Scope
from callboard.store.paging import Page
from web.auth import needs
from web.context import now, services, store
from web.v2.base import Blueprint, page_of

blueprint = Blueprint("model-traffic", "How models answer, and what a drain would do to them.")


def _latency() -> fields.Dict:
    return fields.Dict(
        fields.String(),
        fields.Raw(),
        required=True,
        allow_none=True,
        metadata=about("`count`, and in seconds `min`, `max`, `average`, `p50`, `p90`, `p99`."),
    )


class VersionTrafficSchema(Schema):
    version = fields.Integer(required=True)
    requests = fields.Integer(required=True, metadata=about("Those that went to it first."))
    errors = fields.Integer(
        required=True, metadata=about("Also those that a second opinion answered.")
    )
    latency = _latency()


class TrafficSchema(Schema):
    since = fields.DateTime(attribute="counts.since", allow_none=True, required=True)
    requests = fields.Integer(attribute="counts.requests", required=True)
    errors = fields.Integer(
        attribute="counts.errors", required=True, metadata=about("As callers saw them.")
    )
    outcomes = fields.Dict(
        fields.String(), fields.Integer(), attribute="counts.outcomes", required=True
    )
    rescued = fields.Integer(
        attribute="counts.rescued",
        required=True,
        metadata=about("Failures that a second opinion answered."),
    )
    latency = _latency()
    versions = fields.List(
        fields.Nested(VersionTrafficSchema),
        required=True,
        metadata=about("Those in use, and the one to go back to."),
    )


class StrandedSchema(Schema):
    model = fields.String(required=True)
    reason = fields.String(required=True, metadata=about("Why its replica has nowhere to go."))
    goes_down = fields.Boolean(required=True, metadata=about("No other worker has a replica."))


@blueprint.route("/models/<name>/traffic")
@needs(Scope.OPERATOR)
@blueprint.response(200, TrafficSchema)
def model_traffic(name: str) -> traffic.Traffic:
    """Counts and latencies of a model's requests, in all and by version."""
    return traffic.of(services().dispatcher.redis, catalog.named(store(), name))


@blueprint.route("/workers/<worker_id>/stranded-models")
@needs(Scope.OPERATOR)
@blueprint.response(200, page_of(StrandedSchema))
def stranded_models(worker_id: str) -> Page[stranded.Stranded]:
    """The models whose replicas would have nowhere to go if this worker were drained."""
    return Page(stranded.by_drain(store(), workers.get(store(), worker_id)["_id"], now=now()), None)
