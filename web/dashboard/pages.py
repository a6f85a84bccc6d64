"""What the pages share: rendering, reading the query or a form, and going back after an action."""

import re
from collections.abc import Iterable, Mapping
from enum import StrEnum
from typing import Any, TypeVar
from urllib.parse import quote

from flask import g, redirect, request, url_for
from jinja2 import Environment, PackageLoader, StrictUndefined
from marshmallow import EXCLUDE, Schema
from werkzeug.wrappers import Response

from callboard.access.viewers import Viewer
from callboard.common import limits, schemas
from callboard.common.errors import Invalid
from callboard.common.text import quoted
from callboard.protocol.scopes import Scope
from callboard.status import outages
from callboard.store.paging import Cursor, Page
from web.auth import viewer
from web.context import now, store
from web.dashboard import display
from web.health import redis_answers
from web.sign_in.entering import OWN_PATH

ROWS = 25
CSV = "text/csv; charset=utf-8"
_ADDRESS = re.compile(rf"https?://(?P<host>[^/]+)(?P<path>{OWN_PATH.pattern})")
T = TypeVar("T")
W = TypeVar("W", bound=StrEnum)

# Not the app's, which the API's docs use too.
templates = Environment(
    loader=PackageLoader("web.dashboard"),
    autoescape=True,
    auto_reload=False,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
templates.filters.update(display.FILTERS)
templates.globals.update(display.GLOBALS, request=request, g=g)


def render(template: str, **values: Any) -> str:
    """Whoever has signed in is told what is down, on every page."""
    if "outages" not in values:
        values["outages"] = _outages() if "caller" in g else []
    return templates.get_template(template).render(viewer=g.get("caller"), now=now(), **values)


def _outages() -> list[str]:
    return outages.find(store(), redis_answers=redis_answers(), now=now())


def form(schema: type[Schema]) -> Any:
    """The posted fields that `schema` knows, such as those in which an action names what it saw."""
    return schemas.load(schema(unknown=EXCLUDE), request.form.to_dict())


def filled_in(schema: Schema, fields: Mapping[str, str] | None = None) -> Any:
    """As `form`, for fields that people type in. One that they left empty is left out."""
    given = request.form if fields is None else fields
    typed = {name: given[name].strip() for name in schema.fields if name in given}
    return schemas.load(schema, {name: value for name, value in typed.items() if value})


def attachment(content: bytes | Iterable[bytes], media_type: str, name: str) -> Response:
    safe = quote(name, safe="")
    named = f"filename={name}" if safe == name else f"filename*=UTF-8''{safe}"
    saved = {"Content-Disposition": f"attachment; {named}"}
    return Response(content, content_type=media_type, headers=saved)


def came_from() -> str | None:
    """The path and query of our own page that led here, if another did."""
    own_site = request.headers.get("Sec-Fetch-Site") == "same-origin"  # a proxy may change Host
    referrer = _ADDRESS.fullmatch(request.referrer or "")
    if not referrer or not (own_site or referrer["host"] == request.host):
        return None
    here = request.script_root + request.full_path.removesuffix("?")
    is_reload = request.method == "GET" and referrer["path"] == here
    return None if is_reload else referrer["path"]


def staff() -> Viewer:
    return viewer(Scope.ADMIN)


def cursor() -> Cursor:
    return Cursor(text("after"), ROWS)


def page_of(items: list[T], name: str) -> Page[T]:
    """By place, so that a live page outlasts the item that it started after."""
    after = text(name) or "0"
    if not after.isdecimal():
        raise Invalid(f"{name} can't be {quoted(after)}")
    start = int(after) if int(after) < len(items) else 0
    end = start + ROWS
    return Page(items[start:end], str(end) if end < len(items) else None)


def text(name: str) -> str | None:
    """A form sends its empty fields too."""
    value = request.args.get(name, "").strip()
    if len(value) > limits.TEXT_LENGTH:
        raise Invalid(f"{name} is longer than {limits.TEXT_LENGTH} characters")
    return value or None


def word(name: str, words: type[W]) -> W | None:
    value = text(name)
    if value and value not in list(words):
        raise Invalid(f"{name} can't be {quoted(value)}")
    return words(value) if value else None


def see(endpoint: str, **values: Any) -> Response:
    return redirect(url_for(endpoint, **values), 303)
