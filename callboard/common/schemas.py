"""Checking input against marshmallow schemas, with errors of one line."""

from collections.abc import Iterator, Mapping
from typing import Any

from marshmallow import Schema, ValidationError, fields
from marshmallow.validate import Length

from callboard.common import limits
from callboard.common.errors import Invalid
from callboard.common.text import quoted, storable

_MOST_PROBLEMS_SHOWN = 3


class Text(fields.String):
    """Someone's short text, fit to store."""

    def __init__(self, *, max_length: int = limits.TEXT_LENGTH, **options: Any) -> None:
        super().__init__(**options)
        self.validators.append(Length(max=max_length))

    def _deserialize(self, value: Any, attr: Any, data: Any, **kwargs: Any) -> str:
        return storable(super()._deserialize(value, attr, data, **kwargs))


class Flag(fields.Boolean):
    """JSON's `true` or `false`, and nothing that merely looks like one."""

    def _deserialize(self, value: Any, attr: Any, data: Any, **kwargs: Any) -> bool:
        if not isinstance(value, bool):
            raise self.make_error("invalid")
        return value


class Number(fields.Float):
    """A JSON number, kept as it came: an integer stays one."""

    def _deserialize(self, value: Any, attr: Any, data: Any, **kwargs: Any) -> float:
        if isinstance(value, bool) or not isinstance(value, int | float):
            raise self.make_error("invalid")
        super()._deserialize(value, attr, data, **kwargs)
        return value


class ShortList(fields.List[Any]):
    """A list whose length is checked before its items are: each of those takes a while."""

    def __init__(self, item: fields.Field[Any], max_length: int, **options: Any) -> None:
        super().__init__(item, **options)
        self._check_length = Length(max=max_length)

    def _deserialize(self, value: Any, attr: Any, data: Any, **kwargs: Any) -> list[Any]:
        if isinstance(value, list):
            self._check_length(value)
        return super()._deserialize(value, attr, data, **kwargs)


def about(description: str) -> dict[str, str]:
    """A field's `metadata`, for the API's description."""
    return {"description": description}


def load(schema: Schema, data: Any) -> Any:
    try:
        return schema.load(data)
    except ValidationError as error:
        raise invalid(error.messages) from None


def invalid(messages: Any) -> Invalid:
    """marshmallow's nested messages as `stages.0.image: Missing data for required field.`"""
    problems = list(_flatten(messages, ""))
    more = len(problems) - _MOST_PROBLEMS_SHOWN
    shown = " ".join(problems[:_MOST_PROBLEMS_SHOWN])
    return Invalid(f"{shown} And {more} more." if more > 0 else shown)


def _flatten(messages: Any, path: str) -> Iterator[str]:
    if isinstance(messages, Mapping):
        for key, inner in messages.items():
            step = str(key) if str(key).isprintable() and len(str(key)) < 80 else quoted(str(key))
            yield from _flatten(inner, path if key == "_schema" else f"{path}.{step}".lstrip("."))
    elif isinstance(messages, list):
        for inner in messages:
            yield from _flatten(inner, path)
    else:
        yield f"{path}: {messages}" if path else str(messages)
