"""What the pages share: rendering, reading the query, and going back after an action."""

from enum import StrEnum
from typing import Any, TypeVar

from flask import g, redirect, request, url_for
from jinja2 import Environment, PackageLoader, StrictUndefined
from werkzeug.wrappers import Response

from callboard.access.viewers import Viewer
from callboard.common import limits
from callboard.common.errors import Invalid
from callboard.common.text import quoted
from callboard.protocol.scopes import Scope
from callboard.store.paging import Cursor, Page
from web.auth import viewer
from web.context import now
from web.dashboard import display

ROWS = 25
T = TypeVar("T")
W = TypeVar("W", bound=StrEnum)

# Not the app's, which the API's docs use too.
_templates = Environment(
    loader=PackageLoader("web.dashboard"),
    autoescape=True,
    auto_reload=False,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters.update(display.FILTERS)
_templates.globals.update(display.GLOBALS, request=request, g=g)


def render(template: str, **values: Any) -> str:
    return _templates.get_template(template).render(viewer=g.get("caller"), now=now(), **values)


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
