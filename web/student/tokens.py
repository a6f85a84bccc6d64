"""A student's tokens, with the lines that hand in from a terminal."""

from flask import Blueprint, request
from werkzeug.wrappers import Response

from callboard.access import invites, own_tokens
from callboard.grading import own_work
from web.audit import recording
from web.auth import caller, own_viewer
from web.context import now, store
from web.dashboard.pages import see, text
from web.sign_in import entering
from web.student import command_lines
from web.student.pages import HOME, render

blueprint = Blueprint("tokens", __name__, url_prefix=f"{HOME}/tokens")


@blueprint.get("")
def listing() -> str:
    return _page(text("course"), secret=None)


@blueprint.post("")
def create() -> str:
    course, name = request.form.get("course", ""), request.form.get("name")
    own_viewer().student_in(course)  # before it is written in the audit record
    with recording("token.create", f"{course}/student"):
        _, secret = own_tokens.create(store(), caller(), course, name, now=now())
    return _page(course, secret)


@blueprint.post("/<token_id>/revoke")
def revoke(token_id: str) -> Response:
    with recording("token.revoke", token_id):
        own_tokens.revoke(store(), caller(), token_id)
    return see(".listing", course=text("course"))


def _page(course: str | None, secret: str | None) -> str:
    """For one course, as a token is, and with lines for the assignment that they came from."""
    names = sorted(name for name, _ in own_viewer().own)
    shown = own_work.course(store(), own_viewer(), course or names[0], now=now())
    wanted = [it for it in shown["assignments"] if it["name"] == text("assignment")]
    open_ones = [it for it in shown["assignments"] if not it["refusal"]]
    site = entering.site()
    return render(
        "tokens.html",
        course=shown,
        courses=names,
        assignment=next(iter(wanted or open_ones or shown["assignments"]), None),
        tokens=[
            it for it in own_tokens.listing(store(), caller()) if it["course"] == shown["name"]
        ],
        secret=secret,
        site=site,
        authority=invites.authority(store().settings) if site.startswith("https:") else None,
        lines=command_lines,
    )
