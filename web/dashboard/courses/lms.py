"""Filling in the gradebook that an LMS exported."""

from flask import Blueprint
from werkzeug.wrappers import Response

from callboard.common import limits
from callboard.grading import class_reports
from web.context import offload
from web.dashboard import pages
from web.dashboard.courses.common import ASSIGNMENT, render, see
from web.offloaded import keep_table
from web.sign_in.forms import takes_upload
from web.uploads import Upload

blueprint = Blueprint("lms", __name__, url_prefix=f"{ASSIGNMENT}/lms")


@blueprint.post("")
@takes_upload(limits.JSON_BODY_BYTES)
def upload(gradebook: Upload, _: dict[str, str], course: str, assignment: str) -> Response:
    return see("lms.review", table=offload(keep_table, course, gradebook)["id"])


@blueprint.get("/<table>")
def review(course: str, assignment: str, table: str) -> str:
    filling = offload(class_reports.filling, course, assignment, table, pages.text("column"))
    return render("lms.html", filling=filling, most=limits.PAGE_ITEMS)


@blueprint.get("/<table>/filled")
def download(course: str, assignment: str, table: str) -> Response:
    column = pages.text("column")
    content, media_type = offload(class_reports.filled, course, assignment, table, column)
    suffix = "csv" if media_type.startswith("text/csv") else "xls"  # as Blackboard names its tabs
    return pages.attachment(content, media_type, f"{course}-{assignment}-filled.{suffix}")
