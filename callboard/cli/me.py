from collections.abc import Iterable
from itertools import islice
from pathlib import Path

import click

from callboard.cli import own_names
from callboard.cli.options import WrongCall, json_option, with_client
from callboard.cli.output import Row, cell, print_fields, print_json, print_rows, print_table
from callboard.cli.submit import follow
from callboard.client import Client
from callboard.client.fetches import OwnFetch
from callboard.client.me import AssignmentInFull, OwnAssignment, OwnGrade, OwnSubmission
from callboard.common.wording import spell_points
from callboard.formats.submissions import receipts
from callboard.protocol.grade_states import GradeState

_OVERVIEW = ["course", "assignment", "due", "closes", "submissions_left", "grade"]
_FETCHES_SHOWN = 10
_UNSCORED: dict[str, str] = {
    GradeState.MISSING: "not handed in",
    GradeState.PENDING: "grading",
    GradeState.ERROR: "not graded",
}


@click.command()
@click.argument("course", required=False)
@click.argument("assignment", required=False)
@click.argument("submission", required=False)
@click.option(
    "--save", type=click.Path(path_type=Path), help="Write a submission's files, as a zip."
)
@json_option
@with_client
def me(
    client: Client,
    course: str | None,
    assignment: str | None,
    submission: str | None,
    save: Path | None,
    as_json: bool,
) -> None:
    """Show your assignments, your submissions to one, or one submission's feedback.

    \b
    Example:
      callboard me cs101 hw1
    """
    if save and submission:
        client.me.save(submission, save)
    elif save:
        raise WrongCall("--save needs a course, an assignment and a submission")
    elif submission:
        follow(client, client.me.submission(submission), wait=True, as_json=as_json)
    elif course and assignment:
        with own_names.suggested(client, course, assignment):
            own = client.me.assignment(course, assignment)
        (print_json if as_json else _print_assignment)(own)
        if own["repository"] and not as_json:
            _print_untaken(client.me.fetches(course, assignment), own["time_zone"])
    else:
        with own_names.suggested(client, course, None):
            courses = [client.me.course(course)] if course else client.me.courses()
        found = [each for it in courses for each in it["assignments"]]
        rows = [it if as_json else _assignment_row(it) for it in found]
        print_rows(rows, _OVERVIEW, as_json=as_json, empty="No assignment has opened yet.")


def _print_assignment(found: AssignmentInFull) -> None:
    row = _assignment_row(found)
    further = ["late_penalty", "slip_days_left", "files", "repository", "group", "refusal"]
    print_fields(row, _OVERVIEW + [name for name in further if row[name] not in (None, [])])
    for line in (found["grade"]["why"], *found["grade"]["steps"][not found["submissions"] :]):
        click.echo(cell(line))
    if found["submissions"]:
        click.echo()
        rows = [_submission_row(each, found["time_zone"]) for each in found["submissions"]]
        print_table(rows, ["id", "received", "late", "status", "score", "counts"])


def _print_untaken(fetches: Iterable[OwnFetch], zone: str) -> None:
    rows = [
        {**each, "asked": receipts.local_time(each["asked_at"], zone, seconds=True)}
        for each in islice(fetches, _FETCHES_SHOWN)
        if each["submission"] is None
    ]
    if rows:
        click.echo("\nNot taken from git:")
        print_table(rows, ["asked", "ref", "state", "problem"])


def _assignment_row(found: OwnAssignment) -> Row:
    dates = {"due": found["dates"]["due"], "closes": found["dates"]["closes"]}
    return {
        **found,
        **{name: it and receipts.local_time(it, found["time_zone"]) for name, it in dates.items()},
        "assignment": found["name"],
        "group": [each["id"] for each in found["group"]],
        "grade": _grade(found["grade"]),
    }


def _grade(grade: OwnGrade) -> str:
    if grade["score"] is None:
        return "withheld" if grade["withheld"] else _UNSCORED.get(grade["state"], grade["state"])
    return " / ".join(filter(None, map(spell_points, (grade["score"], grade["max_score"]))))


def _submission_row(found: OwnSubmission, zone: str) -> Row:
    received = receipts.local_time(found["received_at"], zone, seconds=True)
    score = "withheld" if found["withheld"] else found["score"]
    return {**found, "received": received, "score": score}
