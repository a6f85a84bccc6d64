"""One student's work, and what staff decide about it."""

from flask import Blueprint, request
from marshmallow import Schema, fields
from marshmallow.validate import Range
from werkzeug.wrappers import Response

from callboard.common import limits
from callboard.common.schemas import Text
from callboard.courses import course_files, roster
from callboard.formats.gradebooks.rosters import Student
from callboard.grading import confirming, student_work
from callboard.protocol.grade_states import StepKind
from callboard.store import files
from web.audit import recording
from web.auth import caller
from web.context import now, offload, sent, store
from web.dashboard import pages
from web.dashboard.courses.common import ASSIGNMENT, COURSE, render, see
from web.offloaded import submit_upload
from web.sign_in.forms import takes_upload
from web.uploads import Upload

blueprint = Blueprint("students", __name__)


class _Whose(Schema):
    student = Text(required=True, max_length=limits.NAME_LENGTH)


class _Withdrawal(_Whose):
    reason = Text(required=True)
    seen = Text(required=True)


class _Decision(_Withdrawal):
    points = fields.Float(required=True, validate=Range(-limits.POINTS, limits.POINTS))


class _HandIn(_Whose):
    key = Text(required=True)  # so that a double click makes one submission


@blueprint.get(f"{COURSE}/student")
def show(course: str) -> str:
    """An id may hold anything, so it is in the query."""
    student = pages.filled_in(_Whose(), request.args)["student"]
    if only := pages.text("assignment"):
        standings = {only: student_work.standing(store(), course, only, student, now=now())}
    else:
        standings = offload(student_work.standings, course, student, now=now())
    person = roster.find(store(), course, student)
    return render(
        "student.html",
        student=person["id"] if person else student,
        person=person,
        only=only,
        standings=standings,
        seen={name: confirming.of_grade(it["grade"]) for name, it in standings.items()},
    )


@blueprint.get(f"{COURSE}/files/<file_id>.zip")
def download(course: str, file_id: str) -> Response:
    name = f"{pages.text('name') or file_id}.zip"
    content = files.chunks_of(course_files.open_file(store(), course, file_id))
    return pages.attachment(content, "application/zip", name)


@blueprint.post(f"{ASSIGNMENT}/overrides")
def override(course: str, assignment: str) -> Response:
    if request.form.get("withdraw"):
        form = pages.filled_in(_Withdrawal()) | {"points": None}
    else:
        form = pages.filled_in(_Decision())
    with recording("score.override", f"{course}/{assignment}/{form['student']}"):
        kind, by = StepKind.OVERRIDE, caller().name
        confirming.decide(store(), course, assignment, kind, **form, by=by, now=now())
    return see("students.show", student=form["student"], assignment=assignment)


@blueprint.post(f"{ASSIGNMENT}/adjustments")
def adjust(course: str, assignment: str) -> Response:
    form = pages.filled_in(_Decision())
    with recording("score.adjust", f"{course}/{assignment}/{form['student']}"):
        kind, by = StepKind.ADJUSTMENT, caller().name
        confirming.decide(store(), course, assignment, kind, **form, by=by, now=now())
    return see("students.show", student=form["student"], assignment=assignment)


@blueprint.post(f"{ASSIGNMENT}/submissions")
@takes_upload(limits.SUBMISSION_BYTES)
def hand_in(upload: Upload, given: dict[str, str], course: str, assignment: str) -> Response:
    """Past the dates and the quota, though it is late if it comes late."""
    form = pages.filled_in(_HandIn(), given)
    whose = Student(form["student"])
    sent(offload(submit_upload, course, assignment, whose, upload, "", form["key"], True))
    return see("students.show", student=whose.id, assignment=assignment)
