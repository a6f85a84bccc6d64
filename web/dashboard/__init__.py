"""The dashboard at `/`: pages rendered here, and kept live by one small script."""

from flask import Blueprint, Flask, Response, g, make_response, redirect, request, url_for
from werkzeug.wrappers import Response as Reply

from callboard.common.errors import Unauthorized, Unavailable
from web.dashboard import jobs, machines, models, overview, regrades, runs, signin, workers
from web.dashboard.pages import render
from web.errors import explain, with_retry_advice

_RETRY_SECONDS = 5
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)

_blueprint = Blueprint("dashboard", __name__, static_folder="static")
for _part in (signin, overview, workers, runs, regrades, jobs, machines, models):
    _blueprint.register_blueprint(_part.blueprint)
_blueprint.before_request(signin.admit)


def register(app: Flask) -> None:
    app.register_blueprint(_blueprint)


@_blueprint.after_request
def _guard(response: Response) -> Response:
    response.headers["Content-Security-Policy"] = _POLICY
    response.headers["X-Content-Type-Options"] = "nosniff"
    response.headers["Referrer-Policy"] = "same-origin"
    response.headers.setdefault("Cache-Control", "no-store")
    return response


@_blueprint.errorhandler(Exception)
def _explain(error: Exception) -> Reply:
    if isinstance(error, Unauthorized) and "caller" not in g:
        wanted = request.full_path.removesuffix("?") if request.method == "GET" else "/"
        return redirect(url_for("dashboard.signin.form", to=None if wanted == "/" else wanted), 303)
    refusal = explain(error)
    response = make_response(render("error.html", refusal=refusal), refusal.status)
    if refusal.status == Unavailable.status and request.method == "GET":
        response.headers["Refresh"] = str(_RETRY_SECONDS)
    return with_retry_advice(response)
