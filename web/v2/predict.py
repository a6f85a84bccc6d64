"""The busiest route. It is described for OpenAPI by hand, and spared the decorators' parsing."""

import re
from collections.abc import Iterable
from typing import TypedDict, Unpack
from wsgiref.types import StartResponse, WSGIEnvironment

from flask import Flask, Response, request
from marshmallow import Schema, fields
from marshmallow.validate import Range
from werkzeug.wsgi import get_content_length

from callboard.common import limits, schemas
from callboard.common.strict_json import parse_json
from callboard.predictions.predictor import Predictor
from callboard.protocol import prediction_wire as wire
from web import hang_ups
from web.auth import bearer_token, bearer_token_in
from web.bodies import SMALL_BYTES, read_body, read_small
from web.context import services, services_of
from web.v2.base import PREFIX, Blueprint

blueprint = Blueprint("predictions", "Calling a deployed model.")


class PredictQuery(Schema):
    version = fields.Integer(metadata={"description": "By default, any version that serves."})
    timeout = fields.Float(
        validate=Range(0, limits.PREDICT_SECONDS, min_inclusive=False),
        metadata={"description": "Seconds. By default, `CALLBOARD_PREDICT_TIMEOUT`."},
    )


class _Options(TypedDict, total=False):
    """What `PredictQuery` loads."""

    version: int
    timeout: float


class PredictionSchema(Schema):
    version = fields.Integer(required=True)
    worker = fields.String(required=True)
    output = fields.Raw(required=True, allow_none=True)
    truncated = fields.List(
        fields.Integer(), metadata={"description": "From a text model: which texts were cut."}
    )


_QUERY = PredictQuery()
_JSON = "application/json"
_PLAIN_PATH = re.compile(rf"{PREFIX}/models/([-\w.]+)/predict", re.ASCII)
_ANY_JSON: dict[str, object] = {_JSON: {"schema": {}}}


@blueprint.route("/models/<name>/predict", methods=["POST"])
@blueprint.doc(
    parameters=[{"in": "query", "schema": PredictQuery}],
    requestBody={"required": True, "description": "The model's input.", "content": _ANY_JSON},
    responses={200: {"description": "OK", "content": {_JSON: {"schema": PredictionSchema}}}},
)
def predict(name: str) -> Response:
    """Run the model on one JSON input. The operator's token or a `predict` token may."""
    predictor = services().predictor
    predictor.admit_call(bearer_token(), name)
    request.max_content_length = limits.PREDICT_BODY_BYTES
    with predictor.counting_refusals(name):
        options = schemas.load(_QUERY, request.args.to_dict()) if request.query_string else {}
        body = read_body()
    return Response(_answer(predictor, request.environ, name, body, **options), content_type=_JSON)


def _answer(
    predictor: Predictor,
    environ: WSGIEnvironment,
    name: str,
    body: bytes,
    **options: Unpack[_Options],
) -> bytes:
    with predictor.counting_refusals(name):
        parse_json(body)
    found = predictor.predict(name, body, caller_has_gone=hang_ups.watch(environ), **options)
    cut = b"" if found.truncated is None else b',"truncated":' + wire.dumps(found.truncated)
    parts = (found.version, wire.dumps(found.worker), found.body, cut)
    return b'{"version":%d,"worker":%b,"output":%b%b}' % parts


class Express:
    """Answers a small call with no options without Flask, which would add a third to its cost.

    Every other request goes on to Flask, and so does every error, to be worded there.
    """

    def __init__(self, app: Flask) -> None:
        self._app = app
        self._through_flask = app.wsgi_app

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        path = _PLAIN_PATH.fullmatch(environ["PATH_INFO"])
        length = _small_length(environ) if path else None
        if not path or length is None:
            return self._through_flask(environ, start_response)
        try:
            predictor = services_of(self._app).predictor
            predictor.admit_call(bearer_token_in(environ.get("HTTP_AUTHORIZATION", "")), path[1])
            reply = _answer(predictor, environ, path[1], read_small(environ["wsgi.input"], length))
        except Exception as error:
            with self._app.request_context(environ):
                refusal = self._app.finalize_request(self._app.handle_user_exception(error))
            return refusal(environ, start_response)
        start_response("200 OK", [("Content-Type", _JSON), ("Content-Length", str(len(reply)))])
        return [reply]


def _small_length(environ: WSGIEnvironment) -> int | None:
    """The body's length, if this is a small POST with no options."""
    if environ["REQUEST_METHOD"] != "POST" or environ.get("QUERY_STRING"):
        return None
    length = get_content_length(environ)
    return length if length is not None and length <= SMALL_BYTES else None
