"""Signing in, and the check on every request.

The browser's one cookie is a random secret. Forms carry a value derived from it, which another
site can't work out, and the secret is replaced on signing in.
"""

import functools
import hmac
from collections.abc import Callable, Mapping

from flask import Blueprint, current_app, g, make_response, redirect, request, url_for
from werkzeug.wrappers import Response

from callboard.access import sessions
from callboard.common import limits
from callboard.common.errors import Forbidden, Unauthorized
from callboard.common.ids import digest
from web.bodies import received
from web.context import View, now, offload, store
from web.dashboard.pages import OWN_PATH, render
from web.offloaded import form_fields

blueprint = Blueprint("signin", __name__)

COOKIE = "callboard_session"
_NOT_OURS = "the form is out of date, or came from another site; reload and try again"
_TAKING_UPLOADS: set[View] = set()


def admit() -> None:
    if request.endpoint == "dashboard.static":
        return
    secret = request.cookies.get(COOKIE, "")
    g.csrf = _csrf_for(secret)
    if request.endpoint not in ("dashboard.signin.form", "dashboard.signin.sign_in"):
        g.caller = sessions.identify(store(), secret, now=now())
    if request.method == "POST":
        # A sibling host can plant a cookie that it knows, so the browser's word counts too.
        if not secret or request.headers.get("Sec-Fetch-Site", "same-origin") != "same-origin":
            raise Forbidden(_NOT_OURS)
        if current_app.view_functions.get(request.endpoint or "") not in _TAKING_UPLOADS:
            _check_form(request.form)


def takes_upload(limit: int) -> Callable[[View], View]:
    """For a form with files, which is too large to parse here. Goes just below the route.

    The view gets `upload` and its other `fields`, once those have shown that the form is ours.
    """

    def decorate(view: View) -> View:
        @functools.wraps(view)
        def with_upload(**path: str) -> object:
            with received(limit) as upload:
                fields = offload(form_fields, upload) if upload.boundary else {}
                _check_form(fields)
                return view(upload, fields, **path)

        _TAKING_UPLOADS.add(with_upload)
        return with_upload

    return decorate


@blueprint.get("/sign-in")
def form() -> Response:
    secret = request.cookies.get(COOKIE) or sessions.new_secret()
    g.csrf = _csrf_for(secret)
    return _with_cookie(make_response(render("sign_in.html", problem=None)), secret)


@blueprint.post("/sign-in")
def sign_in() -> Response:
    try:
        secret = sessions.begin(store(), request.form.get("token", "").strip(), now=now())
    except (Unauthorized, Forbidden) as error:
        return make_response(render("sign_in.html", problem=str(error)), Forbidden.status)
    sessions.end(store(), request.cookies[COOKIE])
    wanted = request.args.get("to", "")
    target = request.script_root + wanted if OWN_PATH.fullmatch(wanted) else None
    return _with_cookie(redirect(target or url_for("dashboard.overview.show"), 303), secret)


@blueprint.post("/sign-out")
def sign_out() -> Response:
    sessions.end(store(), request.cookies[COOKIE])
    return redirect(url_for(".form"), 303)


def _csrf_for(secret: str) -> str:
    return digest(f"csrf/{secret}")


def _check_form(fields: Mapping[str, str]) -> None:
    if not hmac.compare_digest(digest(fields.get("csrf", "")), digest(g.csrf)):
        raise Forbidden(_NOT_OURS)


def _with_cookie(response: Response, secret: str) -> Response:
    response.set_cookie(
        COOKIE,
        secret,
        max_age=limits.SESSION_SECONDS,
        httponly=True,
        samesite="Lax",
        secure=request.is_secure or request.headers.get("X-Forwarded-Proto") == "https",
    )
    return response
