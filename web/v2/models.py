from flask import request

from callboard.common import limits
from callboard.common.documents import Json
from callboard.common.errors import Invalid
from callboard.common.strict_json import parse_json
from callboard.formats.models import variables
from callboard.models import catalog
from callboard.models.records import Model
from callboard.models.registry import versions
from callboard.models.registry.options import since_last
from callboard.models.rollout import deploys, undeploys
from callboard.models.rollout.confirming import Confirmed
from callboard.protocol.model_specs import ModelOptions, ModelSpec
from callboard.protocol.scopes import Scope
from callboard.store.paging import Cursor, Page
from callboard.store.records.models import ModelEvent
from web.audit import recorded
from web.auth import needs
from web.bodies import body_chunks
from web.context import now, offload, send, sent, store
from web.v2 import model_schemas as shapes
from web.v2.base import BINARY, Blueprint, PageQuery, page_of

blueprint = Blueprint("models", "Models: their versions, and where they are deployed.")

_ZIP = {"content": {"application/zip": {"schema": BINARY}}}
_ENV_HEADER = {
    "in": "header",
    "name": variables.HEADER,
    "schema": {"type": "string"},
    "description": "Its variables, as a JSON object. They are never shown again.",
}


def _id_of(name: str) -> str:
    return catalog.named(store(), name).id


@blueprint.route("/models")
@needs(Scope.OPERATOR)
@blueprint.arguments(PageQuery, location="query")
@blueprint.response(200, page_of(shapes.ModelSchema))
def list_models(query: dict[str, Cursor]) -> Page[Model]:
    """List the models, by name."""
    return catalog.listing(store(), query["cursor"])


@blueprint.route("/models/<name>")
@needs(Scope.OPERATOR)
@blueprint.response(200, shapes.ModelSchema)
def show_model(name: str) -> Model:
    """A model's state, versions and replicas."""
    return catalog.named(store(), name)


@blueprint.route("/models/<name>/history")
@needs(Scope.OPERATOR)
@blueprint.response(200, page_of(shapes.EventSchema))
def model_history(name: str) -> Page[ModelEvent]:
    """Every change with its cause, oldest first, on one page."""
    return Page(catalog.history(store(), name), None)


@blueprint.route("/models/<name>/versions", methods=["POST"])
@needs(Scope.OPERATOR)
@blueprint.doc(requestBody=_ZIP, parameters=[_ENV_HEADER])
@blueprint.arguments(shapes.NewVersionQuery, location="query")
@blueprint.response(201, shapes.AddedVersionSchema)
@recorded("model.add")
def add_version(options: shapes.NewVersion, name: str) -> shapes.AddedVersion:
    """Store the body, a zip, as the model's next version. The first one creates the model."""
    sha256, chunks = options.pop("sha256", None), body_chunks(limits.MODEL_BYTES, "the model")
    env = _variables()
    added = versions.add(
        store(), name, chunks, options, env=env, sha256=sha256, inspect=inspect_apart, now=now()
    )
    every = sent(added).versions
    last, changes = since_last(every)
    return shapes.AddedVersion(**vars(every[-1]), name=name, previous_version=last, changes=changes)


@blueprint.route("/models/<name>/versions/<int:version>", methods=["DELETE"])
@needs(Scope.OPERATOR)
@blueprint.response(204)
@recorded("model.delete_version")
def delete_version(name: str, version: int) -> None:
    """Delete one version that is not in use."""
    sent(versions.remove(store(), _id_of(name), version, now=now()))


@blueprint.route("/models/<name>/deploy", methods=["POST"])
@needs(Scope.OPERATOR)
@blueprint.arguments(shapes.DeploySchema)
@blueprint.response(202, shapes.ModelSchema)
@recorded("model.deploy")
def deploy_model(body: shapes.DeployBody, name: str) -> Model:
    """Deploy a version, as a rolling update if another is serving."""
    return sent(deploys.deploy(store(), _id_of(name), **body, now=now()))


@blueprint.route("/models/<name>/scale", methods=["POST"])
@needs(Scope.OPERATOR)
@blueprint.arguments(shapes.ScaleSchema)
@blueprint.response(202, shapes.ModelSchema)
@recorded("model.scale")
def scale_model(body: dict[str, int], name: str) -> Model:
    """Fix the number of replicas, which ends autoscaling."""
    return sent(deploys.scale(store(), _id_of(name), body["replicas"], now=now()))


@blueprint.route("/models/<name>/promote", methods=["POST"])
@needs(Scope.OPERATOR)
@blueprint.arguments(shapes.ConfirmedSchema, required=False)
@blueprint.response(202, shapes.ModelSchema)
@recorded("model.promote")
def promote_model(body: Json, name: str) -> Model:
    """Roll the canary's version out to every replica."""
    return sent(deploys.promote(store(), _id_of(name), Confirmed(**body), now=now()))


@blueprint.route("/models/<name>/rollback", methods=["POST"])
@needs(Scope.OPERATOR)
@blueprint.arguments(shapes.ConfirmedSchema, required=False)
@blueprint.response(202, shapes.ModelSchema)
@recorded("model.rollback")
def roll_back_model(body: Json, name: str) -> Model:
    """End a canary, or deploy the last other good version."""
    return sent(deploys.roll_back(store(), _id_of(name), Confirmed(**body), now=now()))


@blueprint.route("/models/<name>/undeploy", methods=["POST"])
@needs(Scope.OPERATOR)
@blueprint.arguments(shapes.UndeploySchema)
@blueprint.response(200, shapes.UndeployedSchema)
@recorded("model.undeploy")
def undeploy_model(body: Json, name: str) -> shapes.Undeployed:
    """Stop its replicas, from any state, and wait at most 5 seconds for each worker's answer."""
    deploys.check_workers(store(), body["workers"])
    undeploy = sent(undeploys.undeploy(store(), _id_of(name), **body, now=now()))
    answers = undeploys.await_answers(store(), undeploy)
    return {"name": name, "state": undeploy.model.state, "workers": answers}


@blueprint.route("/models/<name>", methods=["DELETE"])
@needs(Scope.OPERATOR)
@blueprint.arguments(shapes.DeleteQuery, location="query")
@blueprint.response(204)
@recorded("model.delete")
def delete_model(query: dict[str, bool], name: str) -> None:
    """Delete a model with all its versions. One in use is refused, unless `force` is set."""
    model_id = _id_of(name)
    if query["force"]:
        undeploys.await_answers(store(), sent(undeploys.undeploy(store(), model_id, now=now())))
    send(undeploys.delete(store(), model_id, now=now()))


def inspect_apart(file_id: str, options: ModelOptions) -> ModelSpec:
    return offload(versions.inspect_file, file_id, options)


def _variables() -> dict[str, str]:
    try:
        given = parse_json(request.headers.get(variables.HEADER, "{}").encode("latin-1"))
    except Invalid:
        raise Invalid(f"the header {variables.HEADER} must be a JSON object") from None
    return variables.checked(given)
