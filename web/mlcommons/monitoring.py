"""The profile and the stats: what each node holds, and how its predictions have gone."""

from collections import Counter, defaultdict
from collections.abc import Collection
from typing import NotRequired, TypedDict

from flask import Response, jsonify
from marshmallow import Schema, fields

from callboard.common import schemas
from callboard.common.documents import Json
from callboard.common.errors import Invalid
from callboard.common.text import quoted
from callboard.models import catalog, operations
from callboard.models.records import Model, Replica, ReplicaState
from callboard.models.rollout.finalize import live_workers
from callboard.predictions import stats
from callboard.protocol.prediction_wire import OK
from web.context import now, services, store
from web.mlcommons import documents
from web.mlcommons.base import Blueprint, body

blueprint = Blueprint("monitoring")

_NODE_STATS = (
    "ml_executing_task_count",
    "ml_request_count",
    "ml_failure_count",
    "ml_deployed_model_count",
)


class _ModelEntry(TypedDict):
    """One model in one node's profile."""

    model_state: str
    predictor: str  # its runtime
    target_worker_nodes: list[str]
    worker_nodes: list[str]
    memory_size_estimation_cpu: int
    model_inference_stats: NotRequired[dict[str, float]]
    predict_request_stats: NotRequired[dict[str, float]]


class _ProfileSchema(Schema):
    node_ids = fields.List(schemas.Text(), load_default=list)
    model_ids = fields.List(schemas.Text(), load_default=list)
    task_ids = fields.List(schemas.Text(), load_default=list)
    return_all_models = fields.Boolean(load_default=False)
    return_all_tasks = fields.Boolean(load_default=False)


@blueprint.on("GET", "/profile", "/profile/<any(models,tasks):part>")
@blueprint.on("GET", "/profile/<any(models,tasks):part>/<ids>")
def profile(part: str | None = None, ids: str = "") -> Response:
    given = body(_ProfileSchema())
    wanted = {"models": given["model_ids"], "tasks": given["task_ids"]}  # none named: all
    if part:
        wanted = {part: ids.split(",") if ids else wanted[part]}
    else:
        asked = {it: named for it, named in wanted.items() if named or given[f"return_all_{it}"]}
        wanted = asked or wanted
    nodes: dict[str, Json] = defaultdict(lambda: defaultdict(dict))
    for section, named in wanted.items():
        for node, id, entry in _model_entries() if section == "models" else _task_entries():
            if _among(node, given["node_ids"]) and _among(id, named):
                nodes[node][section][id] = entry
    return jsonify(nodes=nodes)


@blueprint.on("GET", "/stats", "/stats/<names>", "/<node_ids>/stats", "/<node_ids>/stats/<names>")
def statistics(node_ids: str = "", names: str = "") -> Response:
    models = catalog.matching(store(), {})
    cluster = {
        "ml_model_count": len(models),
        "ml_connector_count": 0,
        **{f"ml_{index}_index_status": "green" for index in ("model", "task")},
        **{f"ml_{it}_index_status": "non-existent" for it in ("config", "connector", "controller")},
    }
    wanted = names.lower().split(",") if names else []
    if unknown := [name for name in wanted if name not in (*cluster, *_NODE_STATS)]:
        raise Invalid(f"the stat {quoted(unknown[0])} is not supported")
    counts, chosen = _node_counts(models), node_ids.split(",") if node_ids else []
    nodes = {
        node: {name: counts[node][name] for name in _NODE_STATS if _among(name, wanted)}
        for node in (worker["_id"] for worker in live_workers(store()))
        if _among(node, chosen)
    }
    reply = {name: value for name, value in cluster.items() if _among(name, wanted)}
    return jsonify(reply | ({"nodes": nodes} if any(nodes.values()) else {}))


def _among(name: str, named: Collection[str]) -> bool:
    return not named or name in named


def _stats_of(models: list[Model]) -> dict[str, stats.Stats]:
    return stats.read(services().dispatcher.redis, [model.id for model in models])


def _model_entries() -> list[tuple[str, str, _ModelEntry]]:
    models = catalog.deployed(store())
    by_model = _stats_of(models)
    return [
        (replica.worker, model.name, _model_entry(model, replica, by_model[model.id]))
        for model in models
        for replica in model.live_replicas
    ]


def _model_entry(model: Model, replica: Replica, counted: stats.Stats) -> _ModelEntry:
    entry: _ModelEntry = {
        "model_state": "DEPLOYED" if replica.state is ReplicaState.READY else "DEPLOYING",
        "predictor": model.version(replica.version).spec["runtime"],
        "target_worker_nodes": documents.planned_nodes(model),
        "worker_nodes": documents.serving_nodes(model),
        "memory_size_estimation_cpu": replica.memory_bytes,
    }
    if own := [sample for sample in counted.recent if sample.worker == replica.worker]:
        entry["model_inference_stats"] = stats.summary([1000 * it.model_seconds for it in own])
        entry["predict_request_stats"] = stats.summary([1000 * it.seconds for it in own])
    return entry


def _task_entries() -> list[tuple[str, str, Json]]:
    return [
        (node, operation["_id"], documents.task_document(operation))
        for operation in operations.under_way(store(), now=now())
        for node in operation["notes"]["worker_node"]
    ]


def _node_counts(models: list[Model]) -> dict[str, Counter[str]]:
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for node, _, _ in _task_entries():
        counts[node]["ml_executing_task_count"] += 1
    for node in (node for model in models for node in documents.serving_nodes(model)):
        counts[node]["ml_deployed_model_count"] += 1
    for counted in _stats_of(models).values():
        for node, outcomes in counted.by_worker.items():
            counts[node]["ml_request_count"] += outcomes.total()
            counts[node]["ml_failure_count"] += outcomes.total() - outcomes[OK]
    return counts
