from flask import Blueprint
from marshmallow import Schema, fields
from werkzeug.wrappers import Response

from callboard.common import schemas
from callboard.grading import class_reports, regrades
from callboard.grading.regrade_selection import Selection
from callboard.grading.regrades import RegradeRequest
from callboard.jobs import runs
from callboard.protocol.job_states import RAN_WELL, Status, Version
from web.audit import recorded
from web.context import now, offload, sent, store
from web.dashboard import pages

blueprint = Blueprint("regrades", __name__)

WITHOUT_SCORE = [status for status in Status if status not in RAN_WELL]


class _Form(Schema):
    key = schemas.Text(required=True)  # so that a double click starts one run
    autograder = fields.Enum(Version, by_value=True, required=True)
    student = schemas.Text(load_default=None)
    updated_at = fields.AwareDateTime(load_default=None)
    unscored = fields.Boolean(load_default=False)


@blueprint.post("/runs/<run_id>/regrade")
@recorded("run.regrade")
def start(run_id: str) -> Response:
    runs.get(store(), run_id, pages.staff())
    form = pages.form(_Form)
    selection = Selection(
        runs=[run_id],
        students=[form["student"]] if form["student"] else [],
        statuses=WITHOUT_SCORE if form["unscored"] else [],
    )
    asked = RegradeRequest(selection, form["autograder"], form["key"])
    seen = form["updated_at"]
    new_run = sent(offload(regrades.start, asked, pages.staff(), updated_at=seen, now=now()))
    return pages.see("dashboard.runs.show", run_id=new_run)


@blueprint.get("/runs/<run_id>/changes")
def changes(run_id: str) -> str:
    run = runs.get(store(), run_id, pages.staff())
    compared = offload(class_reports.comparison, run)
    listed = pages.page_of([*compared.changed, *compared.failed], "after")
    whose = [student for change in listed.items for student in change["students"]]
    lines = offload(class_reports.lines_of, run["course"], run["assignment"], whose)
    return pages.render("changes.html", run=run, compared=compared, listed=listed, lines=lines)
