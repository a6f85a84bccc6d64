"""An assignment's hand-ins from git, and trying again those that went wrong."""

from flask import Blueprint, g
from marshmallow import Schema, fields
from werkzeug.wrappers import Response

from callboard.common.schemas import Text
from callboard.courses import policy
from callboard.grading.git import review
from web.audit import recorded
from web.context import now, store
from web.dashboard import pages
from web.dashboard.courses.common import ASSIGNMENT, render, see

blueprint = Blueprint("fetches", __name__, url_prefix=f"{ASSIGNMENT}/git")


class _Chosen(Schema):
    id = Text(load_default=None)
    current_tip = fields.Boolean(load_default=False)


@blueprint.get("")
def listing(course: str, assignment: str) -> str:
    named, only_those = (store(), course, assignment), pages.text("show") == "attention"
    return render(
        "fetches.html",
        policy=policy.of(g.assignment),
        fetches=review.listing(
            *named, pages.cursor(), student=pages.text("student"), attention=only_those, now=now()
        ),
        to_see=review.count_needing_attention(*named, now=now()),
    )


@blueprint.post("/retry")
@recorded("fetch.retry")
def retry(course: str, assignment: str) -> Response:
    form = pages.filled_in(_Chosen())
    review.retry(
        store(), course, assignment, form["id"], current_tip=form["current_tip"], now=now()
    )
    return see("fetches.listing")


@blueprint.post("/dismiss")
@recorded("fetch.dismiss")
def dismiss(course: str, assignment: str) -> Response:
    review.dismiss(store(), course, assignment, pages.filled_in(_Chosen())["id"], now=now())
    return see("fetches.listing", show="attention")
