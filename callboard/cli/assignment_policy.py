"""`callboard assignment edit`, `policy`, `publish`, `extend` and `extensions`."""

import re
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any

import click

from callboard.cli.options import SECONDS_IN, Command, WrongCall, json_option, with_client
from callboard.cli.output import print_fields, print_json, print_rows
from callboard.cli.times import in_zone
from callboard.client import Client
from callboard.client.assignments import Extension, Policy

_NONE = "none"
_EXISTING = click.Path(exists=True, path_type=Path)
_EXTENSION = ["student", "opens", "due", "closes", "extra_submissions", "by", "at", "reason"]


def _seconds(text: str) -> int:
    found = re.fullmatch(r"(\d{1,9}) *([a-z]*)", text)
    if not found or not (found[2] in SECONDS_IN or int(found[1]) == 0):
        raise ValueError("give a number with s, m, h or d, such as 15m")
    return int(found[1]) * SECONDS_IN.get(found[2], 0)


def _count(text: str) -> int:
    if not text.isdecimal():
        raise ValueError(f"give a whole number, or {_NONE}")
    return int(text)


# flag: (how its text is read, metavar, help)
_FIELDS: dict[str, tuple[Callable[[str], object], str, str]] = {
    "opens": (str, "TIME", "No upload is taken before."),
    "due": (str, "TIME", "Such as '2026-03-01 23:59', in the course's time zone."),
    "closes": (str, "TIME", "No upload is taken after."),
    "grace": (_seconds, "SPAN", "Added to --due and --closes, such as 15m."),
    "late_penalty": (str, "RATE", "Such as 10%/day, or 2/hour in points."),
    "slip_days": (_count, "N", "The most of the term's slip days that it may take."),
    "max_submissions": (_count, "N", "Of one student."),
    "per_day": (_count, "N", "Submissions of one student in a calendar day."),
    "free_submissions": (_count, "N", "Each further one costs --extra-penalty."),
    "extra_penalty": (str, "RATE", "Such as 5%, or 5 in points."),
    "counts": (str, "latest|best", "Which submission gives the grade, after penalties."),
    "repository": (str, "PATTERN", "Each student's, with {student}, {github} or {group} in it."),
    "branch": (str, "NAME", "That is handed in.  [default: each repository's own]"),
    "folder": (str, "PATH", "The part of a repository that is handed in."),
}


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _policy_flags(command: Command) -> Command:
    for name, (_, metavar, text) in reversed(_FIELDS.items()):
        command = click.option(_flag(name), metavar=metavar, help=text)(command)
    return command


def _changes(typed: dict[str, str | None]) -> dict[str, Any]:
    changes = {}
    for name, text in typed.items():
        if text is not None:
            try:
                changes[name] = None if text.lower() == _NONE else _FIELDS[name][0](text)
            except ValueError as error:
                raise WrongCall(f"{_flag(name)}: {error}") from None
    if "grace" in changes:
        changes["grace_seconds"] = changes.pop("grace") or 0
    return changes


@click.command()
@click.argument("course")
@click.argument("name")
@click.option("--autograder", type=_EXISTING, help="A folder or zip.")
@click.option("--solution", type=_EXISTING, help="Work that earns full marks.")
@_policy_flags
@click.option("--groups/--no-groups", default=None, help="An upload counts for its whole group.")
@json_option
@with_client
def edit(
    client: Client,
    course: str,
    name: str,
    autograder: Path | None,
    solution: Path | None,
    groups: bool | None,
    as_json: bool,
    **typed: str | None,
) -> None:
    """Create an assignment, or change only what is named. `none` removes a value.

    \b
    Example:
      callboard assignment edit cs101 hw1 --autograder hw1/ --due 2026-03-01 --late-penalty 10%/day
    """
    changes = _changes(typed)
    if groups is not None:
        changes["groups"] = groups
    if changes or not (autograder or solution):
        client.assignments.edit(course, name, **changes)
    if autograder:
        client.submissions.put_autograder(course, name, autograder)
    if solution:
        client.submissions.put_solution(course, name, solution)
    _print_policy(client.assignments.policy(course, name), as_json)


@click.command()
@click.argument("course")
@click.argument("name")
@json_option
@with_client
def policy(client: Client, course: str, name: str, as_json: bool) -> None:
    """Show an assignment's dates, penalties and quotas.

    \b
    Example:
      callboard assignment policy cs101 hw1
    """
    _print_policy(client.assignments.policy(course, name), as_json)


@click.command()
@click.argument("course")
@click.argument("name")
@click.option("--undo", is_flag=True, help="Hold them back again.")
@json_option
@with_client
def publish(client: Client, course: str, name: str, undo: bool, as_json: bool) -> None:
    """Show students their totals, and all but the hidden tests.

    \b
    Example:
      callboard assignment publish cs101 hw1
    """
    _print_policy(client.assignments.publish(course, name, not undo), as_json)


@click.command()
@click.argument("course")
@click.argument("name")
@click.argument("student", required=False)
@click.option("--group", metavar="NAME", help="Each member of this group, in place of STUDENT.")
@click.option("--days", type=int, metavar="N", help="After the assignment's own dates.")
@click.option("--opens", metavar="TIME", help="An earlier opening.")
@click.option("--due", metavar="TIME", help="The close moves as far, unless it is given too.")
@click.option("--closes", metavar="TIME", help="A later close.")
@click.option(
    "--submissions", "extra_submissions", type=int, metavar="N", help="Beyond the quotas."
)
@click.option("--withdraw", is_flag=True, help="Go back to the assignment's own dates and quotas.")
@click.option("--reason", default="", metavar="TEXT", help="Kept, and shown with the grade.")
@json_option
@with_client
def extend(client: Client, course: str, name: str, as_json: bool, **grant: Any) -> None:
    """Give a student more time or more submissions, before the deadline or after it.

    \b
    Example:
      callboard assignment extend cs101 hw1 ada --days 2 --reason "Was ill"
    """
    granted = client.assignments.extend(course, name, **grant)
    _print_extensions(client, course, granted, as_json)
    if grant["days"] and any(map(_had_passed, granted)):
        click.echo("That due date has passed too. For time from now on, give --due.", err=True)


def _had_passed(extension: Extension) -> bool:
    due, at = extension["due"], extension["at"]
    return due is not None and datetime.fromisoformat(due) < datetime.fromisoformat(at)


@click.command()
@click.argument("course")
@click.argument("name")
@click.argument("student", required=False)
@json_option
@with_client
def extensions(client: Client, course: str, name: str, student: str | None, as_json: bool) -> None:
    """List extensions, newest first. A student's newest is the one in force.

    \b
    Example:
      callboard assignment extensions cs101 hw1
    """
    found = list(client.assignments.extensions(course, name, student=student))
    _print_extensions(client, course, found, as_json)


def _print_policy(found: Policy, as_json: bool) -> None:
    if as_json:
        print_json(found)
    else:
        print_fields(in_zone(found, found["time_zone"]), list(Policy.__annotations__))


def _print_extensions(client: Client, course: str, found: list[Extension], as_json: bool) -> None:
    zone = client.courses.get(course)["time_zone"]
    rows = found if as_json else [in_zone(each, zone) for each in found]
    print_rows(rows, _EXTENSION, as_json=as_json, empty="No extensions.")
