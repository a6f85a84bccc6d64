"""What the pages of a launch share: rendering, and the browser's secret."""

from typing import Any

from flask import redirect, request, url_for
from jinja2 import ChoiceLoader, PackageLoader
from werkzeug.wrappers import Response

from callboard.common import limits
from callboard.common.errors import Forbidden
from callboard.common.times import spell_time
from callboard.lti import launches
from callboard.lti.claims import Launch
from callboard.lti.launches import Login
from web.context import now, store
from web.dashboard.pages import templates
from web.sign_in import forms

_loader = ChoiceLoader([PackageLoader("web.lti"), PackageLoader("web.dashboard")])
_templates = templates.overlay(loader=_loader)
_templates.globals = {**templates.globals, "url_for": url_for, "spell_time": spell_time}

# The LMS posts from its own site, which a `Lax` cookie would not come with.
_COOKIE: dict[str, Any] = {"secure": True, "httponly": True, "samesite": "None"}


def render(template: str, **values: Any) -> str:
    return _templates.get_template(template).render(**values)


def with_login(response: Response, login: Login) -> Response:
    seconds = limits.LTI_CHOOSING_SECONDS
    response.set_cookie(_cookie(login.state), login.secret, max_age=seconds, **_COOKIE)
    return response


def without_login(response: Response, login: Login) -> Response:
    response.delete_cookie(_cookie(login.state), **_COOKIE)
    return response


def login() -> Login:
    """The one that this browser began, with the state that the request names."""
    state = request.values.get("state", "")
    return Login.resume(request.cookies.get(_cookie(state), ""), state)


def go_on(page: str, login: Login, launch: Launch) -> Response:
    """To a page on which staff choose."""
    launches.keep(store(), login, launch)
    return redirect(url_for(f"lti.{page}.form", state=login.state), 303)


def under_way() -> tuple[Login, Launch]:
    """For such a page, and for its form."""
    found = login()
    is_posted = request.method == "POST"
    if is_posted and not (forms.is_own_site() and forms.carries(request.form, found.csrf)):
        raise Forbidden("the form came from another site")
    return found, launches.kept(store(), found, now=now())


def _cookie(state: str) -> str:
    """One for each launch, so that several can be under way. No sibling host can set it."""
    return f"__Host-callboard_launch_{state[:12]}"
