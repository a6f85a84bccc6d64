"""Callboard's records as ML Commons' documents, which hold callers' own JSON and are searched."""

import json

from callboard.common.documents import Json
from callboard.compat.mlcommons.registrations import notes_of
from callboard.formats.models.layout import Runtime
from callboard.models.records import Model, ModelState
from callboard.store.records.models import Ending, ModelEvent, ModelGroup, Operation, OperationKind
from web.mlcommons.base import millis, present

MODEL_INDEX, TASK_INDEX = ".plugins-ml-model", ".plugins-ml-task"
GROUP_INDEX = ".plugins-ml-model-group"
FUNCTIONS: dict[str, str] = {
    Runtime.EMBEDDING: "TEXT_EMBEDDING",
    Runtime.CROSS_ENCODER: "TEXT_SIMILARITY",
}
TASK_TYPES = {OperationKind.REGISTER: "REGISTER_MODEL", OperationKind.DEPLOY: "DEPLOY_MODEL"}

# A register task is never RUNNING: opensearch-py-ml takes any state but CREATED for its end.
_UNDER_WAY = {OperationKind.REGISTER: "CREATED", OperationKind.DEPLOY: "RUNNING"}
_TASK_STATES = {
    Ending.DONE: "COMPLETED",
    Ending.PARTLY_DONE: "COMPLETED_WITH_ERROR",
    Ending.FAILED: "FAILED",
}
_TIMES = {
    "last_registered_time": "add",
    "last_deployed_time": ModelState.DEPLOYED,
    "last_undeployed_time": ModelState.UNDEPLOYED,
}


def function_of(model: Model) -> str:
    runtime = model.shown_version.spec.get("runtime", "")
    return FUNCTIONS.get(runtime) or notes_of(model).get("function_name") or "CUSTOM"


def planned_nodes(model: Model) -> list[str]:
    if model.wanted is None:
        return []
    chosen = {it.worker for it in model.live_replicas} | {it.worker for it in model.failures}
    return sorted(model.wanted.placement.workers or chosen)


def serving_nodes(model: Model) -> list[str]:
    return sorted({replica.worker for replica in model.ready_replicas})


def model_document(model: Model, history: list[ModelEvent]) -> Json:
    version, notes = model.shown_version, notes_of(model)
    file, function = version.file, function_of(model)
    latest = {line["event"]: millis(line["at"]) for line in history}
    placement = model.wanted.placement if model.wanted else None
    is_as_registered = version.number == 1 or not file
    registered_hash = notes.get("model_content_hash_value") if is_as_registered else None
    document = {
        "name": model.name,
        "model_version": str(version.number),
        "model_format": "ONNX" if "file" in version.spec else None,
        **notes,
        "model_id": model.name,
        "model_group_id": model.extra.get("group"),
        "algorithm": function,
        "function_name": function,
        "model_state": model.state,
        "error": version.error or model.reason,
        "model_content_size_in_bytes": file and file["size"],
        # What was registered, though a converted model's zip has another.
        "model_content_hash_value": registered_hash or (file and file["sha256"]),
        "created_time": millis(model.created_at),
        "last_updated_time": millis(history[-1]["at"] if history else model.created_at),
        **{name: latest.get(event) for name, event in _TIMES.items()},
        "planning_worker_nodes": planned_nodes(model),
        "planning_worker_node_count": len(planned_nodes(model)),
        "current_worker_node_count": len(serving_nodes(model)),
        "deploy_to_all_nodes": placement and not any(vars(placement).values()),
        "is_hidden": False,
    }
    return present(document)


def task_document(operation: Operation) -> Json:
    kind, ending, failures = operation["kind"], operation["ending"], operation.get("failures")
    document = {
        "model_id": operation["name"],
        "task_type": TASK_TYPES[kind],
        "state": _TASK_STATES[ending] if ending else _UNDER_WAY[kind],
        **operation["notes"],
        "create_time": millis(operation["created_at"]),
        "last_update_time": millis(operation["ended_at"] or operation["created_at"]),
        "is_async": True,
        "error": json.dumps(dict(failures)) if failures else operation.get("error"),
    }
    return present(document)


def group_document(group: ModelGroup) -> Json:
    document = {
        "name": group["name"],
        "model_group_id": group["_id"],
        "description": group["description"],
        "access": "private",
        "created_time": millis(group["created_at"]),
        "last_updated_time": millis(group["updated_at"]),
    }
    return present(document)
