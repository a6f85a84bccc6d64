"""Tasks: how a register or a deploy is going."""

from callboard.models import operations
from callboard.store import Doc
from web.audit import recorded
from web.context import now, store
from web.mlcommons.base import Blueprint, json_body, written
from web.mlcommons.documents import TASK_INDEX, task_document
from web.mlcommons.search import search

blueprint = Blueprint("tasks")


@blueprint.on("GET", "/tasks/<task_id>")
def show(task_id: str) -> Doc:
    return task_document(operations.get(store(), task_id, now=now()))


@blueprint.on("GET POST", "/tasks/_search")
def search_tasks() -> Doc:
    found = {it["_id"]: task_document(it) for it in operations.matching(store(), {}, now=now())}
    return search(TASK_INDEX, found, json_body())


@blueprint.on("DELETE", "/tasks/<task_id>")
@recorded("model_task.delete")
def delete(task_id: str) -> Doc:
    operations.delete(store(), task_id, now=now())
    return written(TASK_INDEX, task_id, "deleted")
