"""A course's LMS: the grades that have not arrived there, and loading its roster."""

from flask import Blueprint
from marshmallow import Schema, fields
from werkzeug.wrappers import Response

from callboard.common import limits
from callboard.common.schemas import Text
from callboard.lti import overview, rosters, scores, ties
from web.audit import recorded
from web.auth import needs_instructor
from web.context import now, offload, store
from web.dashboard import pages
from web.dashboard.courses.common import COURSE, render, see
from web.dashboard.courses.roster import Load

blueprint = Blueprint("lti", __name__, url_prefix=f"{COURSE}/lti")


class _Resend(Schema):
    assignment = Text()
    everything = fields.Boolean()


@blueprint.get("")
def show(course: str) -> str:
    late = scores.listing(store(), course, pages.cursor())
    return render("lti.html", lms=overview.of_course(store(), course), scores=late)


@blueprint.post("/resend")
@recorded("lti.resend")
def resend(course: str) -> Response:
    scores.resend(store(), course, **pages.filled_in(_Resend()), now=now())
    return see("lti.show")


@blueprint.post("/ties/<tie_id>/untie")
@needs_instructor
@recorded("lti.untie")
def untie(course: str, tie_id: str) -> Response:
    ties.untie(store(), course, tie_id)
    return see("lti.show")


@blueprint.get("/roster")
def preview(course: str) -> str:
    keep = bool(pages.text("keep"))
    plan = offload(rosters.preview, course, rosters.fetch(store(), course), keep=keep, now=now())
    shown = {"plan": plan, "keep": keep, "most": limits.PAGE_ITEMS}
    return render("roster_preview.html", source="the LMS's roster", **shown)


@blueprint.post("/roster")
@needs_instructor
@recorded("roster.load")
def load(course: str) -> Response:
    listed = rosters.fetch(store(), course, to_load=True)
    offload(rosters.load, course, listed, **pages.form(Load), now=now())
    return see("roster.listing")
