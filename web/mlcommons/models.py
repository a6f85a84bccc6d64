"""A registered model: reading, deploying, undeploying, updating and deleting it."""

from collections import defaultdict

from marshmallow import Schema, fields

from callboard import limits, schemas
from callboard.errors import Invalid
from callboard.models import arrivals, catalog, deploys, groups, operations, undeploys
from callboard.models.finalize import change, live_workers
from callboard.models.records import Model
from callboard.models.wanted import Placement
from callboard.store import Doc
from callboard.text import pack
from web.audit import recorded, recording
from web.context import now, send, sent, store
from web.mlcommons import documents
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

    name = schemas.Text()
    description = schemas.Text(max_length=10 * limits.TEXT_LENGTH)
    model_group_id = schemas.Text()


@blueprint.on("GET", "/models/<name>")
def show(name: str) -> Doc:
    return documents.model_document(catalog.named(store(), name), catalog.history(store(), name))


@blueprint.on("GET POST", "/models/_search")
def search_models() -> Doc:
    found = {
        model.name: documents.model_document(model, history)
        for model, history in catalog.with_histories(store())
    }
    return search(documents.MODEL_INDEX, found, json_body())


@blueprint.on("POST", "/models/<name>/_deploy", "/models/<name>/_load")
def deploy(name: str) -> Doc:
    model = catalog.named(store(), name)
    asked = set(body(_DeploySchema())["node_ids"] or ())
    alive = {worker["_id"] for worker in live_workers(store())}
    if not (alive & asked if asked else alive):
        raise Invalid("no eligible node found: none of the workers asked for is alive")
    if left_out := asked and sorted({it.worker for it in model.live_replicas} - asked):
        raise Invalid(f"node_ids leaves out {left_out}, which hold the model; undeploy them first")
    task = begin_task(operations.Kind.DEPLOY, start_deploy(model, sorted(alive & asked)))
    return {"task_id": task["_id"], "task_type": "DEPLOY_MODEL", "status": "CREATED"}


def start_deploy(model: Model, nodes: list[str]) -> Model:
    with recording("model.deploy", model.name):
        return sent(
            deploys.deploy(store(), model.id, placement=Placement(workers=nodes), now=now())
        )


def begin_task(kind: operations.Kind, model: Model) -> Doc:
    nodes = documents.planned_nodes(model)
    notes = {"function_name": documents.function_of(model), "worker_node": nodes}
    return operations.begin(store(), kind, model, notes, now=now())


@blueprint.on("POST", "/models/<name>/_undeploy", "/models/<name>/_unload")
@blueprint.on("POST", "/models/_undeploy", "/models/_unload")
def undeploy(name: str | None = None) -> Doc:
    given = body(_UndeploySchema())
    if names := [name] if name else given["model_ids"]:
        chosen = [catalog.named(store(), each) for each in dict.fromkeys(names)]
    else:
        chosen = catalog.matching(store(), {"wanted": {"$ne": None}})
    stored = []
    for model in chosen:
        with recording("model.undeploy", model.name):
            nodes = given["node_ids"] or ()
            stored.append(sent(undeploys.undeploy(store(), model.id, nodes, now=now())))
    by_node: dict[str, Doc] = defaultdict(dict)
    for each in stored:
        for node, answer in undeploys.await_answers(store(), each).items():
            by_node[node][each.model.name] = answer
    return {node: {"stats": answers} for node, answers in by_node.items()}


@blueprint.on("PUT", "/models/<name>")
@recorded("model.update")
def update(name: str) -> Doc:
    changes = body(_UpdateSchema())
    group = changes.pop("model_group_id", None)
    membership = {groups.MEMBER_KEY: groups.get(store(), group)["_id"]} if group else {}

    def edit(model: Model) -> None:
        notes = pack(documents.notes_of(model) | changes)
        model.extra |= {documents.NOTES_KEY: notes, **membership}
        model.extra.pop(arrivals.REQUEST_KEY, None)  # it is no longer what was registered

    sent(change(store(), catalog.named(store(), name).id, edit, now=now()))
    return written(documents.MODEL_INDEX, name, "updated")


@blueprint.on("DELETE", "/models/<name>")
def delete(name: str) -> Doc:
    model = catalog.named(store(), name)
    with recording("model.delete", name):
        send(undeploys.delete(store(), model.id, now=now()))
    return written(documents.MODEL_INDEX, name, "deleted")
