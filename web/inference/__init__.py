"""`/v2`: the Open Inference Protocol over REST, with the binary tensor extension."""

import json

from flask import Blueprint, Response, jsonify, request

from callboard import __version__
from callboard.common import limits
from callboard.common.documents import Json
from callboard.common.errors import Invalid, NotServing, PredictionFailed, Unavailable
from callboard.common.text import quoted
from callboard.formats.models.layout import Runtime
from callboard.models import catalog
from callboard.protocol import prediction_wire as wire
from callboard.protocol.prediction_wire import Form
from web.auth import bearer_or_basic_token
from web.bodies import read_inflated
from web.context import services, store
from web.errors import Refusal
from web.inference import json_tensors, tensors, triton
from web.model_calls import ModelCall

PREFIX = "/v2"

blueprint = Blueprint("inference", __name__, url_prefix=PREFIX)

_MODEL = "/models/<name>"
_VERSION = f"{_MODEL}/versions/<int:version>"
_GRAPHS = [runtime for runtime in Runtime if runtime != Runtime.PYTHON]


@blueprint.before_request
def _admit() -> None:
    services().predictor.admit(bearer_or_basic_token(), (request.view_args or {}).get("name"))


@blueprint.get("")
def server_metadata() -> Response:
    extensions = ["binary_tensor_data", "model_configuration"]
    return jsonify(name="callboard", version=__version__, extensions=extensions)


@blueprint.get("/health/live")
def live() -> Response:
    return jsonify(live=True)


@blueprint.get("/health/ready")
def ready() -> Response:
    services().dispatcher.redis.ping()
    caller = services().predictor.admit(bearer_or_basic_token())
    for model in catalog.deployed(store()):
        if caller.may_call(model.name) and not model.answering_versions:
            raise Unavailable(f"model {quoted(model.name)} has no ready replica")
    return jsonify(live=True, ready=True)


@blueprint.get(f"{_MODEL}/ready")
@blueprint.get(f"{_VERSION}/ready")
def model_ready(name: str, version: int | None = None) -> tuple[Response, int]:
    model = catalog.named(store(), name)
    number = version if version is None else model.version(version).number
    is_ready = any(number in (None, each) for each in model.answering_versions)
    return jsonify(name=name, ready=is_ready), 200 if is_ready else Invalid.status


@blueprint.get(_MODEL)
@blueprint.get(_VERSION)
def model_metadata(name: str, version: int | None = None) -> Response:
    return jsonify(_metadata(name, version))


@blueprint.get(f"{_MODEL}/config")
@blueprint.get(f"{_VERSION}/config")
def model_config(name: str, version: int | None = None) -> Response:
    return jsonify(triton.config(_metadata(name, version)))


@blueprint.post("/repository/index")
def repository_index() -> Response:
    caller = services().predictor.admit(bearer_or_basic_token())
    models = [model for model in catalog.matching(store(), {}) if caller.may_call(model.name)]
    return jsonify(triton.index(models, read_inflated()))


def _metadata(name: str, version: int | None) -> Json:
    predictor = services().predictor
    serving = set(predictor.route(name, version).serving)
    if predictor.spec(name, list(Runtime), version)["runtime"] == Runtime.PYTHON:
        signature = {"platform": triton.PYTHON, "inputs": [], "outputs": []}
    else:
        predictor.spec(name, _GRAPHS, version)
        described = predictor.predict(name, b"", form=Form.DESCRIBE, version=version)
        signature = {"platform": "onnx_onnxv1", **json.loads(described.body)}
        serving.add(described.version)
    return {"name": name, "versions": [str(number) for number in sorted(serving)], **signature}


@blueprint.post(f"{_MODEL}/infer")
@blueprint.post(f"{_VERSION}/infer")
def infer(name: str, version: int | None = None) -> Response:
    request.max_content_length = limits.PREDICT_BODY_BYTES
    call = ModelCall(bearer_or_basic_token(), name, version)
    with call.checking():
        request_id, head, blob = tensors.read_request(read_inflated(), request.headers)
        takes_json = call.spec(list(Runtime))["runtime"] == Runtime.PYTHON
        call.spec([Runtime.PYTHON] if takes_json else _GRAPHS)  # so must every version that answers
        asked = json_tensors.to_payload(head, blob) if takes_json else wire.join(head, blob)
    found = call.predict(asked, Form.JSON if takes_json else Form.TENSORS)
    outputs = json_tensors.from_answer(head, found.body) if takes_json else wire.split(found.body)
    about = {"model_name": name, "model_version": str(found.version), "id": request_id}
    return tensors.response(about, *outputs)


def envelope(refusal: Refusal) -> Response:
    response = jsonify(error=refusal.message)
    is_bad_request = isinstance(refusal.cause, NotServing | PredictionFailed)
    response.status_code = Invalid.status if is_bad_request else refusal.status
    return response
