"""`/v1/embeddings` and `/v1/models`, in OpenAI's shape."""

from typing import Any

from flask import Blueprint, Response, jsonify
from marshmallow import Schema, ValidationError, fields
from marshmallow.validate import OneOf

from callboard.common import schemas
from callboard.common.documents import Json
from callboard.common.errors import Conflict, Invalid, NotFound
from callboard.common.strict_json import parse_json
from callboard.models import catalog
from callboard.models.records import Model
from callboard.protocol import prediction_wire as wire
from web.auth import bearer_token
from web.bodies import read_inflated
from web.context import services, store
from web.errors import Refusal
from web.model_calls import ModelCall
from web.vectors import as_base64

PREFIX = "/v1"

blueprint = Blueprint("openai", __name__, url_prefix=PREFIX)

_ERROR_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
# OpenAI has no such field. These are the words of the servers that add one.
_KINDS = dict.fromkeys(("query", "search_query"), "query") | dict.fromkeys(
    ("passage", "document", "search_document"), "passage"
)


def _check_input(given: Any) -> None:
    texts = given if isinstance(given, list) else [given]
    if isinstance(given, list) and given and isinstance(given[0], int | list):
        raise ValidationError(
            "Token ids are not supported, since each model has a tokenizer of its own. To make "
            "LangChain send the texts, give OpenAIEmbeddings check_embedding_ctx_length=False."
        )
    if not texts or not all(isinstance(text, str) for text in texts):
        raise ValidationError("Must be a string or a list of strings.")


class _EmbeddingsSchema(Schema):
    model = schemas.Text(required=True)
    input = fields.Raw(required=True, validate=_check_input)
    encoding_format = fields.String(load_default=None, validate=OneOf(["float", "base64"]))
    dimensions = fields.Integer(load_default=None)
    user = fields.String(allow_none=True)
    kind = fields.String(load_default=None, validate=OneOf(_KINDS))
    input_type = fields.String(load_default=None, validate=OneOf(_KINDS))
    truncate = schemas.Flag(load_default=None)


_EMBEDDINGS = _EmbeddingsSchema()


@blueprint.post("/embeddings")
def embeddings() -> Response:
    services().predictor.admit(bearer_token())
    given = schemas.load(_EMBEDDINGS, parse_json(read_inflated()))
    texts = given["input"] if isinstance(given["input"], list) else [given["input"]]
    kind = _KINDS.get(given["kind"] or given["input_type"])
    vectors, found = ModelCall(bearer_token(), given["model"]).embed(
        texts, {"kind": kind, "truncate": given["truncate"]}, given["dimensions"]
    )
    encoded = map(as_base64, vectors) if given["encoding_format"] == "base64" else vectors
    reply = {
        "object": "list",
        "data": [
            {"object": "embedding", "index": index, "embedding": vector}
            for index, vector in enumerate(encoded)
        ],
        "model": given["model"],
        "model_version": str(found.version),
        "usage": {"prompt_tokens": found.tokens, "total_tokens": found.tokens},
    }
    if found.truncated is not None:
        reply["truncated"] = found.truncated
    return Response(wire.dumps(reply), content_type="application/json")


@blueprint.get("/models")
def list_models() -> Response:
    """Those that are deployed, and that the token may call."""
    caller = services().predictor.admit(bearer_token())
    models = [model for model in catalog.deployed(store()) if caller.may_call(model.name)]
    return jsonify(object="list", data=list(map(_described, models)))


@blueprint.get("/models/<name>")
def show_model(name: str) -> Response:
    services().predictor.admit(bearer_token(), name)
    return jsonify(_described(catalog.named(store(), name)))


def _described(model: Model) -> Json:
    return {
        "id": model.name,
        "object": "model",
        "created": int(model.created_at.timestamp()),
        "owned_by": "callboard",
        "runtime": model.shown_version.spec.get("runtime"),
        "versions": [str(number) for number in sorted(model.serving_versions)],
    }


def envelope(refusal: Refusal) -> Response:
    # OpenAI's clients would retry a 409.
    status = Invalid.status if isinstance(refusal.cause, Conflict) else refusal.status
    kind = "server_error" if status >= 500 else _ERROR_TYPES.get(status, "invalid_request_error")
    code = "model_not_found" if isinstance(refusal.cause, NotFound) else refusal.code
    response = jsonify(
        error={"message": refusal.message, "type": kind, "param": None, "code": code}
    )
    response.status_code = status
    return response
