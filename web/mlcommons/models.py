"""A registered model: reading, deploying, undeploying, updating and deleting it."""

from collections import defaultdict

from flask import Response, jsonify
from marshmallow import Schema, fields
from marshmallow.validate import Length

from callboard.common import limits, schemas
from callboard.compat.mlcommons import nodes, registrations
from callboard.models import catalog
from callboard.models.rollout import undeploys
from callboard.store.records.models import OperationKind
from web.audit import recorded, recording
from web.context import now, send, sent, store
from web.mlcommons import documents, tasks
from web.mlcommons.base import Blueprint, body, json_body, written
from web.mlcommons.search import search

blueprint = Blueprint("models")

_UPDATABLE = "Only name, description and model_group_id can be updated; register it anew."


class _DeploySchema(Schema):
    node_ids = fields.List(schemas.Text(), load_default=list, allow_none=True)


class _UndeploySchema(_DeploySchema):
    model_ids = fields.List(schemas.Text(), load_default=list, allow_none=True)


class _UpdateSchema(Schema):
    error_messages = {"unknown": _UPDATABLE}  # noqa: RUF012

    name = schemas.Text(validate=Length(min=1))
    description = schemas.Text(max_length=10 * limits.TEXT_LENGTH)
    model_group_id = schemas.Text()


@blueprint.on("GET", "/models/<name>")
def show(name: str) -> Response:
    model = catalog.named(store(), name)
    return jsonify(documents.model_document(model, catalog.history(store(), name)))


@blueprint.on("GET POST", "/models/_search")
def search_models() -> Response:
    found = {
        model.name: documents.model_document(model, history)
        for model, history in catalog.with_histories(store())
    }
    return search(documents.MODEL_INDEX, found, json_body())


@blueprint.on("POST", "/models/<name>/_deploy", "/models/<name>/_load")
def deploy(name: str) -> Response:
    model = catalog.named(store(), name)
    node_ids = body(_DeploySchema())["node_ids"] or ()
    with recording("model.deploy", name):
        model = sent(nodes.deploy(store(), model, node_ids, now=now()))
    task_id = tasks.begin(OperationKind.DEPLOY, model)
    return jsonify(task_id=task_id, task_type="DEPLOY_MODEL", status="CREATED")


@blueprint.on("POST", "/models/<name>/_undeploy", "/models/<name>/_unload")
@blueprint.on("POST", "/models/_undeploy", "/models/_unload")
def undeploy(name: str | None = None) -> Response:
    given = body(_UndeploySchema())
    if names := [name] if name else given["model_ids"]:
        chosen = [catalog.named(store(), each) for each in dict.fromkeys(names)]
    else:
        chosen = catalog.deployed(store())
    node_ids, stored = given["node_ids"] or (), []
    for model in chosen:
        with recording("model.undeploy", model.name):
            stored.append(sent(undeploys.undeploy(store(), model.id, node_ids, now=now())))
    by_node: dict[str, dict[str, undeploys.Answer]] = defaultdict(dict)
    for each in stored:
        for node, answer in undeploys.await_answers(store(), each).items():
            by_node[node][each.model.name] = answer
    return jsonify({node: {"stats": answers} for node, answers in by_node.items()})


@blueprint.on("PUT", "/models/<name>")
@recorded("model.update")
def update(name: str) -> Response:
    changes = body(_UpdateSchema())
    group = changes.pop("model_group_id", None)
    sent(registrations.amend(store(), catalog.named(store(), name).id, changes, group, now=now()))
    return written(documents.MODEL_INDEX, name, "updated")


@blueprint.on("DELETE", "/models/<name>")
def delete(name: str) -> Response:
    model = catalog.named(store(), name)
    with recording("model.delete", name):
        send(undeploys.delete(store(), model.id, now=now()))
    return written(documents.MODEL_INDEX, name, "deleted")
