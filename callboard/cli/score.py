from collections.abc import Callable
from typing import Any

import click

from callboard.cli.options import Command, json_option, with_client
from callboard.cli.output import Row, cell, print_fields, print_json, print_record, print_table
from callboard.cli.times import in_zone
from callboard.client import Client
from callboard.client.jobs import JobSummary
from callboard.common.wording import counted

_OVERRIDE = ["at", "by", "score", "reason"]
_ADJUSTMENT = ["at", "by", "points", "reason"]
_reason = click.option("--reason", required=True, metavar="TEXT", help="Kept, and exported.")


def _whose(command: Command) -> Command:
    for name in ("student", "assignment", "course"):
        command = click.argument(name)(command)
    return command


@click.group()
def score() -> None:
    """See how a student's score came about, or set it by hand.

    \b
    Example:
      callboard score show cs101 hw1 ada
    """


@score.command()
@_whose
@json_option
@with_client
def show(client: Client, course: str, assignment: str, student: str, as_json: bool) -> None:
    """Show a student's grade, each step to it, and every submission, regrade and override.

    \b
    Example:
      callboard score show cs101 hw1 ada
    """
    jobs = list(client.submissions.history(course, assignment, student))
    standing = client.grades.standing(course, assignment, student)
    grade = standing["grade"]
    overrides = list(client.grades.overrides(course, assignment, student=student))
    if as_json:
        print_json({**standing, "jobs": jobs, "overrides": overrides})
        return
    print_fields(grade, ["student", "status", "score", "max_score", "late", "detail", "job"])
    click.echo()
    for step in grade["steps"]:
        click.echo(cell(f"- {step['text']}"))
    if (left := standing["allowance"]["left_today"]) is not None:
        click.echo(f"Their quota allows {counted(left, 'more submission')} today.")
    zone = client.courses.get(course)["time_zone"]
    if jobs:
        click.echo()
        rows = [in_zone(_row(job), zone) for job in jobs]
        print_table(rows, ["id", "received_at", "late", "regrade_of", "status", "score"])
    if overrides:
        click.echo()
        print_table([in_zone(each, zone) for each in overrides], _OVERRIDE)


@score.command(context_settings={"ignore_unknown_options": True})  # so that -2 is a score
@_whose
@click.argument("score", type=float)
@_reason
@json_option
@with_client
def override(client: Client, as_json: bool, **decision: Any) -> None:
    """Set a student's score. It stands over later submissions and regrades.

    \b
    Example:
      callboard score override cs101 hw1 ada 9.5 --reason "Test 4 was wrong"
    """
    _decide(client, client.grades.override, decision, _OVERRIDE, as_json)
    course, assignment, student = (decision[name] for name in ("course", "assignment", "student"))
    for grade in client.grades.list(course, assignment, student=student):
        if (maximum := grade["max_score"]) and decision["score"] > maximum:
            click.echo(f"Warning: that is above the maximum of {maximum:g}.", err=True)


@score.command()
@_whose
@_reason
@json_option
@with_client
def restore(client: Client, as_json: bool, **decision: Any) -> None:
    """Withdraw an override, so that the autograder's score counts again.

    \b
    Example:
      callboard score restore cs101 hw1 ada --reason "Regraded with the mended test"
    """
    _decide(client, client.grades.override, {**decision, "score": None}, _OVERRIDE, as_json)


@score.command(context_settings={"ignore_unknown_options": True})
@_whose
@click.argument("points", type=float)
@_reason
@json_option
@with_client
def adjust(client: Client, as_json: bool, **decision: Any) -> None:
    """Add points to a student's score after penalties, or take some off.

    \b
    Example:
      callboard score adjust cs101 hw1 ada -2 --reason "No comments in the code"
    """
    _decide(client, client.grades.adjust, decision, _ADJUSTMENT, as_json)


def _decide(
    client: Client, send: Callable[..., Row], decision: Row, names: list[str], as_json: bool
) -> None:
    # First, or its failure would make a stored decision look as if it had to be sent again.
    zone = client.courses.get(str(decision["course"]))["time_zone"]
    made = send(**decision)
    print_record(made if as_json else in_zone(made, zone), ["student", *names], as_json=as_json)


def _row(job: JobSummary) -> Row:
    return {**job, "status": job["state"], **job["submission"], **(job["result"] or {})}
