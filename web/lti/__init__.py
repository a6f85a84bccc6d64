"""`/lti`: where an LMS sends a browser, and what it fetches to be set up."""

from flask import Blueprint, Flask, Response, make_response, request

from callboard.common import limits
from web.errors import explain, with_retry_advice
from web.lti import choosing, configuration, launching, tying
from web.lti.pages import render

_POLICY = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; base-uri 'none'"
# The rest is for an LMS's frame, and can do no harm in anyone else's.
_NEVER_FRAMED = ("lti.tying", "lti.choosing")

_blueprint = Blueprint("lti", __name__, url_prefix="/lti", static_folder="static")
for _part in (configuration, launching, tying, choosing):
    _blueprint.register_blueprint(_part.blueprint)


def register(app: Flask) -> None:
    app.register_blueprint(_blueprint)


@_blueprint.before_request
def _bound() -> None:
    request.max_content_length = limits.LTI_FORM_BYTES


@_blueprint.after_request
def _guard(response: Response) -> Response:
    """It has no `form-action`, which would also bind the LMS's own redirects."""
    unframed = "; frame-ancestors 'none'" if request.blueprint in _NEVER_FRAMED else ""
    response.headers["Content-Security-Policy"] = _POLICY + unframed
    response.headers["X-Content-Type-Options"] = "nosniff"
    response.headers["Referrer-Policy"] = "strict-origin"
    response.headers.setdefault("Cache-Control", "no-store")
    return response


@_blueprint.errorhandler(Exception)
def _explain(error: Exception) -> Response:
    refusal = explain(error)
    response = make_response(render("refused.html", refusal=refusal), refusal.status)
    if retry_after := getattr(error, "retry_after", None):
        response.headers["Retry-After"] = str(retry_after)
    return with_retry_advice(response)
