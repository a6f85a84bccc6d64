"""Registering a model: by chunked upload, by URL, or by its name on the Hugging Face Hub."""

import re
from dataclasses import replace
from typing import Any

from flask import Response, jsonify, request
from marshmallow import INCLUDE, Schema, fields
from marshmallow.validate import Length, Range, Regexp

from callboard.common import limits, schemas
from callboard.common.documents import Json
from callboard.common.errors import Invalid
from callboard.common.text import quoted
from callboard.compat.mlcommons import registrations
from callboard.compat.mlcommons.registrations import Registration
from callboard.formats.models.layout import Runtime
from callboard.models import catalog
from callboard.models.records import Model
from callboard.models.registry.transfers import Origin
from callboard.store.records.models import OperationKind
from web.audit import recording
from web.bodies import inflated_chunks
from web.context import now, send, sent, store
from web.mlcommons import documents, tasks
from web.mlcommons.base import Blueprint, json_body, present

blueprint = Blueprint("registering")

_HUB_PREFIX = "huggingface/"
_HUB_OWNERS = {"cross-encoders": "cross-encoder"}  # OpenSearch's own spelling, and the Hub's
_OLD_LAYER_COUNT = re.compile(r"(?<=-MiniLM-L)-(?=\d+-v)")  # the Hub has since dropped this dash
_TORCH_SCRIPT = "TORCH_SCRIPT"
_RUNTIMES = {function: runtime for runtime, function in documents.FUNCTIONS.items()}
_REMOTE_FIELDS = {"connector", "connector_id"}
_NOTED = ("name", "description", "model_config", "model_content_hash_value", "total_chunks")


class _ConfigSchema(Schema):
    class Meta:
        unknown = INCLUDE  # such as `all_config`, which describes the model and changes nothing

    pooling_mode = fields.String(allow_none=True)
    normalize_result = fields.Boolean(allow_none=True)
    model_max_length = fields.Integer(allow_none=True)
    query_prefix = fields.String(allow_none=True)
    passage_prefix = fields.String(allow_none=True)


class _RegisterSchema(Schema):
    class Meta:
        unknown = INCLUDE  # as ML Commons passes over them

    name = schemas.Text(required=True, validate=Length(min=1))
    version = fields.Raw(allow_none=True)
    description = schemas.Text(max_length=10 * limits.TEXT_LENGTH, allow_none=True)
    model_format = fields.String(required=True)
    function_name = fields.String(allow_none=True)
    model_task_type = fields.String(allow_none=True)  # as published configurations spell it
    model_group_id = schemas.Text(allow_none=True)
    model_config = fields.Nested(_ConfigSchema, allow_none=True)
    model_content_hash_value = fields.String(
        validate=Regexp(r"[0-9a-fA-F]{64}\Z", error="Must be a SHA-256 in hex.")
    )
    model_content_size_in_bytes = fields.Integer(validate=Range(0, limits.MODEL_BYTES))
    total_chunks = fields.Integer(validate=Range(1, limits.MODEL_CHUNKS))
    url = schemas.Text(max_length=8 * limits.KIB, validate=Length(min=1))


@blueprint.on("POST", "/models/_register_meta", "/models/meta")
def register_upload() -> Response:
    given = _checked_body()
    total = _required(given, "total_chunks")
    origin = Origin(total_chunks=total, sha256=_required(given, "model_content_hash_value"))
    return jsonify(model_id=_register(given, origin).name, status="CREATED")


@blueprint.on(
    "POST", "/models/<name>/upload_chunk/<int:number>", "/models/<name>/chunk/<int:number>"
)
def upload_chunk(name: str, number: int) -> Response:
    model = catalog.named(store(), name)
    data = inflated_chunks(limits.MODEL_CHUNK_BYTES)
    send(registrations.put_chunk(store(), model, number, data, now=now()))
    registrations.await_assembly(store(), model)
    return jsonify(status="Uploaded")


@blueprint.on("POST", "/models/_register", "/models/_upload")
def register_download() -> Response:
    given = _checked_body()
    if "url" in given:
        origin = Origin(url=given["url"], sha256=_required(given, "model_content_hash_value"))
    elif given["name"].startswith(_HUB_PREFIX):
        owner, _, repo = given["name"].removeprefix(_HUB_PREFIX).partition("/")
        repo = _OLD_LAYER_COUNT.sub("", repo) if owner in _HUB_OWNERS else repo
        origin = Origin(repo=f"{_HUB_OWNERS.get(owner, owner)}/{repo}")
    else:
        raise Invalid(f"give a url, or a name of the form {_HUB_PREFIX}OWNER/REPO")
    deploys = "true" in (request.args.get("deploy"), request.args.get("load"))
    model = _register(given, origin, deploys=deploys)
    task_id = tasks.begin(OperationKind.REGISTER, model)
    if deploys and not model.wanted:
        with recording("model.deploy", model.name):
            sent(registrations.deploy_once(store(), model.id, now=now()))
    return jsonify(task_id=task_id, status="CREATED", model_id=model.name)


def _checked_body() -> Json:
    raw = json_body()
    if isinstance(raw, dict) and (_REMOTE_FIELDS & set(raw) or _function(raw) == "REMOTE"):
        raise Invalid("remote models and connectors are not supported; register an ONNX model")
    given: Json = schemas.load(_RegisterSchema(), raw)
    if (function := _function(given)) and function not in _RUNTIMES:
        raise Invalid(f"the function {quoted(function)} is not one of {', '.join(_RUNTIMES)}")
    if given["model_format"].upper() not in ("ONNX", _TORCH_SCRIPT):
        raise Invalid(
            f"the model_format {quoted(given['model_format'])} is neither ONNX nor {_TORCH_SCRIPT}"
        )
    return given


def _function(given: Json) -> str:
    return str(given.get("function_name") or given.get("model_task_type") or "").upper()


def _required(given: Json, field: str) -> Any:
    if field not in given:
        raise Invalid(f"{field}: Missing data for required field.")
    return given[field]


def _register(given: Json, origin: Origin, *, deploys: bool = False) -> Model:
    """A new model, or the one that this call made before its reply was lost."""
    function = _function(given) or "TEXT_EMBEDDING"
    notes = {name: given.get(name) for name in _NOTED} | {
        "model_version": str(given.get("version") or 1),
        "model_format": given["model_format"].upper(),
        "function_name": function,
    }
    options: Json = {}
    if not origin.repo:  # a model on the Hub says for itself what it is and how it pools
        origin = replace(origin, converts=notes["model_format"] == _TORCH_SCRIPT)
        options = _options(_RUNTIMES[function], given.get("model_config") or {}, origin.converts)
    group = given.get("model_group_id") or None
    asked = Registration(origin, options, present(notes), group, deploys)
    name = registrations.new_name(given["name"])
    try:
        with recording("model.add", name):
            return sent(registrations.register(store(), name, asked, now=now()))
    except registrations.Resent as resent:
        return resent.model


def _options(runtime: str, config: Json, is_traced: bool) -> Json:
    options = {"runtime": str(runtime), "max_length": config.get("model_max_length")}
    if runtime == Runtime.EMBEDDING:
        options |= {name: config.get(name) for name in ("query_prefix", "passage_prefix")}
        # The trace of a sentence-transformers model gives the finished vector.
        framework = str(config.get("framework_type") or "sentence_transformers").lower()
        if not (is_traced and framework == "sentence_transformers"):
            options["pooling"] = (config.get("pooling_mode") or "mean").lower()
            options["normalize"] = bool(config.get("normalize_result"))
    return options
