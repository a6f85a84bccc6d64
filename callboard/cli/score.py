from typing import Any

import click

from callboard.cli.options import Command, json_option, with_client
from callboard.cli.output import Row, print_fields, print_json, print_table
from callboard.client import Client, NotFound
from callboard.client.grades import Override
from callboard.client.jobs import JobSummary
from callboard.common.text import quoted

_OVERRIDE = ["at", "by", "score", "reason"]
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
    """Show a student's grade, with every submission, regrade and override.

    \b
    Example:
      callboard score show cs101 hw1 ada
    """
    jobs = list(client.submissions.history(course, assignment, student))
    if not jobs:
        raise NotFound(f"assignment {quoted(assignment)} has no student {quoted(student)}")
    grade = next(client.grades.list(course, assignment, student=student), None)
    overrides = list(client.grades.overrides(course, assignment, student=student))
    if as_json:
        print_json({"grade": grade, "jobs": jobs, "overrides": overrides})
        return
    if grade:
        print_fields(grade, ["student", "status", "score", "max_score", "late", "detail", "job"])
        click.echo()
    print_table(map(_row, jobs), ["id", "received_at", "late", "regrade_of", "status", "score"])
    if overrides:
        click.echo()
        print_table(overrides, _OVERRIDE)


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
    _print_decision(client.grades.override(**decision), as_json)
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
    _print_decision(client.grades.override(**decision, score=None), as_json)


def _print_decision(decision: Override, as_json: bool) -> None:
    if as_json:
        print_json(decision)
    else:
        print_fields(decision, ["student", *_OVERRIDE])


def _row(job: JobSummary) -> Row:
    return {**job, "status": job["state"], **job["submission"], **(job["result"] or {})}
