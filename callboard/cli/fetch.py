from datetime import datetime
from zoneinfo import ZoneInfo

import click

from callboard.cli.options import json_option, with_client
from callboard.cli.output import Row, print_rows
from callboard.client import Client
from callboard.client.fetches import Fetch
from callboard.common.times import spell_time
from callboard.common.wording import counted, spell_seconds

_COLUMNS = ["id", "students", "origin", "asked_at", "commit", "state", "why"]
_SHORT_HASH = 10


@click.group()
def fetch() -> None:
    """See and retry hand-ins from git.

    \b
    Example:
      callboard fetch list cs101 hw1 --attention
    """


@fetch.command("list")
@click.argument("course")
@click.argument("assignment")
@click.argument("student", required=False)
@click.option("--attention", is_flag=True, help="Only those that were not taken in time.")
@json_option
@with_client
def list_fetches(
    client: Client,
    course: str,
    assignment: str,
    student: str | None,
    attention: bool,
    as_json: bool,
) -> None:
    """List students' requests and the tips at their deadlines, newest first.

    \b
    Example:
      callboard fetch list cs101 hw1 ada
    """
    found = client.fetches.list(course, assignment, student=student, attention=attention)
    zone = ZoneInfo(client.courses.get(course)["time_zone"])
    rows = (each if as_json else _row(each, zone) for each in found)
    print_rows(rows, _COLUMNS, as_json=as_json, empty="None.")


def _row(found: Fetch, zone: ZoneInfo) -> Row:
    asked_at, remarks = datetime.fromisoformat(found["asked_at"]), [found["problem"]]
    if found["fixed_late"] and found["fixed_at"]:
        delay = datetime.fromisoformat(found["fixed_at"]) - asked_at
        remarks.append(f"looked up {spell_seconds(delay.total_seconds())} late")
    return {
        **found,
        "asked_at": spell_time(asked_at, zone, seconds=True),
        "commit": found["commit"] and found["commit"][:_SHORT_HASH],
        "why": "; ".join(filter(None, remarks + found["notes"])),
    }


@fetch.command()
@click.argument("course")
@click.argument("assignment")
@click.argument("fetch_id", metavar="[ID]", required=False)
@click.option("--current-tip", is_flag=True, help="In place of the commit that was fixed then.")
@with_client
def retry(
    client: Client, course: str, assignment: str, fetch_id: str | None, current_tip: bool
) -> None:
    """Try one again, or all that need attention and went wrong. Each keeps its time.

    \b
    Example:
      callboard fetch retry cs101 hw1
    """
    count = client.fetches.retry(course, assignment, fetch_id, current_tip=current_tip)["count"]
    click.echo(f"Trying {counted(count, 'hand-in')} again.")


@fetch.command()
@click.argument("course")
@click.argument("assignment")
@click.argument("fetch_id", metavar="[ID]", required=False)
@with_client
def dismiss(client: Client, course: str, assignment: str, fetch_id: str | None) -> None:
    """Take one, or all that have ended, off the list of what needs attention.

    \b
    Example:
      callboard fetch dismiss cs101 hw1
    """
    count = client.fetches.dismiss(course, assignment, fetch_id)["count"]
    click.echo(f"Dismissed {counted(count, 'hand-in')}.")
