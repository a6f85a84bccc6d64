"""The page on which an assignment is set up. Its forms post to the modules beside this."""

from flask import Blueprint, g

from callboard.courses import extensions, policy_views, schedules
from callboard.grading import checks, class_reports
from callboard.grading.terms import Column
from callboard.status import bars
from web.context import now, offload, store
from web.dashboard.courses import policy
from web.dashboard.courses.common import ASSIGNMENT, render

blueprint = Blueprint("setup", __name__, url_prefix=ASSIGNMENT)


@blueprint.get("/setup")
def show(course: str, assignment: str) -> str:
    named = store(), course, assignment
    rules = policy_views.get(*named, now=now())
    return render(
        "setup.html",
        column=Column.of(g.assignment),
        updated_at=g.assignment["updated_at"],
        check=checks.latest(*named),
        bars=bars.soundness(*named)["bars"],
        overview=offload(class_reports.overview, course, assignment),
        policy=rules,
        git_is_on=bool(store().settings.git_sources),
        typed=policy.as_typed(rules),
        extensions=extensions.in_force(*named),
        schedules=schedules.listing(*named, now=now()),
    )
