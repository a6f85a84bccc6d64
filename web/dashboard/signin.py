"""The pages by which staff and students sign in and out."""

from flask import Blueprint, g, make_response, redirect, request, url_for
from werkzeug.wrappers import Response

from callboard.access import links, sessions
from callboard.access.sign_on import identities, visits
from callboard.common import limits
from callboard.common.errors import (
    CallboardError,
    Forbidden,
    NotFound,
    RateLimited,
    Unauthorized,
    Unavailable,
)
from callboard.common.text import quoted
from callboard.settings import Settings
from web.context import now, store
from web.dashboard.pages import render
from web.sign_in import cookies, entering, forms

blueprint = Blueprint("signin", __name__)

_CALLBACK = "/sign-in/oidc/callback"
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


@blueprint.get("/sign-in/oidc")
def leave_for_sign_on() -> Response:
    """A link leads here and not a form, whose redirect the pages' policy would hold to our site."""
    settings, secret = _sign_on_settings(), cookies.secret() or sessions.new_secret()
    from callboard.access.sign_on import provider

    visit = visits.begin(secret, request.args.get("to", ""), now=now())
    try:
        address = provider.address(settings, visit, _callback())
    except Unavailable as error:
        return _page("sign_in.html", error)
    return cookies.with_cookie(redirect(address, 303), secret)


@blueprint.get(_CALLBACK)
def return_from_sign_on() -> Response:
    settings = _sign_on_settings()
    from callboard.access.sign_on import provider

    try:
        with entering.attempt():
            visit = visits.resume(cookies.secret(), request.args.get("state", ""), now=now())
            who = provider.identity(settings, visit, _code(), _callback())
            people = identities.enrolments_of(store(), who)
    except (*_REFUSALS, Unavailable) as error:
        return _page("sign_in.html", error)
    return entering.enter_as(people, visit.wanted, way_in=who.key)


@blueprint.post("/sign-out")
def sign_out() -> Response:
    sessions.end(store(), cookies.secret())
    return redirect(url_for(".form"), 303)


def _sign_on_settings() -> Settings:
    if not store().settings.oidc_issuer:
        raise NotFound("no campus sign-on is set up here")
    return store().settings


def _callback() -> str:
    return entering.site() + _CALLBACK


def _code() -> str:
    if code := request.args.get("code"):
        return code
    why = quoted(request.args.get("error", "no code"))
    raise Unauthorized(f"the campus's sign-on did not let you in: {why}")


def _page(template: str, problem: CallboardError | None = None) -> Response:
    secret = cookies.secret() or sessions.new_secret()
    g.csrf = forms.csrf_for(secret)
    has_sign_on = bool(store().settings.oidc_issuer)
    page = render(template, problem=problem and str(problem), has_sign_on=has_sign_on)
    response = make_response(page, max(problem.status, Forbidden.status) if problem else 200)
    if isinstance(problem, RateLimited):
        response.headers["Retry-After"] = str(problem.retry_after)
    return cookies.with_cookie(response, secret)
