"""Infer requests and replies, to and from the form that replicas read.

Only the framing is checked here. The replica holds the graph, so it checks the tensors.
"""

import re
from typing import Any

from flask import Response
from marshmallow import EXCLUDE, Schema, fields
from marshmallow.validate import Range
from werkzeug.datastructures import Headers

from callboard.common import limits, schemas
from callboard.common.documents import Json
from callboard.common.errors import Invalid
from callboard.common.ids import random_id
from callboard.common.strict_json import parse_json
from callboard.common.text import quoted
from callboard.protocol import prediction_wire as wire

JSON_LENGTH_HEADER = "Inference-Header-Content-Length"

_MOST_DIMENSIONS = 32


class _InputParameters(Schema):
    error_messages = {"unknown": "Not supported."}  # noqa: RUF012

    binary_data_size = fields.Integer(strict=True, validate=Range(min=0))
    content_type = fields.Raw()  # MLServer's clients describe their own side with it


class _OutputParameters(_InputParameters):
    binary_data = schemas.Flag()


class _RequestParameters(Schema):
    class Meta:
        unknown = EXCLUDE

    binary_data_output = schemas.Flag()


class _InputSchema(Schema):
    name = schemas.Text(required=True)
    datatype = schemas.Text(required=True)
    shape = schemas.ShortList(
        fields.Integer(strict=True, validate=Range(0, 2**31)), _MOST_DIMENSIONS, required=True
    )
    parameters = fields.Nested(_InputParameters, load_default=None)
    data = fields.Raw(load_default=None)


class _OutputSchema(Schema):
    name = schemas.Text(required=True)
    parameters = fields.Nested(_OutputParameters, load_default=None)


class _InferSchema(Schema):
    class Meta:
        unknown = EXCLUDE  # KServe's client adds `model_name`

    id = fields.String(load_default=None)
    parameters = fields.Nested(_RequestParameters, load_default=None)
    inputs = schemas.ShortList(fields.Nested(_InputSchema), limits.PREDICT_TENSORS, required=True)
    outputs = schemas.ShortList(
        fields.Nested(_OutputSchema), limits.PREDICT_TENSORS, load_default=None
    )


_INFER = _InferSchema()


def read_request(body: bytes, headers: Headers) -> tuple[str, wire.TensorsHead, bytes]:
    """The request's id, its tensors, and the bytes of the binary ones."""
    stated = headers.get(JSON_LENGTH_HEADER, str(len(body)))
    if not re.fullmatch(r"[0-9]{1,12}", stated) or int(stated) > len(body):
        raise Invalid(f"{JSON_LENGTH_HEADER} is {quoted(stated)}; expected at most {len(body)}")
    given, blob = schemas.load(_INFER, parse_json(body[: int(stated)])), body[int(stated) :]
    inputs = [_input(tensor) for tensor in given["inputs"]]
    if (size := sum(tensor.get("size", 0) for tensor in inputs)) != len(blob):
        raise Invalid(f"{len(blob)} bytes follow the JSON; expected {size}, by binary_data_size")
    binary = _parameter(given, "binary_data_output", False)
    outputs = {it["name"]: _parameter(it, "binary_data", binary) for it in given["outputs"] or ()}
    head = wire.TensorsHead(inputs=inputs, outputs=outputs, binary=binary)
    return random_id() if given["id"] is None else given["id"], head, blob


def _parameter(holder: Json, name: str, default: object = None) -> Any:
    return (holder["parameters"] or {}).get(name, default)


def _input(given: Json) -> wire.Tensor:
    size = _parameter(given, "binary_data_size")
    if (size is None) == (given["data"] is None):
        raise Invalid(f"input {quoted(given['name'])} must have either data or binary_data_size")
    tensor = wire.Tensor(name=given["name"], datatype=given["datatype"], shape=given["shape"])
    return {**tensor, "data": given["data"]} if size is None else {**tensor, "size": size}


def response(head: dict[str, str], tensors: list[wire.Tensor], blob: bytes) -> Response:
    outputs: list[Json] = list(map(dict, tensors))
    binary = [output for output in outputs if "size" in output]
    for output in binary:
        output["parameters"] = {"binary_data_size": output.pop("size")}
    described = wire.dumps(head | {"outputs": outputs})
    if not binary:
        return Response(described, content_type="application/json")
    headers = {JSON_LENGTH_HEADER: str(len(described))}
    return Response(described + blob, content_type="application/octet-stream", headers=headers)
