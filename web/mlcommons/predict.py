"""Embedding and similarity predictions."""

from typing import NotRequired, TypedDict

from flask import Response
from marshmallow import EXCLUDE, Schema, fields
from marshmallow.validate import Length

from callboard.common.documents import Json
from callboard.common.errors import Invalid, NotServing
from callboard.common.text import quoted
from callboard.formats.models.layout import Runtime
from callboard.predictions.outputs import Vector
from callboard.protocol import prediction_wire as wire
from callboard.protocol.model_specs import ModelSpec
from web.auth import bearer_or_basic_token
from web.mlcommons.base import Blueprint, body
from web.mlcommons.documents import FUNCTIONS
from web.model_calls import ModelCall
from web.vectors import as_base64

blueprint = Blueprint("predict", checks_tokens=True)

_EMBEDDING = "sentence_embedding"


class _PredictSchema(Schema):
    class Meta:
        unknown = EXCLUDE

    text_docs = fields.List(fields.String(), required=True, validate=Length(min=1))
    query_text = fields.String()
    target_response = fields.List(fields.String(), load_default=None)
    return_number = fields.Boolean(load_default=True)
    return_bytes = fields.Boolean(load_default=False)
    parameters = fields.Dict(load_default=dict)


class _Tensor(TypedDict):
    name: str
    data_type: str
    shape: list[int]
    data: NotRequired[Vector]
    byte_buffer: NotRequired[dict[str, str]]


_PREDICT = _PredictSchema()


@blueprint.on("POST", "/models/<name>/_predict", "/_predict/<algorithm>/<name>")
def predict(name: str, algorithm: str | None = None) -> Response:
    call = ModelCall(bearer_or_basic_token(), name)
    try:
        with call.checking():
            given = body(_PREDICT)
            spec = call.spec([*_runtimes_for(algorithm), Runtime.PYTHON])
            is_embedding = _is_embedding(given, spec, algorithm)
            options = _embedding_options(given, spec) if is_embedding else {}
            if not is_embedding and "query_text" not in given:
                raise Invalid("query_text: Missing data for required field.")
        if is_embedding:
            vectors, found = call.embed(given["text_docs"], options)
            numbers, as_bytes = given["return_number"], given["return_bytes"]
            tensors = [_tensor(_EMBEDDING, vector, numbers, as_bytes) for vector in vectors]
        else:
            ranks, found = call.rank(given["query_text"], given["text_docs"], {}, raw=True)
            tensors = [
                _tensor("similarity", [score], numbers=True, as_bytes=True)
                for _, score in sorted(ranks)
            ]
    except NotServing as error:
        raise NotServing(f"Model not ready yet: {error}") from None
    results = {
        "inference_results": [{"output": [tensor]} for tensor in tensors],
        "model_version": str(found.version),
    }
    return Response(wire.dumps(results), content_type="application/json")


def _runtimes_for(algorithm: str | None) -> list[str]:
    runtimes = [it for it, name in FUNCTIONS.items() if name == (algorithm or name).upper()]
    if not runtimes:
        supported = " and ".join(FUNCTIONS.values()).lower()
        raise Invalid(f"the algorithm {quoted(str(algorithm))} is not supported; {supported} are")
    return runtimes


def _is_embedding(given: Json, spec: ModelSpec, algorithm: str | None) -> bool:
    """A Python model may do either, so the request tells."""
    if spec["runtime"] != Runtime.PYTHON:
        return spec["runtime"] == Runtime.EMBEDDING
    return Runtime.EMBEDDING in _runtimes_for(algorithm) if algorithm else "query_text" not in given


def _embedding_options(given: Json, spec: ModelSpec) -> Json:
    if given["target_response"] and set(given["target_response"]) != {_EMBEDDING}:
        raise Invalid(f"target_response supports only {_EMBEDDING}")
    kind = str(given["parameters"].get("content_type", "")).lower() or None
    has_prefix = spec.get("query_prefix") or spec.get("passage_prefix")
    if kind not in ("query", "passage") and (kind or has_prefix):
        raise Invalid("parameters.content_type must be QUERY or PASSAGE for this model")
    return {"kind": kind}


def _tensor(name: str, data: Vector, numbers: bool, as_bytes: bool) -> _Tensor:
    tensor: _Tensor = {"name": name, "data_type": "FLOAT32", "shape": [len(data)]}
    if numbers:
        tensor["data"] = data
    if as_bytes:
        tensor["byte_buffer"] = {"array": as_base64(data), "order": "LITTLE_ENDIAN"}
    return tensor
