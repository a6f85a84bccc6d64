"""Students' pages, at `/me`. All that they show comes from the rules in `grading/own_*`."""

from flask import Blueprint, Flask, g, make_response, request, url_for
from werkzeug.wrappers import Response

from callboard.common.errors import Dropped, Forbidden, Unauthorized
from callboard.protocol.scopes import Scope
from web.auth import caller, own_viewer
from web.bodies import discard_unread_after, has_stalled
from web.dashboard import guard
from web.dashboard.pages import came_from
from web.errors import explain, with_retry_advice
from web.sign_in import admission, entering
from web.student import assignments, fetches, submissions, tokens
from web.student.pages import ASSIGNMENT, HOME, render

_KEPT_SECONDS = 600

_blueprint = Blueprint(
    "student", __name__, static_folder="static", static_url_path="/static/student"
)
_blueprint.add_url_rule(HOME, view_func=assignments.home, strict_slashes=False)
_blueprint.add_url_rule(ASSIGNMENT, view_func=assignments.assignment, strict_slashes=False)
for _part in (submissions, fetches, tokens):
    _blueprint.register_blueprint(_part.blueprint)
_blueprint.after_request(guard)


def register(app: Flask) -> None:
    app.register_blueprint(_blueprint)


@_blueprint.before_request
def _admit() -> Response | None:
    if request.endpoint == "student.static":
        return None
    admission.admit_anyone()
    course = (request.view_args or {}).get("course")
    if any(course in (None, theirs) for theirs, _ in own_viewer().own):
        return None
    if request.method == "GET" and (course is None or caller().may(Scope.ADMIN, course)):
        return make_response(render("not_on_roster.html", course=course), Forbidden.status)
    raise Forbidden("you are not signed in to this course; follow its link, if you were sent one")


@_blueprint.after_request
def _let_scripts_be_kept(response: Response) -> Response:
    """Or each of a class's pages would ask again for each of them."""
    if request.endpoint == "student.static" and response.status_code < 400:
        response.headers["Cache-Control"] = f"max-age={_KEPT_SECONDS}"
    return response


@_blueprint.errorhandler(Exception)
def _explain(error: Exception) -> Response:
    """A form is never sent on to sign in, which would look as if it had been taken."""
    is_signed_out = isinstance(error, Unauthorized) and not isinstance(error, Dropped)
    if is_signed_out and "caller" not in g and request.method != "POST":
        return entering.ask_to_sign_in(request.full_path.removesuffix("?"))
    refusal, back = explain(error), came_from()
    page = render(
        "error.html",
        who=None,
        refusal=refusal,
        is_signed_out=is_signed_out,
        back=back,
        sign_in=url_for(
            "dashboard.signin.form", to=back and back.removeprefix(request.script_root)
        ),
        is_hand_in=request.endpoint in ("student.submissions.hand_in", "student.fetches.ask"),
    )
    response = make_response(page, refusal.status)
    if not has_stalled(error):
        discard_unread_after(response)
    return with_retry_advice(response)
