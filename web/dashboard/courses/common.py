"""What a course's pages share."""

from typing import Any

from flask import g, request
from werkzeug.wrappers import Response

from callboard.courses import roster
from callboard.protocol.roles import Role
from web.auth import caller
from web.dashboard import pages

COURSE = "/<course>"
ASSIGNMENT = "/<course>/assignments/<assignment>"


def render(template: str, **values: Any) -> str:
    """With the names in the page's path, and the course's settings."""
    shared = {"settings": g.settings, "is_open": g.settings.archived_at is None}
    shared["is_instructor"] = caller().is_instructor_of((request.view_args or {})["course"])
    return pages.render(f"courses/{template}", **(request.view_args or {}) | shared | values)


def see(page: str, **values: Any) -> Response:
    return pages.see(f"dashboard.courses.{page}", **values)


def chosen_students() -> roster.Filter:
    search, section = pages.text("search") or "", pages.text("section")
    return roster.Filter(Role.STUDENT, section=section, search=search)
