"""The busiest route. It is described for OpenAPI by hand, and spared the decorators' parsing."""

from flask import Response, request
from marshmallow import Schema, fields
from marshmallow.validate import Range

from callboard import limits, schemas
from callboard.predictions import wire
from callboard.strict_json import parse_json
from web.auth import bearer_token
from web.bodies import read_body
from web.context import services
from web.v2.base import Blueprint

blueprint = Blueprint("predictions", "Calling a deployed model.")


class PredictQuery(Schema):
    version = fields.Integer(metadata={"description": "By default, any version that serves."})
    timeout = fields.Float(
        validate=Range(0, limits.PREDICT_SECONDS, min_inclusive=False),
        metadata={"description": "Seconds. By default, `CALLBOARD_PREDICT_TIMEOUT`."},
    )


class PredictionSchema(Schema):
    version = fields.Integer(required=True)
    worker = fields.String(required=True)
    output = fields.Raw(required=True, allow_none=True)


_QUERY = PredictQuery()
_ANY_JSON: dict[str, object] = {"application/json": {"schema": {}}}


@blueprint.route("/models/<name>/predict", methods=["POST"])
@blueprint.doc(
    parameters=[{"in": "query", "schema": PredictQuery}],
    requestBody={"required": True, "description": "The model's input.", "content": _ANY_JSON},
    responses={
        200: {"description": "OK", "content": {"application/json": {"schema": PredictionSchema}}}
    },
)
def predict(name: str) -> Response:
    """Run the model on one JSON input. The operator's token or a `predict` token may."""
    predictor = services().predictor
    predictor.admit(bearer_token())
    options = schemas.load(_QUERY, request.args.to_dict()) if request.query_string else {}
    request.max_content_length = limits.PREDICT_BODY_BYTES
    body = read_body()
    parse_json(body)
    found = predictor.predict(name, body, **options)
    source = (found.version, wire.dumps(found.worker), found.body)
    reply = b'{"version":%d,"worker":%b,"output":%b}' % source
    return Response(reply, content_type="application/json")
