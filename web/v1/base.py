"""What every `/api/v1` blueprint shares: ids, CORS, bodies and Broadway's envelopes."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from typing import Any

import flask
from flask import Response, request
from marshmallow import Schema
from werkzeug import exceptions
from werkzeug.routing import BaseConverter

from callboard.common import schemas
from callboard.common.errors import CallboardError, Invalid
from callboard.common.strict_json import MalformedJson, parse_json
from web.bodies import read_body
from web.errors import Refusal

PREFIX = "/api/v1"
_CORS = {"Access-Control-Allow-Origin": "*"}
_PREFLIGHT = {
    "Access-Control-Allow-Headers": "Authorization, Content-Type",
    "Access-Control-Allow-Methods": "GET, POST, OPTIONS",
}
_MALFORMED = "Input is malformed; could not decode JSON object."


class Refused(CallboardError):
    """A refusal in Broadway's words."""

    status = 400


class BadBody(Refused):
    """Broadway gives its text as `data` itself, where other refusals have `data.message`."""


class IdConverter(BaseConverter):
    regex = r"[-\w]+"


class Blueprint(flask.Blueprint):
    def __init__(self, name: str) -> None:
        super().__init__(f"v1_{name}", __name__, url_prefix=PREFIX)
        self.before_request(_answer_other_methods)


def _answer_other_methods() -> Response | None:
    if request.method == "HEAD":  # Flask would run the GET, and so hand out a job to nobody
        raise exceptions.MethodNotAllowed
    if request.method == "OPTIONS":
        return reply("", 204, headers=_PREFLIGHT)
    return None


def reply(
    body: Any,
    status: int = 200,
    *,
    mimetype: str = "application/json",
    headers: dict[str, str] | None = None,
) -> Response:
    return Response(body, status, _CORS | (headers or {}), content_type=mimetype)


def success(data: Any = None) -> Response:
    return _json({"status": "success", "data": data}, 200)


def fail(status: int, message: str) -> Response:
    return _json({"status": "fail", "data": {"message": message}}, status)


def envelope(refusal: Refusal) -> Response:
    status = refusal.status
    if isinstance(refusal.cause, exceptions.NotFound):
        page = "<html><title>404: Not Found</title><body>404: Not Found</body></html>"
        return Response(page, status, mimetype="text/html")
    if isinstance(refusal.cause, BadBody):
        return _json({"status": "fail", "data": refusal.message}, status)
    if status == exceptions.MethodNotAllowed.code or status >= 500:
        error = {"status": "error", "message": HTTPStatus(status).phrase, "code": status}
        return _json(error, status)
    return fail(status, refusal.message)


def _json(body: object, status: int) -> Response:
    return reply(json.dumps(body), status)


def body(schema: Schema, *, bad_bytes: str = "strict") -> Any:
    """The body as UTF-8 JSON, whatever its `Content-Type`. `bad_bytes` is the codec's `errors`."""
    try:
        return schemas.load(schema, parse_json(read_body().decode("utf-8-sig", bad_bytes)))
    except (UnicodeDecodeError, MalformedJson):
        raise BadBody(_MALFORMED) from None
    except Invalid as error:
        raise BadBody(str(error)) from None


@contextmanager
def worded(cause: type[CallboardError], message: str) -> Iterator[None]:
    """Give one of the rules' refusals in Broadway's words."""
    try:
        yield
    except cause:
        raise Refused(message) from None
