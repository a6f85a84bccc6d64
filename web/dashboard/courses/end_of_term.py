"""Downloading a course's submissions, archiving it, and deleting for good."""

from flask import Blueprint
from marshmallow import Schema
from werkzeug.wrappers import Response

from callboard.common.schemas import Text
from callboard.courses import course_settings
from callboard.grading import submission_archive
from callboard.protocol.scopes import Scope
from callboard.upkeep import deletions
from callboard.upkeep.deletions import Target
from web.audit import recorded, recording
from web.auth import caller
from web.context import now, offload, store
from web.dashboard import pages
from web.dashboard.courses.common import COURSE, render, see

blueprint = Blueprint("end_of_term", __name__, url_prefix=COURSE)


class _Confirmed(Schema):
    confirm = Text(required=True)


@blueprint.get("/submissions.zip")
def download(course: str) -> Response:
    assignment, counted = pages.text("assignment"), bool(pages.text("counted"))
    pieces = submission_archive.zipped(store(), course, assignment, counted=counted)
    name = "-".join(filter(None, [course, assignment, "submissions.zip"]))
    return pages.attachment(pieces, "application/zip", name)


@blueprint.post("/archive")
@recorded("course.archive")
def archive(course: str) -> Response:
    course_settings.archive(store(), course, now=now())
    return see("settings.show")


@blueprint.post("/unarchive")
@recorded("course.unarchive")
def unarchive(course: str) -> Response:
    course_settings.unarchive(store(), course)
    return see("settings.show")


@blueprint.get("/delete")
def confirm(course: str) -> str:
    target = _target(course)
    contents = offload(deletions.contents, target, now=now())
    return render("delete.html", target=target, contents=contents)


@blueprint.post("/delete")
def delete(course: str) -> Response:
    target = _target(course)
    if target.person:
        action, then = "person.delete", "roster.listing"
    elif target.assignment:
        action, then = "assignment.delete", "home.show"
    else:
        action, then = "course.delete", "home.listing"
    with recording(action, "/".join(filter(None, [course, target.assignment]))):
        offload(deletions.delete, target, **pages.filled_in(_Confirmed()), now=now())
    return see(then)


def _target(course: str) -> Target:
    target = Target(course, pages.text("assignment"), pages.text("person"))
    if target == Target(course):
        caller().require(Scope.OPERATOR)
    elif target.person:
        caller().require_instructor(course)
    return target
