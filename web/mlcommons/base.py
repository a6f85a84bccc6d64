"""What every ML Commons route shares: the token check, bodies, and the shapes of replies."""

from collections.abc import Callable
from datetime import datetime
from typing import Any, NoReturn

import flask
from flask import Response, jsonify, request
from marshmallow import Schema

from callboard.common import schemas
from callboard.common.documents import Json
from callboard.common.errors import Conflict, Invalid, PredictionFailed, Unauthorized
from callboard.common.strict_json import parse_json
from callboard.common.text import quoted
from callboard.protocol.scopes import Scope
from web.auth import bearer_or_basic_token, caller
from web.bodies import read_inflated
from web.context import View
from web.errors import Refusal

PREFIX = "/_plugins/_ml"

_ERROR_TYPES = {
    400: "illegal_argument_exception",
    401: "security_exception",
    403: "security_exception",
    429: "circuit_breaking_exception",
}


class Blueprint(flask.Blueprint):
    """Its routes are the operator's, unless it checks tokens itself."""

    def __init__(self, name: str, *, checks_tokens: bool = False, prefix: str = PREFIX) -> None:
        super().__init__(f"ml_{name}", __name__, url_prefix=prefix)
        if not checks_tokens:
            self.before_request(lambda: caller(bearer_or_basic_token).require(Scope.OPERATOR))

    def on(self, methods: str, *paths: str) -> Callable[[View], View]:
        """A route under each of its spellings, with or without a closing slash."""

        def decorate(view: View) -> View:
            for path in paths:
                self.add_url_rule(path, None, view, methods=methods.split(), strict_slashes=False)
            return view

        return decorate


blueprint = Blueprint("unsupported")


@blueprint.on("GET POST PUT DELETE", "/<path:rest>")
def unsupported(rest: str) -> NoReturn:
    raise Invalid(
        f"{request.method} {quoted(request.path)} is not supported: Callboard serves local ONNX "
        "models, and has no connectors, agents, memory or training"
    )


def json_body() -> Any:
    data = read_inflated()
    return parse_json(data) if data.strip() else {}


def body(schema: Schema) -> Any:
    return schemas.load(schema, json_body())


def millis(time: datetime | None) -> int | None:
    return None if time is None else round(time.timestamp() * 1000)


def present(document: Json) -> Json:
    """OpenSearch leaves out the fields that have no value."""
    return {name: value for name, value in document.items() if value is not None}


def written(index: str, document_id: str, result: str) -> Response:
    shards = {"total": 1, "successful": 1, "failed": 0}
    return jsonify(_index=index, _id=document_id, _version=1, result=result, _shards=shards)


def envelope(refusal: Refusal) -> Response:
    is_bad_request = isinstance(refusal.cause, Conflict | PredictionFailed)
    status = Invalid.status if is_bad_request else refusal.status
    cause = {"type": _ERROR_TYPES.get(status, "status_exception"), "reason": refusal.message}
    response = jsonify(error={"root_cause": [cause], **cause}, status=status)
    response.status_code = status
    if status == Unauthorized.status:
        response.headers["WWW-Authenticate"] = 'Basic realm="Callboard"'
    return response
