"""What every `/api/v2` blueprint shares: token checks, parsing, paging and the error shape."""

import functools
from collections.abc import Callable
from enum import StrEnum
from typing import Any, ClassVar, NoReturn

import flask_smorest
from flask import Request, Response, jsonify, request
from marshmallow import RAISE, Schema, ValidationError, fields, post_load
from marshmallow.validate import OneOf, Range
from webargs.flaskparser import FlaskParser

from callboard.common import limits, schemas
from callboard.common.documents import Json, unpack
from callboard.common.errors import Invalid
from callboard.common.strict_json import parse_json
from callboard.store.paging import Cursor
from web.bodies import read_body
from web.context import View
from web.errors import Refusal

PREFIX = "/api/v2"
BINARY = {"type": "string", "format": "binary"}  # OpenAPI's schema for raw bytes


class _Parser(FlaskParser):
    DEFAULT_VALIDATION_STATUS = Invalid.status
    DEFAULT_UNKNOWN_BY_LOCATION: ClassVar[dict[str, str | None]] = {  # type: ignore[misc]
        **FlaskParser.DEFAULT_UNKNOWN_BY_LOCATION,
        "query": RAISE,  # a mistyped filter must not list everything
    }

    def load_json(self, req: Request, schema: Schema) -> Any:
        """JSON whatever the `Content-Type`, as `curl -d` sends it."""
        body = read_body()
        return parse_json(body) if body else {}

    def handle_error(self, error: ValidationError, *args: Any, **kwargs: Any) -> NoReturn:
        (messages,) = error.messages_dict.values()  # keyed by location
        raise schemas.invalid(messages)


class Blueprint(flask_smorest.Blueprint):  # type: ignore[misc]
    ARGUMENTS_PARSER = _Parser()

    def __init__(self, name: str, description: str) -> None:
        super().__init__(name, __name__, url_prefix=PREFIX, description=description)

    def arguments(self, schema: type[Schema] | Schema, **options: Any) -> Any:
        """Given a class, webargs would build it, and all that it nests, for each request."""
        return super().arguments(schema() if isinstance(schema, type) else schema, **options)


def takes_up_to(max_bytes: int) -> Callable[[View], View]:
    """For a route whose body may pass the usual limit."""

    def decorate(view: View) -> View:
        @functools.wraps(view)
        def with_limit(*args: Any, **path: Any) -> Any:
            request.max_content_length = max_bytes
            return view(*args, **path)

        return with_limit

    return decorate


class Word(fields.String):
    """One of an enum's values. Loads as its member; dumps a member or the stored string."""

    def __init__(self, words: type[StrEnum], **options: Any) -> None:
        choices = [word.value for word in words]
        self._check = OneOf(choices)
        self._words = words
        described = [*choices, None] if options.get("allow_none") else choices
        super().__init__(
            **{**options, "metadata": {"enum": described, **options.get("metadata", {})}}
        )

    def _deserialize(self, value: Any, attr: Any, data: Any, **kwargs: Any) -> StrEnum:
        return self._words(self._check(super()._deserialize(value, attr, data, **kwargs)))


class Packed(fields.Raw):
    """Dumps what was stored by `documents.pack`."""

    def _serialize(self, value: Any, attr: Any, obj: Any, **kwargs: Any) -> Any:
        return None if value is None else unpack(value)


class PageQuery(Schema):
    """Loads as `{"cursor": Cursor, ...}`, with a subclass's filters beside it."""

    after = schemas.Text(load_default=None, metadata={"description": "The last page's `next`."})
    limit = fields.Integer(load_default=Cursor.limit, validate=Range(1, limits.PAGE_ITEMS))

    @post_load
    def _gather_cursor(self, query: Json, **_: Any) -> dict[str, Any]:
        cursor = Cursor(query.pop("after"), query.pop("limit"))
        return {"cursor": cursor, **query}


@functools.cache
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
