"""`POST /v1/embeddings`, in OpenAI's shape."""

import json
from typing import Any

from flask import Blueprint, Response, jsonify, request
from marshmallow import Schema, ValidationError, fields
from marshmallow.validate import OneOf

from callboard.common import schemas
from callboard.common.errors import Invalid, NotFound, NotServing
from callboard.common.strict_json import parse_json
from callboard.formats.models.layout import Runtime
from callboard.protocol import prediction_wire as wire
from web import hang_ups
from web.auth import bearer_token
from web.bodies import read_inflated
from web.context import services
from web.errors import Refusal
from web.vectors import as_base64

PREFIX = "/v1"

blueprint = Blueprint("openai", __name__, url_prefix=PREFIX)

_ERROR_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


def _check_input(given: Any) -> None:
    texts = given if isinstance(given, list) else [given]
    if not texts or not all(isinstance(text, str) for text in texts):
        raise ValidationError(
            "Must be a string or a list of strings. Token ids are not supported, since each "
            "model has a tokenizer of its own."
        )


class _EmbeddingsSchema(Schema):
    model = schemas.Text(required=True)
    input = fields.Raw(required=True, validate=_check_input)
    encoding_format = fields.String(load_default=None, validate=OneOf(["float", "base64"]))
    dimensions = fields.Integer(load_default=None)
    user = fields.String(allow_none=True)


_EMBEDDINGS = _EmbeddingsSchema()


@blueprint.post("/embeddings")
def embeddings() -> Response:
    predictor = services().predictor
    predictor.admit(bearer_token())
    given = schemas.load(_EMBEDDINGS, parse_json(read_inflated()))
    name, texts = given["model"], given["input"]
    predictor.admit_call(bearer_token(), name)
    with predictor.counting_refusals(name):
        predictor.spec(name, [Runtime.EMBEDDING])
    body = wire.dumps(texts if isinstance(texts, list) else [texts])
    found = predictor.predict(name, body, caller_has_gone=hang_ups.watch(request.environ))
    vectors = json.loads(found.body)
    if given["dimensions"] not in (None, len(vectors[0])):
        raise Invalid(f"dimensions: This model's vectors have {len(vectors[0])}, and are not cut.")
    if given["encoding_format"] == "base64":
        vectors = map(as_base64, vectors)
    reply = {
        "object": "list",
        "data": [
            {"object": "embedding", "index": index, "embedding": vector}
            for index, vector in enumerate(vectors)
        ],
        "model": name,
        "model_version": str(found.version),
        "usage": {"prompt_tokens": found.tokens, "total_tokens": found.tokens},
    }
    return Response(wire.dumps(reply), content_type="application/json")


def envelope(refusal: Refusal) -> Response:
    # OpenAI's clients would retry a 409.
    status = Invalid.status if isinstance(refusal.cause, NotServing) else refusal.status
    kind = "server_error" if status >= 500 else _ERROR_TYPES.get(status, "invalid_request_error")
    code = "model_not_found" if isinstance(refusal.cause, NotFound) else refusal.code
    response = jsonify(
        error={"message": refusal.message, "type": kind, "param": None, "code": code}
    )
    response.status_code = status
    return response
