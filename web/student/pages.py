"""What students' pages share."""

from typing import Any

from flask import g
from jinja2 import ChoiceLoader, PackageLoader

from callboard.access.tokens import Caller
from callboard.common.errors import Conflict
from callboard.common.text import one_line
from web.auth import own_viewer
from web.context import now
from web.dashboard.pages import templates
from web.student import display

HOME = "/me"
ASSIGNMENT = f"{HOME}/<course>/<assignment>"

_loader = ChoiceLoader([PackageLoader("web.student"), PackageLoader("web.dashboard")])
_templates = templates.overlay(loader=_loader)
_templates.filters = templates.filters | display.FILTERS
_templates.globals = {**templates.globals, **display.GLOBALS}


def render(template: str, **values: Any) -> str:
    viewer = g.get("caller")
    shared = {"viewer": viewer, "who": viewer and _name_of(viewer), "now": now()}
    return _templates.get_template(f"student/{template}").render(shared | values)


def require_same_student(course: str, made_for: str | None) -> None:
    if made_for not in (None, own_viewer().student_in(course)):
        raise Conflict("someone else has signed in since this page was opened; reload it")


def _name_of(viewer: Caller) -> str:
    return next((one_line(it["name"]) or it["id"] for it in viewer.people), viewer.name)
