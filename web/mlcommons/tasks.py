"""Tasks: how a register or a deploy is going.

A deploy that an undeploy cut short is `FAILED`. Once a deploy has ended, its `worker_node` lists
the nodes that held the model.
"""

from flask import Response, jsonify

from callboard.models import operations
from callboard.models.records import Model
from callboard.store.records.models import OperationKind, OperationNotes
from web.audit import recorded
from web.context import now, store
from web.mlcommons.base import Blueprint, json_body, written
from web.mlcommons.documents import TASK_INDEX, function_of, task_document
from web.mlcommons.search import search

blueprint = Blueprint("tasks")


def begin(kind: OperationKind, model: Model) -> str:
    """Gives the id of a new task."""
    nodes = sorted({replica.worker for replica in model.live_replicas})
    notes = OperationNotes(function_name=function_of(model), worker_node=nodes)
    return operations.begin(store(), kind, model, notes, now=now())["_id"]


@blueprint.on("GET", "/tasks/<task_id>")
def show(task_id: str) -> Response:
    return jsonify(task_document(operations.get(store(), task_id, now=now())))


@blueprint.on("GET POST", "/tasks/_search")
def search_tasks() -> Response:
    found = {it["_id"]: task_document(it) for it in operations.matching(store(), {}, now=now())}
    return search(TASK_INDEX, found, json_body())


@blueprint.on("DELETE", "/tasks/<task_id>")
@recorded("model_task.delete")
def delete(task_id: str) -> Response:
    operations.delete(store(), task_id, now=now())
    return written(TASK_INDEX, task_id, "deleted")
