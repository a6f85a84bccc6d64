"""The dashboard at `/`: pages rendered here, and kept live by one small script."""

from flask import Blueprint, Flask, Response, g, make_response, request
from werkzeug.wrappers import Response as Reply

from callboard.common.errors import Unauthorized, Unavailable
from web.dashboard import (
    courses,
    jobs,
    machines,
    model_options,
    models,
    overview,
    regrades,
    runs,
    signin,
    viewing,
    workers,
)
from web.dashboard.pages import came_from, render
from web.errors import Refusal, explain, with_retry_advice
from web.sign_in import admission, entering

_RETRY_SECONDS = 5
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)

_blueprint = Blueprint("dashboard", __name__, static_folder="static")
for _part in (signin, overview, workers, runs, regrades, jobs, machines, models, model_options):
    _blueprint.register_blueprint(_part.blueprint)
_blueprint.register_blueprint(courses.blueprint)
_blueprint.register_blueprint(viewing.blueprint)


def register(app: Flask) -> None:
    app.register_blueprint(_blueprint)
    for rule in app.url_map.iter_rules():
        if rule.endpoint.startswith(f"{_blueprint.name}."):
            rule.strict_slashes = False  # people type `/workers/` too


def envelope(refusal: Refusal) -> Response:
    """The page that says why, and leads back. It reads nothing, since MongoDB may be the cause."""
    page = render("error.html", refusal=refusal, back=came_from(), outages=[])
    response = make_response(page, refusal.status)
    if refusal.status == Unavailable.status and request.method == "GET":
        response.headers["Refresh"] = str(_RETRY_SECONDS)
    return guard(response)


@_blueprint.before_request
def _admit() -> None:
    if request.endpoint in ("dashboard.signin.sign_out", "dashboard.overview.show"):
        admission.admit_as_themselves()
    elif request.blueprint == "dashboard.signin":
        admission.admit_strangers()
    elif request.endpoint != "dashboard.static":
        admission.admit_staff()


@_blueprint.after_request
def guard(response: Response) -> Response:
    response.headers["Content-Security-Policy"] = _POLICY
    response.headers["X-Content-Type-Options"] = "nosniff"
    response.headers["Referrer-Policy"] = "same-origin"
    response.headers.setdefault("Cache-Control", "no-store")
    return response


@_blueprint.errorhandler(Exception)
def _explain(error: Exception) -> Reply:
    if isinstance(error, Unauthorized) and "caller" not in g:
        return entering.ask_to_sign_in(_wanted())
    return with_retry_advice(envelope(explain(error)))


def _wanted() -> str:
    """Where signing in leads: to the page asked for, or to the one that asked."""
    if request.method == "GET" and request.endpoint != "dashboard.overview.outages":
        return request.full_path.removesuffix("?")
    return (came_from() or "/").removeprefix(request.script_root)
