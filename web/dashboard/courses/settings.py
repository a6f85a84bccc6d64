"""A course's settings, and the tokens with which its staff sign in."""

from flask import Blueprint
from marshmallow import Schema, fields
from werkzeug.wrappers import Response

from callboard.access import issued
from callboard.common import limits
from callboard.common.schemas import Text
from callboard.courses import course_settings
from callboard.protocol.scopes import Scope
from web.audit import recorded, recording
from web.auth import caller, viewer
from web.context import now, store
from web.dashboard import pages
from web.dashboard.courses.common import COURSE, render, see

blueprint = Blueprint("settings", __name__, url_prefix=COURSE)


class _Settings(Schema):
    time_zone = Text()
    slip_days = fields.Integer(load_default=0)


class _Holder(Schema):
    name = Text(required=True, max_length=limits.NAME_LENGTH)


@blueprint.get("/settings")
def show(course: str) -> str:
    tokens = issued.listing(store(), viewer(Scope.ADMIN, course), pages.cursor())
    return render("settings.html", zones=course_settings.time_zones(), tokens=tokens)


@blueprint.post("/settings")
@recorded("course.edit")
def edit(course: str) -> Response:
    course_settings.edit(store(), course, **pages.filled_in(_Settings()))
    return see("settings.show", saved=1)


@blueprint.post("/tokens")
def add_token(course: str) -> str:
    """No secret is stored, so only this reply can show it."""
    name = pages.filled_in(_Holder())["name"]
    with recording("token.create", f"{course}/{Scope.ADMIN}"):
        _, secret = issued.create(store(), caller(), Scope.ADMIN, course, name, now=now())
    return render("token.html", name=name, secret=secret)


@blueprint.post("/tokens/<token_id>/revoke")
@recorded("token.revoke")
def revoke_token(course: str, token_id: str) -> Response:
    issued.revoke(store(), caller(), token_id, viewer(Scope.ADMIN, course))
    return see("settings.show", _anchor="tokens")
