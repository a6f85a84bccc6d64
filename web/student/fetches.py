"""Handing in from git, and the page that waits for the fetch."""

from flask import Blueprint, make_response, redirect, url_for
from marshmallow import Schema, fields
from werkzeug.wrappers import Response

from callboard.common.errors import Conflict, Invalid, RateLimited
from callboard.common.schemas import Text
from callboard.grading import own_work
from callboard.grading.git import own_fetches
from web.auth import own_viewer
from web.context import now, sent, store
from web.dashboard.pages import filled_in
from web.errors import explain
from web.student import assignments
from web.student.pages import ASSIGNMENT, render, require_same_student

blueprint = Blueprint("fetches", __name__, url_prefix=f"{ASSIGNMENT}/git")


class _Ask(Schema):
    student = Text(load_default=None)  # whom the page was made for
    key = Text(required=True)  # so that a double click makes one request
    ref = Text(load_default=None)
    anyway = fields.Boolean(load_default=False)


@blueprint.post("")
def ask(course: str, assignment: str) -> Response:
    form = filled_in(_Ask())
    try:
        require_same_student(course, form["student"])
        whose = store(), own_viewer(), course, assignment
        key, complete = form["key"], not form["anyway"]
        fetch = sent(own_fetches.ask(*whose, form["ref"], key=key, complete=complete, now=now()))
    except (Conflict, Invalid, RateLimited) as error:
        page = assignments.assignment(course, assignment, explain(error))
        return make_response(page, error.status)
    return redirect(
        url_for(".show", course=course, assignment=assignment, fetch_id=fetch["_id"]), 303
    )


@blueprint.get("/<fetch_id>")
def show(course: str, assignment: str, fetch_id: str) -> str | Response:
    whose = store(), own_viewer(), course, assignment
    fetch = own_fetches.get(*whose, fetch_id, now=now())
    if job := fetch["job"]:
        return redirect(
            url_for("student.submissions.show", course=course, assignment=assignment, job_id=job),
            303,
        )
    return render("fetch.html", assignment=own_work.assignment(*whose, now=now()), fetch=fetch)
