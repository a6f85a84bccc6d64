"""What every `/api/v2` blueprint shares: token checks, parsing, paging and the error shape."""

import functools
from collections.abc import Callable
from typing import Any, ClassVar, NoReturn

import flask_smorest
from flask import Request, Response, jsonify
from marshmallow import RAISE, Schema, ValidationError, fields, post_load
from marshmallow.validate import Range
from webargs.flaskparser import FlaskParser

from callboard import limits, schemas
from callboard.access.tokens import COURSE_SCOPES, Scope
from callboard.store.paging import Cursor
from web.auth import caller
from web.bodies import parse_json, read_body
from web.errors import Refusal

PREFIX = "/api/v2"
View = Callable[..., Any]


class _Parser(FlaskParser):
    DEFAULT_UNKNOWN_BY_LOCATION: ClassVar[dict[str, str | None]] = {  # type: ignore[misc]
        **FlaskParser.DEFAULT_UNKNOWN_BY_LOCATION,
        "query": RAISE,  # a mistyped filter must not list everything
    }

    def load_json(self, req: Request, schema: Schema) -> Any:
        body = read_body()
        return parse_json(body) if body else {}

    def handle_error(self, error: ValidationError, *args: Any, **kwargs: Any) -> NoReturn:
        (messages,) = error.messages_dict.values()  # keyed by location
        raise schemas.invalid(messages)


class Blueprint(flask_smorest.Blueprint):  # type: ignore[misc]
    ARGUMENTS_PARSER = _Parser()

    def __init__(self, name: str, description: str) -> None:
        super().__init__(name, __name__, url_prefix=PREFIX, description=description)


def needs(scope: Scope) -> Callable[[View], View]:
    """Check the token before the body is read. A course's scope applies to the path's `course`."""

    def decorate(view: View) -> View:
        @functools.wraps(view)
        def checked(*args: Any, **path: Any) -> Any:
            caller().require(scope, path["course"] if scope in COURSE_SCOPES else None)
            return view(*args, **path)

        return checked

    return decorate


class PageQuery(Schema):
    """Loads as `{"cursor": Cursor, ...}`, with a subclass's filters beside it."""

    after = schemas.Text(load_default=None, metadata={"description": "The last page's `next`."})
    limit = fields.Integer(load_default=Cursor.limit, validate=Range(1, limits.PAGE_ITEMS))

    @post_load
    def _gather_cursor(self, query: dict[str, Any], **_: Any) -> dict[str, Any]:
        cursor = Cursor(query.pop("after"), query.pop("limit"))
        return {"cursor": cursor, **query}


def page_of(item: type[Schema]) -> type[Schema]:
    members: dict[str, fields.Field[Any]] = {
        "items": fields.List(fields.Nested(item), required=True),
        "next": fields.String(required=True, allow_none=True),
    }
    return Schema.from_dict(members, name=item.__name__.removesuffix("Schema") + "Page")


class ErrorDetailSchema(Schema):
    code = fields.String(required=True, metadata={"description": "Stable, for programs."})
    message = fields.String(required=True, metadata={"description": "One line, for people."})


class ErrorSchema(Schema):
    error = fields.Nested(ErrorDetailSchema, required=True)


def envelope(refusal: Refusal) -> Response:
    response = jsonify(error={"code": refusal.code, "message": refusal.message})
    response.status_code = refusal.status
    return response
