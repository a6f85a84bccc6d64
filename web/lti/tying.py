"""An instructor's first launch from an LMS's course, on which they name the course here."""

from contextlib import suppress

from flask import Blueprint, make_response, request
from werkzeug.wrappers import Response

from callboard.access import audit, sessions, tokens
from callboard.access.tokens import Caller
from callboard.common import limits
from callboard.common.errors import Forbidden, NotFound, Unauthorized
from callboard.lti import launches, ties
from callboard.lti.claims import Launch
from callboard.lti.launches import Login
from web.context import now, store
from web.lti import launching, pages
from web.sign_in import cookies
from web.sign_in.entering import attempt

blueprint = Blueprint("tying", __name__)


@blueprint.get("/tie")
def form() -> str:
    return _page(*pages.under_way(), problem=None)


@blueprint.post("/tie")
def tie() -> Response:
    login, launch = pages.under_way()
    course, token = (request.form.get(name, "").strip() for name in ("course", "token"))
    try:
        caller = _holder(token) if token else _signed_in()
        with audit.recording(store(), caller, "lti.tie", f"{course}/{launch.tie}", now=now()):
            made = ties.tie(store(), launch, caller, course, now=now())
    except (Unauthorized, Forbidden, NotFound) as error:
        return make_response(_page(login, launch, problem=str(error)), Forbidden.status)
    launches.forget(store(), login)
    return launching.enter(login, launch, made)


def _holder(token: str) -> Caller:
    with attempt(guessable=len(token) < limits.UNGUESSABLE_LENGTH):
        return tokens.identify(store(), token)


def _signed_in() -> Caller:
    return sessions.identify(store(), cookies.secret(), now=now())


def _page(login: Login, launch: Launch, *, problem: str | None) -> str:
    caller = None
    with suppress(Unauthorized, Forbidden):
        caller = _signed_in()
    courses = sorted({course for _, course in caller.grants if course}) if caller else []
    typed = request.form.get("course", courses[0] if len(courses) == 1 else "")
    shown = {"signed_in": caller, "courses": courses, "typed": typed, "problem": problem}
    return pages.render("tie.html", login=login, launch=launch, **shown)
