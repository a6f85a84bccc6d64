"""Deep linking: staff choose the assignments that the LMS is to link to."""

from flask import Blueprint, make_response, request
from werkzeug.wrappers import Response

from callboard.common.errors import Forbidden, Invalid
from callboard.common.text import quoted
from callboard.courses import course_settings
from callboard.lti import deep_links, entering, launches, ties, tool
from callboard.lti.claims import Launch
from callboard.lti.launches import Login
from web.context import now, store
from web.lti import pages
from web.sign_in.entering import site

blueprint = Blueprint("choosing", __name__)


@blueprint.get("/choose")
def form() -> str:
    login, launch, course = _under_way()
    zone = course_settings.get(store(), course).time_zone
    shown = {"course": course, "zone": zone, "choices": deep_links.choices(store(), course)}
    return pages.render("choose.html", login=login, launch=launch, **shown)


@blueprint.post("/choose")
def choose() -> Response:
    login, launch, course = _under_way()
    chosen = [] if "cancel" in request.form else request.form.getlist("assignment")
    points, ours = {name: _points(name) for name in chosen}, tool.addresses(site())
    token = deep_links.answer(store(), launch, course, points, ours["launch_url"], now=now())
    launches.forget(store(), login)
    page = pages.render("answer.html", launch=launch, token=token)
    return pages.without_login(make_response(page), login)


def _under_way() -> tuple[Login, Launch, str]:
    """The roster is read anew, so that a drop counts at once."""
    login, launch = pages.under_way()
    if not launch.choosing or (tie := ties.find(store(), launch)) is None:
        raise Forbidden("the LMS has not asked for assignments of a course that is tied")
    return login, launch, entering.enter(store(), tie, launch, now=now())["course"]


def _points(name: str) -> float:
    try:
        return float(request.form.get(f"points/{name}", ""))
    except ValueError:
        raise Invalid(f"give the points that {quoted(name)} is worth") from None
