"""The pages by which staff and students sign in and out."""

from flask import Blueprint, g, make_response, redirect, request, url_for
from werkzeug.wrappers import Response

from callboard.access import links, sessions
from callboard.common import limits
from callboard.common.errors import Forbidden, RateLimited, Unauthorized
from web.context import now, store
from web.dashboard.pages import render
from web.sign_in import cookies, entering, forms

blueprint = Blueprint("signin", __name__)

_REFUSALS = (Unauthorized, Forbidden, RateLimited)


@blueprint.get("/sign-in")
def form() -> Response:
    return _page("sign_in.html")


@blueprint.post("/sign-in")
def sign_in() -> Response:
    token = request.form.get("token", "").strip()
    try:
        with entering.attempt(guessable=len(token) < limits.UNGUESSABLE_LENGTH):
            secret = sessions.begin(store(), token, now=now())
    except _REFUSALS as error:
        return _page("sign_in.html", error)
    return entering.enter(secret, request.args.get("to"))


@blueprint.get(links.PATH)
def link_form() -> Response:
    """All that a mail scanner gets: the link's secret stays in the browser until it is posted."""
    return _page("sign_in_link.html")


@blueprint.post(links.PATH)
def follow_link() -> Response:
    try:
        with entering.attempt():
            person = links.holder(store(), request.form.get("link", ""), now=now())
    except _REFUSALS as error:
        return _page("sign_in_link.html", error)
    return entering.enter_as([person], request.args.get("to"), way_in=person["link"]["hash"])


@blueprint.post("/sign-out")
def sign_out() -> Response:
    sessions.end(store(), cookies.secret())
    return redirect(url_for(".form"), 303)


def _page(template: str, problem: Exception | None = None) -> Response:
    secret = cookies.secret() or sessions.new_secret()
    g.csrf = forms.csrf_for(secret)
    page = render(template, problem=problem and str(problem))
    response = make_response(page, Forbidden.status if problem else 200)
    if isinstance(problem, RateLimited):
        response.status_code, response.headers["Retry-After"] = problem.status, problem.retry_after
    return cookies.with_cookie(response, secret)
