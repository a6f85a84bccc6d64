"""The pages from which staff run a course. All that name a course are for its admins alone."""

from flask import Blueprint, current_app, g, request

from callboard.courses import assignments, course_settings
from callboard.protocol.scopes import Scope
from web.auth import caller
from web.context import store
from web.dashboard.courses import (
    autograder,
    downloads,
    end_of_term,
    fetches,
    grades,
    home,
    links,
    lms,
    lti,
    policy,
    roster,
    schedules,
    settings,
    setup,
    students,
)

blueprint = Blueprint("courses", __name__, url_prefix="/courses")
for _part in (
    *(home, roster, links, students, settings, end_of_term),
    *(grades, downloads, lms, lti, setup, autograder, policy, schedules, fetches),
):
    blueprint.register_blueprint(_part.blueprint)


@blueprint.before_request
def _enter() -> None:
    path = request.view_args or {}
    if "course" in path:
        caller().require(Scope.ADMIN, path["course"])
        g.settings = course_settings.get(store(), path["course"])
    if "assignment" in path:
        g.assignment = assignments.get(store(), path["course"], path["assignment"])


@blueprint.url_defaults
def _stay(endpoint: str, values: dict[str, str]) -> None:
    """A link stays in the page's course and assignment, unless it names others."""
    for name, value in (request.view_args or {}).items():
        if name not in values and current_app.url_map.is_endpoint_expecting(endpoint, name):
            values[name] = value
