"""A course's people: finding them, loading a file of them, adding and dropping."""

from flask import Blueprint, request
from marshmallow import Schema, fields
from werkzeug.wrappers import Response

from callboard.common import limits
from callboard.common.schemas import Text
from callboard.courses import course_files, roster, roster_edits, roster_loading
from callboard.lti import ties
from callboard.protocol.roles import Role
from web.audit import recorded
from web.auth import needs_instructor
from web.context import now, offload, store
from web.dashboard import pages
from web.dashboard.courses.common import COURSE, render, see
from web.offloaded import keep_table
from web.sign_in.forms import takes_upload
from web.uploads import Upload

blueprint = Blueprint("roster", __name__, url_prefix=f"{COURSE}/roster")

_DETAILS = ("name", "email", "section", "group")


class _Someone(Schema):
    id = Text(required=True, max_length=limits.NAME_LENGTH)


class _Person(_Someone):
    name = Text(max_length=limits.NAME_LENGTH)
    email = Text(max_length=limits.NAME_LENGTH)
    section = Text(max_length=limits.NAME_LENGTH)
    group = Text(max_length=limits.NAME_LENGTH)
    role = fields.Enum(Role, by_value=True)


class Load(Schema):
    keep = fields.Boolean(load_default=False)
    seen = Text(load_default=None)


@blueprint.get("")
def listing(course: str) -> str:
    which = roster.Filter(
        section=pages.text("section"),
        dropped=bool(pages.text("dropped")),
        search=pages.text("search") or "",
    )
    return render(
        "roster.html",
        people=roster.listing(store(), course, pages.cursor(), which),
        enrolled=roster.count(store(), course, roster.Filter()),
        dropped=roster.count(store(), course, roster.Filter(dropped=True)),
        sections=roster.sections(store(), course),
        has_lms=bool(ties.of_course(store(), course)),
    )


@blueprint.post("/files")
@takes_upload(limits.JSON_BODY_BYTES)
@needs_instructor
def upload(sent: Upload, _: dict[str, str], course: str) -> Response:
    return see("roster.preview", table=offload(keep_table, course, sent)["id"])


@blueprint.get("/files/<table>")
def preview(course: str, table: str) -> str:
    data, keep = course_files.read_table(store(), course, table), bool(pages.text("keep"))
    plan = offload(roster_loading.preview, course, data, keep=keep, now=now())
    shown = {"plan": plan, "keep": keep, "most": limits.PAGE_ITEMS}
    return render("roster_preview.html", source="this file", **shown)


@blueprint.post("/files/<table>")
@needs_instructor
@recorded("roster.load")
def load(course: str, table: str) -> Response:
    data = course_files.read_table(store(), course, table)
    offload(roster_loading.load, course, data, **pages.form(Load), now=now())
    return see("roster.listing")


@blueprint.post("")
@needs_instructor
@recorded("roster.add")
def add(course: str) -> Response:
    """An empty field says nothing, unless it was shown filled: then it clears what was there."""
    details = pages.filled_in(_Person())
    cleared = (name for name in _DETAILS if request.form.get(f"was_{name}"))
    details = dict.fromkeys(cleared, "") | details
    person = roster_edits.add(store(), course, details.pop("id"), details, now=now())
    return see("students.show", student=person["id"])


@blueprint.post("/drop")
@needs_instructor
@recorded("roster.drop")
def drop(course: str) -> Response:
    (person,) = roster_edits.drop(store(), course, [pages.form(_Someone)["id"]], now=now())
    return see("students.show", student=person["id"])
