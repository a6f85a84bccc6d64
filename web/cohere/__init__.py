"""`/v1/rerank` and `/v2/rerank`, in Cohere's shape."""

from flask import Blueprint, Response, jsonify
from marshmallow import Schema, fields
from marshmallow.validate import Length, Range

from callboard.common import limits, schemas
from callboard.common.documents import Json
from callboard.common.errors import Conflict, Invalid
from callboard.common.ids import random_id
from callboard.common.strict_json import parse_json
from callboard.common.text import listed
from callboard.protocol import prediction_wire as wire
from web.auth import bearer_token
from web.bodies import read_inflated
from web.context import services
from web.errors import Refusal
from web.model_calls import ModelCall

PATHS = ("/v1/rerank", "/v2/rerank")

blueprint = Blueprint("cohere", __name__)

# Clients send these unasked, so they get a warning and no refusal.
_NOT_APPLIED = ("max_chunks_per_doc", "max_tokens_per_doc")


class _RerankSchema(Schema):
    """Either version's fields."""

    error_messages = {"unknown": "Not supported."}  # noqa: RUF012

    model = schemas.Text(required=True)
    query = fields.String(required=True)
    documents = fields.List(fields.Raw(), required=True, validate=Length(1, limits.PREDICT_TEXTS))
    top_n = fields.Integer(strict=True, load_default=None, validate=Range(1))
    rank_fields = fields.List(fields.String(), load_default=None, validate=Length(max=100))
    return_documents = schemas.Flag(load_default=None)
    max_chunks_per_doc = fields.Integer(load_default=None)
    max_tokens_per_doc = fields.Integer(load_default=None)
    priority = fields.Integer(allow_none=True)
    truncate = schemas.Flag(load_default=None)


_RERANK = _RerankSchema()


@blueprint.post("/v1/rerank", defaults={"api_version": "1"})
@blueprint.post("/v2/rerank", defaults={"api_version": "2"})
def rerank(api_version: str) -> Response:
    services().predictor.admit(bearer_token())
    given = schemas.load(_RERANK, parse_json(read_inflated()))
    call, documents = ModelCall(bearer_token(), given["model"]), given["documents"]
    with call.checking():
        names = list(dict.fromkeys(given["rank_fields"] or ["text"]))
        texts = [_text_of(document, place, names) for place, document in enumerate(documents)]
    ranks, found = call.rank(given["query"], texts, {"truncate": given["truncate"]})
    results: list[Json] = []
    for place, score in ranks[: given["top_n"]]:
        results.append({"index": place, "relevance_score": score})
        if given["return_documents"]:
            whole = documents[place] if isinstance(documents[place], dict) else {}
            results[-1]["document"] = {"text": texts[place], **whole}
    warnings = [
        f"{name} is ignored: a document is cut at the model's own limit"
        for name in _NOT_APPLIED
        if given[name] is not None
    ]
    if found.truncated:
        warnings.append(f"these documents were cut to fit the model: {found.truncated}")
    meta = {
        "api_version": {"version": api_version},
        "tokens": {"input_tokens": found.tokens},
        "warnings": warnings,
    }
    reply = {"id": random_id(), "results": results, "meta": meta}
    reply |= {"model": given["model"], "model_version": str(found.version)}
    return Response(wire.dumps(reply), content_type="application/json")


def _text_of(document: object, place: int, names: list[str]) -> str:
    """Of an object, its one field to rank by, or else a line for each such field."""
    if isinstance(document, str):
        return document
    held = document if isinstance(document, dict) else {}
    parts = {name: held[name] for name in names if isinstance(held.get(name), str)}
    if not parts:
        raise Invalid(f"documents.{place}: Must be a string, or an object with {listed(names)}.")
    return "\n".join(text if len(names) == 1 else f"{name}: {text}" for name, text in parts.items())


def envelope(refusal: Refusal) -> Response:
    response = jsonify(message=refusal.message)
    # Cohere's clients would retry a 409.
    response.status_code = Invalid.status if isinstance(refusal.cause, Conflict) else refusal.status
    return response
