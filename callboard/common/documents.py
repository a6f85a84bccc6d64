"""Values as documents hold them: our dataclasses as they are, and users' JSON as text."""

import json
from datetime import datetime
from typing import Any, TypeAlias, TypeVar

import msgspec

from callboard.common import limits
from callboard.common.errors import TooLarge

Json: TypeAlias = dict[str, Any]  # an object whose keys are not ours to say
T = TypeVar("T")


def to_document(record: object) -> Any:
    """A dataclass as dicts and lists. Times stay times, as MongoDB stores them."""
    return msgspec.to_builtins(record, builtin_types=[datetime])


def from_document(document: object, kind: type[T]) -> T:
    """A stored or sent record, checked. Keys that `kind` lacks are ignored: a later release's."""
    return msgspec.convert(document, kind)


def pack(value: Any, what: str = "the value", max_bytes: int | None = None) -> str:
    """Users' JSON as text for storing.

    As a document it would lose keys with `.`, `$` or NUL, huge integers and lone surrogates.
    """
    text = json.dumps(value, separators=(",", ":"))
    if max_bytes is not None and len(text) > max_bytes:
        raise TooLarge(
            f"{what} takes {limits.spell_bytes(len(text))} as JSON; "
            f"the limit is {limits.spell_bytes(max_bytes)}"
        )
    return text


def unpack(text: str) -> Any:
    return json.loads(text)
