"""`/tei/{name}`: Hugging Face's Text Embeddings Inference, whose servers each hold one model."""

from collections.abc import Collection
from typing import Any

from flask import Blueprint, Response, jsonify, request
from marshmallow import EXCLUDE, Schema, fields
from marshmallow.validate import Length

from callboard import __version__
from callboard.common import limits, schemas
from callboard.common.documents import Json
from callboard.common.errors import Conflict, Invalid, PredictionFailed, Unavailable
from callboard.common.strict_json import parse_json
from callboard.common.text import quoted
from callboard.formats.models.layout import Runtime
from callboard.models import catalog
from callboard.predictions import outputs
from callboard.protocol import prediction_wire as wire
from callboard.protocol.model_specs import ModelSpec
from web.auth import bearer_token
from web.bodies import read_inflated
from web.context import services, store
from web.errors import Refusal
from web.model_calls import EMBEDDERS, RANKERS, ModelCall

PREFIX = "/tei"

blueprint = Blueprint("tei", __name__, url_prefix=f"{PREFIX}/<name>")

_MODEL_TYPES: dict[str, str] = {
    Runtime.EMBEDDING: "embedding",
    Runtime.CROSS_ENCODER: "reranker",
    Runtime.TEXT_CLASSIFICATION: "classifier",
    Runtime.PYTHON: "embedding",
}


class _RequestSchema(Schema):
    class Meta:
        unknown = EXCLUDE  # as TEI passes over them

    truncate = schemas.Flag(load_default=None)
    truncation_direction = fields.String(load_default=None)


class _EmbedSchema(_RequestSchema):
    inputs = fields.Raw(required=True)
    normalize = schemas.Flag(load_default=None)
    prompt_name = fields.String(load_default=None)
    dimensions = fields.Integer(load_default=None)


class _RerankSchema(_RequestSchema):
    query = fields.String(required=True)
    texts = fields.List(fields.String(), required=True, validate=Length(1, limits.PREDICT_TEXTS))
    raw_scores = schemas.Flag(load_default=False)
    return_text = schemas.Flag(load_default=False)


class _PredictSchema(_RequestSchema):
    inputs = fields.Raw(required=True)
    raw_scores = schemas.Flag(load_default=False)


_EMBED, _RERANK, _PREDICT = _EmbedSchema(), _RerankSchema(), _PredictSchema()


@blueprint.before_request
def _admit() -> None:
    services().predictor.admit(bearer_token(), (request.view_args or {})["name"])


@blueprint.post("/embed")
def embed(name: str) -> Response:
    call = ModelCall(bearer_token(), name)
    with call.checking():
        given, spec = _read(call, _EMBED, EMBEDDERS)
        texts = [given["inputs"]] if isinstance(given["inputs"], str) else given["inputs"]
        if not _are_texts(texts):
            raise Invalid("inputs: Must be a string or a list of strings, and not token ids.")
        if given["normalize"] is False and spec.get("normalize"):
            raise Invalid("normalize: This model always does. Add it with --no-normalize.")
    options = {key: given[key] for key in ("prompt_name", "truncate")}
    vectors, _ = call.embed(texts, options, given["dimensions"])
    if given["normalize"] is not False and not spec.get("normalize"):
        vectors = list(map(outputs.normalized, vectors))
    return _reply(wire.dumps(vectors))


@blueprint.post("/rerank")
def rerank(name: str) -> Response:
    call = ModelCall(bearer_token(), name)
    with call.checking():
        given, _ = _read(call, _RERANK, RANKERS)
    texts, options = given["texts"], {"truncate": given["truncate"]}
    ranks = call.rank(given["query"], texts, options, raw=given["raw_scores"])[0]
    results = [
        {"index": place, "score": score} | ({"text": texts[place]} if given["return_text"] else {})
        for place, score in ranks
    ]
    return _reply(wire.dumps(results))


@blueprint.post("/predict")
def predict(name: str) -> Response:
    call = ModelCall(bearer_token(), name)
    with call.checking():
        given, _ = _read(call, _PREDICT, [Runtime.TEXT_CLASSIFICATION])
        payload = _sequences(given["inputs"])
    payload |= {key: given[key] for key in ("raw_scores", "truncate")}
    return _reply(call.predict(wire.dumps(payload)).body)


@blueprint.post("", strict_slashes=False)
def by_model_type(name: str) -> Response:
    """Where `huggingface_hub`'s client sends every call."""
    with services().predictor.counting_refusals(name):
        spec = services().predictor.spec(name, _MODEL_TYPES)
    views = {"embedding": embed, "reranker": rerank, "classifier": predict}
    return views[_MODEL_TYPES[spec["runtime"]]](name)


@blueprint.get("/info")
def info(name: str) -> Response:
    spec = services().predictor.spec(name, _MODEL_TYPES)
    about = {"pooling": spec["pooling"]} if "pooling" in spec else {}
    return jsonify(
        model_id=name,
        model_type={_MODEL_TYPES[spec["runtime"]]: about},
        max_input_length=spec.get("max_length"),
        max_client_batch_size=limits.PREDICT_TEXTS,
        auto_truncate=True,
        version=__version__,
    )


@blueprint.get("/health")
def health(name: str) -> Response:
    if not catalog.named(store(), name).answering_versions:
        raise Unavailable(f"model {quoted(name)} has no ready replica")
    return Response()


def _read(call: ModelCall, schema: Schema, runtimes: Collection[str]) -> tuple[Json, ModelSpec]:
    given: Json = schemas.load(schema, parse_json(read_inflated()))
    spec = call.spec(runtimes)
    side = spec.get("truncation_side", "right")
    if (given["truncation_direction"] or side).lower() != side:
        raise Invalid(f"truncation_direction: This model's is {side}.")
    return given, spec


def _sequences(inputs: Any) -> Json:
    """A list of two texts is one pair. Only a list of lists is a batch."""
    is_batch = isinstance(inputs, list) and inputs and isinstance(inputs[0], list)
    batch = inputs if is_batch else [[inputs] if isinstance(inputs, str) else inputs]
    if not all(_are_texts(each) and len(each) <= 2 for each in batch):
        raise Invalid(
            'inputs: Must be a text, a pair ["a", "b"], or a batch such as [["a"], ["b", "c"]].'
        )
    if is_batch:
        return {"texts": [each if len(each) == 2 else each[0] for each in batch]}
    return dict(zip(("text", "text_pair"), batch[0], strict=False))


def _are_texts(given: object) -> bool:
    return isinstance(given, list) and set(map(type, given)) == {str}


def _reply(body: bytes) -> Response:
    return Response(body, content_type="application/json")


def envelope(refusal: Refusal) -> Response:
    status = Invalid.status if isinstance(refusal.cause, Conflict) else refusal.status
    is_ours = status >= 500 or isinstance(refusal.cause, PredictionFailed)
    kind = {429: "Overloaded", 503: "Unhealthy"}.get(status, "Backend" if is_ours else "Validation")
    response = jsonify(error=refusal.message, error_type=kind)
    response.status_code = status
    return response
