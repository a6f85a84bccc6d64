"""`/v2`: the Open Inference Protocol over REST, with the binary tensor extension."""

import json

from flask import Blueprint, Response, jsonify, request

from callboard import __version__
from callboard.common import limits
from callboard.common.errors import Invalid, NotServing, PredictionFailed, Unavailable
from callboard.common.text import quoted
from callboard.formats.models.layout import Runtime
from callboard.models import catalog
from callboard.protocol.prediction_wire import Form
from web import hang_ups
from web.auth import bearer_or_basic_token
from web.bodies import read_inflated
from web.context import services, store
from web.errors import Refusal
from web.inference import tensors

PREFIX = "/v2"

blueprint = Blueprint("inference", __name__, url_prefix=PREFIX)

_MODEL = "/models/<name>"
_VERSION = f"{_MODEL}/versions/<int:version>"
_RUNTIMES = (Runtime.ONNX, Runtime.EMBEDDING, Runtime.CROSS_ENCODER)


@blueprint.before_request
def _admit() -> None:
    services().predictor.admit(bearer_or_basic_token(), (request.view_args or {}).get("name"))


@blueprint.get("")
def server_metadata() -> Response:
    return jsonify(name="callboard", version=__version__, extensions=["binary_tensor_data"])


@blueprint.get("/health/live")
def live() -> Response:
    return jsonify(live=True)


@blueprint.get("/health/ready")
def ready() -> Response:
    services().dispatcher.redis.ping()
    caller = services().predictor.admit(bearer_or_basic_token())
    for model in catalog.deployed(store()):
        if caller.may_call(model.name) and not (model.ready_replicas or model.is_scaled_to_zero):
            raise Unavailable(f"model {quoted(model.name)} has no ready replica")
    return jsonify(live=True, ready=True)


@blueprint.get(f"{_MODEL}/ready")
@blueprint.get(f"{_VERSION}/ready")
def model_ready(name: str, version: int | None = None) -> tuple[Response, int]:
    model = catalog.named(store(), name)
    number = version if version is None else model.version(version).number
    ready = (
        model.serving_versions
        if model.is_scaled_to_zero
        else {r.version for r in model.ready_replicas}
    )
    is_ready = any(number in (None, each) for each in ready)
    return jsonify(name=name, ready=is_ready), 200 if is_ready else Invalid.status


@blueprint.get(_MODEL)
@blueprint.get(_VERSION)
def model_metadata(name: str, version: int | None = None) -> Response:
    predictor = services().predictor
    predictor.spec(name, _RUNTIMES, version)
    described = predictor.predict(name, b"", form=Form.DESCRIBE, version=version)
    serving = predictor.route(name, version).serving | {described.version}
    versions = [str(number) for number in sorted(serving)]
    signature = json.loads(described.body)
    return jsonify(name=name, versions=versions, platform="onnx_onnxv1", **signature)


@blueprint.post(f"{_MODEL}/infer")
@blueprint.post(f"{_VERSION}/infer")
def infer(name: str, version: int | None = None) -> Response:
    request.max_content_length = limits.PREDICT_BODY_BYTES
    predictor = services().predictor
    predictor.admit_call(bearer_or_basic_token(), name)
    with predictor.counting_refusals(name):
        request_id, asked = tensors.read_request(read_inflated(), request.headers)
        predictor.spec(name, _RUNTIMES, version)
    gone = hang_ups.watch(request.environ)
    found = predictor.predict(name, asked, form=Form.TENSORS, version=version, caller_has_gone=gone)
    head = {"model_name": name, "model_version": str(found.version), "id": request_id}
    return tensors.response(head, found.body)


def envelope(refusal: Refusal) -> Response:
    response = jsonify(error=refusal.message)
    is_bad_request = isinstance(refusal.cause, NotServing | PredictionFailed)
    response.status_code = Invalid.status if is_bad_request else refusal.status
    return response
