"""Grading an LMS's download: uploading it, and reviewing who is matched with what."""

from collections import Counter

from flask import Blueprint
from marshmallow import Schema
from werkzeug.wrappers import Response

from callboard.common import limits
from callboard.common.schemas import Text
from callboard.courses import roster
from callboard.formats.submissions.classes import Preview
from callboard.formats.submissions.matching import Fit
from callboard.grading import confirming, submitting
from web.context import now, offload, sent, store
from web.dashboard import pages
from web.dashboard.courses.common import ASSIGNMENT, render, see
from web.offloaded import keep_download
from web.sign_in.forms import takes_upload
from web.uploads import Upload

blueprint = Blueprint("downloads", __name__, url_prefix=f"{ASSIGNMENT}/downloads")

_ORDER = [Fit.UNMATCHED, Fit.DUPLICATE, Fit.MISSING, Fit.MATCHED]


class _Confirmed(Schema):
    key = Text(required=True)
    seen = Text(required=True)


@blueprint.post("")
@takes_upload(limits.DOWNLOAD_BYTES)
def upload(download: Upload, _: dict[str, str], course: str, assignment: str) -> Response:
    return see("downloads.review", download=offload(keep_download, course, download)["id"])


@blueprint.get("/<download>")
def review(course: str, assignment: str, download: str) -> str:
    matches = offload(submitting.preview_download, course, assignment, download, None)
    shown = sorted(matches, key=_urgency)[: limits.PAGE_ITEMS]
    return render(
        "matches.html",
        matches=shown,
        counts=Counter(each["match"] for each in matches),
        people=roster.by_ids(store(), course, (one for it in shown for one in it["students"])),
        has_roster=roster.exists(store(), course),
        seen=confirming.of_matches(store(), course, matches),
    )


def _urgency(match: Preview) -> tuple[int, bool]:
    return _ORDER.index(match["match"]), not match["notes"]


@blueprint.post("/<download>")
def grade(course: str, assignment: str, download: str) -> Response:
    form = pages.form(_Confirmed)
    sent(offload(confirming.grade_download, course, assignment, download, **form, now=now()))
    return see("grades.show")
