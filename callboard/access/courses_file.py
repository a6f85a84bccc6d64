"""Broadway's courses file: `{"cs101": {"tokens": ["…"], "query_tokens": ["…"]}}`."""

import json
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from marshmallow import Schema, fields

from callboard.access import tokens
from callboard.common import limits, schemas
from callboard.common.decoding import decode
from callboard.common.documents import Json
from callboard.common.errors import Invalid, TooLarge
from callboard.common.text import checked_name, quoted
from callboard.protocol.scopes import BROADWAY_SCOPES
from callboard.settings import TOKEN_FORM
from callboard.store import Store

Courses = dict[str, dict[str, list[str]]]


class Applied(NamedTuple):
    courses: int
    tokens: int
    revoked: int


class _Course(Schema):
    tokens = fields.List(fields.String(validate=TOKEN_FORM), required=True)
    query_tokens = fields.List(fields.String(validate=TOKEN_FORM), load_default=list)


def read(path: Path) -> Courses:
    """The whole file, checked. No error quotes a token."""
    with path.open("rb") as file:
        data = file.read(limits.COURSES_FILE_BYTES + 1)
    if len(data) > limits.COURSES_FILE_BYTES:
        raise TooLarge(f"{path} is over {limits.spell_bytes(limits.COURSES_FILE_BYTES)}")
    text = decode(data, str(path))
    try:
        return _checked(json.loads(text, object_pairs_hook=_without_repeats))
    except (ValueError, RecursionError) as error:
        raise Invalid(f"{path} is not JSON: {error}") from None
    except Invalid as error:
        raise Invalid(f"{path}: {error}") from None


def apply(store: Store, courses: Courses, *, now: datetime) -> Applied:
    """Add the file's courses and tokens, and revoke the tokens that only an earlier file had.

    No course is deleted, and tokens made through the API stay.
    """
    listed = set()
    for name, course in courses.items():
        store.courses.update_one({"_id": name}, {"$setOnInsert": {"created_at": now}}, upsert=True)
        for key, scope in BROADWAY_SCOPES.items():
            for secret in course[key]:
                token_id = tokens.grant(store, secret, scope, name, now=now)["_id"]
                store.tokens.update_one({"_id": token_id}, {"$set": {"from_file": True}})
                listed.add(token_id)
    dropped = store.tokens.delete_many({"from_file": True, "_id": {"$nin": list(listed)}})
    return Applied(len(courses), len(listed), dropped.deleted_count)


def _without_repeats(pairs: list[tuple[str, object]]) -> Json:
    found: Json = {}
    for key, value in pairs:
        if key in found:  # JSON would keep the last, and so revoke the first one's tokens
            raise Invalid(f"{quoted(key)} is given twice")
        found[key] = value
    return found


def _checked(document: object) -> Courses:
    if not isinstance(document, dict):
        raise Invalid('it must be an object such as {"cs101": {"tokens": ["…"]}}')
    courses = {}
    for name, course in document.items():
        checked_name("course", name)
        try:
            courses[name] = schemas.load(_Course(), course)
        except Invalid as error:
            raise Invalid(f"course {quoted(name)}: {error}") from None
    return courses
